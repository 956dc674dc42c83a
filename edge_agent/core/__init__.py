"""The engine: no clock, thread, socket or file, and no import but numpy and TFLite."""
