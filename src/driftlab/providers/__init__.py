"""Providers send requests to a model, function or service. Each is imported only when used."""
