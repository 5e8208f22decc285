"""The one home of "are these two outputs the same?", at every level."""
