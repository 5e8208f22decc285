"""Decides which paths of a run's JSON replies and writes are its fields, and reads them."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driftlab.answers.field_values import (
    AN_OBJECT,
    MISSING,
    FieldValue,
    field_value,
    value_of_items,
)
from driftlab.answers.json_edits import counted_value, settings_for_turn, turn_name
from driftlab.answers.json_text import Json, parse_json, recover_json
from driftlab.answers.text import unwrap
from driftlab.core.dotted_names import ROOT, child_path, is_within
from driftlab.core.reasoning import final_text
from driftlab.core.records import DecisionSettings, Variant

MOST_FIELDS = 200
MOST_KEYS = 100  # of one object. Past that, its keys are taken for data, such as ids
FOLDED = "*"  # stands in a path for the keys that have no row of their own
_MOST_KEYS_COUNTED = 2000


class ReplyFields(NamedTuple):
    values: dict[str, FieldValue]  # by path
    document: Any  # the reply's JSON value, or None if it has none


@dataclass(slots=True, eq=False)
class _Node:
    """One path, with what the replies hold there."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    seen: int = 0
    objects: int = 0
    has_values: bool = False  # it is not always an object with members
    path: str = ROOT
    is_unordered: bool = False

    def add(self, value: Any) -> None:
        if isinstance(value, dict) and value:
            self.objects += 1
            for key, item in value.items():
                if (child := self.children.get(key)) is None:
                    if len(self.children) >= _MOST_KEYS_COUNTED:
                        continue
                    child = self.children[key] = _Node()
                child.seen += 1
                child.add(item)
            return
        self.has_values = True
        for item in value if isinstance(value, list) else ():
            self.add(item)

    def read(self, value: Any, found: dict[str, FieldValue]) -> dict[str, FieldValue]:
        """Put the value of this path, and of each path below it, in `found`."""
        if isinstance(value, dict) and value:
            found[self.path], rest = field_value(value) if self.has_values else AN_OBJECT, {}
            for key, item in value.items():
                if child := self.children.get(key):
                    child.read(item, found)
                else:
                    rest[key] = item
            if rest:
                found[child_path(self.path, FOLDED)] = field_value(rest)
            return found
        if isinstance(value, list):
            items = [self.read(item, {}) for item in value if isinstance(item, dict | list)]
            for path in dict.fromkeys(path for item in items for path in item):
                column = [item.get(path, MISSING) for item in items]
                found[path] = value_of_items(column, is_unordered=self.is_unordered)
        found[self.path] = field_value(value)
        return found


