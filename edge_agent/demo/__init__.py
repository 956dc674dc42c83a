"""The real agent on simulated sites, watched and scored over MQTT."""
