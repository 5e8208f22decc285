"""Reads replies as answers and compares them. Pure functions, with no I/O."""
