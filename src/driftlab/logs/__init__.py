"""Reads other tools' logs and traces as trials.

Start at `reader.read_logs`. A module in `formats` turns a file into `LogRecord`s, `trials` reads
each record, and `groups` collects the results. `tracing` holds what the trace formats share.
"""
