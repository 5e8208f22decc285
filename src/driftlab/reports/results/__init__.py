"""Builds each command's result, such as `summary.json`, from the values that `stats` returns."""