class FieldLayout:
    """The fields of some replies. Others are named `tool.argument`, or as in `turn1.total`."""

    def __init__(
        self,
        variants: Iterable[Variant],
        expected: Iterable[Any],
        settings: DecisionSettings,
        named: Collection[str] = (),
    ) -> None:
        """`expected` has the cases' expected values. The `named` paths are never folded."""
        self._settings, self._named = settings, named
        self._reply, self._writes = _Node(), _Node()
        self.reads_replies = self._survey(variants)
        for value in expected if self.reads_replies else ():
            self._reply.add(counted_value(value, settings))
        self.objects: set[str] = set()  # the paths that are only ever objects, and so get no row
        self.arguments: set[str] = set()  # the paths of the writes
        self.keys: dict[str, tuple[str, ...]] = {ROOT: ()}  # those that lead to each reply's path
        self._choose_paths()

    def __bool__(self) -> bool:
        return self.reads_replies or bool(self._writes.objects)

    def read(self, variant: Variant) -> ReplyFields:
        parsed = reply_json(variant.text) if self.reads_replies else None
        document = counted_value(parsed.value, self._settings) if parsed else None
        values = self.read_value(document) if parsed else {}
        if before := self._before_the_reply(variant):
            written = self._writes.read(before, {})
            del written[self._writes.path]
            values |= written
        return ReplyFields(values, document)

    def read_value(self, document: Any) -> dict[str, FieldValue]:
        return self._reply.read(document, {})

    def is_argument(self, path: str) -> bool:
        return path.removesuffix(f".{FOLDED}") in self.arguments

    def _before_the_reply(self, variant: Variant) -> dict[str, Any]:
        """Return the writes by tool, and the JSON of each earlier turn. A trial may lack any."""
        found = _calls_by_tool(variant) if variant.writes else {}
        turns = 0 if self._settings.answer == "writes" else len(variant.earlier)
        for turn, text in enumerate(variant.output.earlier[:turns], 1):
            if parsed := reply_json(text):
                own = settings_for_turn(self._settings, turn)
                found[turn_name(turn)] = counted_value(parsed.value, own)
        return found

    def _survey(self, variants: Iterable[Variant]) -> bool:
        """Note every path. Return whether the replies are JSON, and do not just quote some."""
        replies = holding = 0
        any_whole = False
        for variant in variants:
            replies += 1
            if before := self._before_the_reply(variant):
                self._writes.add(before)
            if self._settings.answer != "writes" and (parsed := reply_json(variant.text)):
                self._reply.add(counted_value(parsed.value, self._settings))
                holding += 1
                any_whole = any_whole or parsed.strict
        return any_whole or 2 * holding > replies

    def _choose_paths(self) -> None:
        """Keep paths from the outside in, until there are `MOST_FIELDS`."""
        self._writes.path = "(writes)"
        self.arguments.add(self._writes.path)
        waiting = deque([self._writes, *([self._reply] if self.reads_replies else [])])
        taken = {ROOT}
        while waiting:
            node = waiting.popleft()
            is_argument = node is self._writes or node.path in self.arguments
            names = (node.path, node.path.partition(".")[2]) if is_argument else (node.path,)
            node.is_unordered = any(name in (self._settings.unordered or ()) for name in names)
            if not node.has_values:
                self.objects.add(node.path)
            parent = ROOT if node is self._writes else node.path
            node.children = self._kept(node, parent, MOST_FIELDS - len(taken - self.objects))
            for key, child in node.children.items():
                child.path = child_path(parent, key)
                while child.path in taken:  # a key with a dot in it, or one that is a tool's name
                    child.path += "'"
                taken.add(child.path)
                if is_argument:
                    self.arguments.add(child.path)
                else:
                    self.keys[child.path] = (*self.keys[node.path], key)
                waiting.append(child)

    def _kept(self, node: _Node, path: str, room: int) -> dict[str, _Node]:
        """Choose the keys of an object that get rows. Of too many, the rare ones go first."""
        keys = set(node.children)
        if len(keys) > min(MOST_KEYS, room):
            keys = {key for key in keys if 2 * node.children[key].seen > node.objects}
        if len(keys) > room:
            keys = set()

        def is_named(key: str) -> bool:
            return any(is_within(name, child_path(path, key)) for name in self._named)

        return {key: child for key, child in node.children.items() if key in keys or is_named(key)}


def reply_json(text: str) -> Json | None:
    """Return the object or list that a reply holds. It is `strict` if no prose is beside it."""
    if "{" not in text and "[" not in text:
        return None
    body = unwrap(final_text(text))
    if body[:1] in "{[" and (whole := parse_json(body)):
        return whole
    # Within prose, a list of plain values is more often a citation.
    found = recover_json(text) if "{" in text else None
    return found if found and isinstance(found.value, dict | list) else None


def _calls_by_tool(variant: Variant) -> dict[str, Any]:
    """Return each writing tool's arguments, or a list of them if it was called several times."""
    calls = defaultdict(list)
    for name, arguments in variant.writes:
        parsed = parse_json(arguments)
        calls[name.partition(" [")[0]].append(parsed.value if parsed else arguments)
    return {name: found[0] if len(found) == 1 else found for name, found in calls.items()}
