"""Reads one record of a log as its trials."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.core.records import Case, Exchange, Output, Reply, Step
from driftlab.files.row import Row, as_text, field_key
from driftlab.logs.cases import CaseReader
from driftlab.logs.formats.own_trace import own_run_id, own_steps
from driftlab.logs.record import LogRecord
from driftlab.logs.times import TIME_FIELDS, epoch_seconds, row_time
from driftlab.logs.unused_columns import CALL_ID_FIELDS, REPEAT_FIELDS
from driftlab.protocols.envelopes import is_marked_cached, read_envelope
from driftlab.protocols.responses import TrialSteps
from driftlab.protocols.separate_calls import fail_if_arguments_masked, with_earlier_calls

_ORIGIN = ("run_id", "timestamp", "response_id")


_FINER_THAN_SECONDS = re.compile(r"[.,](?!0+\b|0+Z)\d{3}|\A\d{13,19}\Z")


class RecordTrials(NamedTuple):
    """The trials of one record, before they are put in a group and numbered."""

    path: Path
    line: int
    case: Case
    system: str | None  # its system prompt, unless the log itself says which case it is
    settings: Mapping[str, str]
    logged: list[TrialSteps]  # several, if its response has several samples
    correct: bool | None
    cached: bool
    time: float | None
    unfinished: str | None
    # What tells a copy of a record from a repeat of its call:
    signature: bytes
    repeat: str | None
    traceable: bool  # it says which run or call it came from


def read_record(record: LogRecord, reader: CaseReader) -> tuple[dict[str, Any], RecordTrials]:
    """The labels of the record's group, and its trials."""
    row, named = record.all_fields(reader.named_fields), reader.named
    run_id, steps = own_run_id(row), row.fields.get("steps")
    if run_id and steps and isinstance(steps, list):  # in trials.csv it is a count
        logged = [(own_steps(row), row.text("error"))]
    else:
        known = None if named.response else record.replies
        logged = read_envelope(
            row, reader.response_fields, reader.texts, reader.prompt_fields, known
        )
    case, system, labels, settings = reader.describe(record, row, logged)
    correct = named.mark(row)
    repeat, traceable = row.label(*REPEAT_FIELDS), any(map(row.text, _ORIGIN))
    if call_id := record.id or (repeat is None and _one_call(row)):
        repeat, traceable = call_id, True
    if not record.is_plain:
        logged = list(map(fail_if_arguments_masked, _after(record, logged)))
        correct = correct if named.correct or named.expected else record.correct
        case = case if named.expected else replace(case, expected=record.expected)
    replies = list(_replies(logged))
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
        logged=logged,
        correct=correct,
        cached=is_marked_cached(row, reader.response_fields),
        time=row_time(row) or (epoch_seconds(replies[0].created) if replies else None),
        unfinished=row.text("unfinished") if run_id else None,
        signature=signature,
        repeat=repeat,
        traceable=traceable,
    )


def _one_call(row: Row) -> str | None:
    """The row's id, if it also has a time so fine that no second call would share the two."""
    times = (row.label(name) or "" for name in TIME_FIELDS if field_key(name) in row.fields)
    if not any(map(_FINER_THAN_SECONDS.search, times)):
        return None
    return next(filter(None, map(row.label, CALL_ID_FIELDS)), None)


def _after(record: LogRecord, logged: list[TrialSteps]) -> list[TrialSteps]:
    """Each reply after the steps that led to it, unless it brings its own."""
    earlier = [step for step in record.before if isinstance(step, Exchange) and step.reply]
    if not earlier:
        return logged
    if len(logged[0][0]) > 1:
        return with_earlier_calls(logged, record.before)
    said = [(reply.text, reply.actions) for reply in _replies([(earlier[-1:], None), logged[0]])]
    before = tuple(map(_without_words, record.before)) if record.inside else record.before
    if said[1:] == said[:1]:  # the response is the model's last one, handed on
        at = max(i for i, step in enumerate(record.before) if step is earlier[-1])
        if len(logged) == 1:
            return [(before[:at] + record.before[at:], None)]
        before = before[:at]
    return [(steps if error else before + steps, error) for steps, error in logged]


def _without_words(step: Step) -> Step:
    if isinstance(step, Exchange) and step.reply:
        return replace(step, reply=replace(step.reply, text=""))
    return step


def _replies(logged: Iterable[tuple[Sequence[Any], str | None]]) -> Iterator[Reply]:
    return (s.reply for steps, _ in logged for s in steps if isinstance(s, Exchange) and s.reply)


def _signature(row: Row, case: Case, replies: list[Reply], call_id: str | None) -> bytes:
    """Equal for one row in two files, even if one of them was saved in another format."""
    scalars = sorted(
        f"{key}\0{as_text(value)}"
        for key, value in row.fields.items()
        if isinstance(value, str | int | float) and value != ""
    )
    said = (Output(reply.text, reply.actions).shown for reply in replies)
    # A tool's two formats may hold other fields of one call, but give it one id.
    content = "\0".join([case.id, *said, *([str(call_id)] if call_id else scalars)])
    return hashlib.blake2b(content.encode("utf-8", "surrogatepass"), digest_size=16).digest()
