"""Logs runs to MLflow and reads them back. No other package imports MLflow."""
