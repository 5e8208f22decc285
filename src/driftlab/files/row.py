"""Represents one record of a user's file, whatever the file's format."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from driftlab.core.errors import DriftlabError
from driftlab.core.json_numbers import WrittenFloat

_AMBIGUOUS = object()


@lru_cache(maxsize=4096)
def field_key(name: str) -> str:
    """Normalize a field name, so that `Case ID`, `case_id` and `caseId` are the same."""
    return re.sub(r"[\W_]+", "", name).casefold()


def outer_field(name: str) -> str:
    """Return the first part of a dotted name: `result` for `result.text`."""
    return name.partition(".")[0]


def row_error(path: Path, line: int, cause: str, unit: str = "line") -> DriftlabError:
    return DriftlabError(f"{path}, {unit} {line}: {cause}")


def too_many_cases(path: Path, limit: int) -> DriftlabError:
    return DriftlabError(f"{path}: a run takes at most {limit:,} cases. Split the file.")


def as_text(value: Any) -> str:
    if isinstance(value, WrittenFloat):
        return value.written
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class FieldSet:
    """Named values, which are found whatever the case or punctuation of their names."""

    fields: Mapping[str, Any]  # by `field_key`
    names: tuple[str, ...]  # as they were spelt

    @classmethod
    def from_pairs(cls, pairs: Collection[tuple[str, Any]]) -> "FieldSet":
        return cls(_by_key(pairs), tuple([name for name, _ in pairs]))

    def nested(self, fields: Mapping[str, Any]) -> Self:
        """Wrap a nested object, so that its errors name the same file and line."""
        return replace(self, fields=_by_key(fields.items()), names=tuple(fields))

    def as_written(self) -> dict[str, Any]:
        """Return the fields by their original names, except any with two conflicting values."""
        values = {name: self.fields[field_key(name)] for name in self.names}
        return {name: value for name, value in values.items() if value is not _AMBIGUOUS}

    def find(self, names: Iterable[str]) -> tuple[str | None, Any]:
        """Return the first of `names` that is present, and its value. `a.b` is a nested field."""
        for name in names:
            key = field_key(name)
            if key in self.fields:
                found, value = True, self.fields[key]
            else:
                found, value = _find_nested(self.fields, name) if "." in name else (False, None)
            if value is _AMBIGUOUS:
                raise self.error(f"two fields are named '{name}'. Rename or remove one.")
            if found:
                return name, value
        return None, None

    def text(self, *names: str) -> str | None:
        """Return a field's text as written, or None if it is absent, null or blank."""
        value = self.find(names)[1]
        return None if value is None or not (text := as_text(value)).strip() else text

    def label(self, *names: str) -> str | None:
        """Return a field's text without surrounding spaces, as for an id."""
        text = self.text(*names)
        return text and text.strip()

    def error(self, cause: str) -> DriftlabError:
        return DriftlabError(cause)


@dataclass(frozen=True, slots=True)
class Row(FieldSet):
    """One record of a file."""

    path: Path
    line: int
    unit: str = "line"  # what `line` counts

    @classmethod
    def of(
        cls, path: Path, line: int, pairs: Collection[tuple[str, Any]], unit: str = "line"
    ) -> Self:
        return cls(_by_key(pairs), tuple([name for name, _ in pairs]), path, line, unit)

    def error(self, cause: str) -> DriftlabError:
        return row_error(self.path, self.line, cause, self.unit)


def _by_key(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        key = field_key(name)
        fields[key] = _AMBIGUOUS if fields.get(key, value) not in (value,) else value
    return fields


def _find_nested(fields: Mapping[str, Any], name: str) -> tuple[bool, Any]:
    first, *steps = name.split(".")
    if field_key(first) not in fields:
        return False, None
    value = fields[field_key(first)]
    for step in steps:
        if value is None:  # a failed call often has null where the others have an object
            break
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif isinstance(value, dict) and field_key(step) in (nested := _by_key(value.items())):
            value = nested[field_key(step)]
        else:
            return False, None
    return True, value
