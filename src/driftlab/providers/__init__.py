"""Request to response, one module for each provider, imported on use."""
