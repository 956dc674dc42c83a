"""The run loop and what it touches: configuration, clock, store and broker."""
