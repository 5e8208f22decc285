"""The request and response formats of each vendor, and their prices. Nothing here does I/O."""
