"""Stored runs: finding them, loading them, using one as a baseline, and resuming one."""
