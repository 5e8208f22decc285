"""Finds the case that a log record belongs to, and the labels and settings of its request."""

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
from driftlab.logs.lost_inputs import why_input_is_lost
from driftlab.logs.named_fields import NOT_SET, LogFields
from driftlab.logs.own_trace import own_form, own_run_id
from driftlab.logs.record import LogRecord, with_defaults
from driftlab.logs.requests import SYSTEM_FIELDS, prompt_text, request_fields, settings_of
from driftlab.protocols.envelopes import RESPONSE_FIELDS
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.non_replies import is_placeholder
from driftlab.protocols.separate_calls import without_final_turn
from driftlab.protocols.trial_steps import TrialSteps, last_text

_LABELS = {
    "model": ("model", "model_name", "model_id"),
    "provider": ("provider",),
    "task_type": ("task_type", "task"),
    "temperature": ("temperature",),
}
_BRACKETED = re.compile(r"[\[<*_].{0,60}[\]>*_]")
_MAX_TEMPERATURE = 2


class CaseReader:
    """Reads cases from records, using the field names that the user gave or else the usual ones."""

    def __init__(
        self,
        named: LogFields,
        group_by: Sequence[str],
        segment_by: Sequence[str],
        scored: Sequence[str] = (),
    ) -> None:
        self.named, self._segment_by, self._scored = named, segment_by, scored
        self.texts: dict[str, str] = {}  # interns texts to save memory
        self.response_fields = (named.response,) if named.response else RESPONSE_FIELDS
        # `messages` may hold the prompt, unless the user named it as the reply field.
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
        self._non_setting_keys = set(
            map(field_key, (*replies, *self.prompt_fields, *labels, named.expected or ""))
        )
        # The user-named fields that no row has had so far, each with the option that named it.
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
        self, record: LogRecord, row: Row, trials: list[TrialSteps]
    ) -> tuple[Case, str | None, dict[str, Any], dict[str, str]]:
        """Return the record's case, system prompt, labels and other settings."""
        if self._unseen:
            self._unseen = {n: flag for n, flag in self._unseen.items() if not row.find([n])[0]}
            self._seen |= dict.fromkeys(record.source.names)
        settings = {} if own_run_id(row) else settings_of(row, self._non_setting_keys)
        prompt, case_id = self._prompt(row), self.named.case_id(row)
        prompt_hash = row.label("prompt_hash")
        if not (prompt or self.named.prompt) and record.is_plain:
            row = with_defaults(
                row, self._request(row, use_opening_messages=not (case_id or prompt_hash))
            )
            prompt = self._prompt(row)
        if not (case_id or prompt or prompt_hash):
            raise row.error(
                record.missing_prompt_advice
                or f"the row has no case_id, {self.prompt_fields[0]} or prompt_hash, only "
                f"{some_of(row.names, 12)}. Name the field that holds the prompt with "
                "--prompt-field."
            )
        if prompt and _is_redacted(prompt, trials):
            if not (case_id or prompt_hash):
                raise row.error(
                    f"the prompt is the placeholder {prompt[-60:]!r}, so its cases cannot be told "
                    "apart. Export the log with its content, or name the case with --case-field."
                )
            prompt = ""
        lost = "it was cut short" if record.is_input_cut and not self.named.prompt else None
        if not (case_id or prompt_hash) and (
            lost := lost or why_input_is_lost(prompt, is_traced=not record.is_plain)
        ):
            raise row.error(
                f"the log does not hold the whole input, as {lost}. So its cases cannot be told "
                "apart. Record it in full, or name each row's case with --case-field."
            )
        system = None if case_id or not prompt else row.text(*SYSTEM_FIELDS)
        form = own_form(row) if own_run_id(row) else self.named.form(row, case_id)
        case = Case(
            (form.case_id if form else case_id)
            or (default_case_id(prompt) if prompt else str(prompt_hash)),
            self.texts.setdefault(prompt, prompt),
            expected=self.named.expected_answer(row, self.response_fields),
            details=({"prompt_hash": prompt_hash} if prompt_hash and not prompt else {})
            | ({"columns": scored_columns(row, self._scored)} if self._scored else {}),
            fields={name: value for name in self._segment_by if (value := row.label(name))},
            form=form,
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
        if messages := chat_messages(parse_if_structured(value)):
            request = without_final_turn(messages)
            value = value if request == messages else request
        return prompt_text(value)

    def _request(self, row: Row, *, use_opening_messages: bool) -> dict[str, Any]:
        """For a row with no prompt, get one from its `request` or from its opening messages."""
        request = parse_if_structured(row.find(["request"])[1])
        if not request and use_opening_messages:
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
        else:  # Accept one nested temperature, unless it could be the weather or another model's.
            nested = {_number(v) for k, v in settings.items() if k.lower().endswith(".temperature")}
            number = nested.pop() if len(nested) == 1 else None
            labels["temperature"] = (
                number if number is not None and 0 <= number <= _MAX_TEMPERATURE else None
            )
        return labels


def _is_redacted(prompt: str, trials: list[TrialSteps]) -> bool:
    """Whether a gateway replaced the prompt with a placeholder."""
    if len(prompt) < 1000 and (messages := chat_messages(parse_if_structured(prompt))):
        prompt = content_text(messages[-1].get("content"))
    echoed = _BRACKETED.fullmatch(prompt) and prompt == last_text(trials[0][0])
    return bool(echoed) or is_placeholder(prompt)


def _number(written: str) -> float | None:
    """Parse a number, so that 0, 0.0 and a spreadsheet's 0,0 fall into one group."""
    with suppress(ValueError):
        if math.isfinite(number := float(normalize("NFKC", written).replace(",", "."))):
            return number
    return None
