"""Dotted names, such as `data.answer`, for the values inside nested objects."""

from collections.abc import Iterator, Mapping
from typing import Any


def field_of(value: Any, name: str) -> Any:
    """Look up a dotted name in nested objects and lists. Return None if it is missing."""
    if isinstance(value, dict) and name in value:
        return value[name]
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value


def flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted name, value) for each nested setting, as the command line names it."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
