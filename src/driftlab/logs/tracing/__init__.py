"""Turns spans into trials, for the trace formats in `formats`: MLflow and OpenTelemetry."""
