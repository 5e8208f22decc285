"""Reads users' input files: cases, logs and tools, in JSON, YAML, CSV or Excel."""
