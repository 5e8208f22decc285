"""Pure functions from runs to numbers. Nothing here does I/O."""
