"""`LogRecord`: what every format makes of its files, and what trials are read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from driftlab.core.records import Step
from driftlab.files.row import Row, as_text, field_key, outer_field
from driftlab.protocols.envelopes import holds_samples
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.responses import TrialSteps


@dataclass(frozen=True, slots=True)
class LogRecord:
    """One logged request, with what came of it."""

    source: Row  # as the file has it
    # Its fields under the names of a plain log: prompt, response, model, error and so on.
    # Empty if `source` is a row of a plain log already.
    fields: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None  # if the tool gives it one, a second record with that id is a copy
    labels: Mapping[str, Any] = field(default_factory=dict)  # beyond the usual ones
    replies: list[TrialSteps] | None = None  # its response, if the format has read it already
    before: tuple[Step, ...] = ()  # the steps that led up to the response
    inside: bool = False  # those were inside an application, whose user saw none of their words
    expected: Any = None
    correct: bool | None = None
    no_prompt: str | None = None  # advice for the user, should it have no prompt

    @property
    def is_plain(self) -> bool:
        return not self.fields

    def all_fields(self, named: Sequence[str]) -> Row:
        """Its fields, with those that the user has `named` in its source.

        The other fields of a tool's record are left out, since its `error` may mean anything.
        """
        source = self.source
        if self.is_plain:
            inside = (
                _find_inside(source, n) for n in named if "." in n and not source.find([n])[0]
            )
            return with_defaults(source, {name: value for name, value in inside if name})
        fields = {k: v for k, v in self.fields.items() if v is not None or k == "response"}
        if holds_samples(fields.get("response")):  # here it is one reply
            fields["response"] = as_text(fields["response"])
        own = set(map(field_key, fields))
        found = (_find_inside(source, name) for name in named if field_key(name) not in own)
        return source.nested(fields | {name: value for name, value in found if name})


class LeftOut(NamedTuple):
    """Something in a log that is no trial."""

    kind: str  # in the plural, to follow "Left out:"


def with_defaults(row: Row, defaults: Mapping[str, Any]) -> Row:
    """`row`, with these values in the fields that it lacks or leaves blank."""
    keyed = {field_key(name): value for name, value in defaults.items()}
    added = {key: value for key, value in keyed.items() if row.fields.get(key) in (None, "")}
    return replace(row, fields={**row.fields, **added}) if added else row


def _find_inside(row: Row, name: str) -> tuple[str | None, Any]:
    """Like `Row.find`, but it also leads into an object that a cell holds as text."""
    found = row.find([name])
    if found[0] or "." not in name:
        return found
    outer = outer_field(name)
    return row.nested({outer: parse_if_structured(row.find([outer])[1])}).find([name])
