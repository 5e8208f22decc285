"""What the reader of a format makes of a tool's records."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driftlab.core.records import Step
from driftlab.files.row import Row, as_text, field_key, outer_field
from driftlab.protocols.envelopes import holds_samples
from driftlab.protocols.messages import parsed


@dataclass(frozen=True, slots=True)
class Call:
    """One request, with what came of it."""

    source: Row  # as the tool wrote it, for the fields that the user names
    fields: Mapping[str, Any]  # as a plain log would name them: prompt, response, model, error...
    id: str | None = None  # if the tool gives it one, a second record of it is a copy
    labels: Mapping[str, Any] = field(default_factory=dict)  # beyond the usual ones
    before: tuple[Step, ...] = ()  # what led up to the response
    inside: bool = False  # that happened inside an application, whose user saw none of its words
    expected: Any = None
    correct: bool | None = None
    no_prompt: str | None = None  # how to get one, should it have none

    def as_row(self, named: Iterable[str]) -> Row:
        """Its fields, and only those of its source that are `named`: `error` may mean anything."""
        pairs = {k: v for k, v in self.fields.items() if v is not None or k == "response"}
        if holds_samples(pairs.get("response")):  # here it is one reply
            pairs["response"] = as_text(pairs["response"])
        own = set(map(field_key, pairs))
        found = (find_inside(self.source, name) for name in named if field_key(name) not in own)
        pairs |= {name: value for name, value in found if name}
        return Row.of(self.source.path, self.source.line, pairs.items(), self.source.unit)


class LeftOut(NamedTuple):
    """A record that is no trial."""

    kind: str  # in the plural, to follow "Left out:"


def find_inside(row: Row, name: str) -> tuple[str | None, Any]:
    """`Row.find`, which also leads into an object that a cell holds as text."""
    found = row.find([name])
    if found[0] or "." not in name:
        return found
    outer = outer_field(name)
    return Row.of(row.path, row.line, [(outer, parsed(row.find([outer])[1]))]).find([name])


def part_of(row: Row, fields: Mapping[str, Any]) -> Row:
    """A record that lies inside `row`."""
    return Row.of(row.path, row.line, fields.items(), row.unit)
