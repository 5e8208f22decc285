"""Reads one record of a log as its trials."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.core.records import Case, Exchange, Output, Reply, Step
from driftlab.files.row import Row, as_text, field_key
from driftlab.files.timestamps import epoch_seconds
from driftlab.logs.cases import CaseReader
from driftlab.logs.own_trace import own_run_id, own_steps
from driftlab.logs.record import LogRecord
from driftlab.logs.times import TIME_FIELDS, row_time
from driftlab.logs.unused_columns import CALL_ID_FIELDS, REPEAT_FIELDS
from driftlab.protocols.envelopes import is_marked_cached, read_envelope
from driftlab.protocols.separate_calls import (
    fail_if_tracer_lost_values,
    with_earlier_calls,
)
from driftlab.protocols.trial_steps import TrialSteps, with_last_exchange

_ORIGIN_FIELDS = ("run_id", "timestamp", "response_id")


_FINER_THAN_SECONDS = re.compile(r"[.,](?!0+\b|0+Z)\d{3}|\A\d{13,19}\Z")


class RecordTrials(NamedTuple):
    """The trials of one record, before they are grouped and numbered."""

    path: Path
    line: int
    case: Case
    system: str | None  # the system prompt, or None if the log gives a case id
    settings: Mapping[str, str]
    trials: list[TrialSteps]  # one for each sample in the response
    correct: bool | None
    cached: bool
    time: float | None
    unfinished: str | None
    # These three fields distinguish a duplicated record from a real repeat of the call.
    signature: bytes
    repeat: str | None
    traceable: bool  # the record identifies the run or call that it came from


def read_record(record: LogRecord, reader: CaseReader) -> tuple[dict[str, Any], RecordTrials]:
    """Return the labels of the record's group, and the record's trials."""
    row, named = record.all_fields(reader.named_fields), reader.named
    run_id, steps = own_run_id(row), row.fields.get("steps")
    if run_id and steps and isinstance(steps, list):  # in trials.csv, `steps` is a count
        trials = [(own_steps(row), row.text("error"))]
    else:
        known = None if named.response else record.replies
        trials = read_envelope(
            row, reader.response_fields, reader.texts, reader.prompt_fields, known
        )
    case, system, labels, settings = reader.describe(record, row, trials)
    correct = named.grade(row)
    repeat, traceable = row.label(*REPEAT_FIELDS), any(map(row.text, _ORIGIN_FIELDS))
    if call_id := record.id or (repeat is None and _unique_call_id(row)):
        repeat, traceable = call_id, True
    if not record.is_plain:
        trials = list(map(fail_if_tracer_lost_values, _with_earlier_steps(record, trials)))
        correct = correct if named.correct or named.expected else record.correct
    if record.expected is not None and not named.expected:
        case = replace(case, expected=record.expected)
    if record.spans and len(trials) == 1:
        trials = [(with_last_exchange(trials[0][0], spans=record.spans), trials[0][1])]
    replies = list(_replies(trials))
    if run_id:
        signature = f"{run_id} {row.label('repeat')} {case.id}".encode("utf-8", "surrogatepass")
    else:
        signature = _signature(row, case, replies, record.id)
    return labels, RecordTrials(
        path=row.path,
        line=row.line,
        case=case,
        system=system,
        settings=settings,
        trials=trials,
        correct=correct,
        cached=is_marked_cached(row, reader.response_fields),
        time=row_time(row) or (epoch_seconds(replies[0].created) if replies else None),
        unfinished=row.text("unfinished") if run_id else None,
        signature=signature,
        repeat=repeat,
        traceable=traceable,
    )


def _unique_call_id(row: Row) -> str | None:
    """Return the row's id if its timestamp is so precise that no other call would share both."""
    times = (row.label(name) or "" for name in TIME_FIELDS if field_key(name) in row.fields)
    if not any(map(_FINER_THAN_SECONDS.search, times)):
        return None
    return next(filter(None, map(row.label, CALL_ID_FIELDS)), None)


def _with_earlier_steps(record: LogRecord, trials: list[TrialSteps]) -> list[TrialSteps]:
    """Prepend the record's earlier steps to each trial, without repeating any that it has."""
    earlier = [step for step in record.before if isinstance(step, Exchange) and step.reply]
    if not earlier:
        return trials
    if len(trials[0][0]) > 1:
        return with_earlier_calls(trials, record.before)
    outputs = [(reply.text, reply.actions) for reply in _replies([(earlier[-1:], None), trials[0]])]
    before = (
        tuple(map(_without_text, record.before)) if record.steps_are_internal else record.before
    )
    if outputs[1:] == outputs[:1]:  # the application returned the model's last reply unchanged
        at = max(i for i, step in enumerate(record.before) if step is earlier[-1])
        if len(trials) == 1:
            return [(before[:at] + record.before[at:], None)]
        before = before[:at]
    return [(steps if error else before + steps, error) for steps, error in trials]


def _without_text(step: Step) -> Step:
    if isinstance(step, Exchange) and step.reply:
        return replace(step, reply=replace(step.reply, text=""))
    return step


def _replies(trials: Iterable[tuple[Sequence[Any], str | None]]) -> Iterator[Reply]:
    return (s.reply for steps, _ in trials for s in steps if isinstance(s, Exchange) and s.reply)


def _signature(row: Row, case: Case, replies: list[Reply], call_id: str | None) -> bytes:
    """Hash a row so that it matches its copy in another file, even one of another format."""
    scalars = sorted(
        f"{key}\0{as_text(value)}"
        for key, value in row.fields.items()
        if isinstance(value, str | int | float) and value != ""
    )
    outputs = (Output(reply.text, reply.actions).shown for reply in replies)
    # A tool's two export formats may hold different fields for a call, but they share its id.
    content = "\0".join([case.id, *outputs, *([str(call_id)] if call_id else scalars)])
    return hashlib.blake2b(content.encode("utf-8", "surrogatepass"), digest_size=16).digest()
