"""Finds which case a log's record belongs to, and the labels and settings of its request."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import some_of
from driftlab.core.records import Case
from driftlab.files.cases import PROMPT_FIELDS, default_case_id, scored_columns
from driftlab.files.row import Row, field_key, outer_field
from driftlab.logs.formats.own_trace import own_run_id
from driftlab.logs.named_fields import NOT_SET, LogFields
from driftlab.logs.record import LogRecord, with_defaults
from driftlab.logs.requests import SYSTEM_FIELDS, prompt_text, request_fields, settings_of
from driftlab.protocols.envelopes import RESPONSE_FIELDS, last_text
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.placeholders import is_placeholder
from driftlab.protocols.responses import TrialSteps
from driftlab.protocols.separate_calls import request_in

_LABELS = {
    "model": ("model", "model_name", "model_id"),
    "provider": ("provider",),
    "task_type": ("task_type", "task"),
    "temperature": ("temperature",),
}
_BRACKETED = re.compile(r"[\[<*_].{0,60}[\]>*_]")
_HOTTEST = 2


class CaseReader:
    def __init__(
        self,
        named: LogFields,
        group_by: Sequence[str],
        segment_by: Sequence[str],
        scored: Sequence[str] = (),
    ) -> None:
        self.named, self._segment_by, self._scored = named, segment_by, scored
        self.texts: dict[str, str] = {}  # lets equal texts share memory
        self.response_fields = (named.response,) if named.response else RESPONSE_FIELDS
        # Whole conversations are often under `messages`, and a reply is no part of its prompt.
        reply = field_key(named.response or "")
        usual = tuple(name for name in (*PROMPT_FIELDS, "messages") if field_key(name) != reply)
        self.prompt_fields = (named.prompt,) if named.prompt else usual
        self._label_fields = _LABELS | {
            name: (name,) for name in group_by if name.lower() not in _LABELS
        }
        labels = [name for names in self._label_fields.values() for name in names]
        self.named_fields = (
            *group_by,
            *segment_by,
            *filter(None, named),
            *(name for name in scored if name != "*"),
        )
        self.other_fields = (
            *self.prompt_fields,
            *("case_id", "prompt_hash", "request"),
            *labels,
            *self.named_fields,
        )
        replies = map(outer_field, self.response_fields)
        self._no_settings = set(
            map(field_key, (*replies, *self.prompt_fields, *labels, named.expected or ""))
        )
        self._unseen = dict.fromkeys(group_by, "--group-by") | dict.fromkeys(
            segment_by, "segment_by"
        )
        self._unseen |= {
            name: f"--{role}-field"
            for role, name in named._asdict().items()
            if name and role != "response"
        }
        self._seen: dict[str, None] = {}

    def describe(
        self, record: LogRecord, row: Row, logged: list[TrialSteps]
    ) -> tuple[Case, str | None, dict[str, Any], dict[str, str]]:
        """Its case, its system prompt, its labels and its other settings."""
        if self._unseen:
            self._unseen = {n: flag for n, flag in self._unseen.items() if not row.find([n])[0]}
            self._seen |= dict.fromkeys(record.source.names)
        settings = {} if own_run_id(row) else settings_of(row, self._no_settings)
        prompt, case_id = self._prompt(row), self.named.case_id(row)
        prompt_hash = row.label("prompt_hash")
        if not (prompt or self.named.prompt) and record.is_plain:
            row = with_defaults(row, self._request(row, openings=not (case_id or prompt_hash)))
            prompt = self._prompt(row)
        if not (case_id or prompt or prompt_hash):
            raise row.error(
                record.no_prompt
                or f"the row has no case_id, {self.prompt_fields[0]} or prompt_hash, only "
                f"{some_of(row.names, 12)}. Name the field that holds the prompt with "
                "--prompt-field."
            )
        if prompt and _is_hidden(prompt, logged):
            if not (case_id or prompt_hash):
                raise row.error(
                    f"the prompt is the placeholder {prompt[-60:]!r}, so its cases cannot be told "
                    "apart. Export the log with its content, or name the case with --case-field."
                )
            prompt = ""
        system = None if case_id or not prompt else row.text(*SYSTEM_FIELDS)
        case = Case(
            case_id or (default_case_id(prompt) if prompt else str(prompt_hash)),
            self.texts.setdefault(prompt, prompt),
            expected=self.named.expected_answer(row, self.response_fields),
            details=({"prompt_hash": prompt_hash} if prompt_hash and not prompt else {})
            | ({"columns": scored_columns(row, self._scored)} if self._scored else {}),
            fields={name: value for name in self._segment_by if (value := row.label(name))},
        )
        labels = self._labels(row, settings) | dict(record.labels)
        labels = {label: value for label, value in labels.items() if value is not None}
        return case, system and self.texts.setdefault(system, system), labels, settings

    def require_named_fields(self) -> None:
        for name, flag in self._unseen.items():
            raise DriftlabError(
                f"No row has a field named '{name}', only {some_of(self._seen, 20)}. Check {flag}."
            )

    def _prompt(self, row: Row) -> str:
        if not (name := next((name for name in self.prompt_fields if row.text(name)), None)):
            return ""
        if own_run_id(row):
            return str(row.text(name))
        value = row.find([name])[1]
        if (messages := chat_messages(parse_if_structured(value))) and request_in(
            messages
        ) != messages:
            value = request_in(messages)
        return prompt_text(value)

    def _request(self, row: Row, *, openings: bool) -> dict[str, Any]:
        """For a row with no prompt: what its `request` says, or how its conversation opens."""
        request = parse_if_structured(row.find(["request"])[1])
        if not request and openings:
            messages = chat_messages(parse_if_structured(row.find(self.response_fields)[1])) or []
            roles = [message["role"] for message in messages]
            request = messages[: roles.index("assistant") if "assistant" in roles else None]
        return request_fields(request) if request else {}

    def _labels(self, row: Row, settings: dict[str, str]) -> dict[str, Any]:
        labels: dict[str, Any] = {
            label: row.label(*names) for label, names in self._label_fields.items()
        }
        if (written := labels["temperature"]) is not None and written.lower() not in NOT_SET:
            if (number := _number(written)) is None:
                raise row.error(
                    f"the temperature is {written!r}. Write a number, or leave it blank."
                )
            labels["temperature"] = number
        else:  # One at any depth will do, unless it may be the weather, or another model's.
            nested = {_number(v) for k, v in settings.items() if k.lower().endswith(".temperature")}
            number = nested.pop() if len(nested) == 1 else None
            labels["temperature"] = (
                number if number is not None and 0 <= number <= _HOTTEST else None
            )
        return labels


def _is_hidden(prompt: str, logged: list[TrialSteps]) -> bool:
    """Whether a gateway put a placeholder in its place."""
    if len(prompt) < 1000 and (messages := chat_messages(parse_if_structured(prompt))):
        prompt = content_text(messages[-1].get("content"))
    echoed = _BRACKETED.fullmatch(prompt) and prompt == last_text(logged[0][0])
    return bool(echoed) or is_placeholder(prompt)


def _number(written: str) -> float | None:
    """So that 0, 0.0 and a spreadsheet's 0,0 are one group."""
    with suppress(ValueError):
        if math.isfinite(number := float(normalize("NFKC", written).replace(",", "."))):
            return number
    return None
