"""A series of checks: whether and when it changed, judged against its own variation."""
