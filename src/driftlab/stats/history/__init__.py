"""Finds whether and when a series of checks changed, judged against its own variation."""
