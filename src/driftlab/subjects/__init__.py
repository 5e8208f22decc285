"""What is measured: a model, an agent, the user's own system, or a log recorded elsewhere."""
