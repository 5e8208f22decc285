"""`LogRecord`, the common form that every log format produces and trials are read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from driftlab.core.records import Step
from driftlab.core.records.steps import AppSpan
from driftlab.files.row import Row, as_text, field_key, outer_field
from driftlab.protocols.envelopes import holds_samples
from driftlab.protocols.messages import parse_if_structured
from driftlab.protocols.trial_steps import TrialSteps


@dataclass(frozen=True, slots=True)
class LogRecord:
    """One logged request and its outcome."""

    source: Row  # the row as it is in the file
    # The record's values under a plain log's field names: prompt, response, model, error and so on.
    # Empty if `source` is already a row of a plain log.
    fields: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None  # the tool's id for the record, used to detect duplicates
    labels: Mapping[str, Any] = field(default_factory=dict)  # in addition to the usual labels
    replies: list[TrialSteps] | None = None  # the response, if the format has already parsed it
    before: tuple[Step, ...] = ()  # the steps that led up to the response
    steps_are_internal: bool = (
        False  # `before` ran inside an application, so the user saw none of its text
    )
    spans: tuple[AppSpan, ...] = ()  # of the application that gave the response
    is_input_cut: bool = False  # the tracer kept only a part of the request
    expected: Any = None
    correct: bool | None = None
    missing_prompt_advice: str | None = (
        None  # the error message to show if the record has no prompt
    )

    @property
    def is_plain(self) -> bool:
        return not self.fields

    def all_fields(self, named: Sequence[str]) -> Row:
        """Return the record's fields, plus the fields of `source` that the user has `named`.

        The other fields of a tool's record are left out, because one named `error` may mean
        anything.
        """
        source = self.source
        if self.is_plain:
            inside = (
                _find_inside(source, n) for n in named if "." in n and not source.find([n])[0]
            )
            return with_defaults(source, {name: value for name, value in inside if name})
        fields = {k: v for k, v in self.fields.items() if v is not None or k == "response"}
        if holds_samples(fields.get("response")):  # in a tool's record, such a list is one reply
            fields["response"] = as_text(fields["response"])
        own = set(map(field_key, fields))
        found = (_find_inside(source, name) for name in named if field_key(name) not in own)
        return source.nested(fields | {name: value for name, value in found if name})


class LeftOut(NamedTuple):
    """An entry of a log that is not a trial."""

    kind: str  # a plural description, to follow "Left out:"


def with_defaults(row: Row, defaults: Mapping[str, Any]) -> Row:
    """Return `row` with `defaults` filled into its missing or blank fields."""
    keyed = {field_key(name): value for name, value in defaults.items()}
    added = {key: value for key, value in keyed.items() if row.fields.get(key) in (None, "")}
    return replace(row, fields={**row.fields, **added}) if added else row


def _find_inside(row: Row, name: str) -> tuple[str | None, Any]:
    """Like `Row.find`, but also look inside an object that a cell holds as text."""
    found = row.find([name])
    if found[0] or "." not in name:
        return found
    outer = outer_field(name)
    return row.nested({outer: parse_if_structured(row.find([outer])[1])}).find([name])
