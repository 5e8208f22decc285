"""Records, settings, errors, hashing and credentials, which every other package uses."""
