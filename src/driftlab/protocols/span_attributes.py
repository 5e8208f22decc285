"""Looks up a span's attributes, in any of the shapes that exporters write them in."""

import json
from contextlib import suppress
from typing import Any

from driftlab.files.limits import too_deep
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of

_UNFLATTENED_KEYS = ("value", "arguments", "result", "tool_arguments", "args", "tool_call_args")


def attributes_of(holder: Fields) -> Fields:
    """Return attributes by dotted name, from a key-value list, a nested object or table columns."""
    given = parse_if_structured(holder.get("attributes") or holder.get("tags"))
    if isinstance(given, list):
        return {str(p.get("key")): _otlp_value(p.get("value")) for p in map(fields_of, given)}
    prefix = "attributes."
    columns = {k.removeprefix(prefix): v for k, v in holder.items() if k.startswith(prefix)}
    return flatten_attributes(
        fields_of(given) | {k: v for k, v in columns.items() if v not in (None, "")}
    )


def _otlp_value(value: Any) -> Any:
    """Decode an OTLP value, which is wrapped in its type's name and has integers as text."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    values = items_of(fields_of(inner).get("values"))
    if kind.startswith("kvlist"):
        return {p.get("key"): _otlp_value(p.get("value")) for p in map(fields_of, values)}
    if kind.startswith("int"):
        return decode_json(inner)
    return list(map(_otlp_value, values)) if kind.startswith("array") else inner


def flatten_attributes(nested: Fields, prefix: str = "") -> Fields:
    found: Fields = {}
    for key, value in nested.items():
        is_value = key.startswith("mlflow.") or key.rpartition(".")[2] in _UNFLATTENED_KEYS
        if isinstance(value, dict) and not is_value:
            found |= flatten_attributes(value, f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def first_of(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def decode_json(value: Any) -> Any:
    """Decode an attribute that holds JSON text. Return any other value unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return value if too_deep(found := json.loads(value)) else found
    return value


def numbered_list(attributes: Fields, prefix: str) -> list[Fields]:
    """Rebuild the list that numbered attributes such as `prefix.0.role` describe."""
    if isinstance(whole := parse_if_structured(attributes.get(prefix)), list):
        return [flatten_attributes(fields_of(item)) for item in whole]
    items: dict[int, Fields] = {}
    for key, value in with_prefix(attributes, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]


def with_prefix(attributes: Fields, prefix: str) -> Fields:
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in attributes.items() if k.startswith(start)}
