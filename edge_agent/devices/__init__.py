"""One driver per file. Drivers never cache, fill in or derive a value."""
