"""What is measured: a call to a model, or a log that was recorded elsewhere."""
