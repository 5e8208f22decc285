"""Metrics, statistical tests and verdicts, as values. Their sentences are in `reports`."""
