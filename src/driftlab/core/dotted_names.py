"""Dotted names, such as `data.answer`, for the values inside nested objects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

ROOT = "$"  # the path of a whole reply, which may be a list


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


def is_within(path: str, named: str) -> bool:
    """Whether `path` is the `named` field, or lies inside it. `$` names a whole reply."""
    return named == ROOT or f"{path}.".startswith(f"{named}.")


def outermost(paths: Sequence[str]) -> list[str]:
    """Return those of `paths` that lie inside no other."""
    return [p for p in paths if not any(p != other and is_within(p, other) for other in paths)]


def child_path(path: str, key: str) -> str:
    return key if path == ROOT else f"{path}.{key}"


def leaf_names(value: Any, prefix: str = "") -> list[str]:
    """List the dotted names of the leaf values, for an error message."""
    if isinstance(value, list) and value:
        value = {"0": value[0]}
    if not isinstance(value, dict) or not value or prefix.count(".") > 4:
        return [prefix[:-1] + " (null)" * (value is None)] if prefix else []
    return [name for key, item in value.items() for name in leaf_names(item, f"{prefix}{key}.")]
