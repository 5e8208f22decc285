"""The command line: parses, calls a workflow, prints, and picks the exit code."""
