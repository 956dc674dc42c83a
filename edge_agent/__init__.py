"""Judges sensor readings, lets sensors sleep, and publishes over MQTT."""
