"""Why replies differ, reasoned from the trials of controlled experiments."""
