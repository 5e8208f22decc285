"""What the commands do. These functions print nothing: they tell an `Observer`."""
