"""Reads YAML event by event, so that a value over a limit is refused before it is built.

In rows every scalar is text, so that `no` and `007` stay as written.
"""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from driftlab.core.errors import DriftlabError
from driftlab.files import limits
from driftlab.files.row import field_key, row_error

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
# A list in block style, which opens the file or is its `cases`; and a line that ends one.
_LIST = re.compile(r"(?:\A(?:---\s*\n)?|^cases: *\r?\n)(?: *(?:#.*)?\r?\n)*+(?=( *)- )", re.M)
_AFTER_LIST = re.compile(r"\n(?:[^-\s#]|---)")


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


def yaml_records(text: str, path: Path, keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    """Yield each record and its line, from a list, a mapping around one, or many documents."""
    with _parsing(text, path, typed=False) as parser:
        for root in parser.documents():
            if isinstance(root, yaml.SequenceStartEvent):
                records = parser.items(1)
            elif isinstance(root, yaml.MappingStartEvent):
                records = _in_mapping(parser, root, keys)
            else:
                records = iter([(_line(root), parser.value(root, 0))])
            yield from (record for record in records if record[1] != "")


def min_record_count(text: str) -> int:
    """Return a lower bound on the records, from the indentation. Parsing takes far longer."""
    if not (found := _LIST.search(text)):
        return 0
    end = _AFTER_LIST.search(text, found.end())
    return text.count(f"\n{found[1]}- ", found.end(), end.start() if end else None) + 1


def yaml_value(text: str, path: Path) -> Any:
    """Parse a file of one document. A scalar is typed only if JSON would type it."""
    with _parsing(text, path, typed=True) as parser:
        values = [parser.value(root, 0) for root in parser.documents()]
    values = [value for value in values if value is not None]
    if len(values) != 1:
        raise DriftlabError(f"{path} holds {len(values)} YAML documents. It must hold one.")
    return values[0]


def _in_mapping(parser: "_Parser", root: Any, keys: Collection[str]) -> Iterator[tuple[int, Any]]:
    fields: dict[str, Any] = {}
    lists: list[list[tuple[int, Any]]] = []
    streamed = False
    for name, event in parser.keys(fields):
        is_list = isinstance(event, yaml.SequenceStartEvent)
        if is_list and field_key(name) == "cases" and not _is_record(fields, keys):
            streamed, fields[name] = True, None
            yield from parser.items(2)
        elif is_list and not event.anchor:
            lists.append(list(parser.items(2)))
            fields[name] = [value for _, value in lists[-1]]
        elif isinstance(fields.setdefault(name, parser.value(event, 1)), list):
            lists.append([(_line(event), item) for item in fields[name]])
            if field_key(name) == "cases" and not _is_record(fields, keys):
                streamed = True
                yield from lists[-1]
    if streamed:
        return
    if len(lists) == 1 and not _is_record(fields, keys):
        yield from lists[0]
    else:
        yield _line(root), parser.merged(fields, root)


def _is_record(fields: Collection[str], keys: Collection[str]) -> bool:
    return any(field_key(name) in keys for name in fields)


class _Parser:
    def __init__(self, text: str, path: Path, typed: bool) -> None:
        self._next: Any = yaml.CBaseLoader(text).get_event
        self._path, self._typed = path, typed
        self._anchors: dict[str, _Anchored | None] = {}
        # Running totals, in which each alias counts as its whole expansion.
        self._values = self._characters = self._deepest = self._aliased = 0

    def documents(self) -> Iterator[Any]:
        """Yield the first event of each document's value, which the caller then reads."""
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._next()

    def items(self, depth: int) -> Iterator[tuple[int, Any]]:
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            yield _line(event), self.value(event, depth)

    def keys(self, seen: Collection[str]) -> Iterator[tuple[str, Any]]:
        """Yield each key of a mapping, and the first event of its value."""
        while type(key := self._next()) is not yaml.MappingEndEvent:
            name = self.value(key, 0) if type(key) is yaml.AliasEvent else getattr(key, "value", 0)
            if not isinstance(name, str):
                raise self._error(key, "text that starts with { needs quotes.")
            if name in seen:
                raise self._error(key, f"'{name}' is set twice. Remove one.")
            if type(key) is yaml.ScalarEvent and key.anchor:
                self.value(key, 0)
            self._characters += len(name)
            yield name, self._next()

    def value(self, event: Any, depth: int) -> Any:
        """Build the value that starts at `event`, inside `depth` lists and mappings."""
        if not event.anchor:
            return self._build(event, depth)
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._anchors[event.anchor], self._deepest = None, depth
        value = self._build(event, depth)
        self._anchors[event.anchor] = _Anchored(
            value, self._values - values, self._characters - characters, self._deepest - depth
        )
        self._deepest = max(deepest, self._deepest)
        return value

    def merged(self, fields: dict[str, Any], event: Any) -> dict[str, Any]:
        merged = fields.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(event, "'<<' must name a mapping.")
            fields = defaults | fields
        return fields

    def _build(self, event: Any, depth: int) -> Any:
        self._values += 1
        if type(event) is yaml.ScalarEvent:
            self._characters += len(event.value)
            return _typed(event.value) if self._typed and event.implicit[0] else event.value
        self._check_depth(depth + 1, event)
        if type(event) is yaml.SequenceStartEvent:
            return [value for _, value in self.items(depth + 1)]
        fields: dict[str, Any] = {}
        for name, first in self.keys(fields):
            fields[name] = self.value(first, depth + 1)
        return self.merged(fields, event) if "<<" in fields else fields

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"no anchor is named {event.anchor}. Quote text with a *.")
        if (found := self._anchors[event.anchor]) is None:
            raise self._error(event, "an alias refers to itself. Remove it.")
        self._check_depth(depth + found.height, event)
        self._values += found.values
        self._aliased += found.values
        self._characters += found.characters
        if found.values > limits.MAX_VALUES_IN_ALIAS:
            limit = f"{limits.MAX_VALUES_IN_ALIAS:,} values for one alias"
        elif self._aliased > limits.MAX_VALUES_IN_ALIASES:
            limit = f"{limits.MAX_VALUES_IN_ALIASES:,} values"
        elif self._characters > limits.MAX_FILE_BYTES:
            limit = f"{limits.MAX_FILE_BYTES >> 20} MB"
        else:
            return found.value
        raise self._error(event, f"its aliases expand past the limit of {limit}. Use fewer.")

    def _check_depth(self, depth: int, event: Any) -> None:
        if depth > self._deepest:
            if depth > limits.MAX_DEPTH:
                raise self._error(event, limits.TOO_DEEP)
            self._deepest = depth

    def _error(self, event: Any, cause: str) -> DriftlabError:
        return row_error(self._path, _line(event), cause)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _typed(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not (number := _NUMBER.fullmatch(text)) or not math.isfinite(float(text)):
        return text
    return float(text) if number.lastindex else int(text)


@contextmanager
def _parsing(text: str, path: Path, *, typed: bool) -> Iterator[_Parser]:
    try:
        yield _Parser(text, path, typed)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise row_error(path, line, f"not valid YAML ({error.reason}). Remove it.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):  # the scanner looks ahead, and has its own limit
            raise row_error(path, line, limits.TOO_DEEP) from error
        fix = "Indent with spaces, and quote text with ': '."
        if ":\xa0" in text:
            fix = "A no-break space follows a colon: replace it with a plain space."
        raise row_error(path, line, f"not valid YAML ({error.problem}). {fix}") from error
