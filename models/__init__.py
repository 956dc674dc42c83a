"""Data only: the declared networks and priors, and the default bundle. See README.md here."""
