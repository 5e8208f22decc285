"""Reads replies that were recorded elsewhere, as groups of cases and trials."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.bundle.trace import steps_from_json
from driftlab.core.cache_headers import reports_cache_hit
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file, hash_json
from driftlab.core.records import CACHE_HIT, Case, Exchange, Output, Reply, Step, ToolResult
from driftlab.files.csv_rows import MissingColumnError
from driftlab.files.row import Row, as_text, field_key
from driftlab.files.text import unreadable
from driftlab.logs.formats import LogFormat, format_of, open_log
from driftlab.logs.groups import Entry, Gathering, LogGroup
from driftlab.logs.named_fields import LogFields
from driftlab.logs.record import Call
from driftlab.logs.requests import SYSTEM_FIELDS
from driftlab.logs.times import TIME_FIELDS, epoch_seconds, row_time
from driftlab.logs.trials import RowReader
from driftlab.logs.unused_columns import CALL_ID_FIELDS, REPEAT_FIELDS, UnusedColumns
from driftlab.protocols.envelopes import holds_samples, is_marked_cached, logged_trials
from driftlab.protocols.responses import Logged
from driftlab.protocols.separate_calls import unless_hidden, with_earlier

MLFLOW = "mlflow:"
_ORIGIN = ("run_id", "timestamp", "response_id")
_FINER_THAN_SECONDS = re.compile(r"[.,](?!0+\b|0+Z)\d{3}|\A\d{13,19}\Z")
_COPIES = "Rows left out because they repeat a trial that was already read"
_SAMPLES = (
    "A reply field that holds a list of texts was read as one reply for each. If the list is "
    "itself the reply, log it as JSON text."
)


class _Read(NamedTuple):
    entry: Entry
    group: Gathering
    signature: bytes
    repeat: str | None
    traceable: bool  # it says which run or call it came from


def read_logs(
    sources: Iterable[str | Path],
    fields: LogFields | None = None,
    *,
    group_by: str | Sequence[str] | None = None,
    segment_by: Sequence[str] = (),
    scored: Sequence[str] = (),
    traces_of: Callable[[str], list[str]] | None = None,
) -> list[LogGroup]:
    """`group_by` adds fields to the usual labels. `traces_of` fetches an MLflow experiment's."""
    extra = group_by.split(",") if isinstance(group_by, str) else group_by or ()
    labels = [name.strip() for name in extra if name.strip()]
    reader = _Reader(RowReader(fields or LogFields(), labels, segment_by, scored))
    names = list(map(str, [sources] if isinstance(sources, str | Path) else sources))
    if not names:
        raise DriftlabError("No log file was given.")
    stored = [name for name in names if traces_of and name.startswith(MLFLOW)]
    for path in _distinct_files(name for name in names if name not in stored):
        reader.read(path)
    for name in dict.fromkeys(stored):
        assert traces_of
        reader.read_traces(Path(name), traces_of(name.removeprefix(MLFLOW)))
    return reader.finish()


class _Reader:
    def __init__(self, rows: RowReader) -> None:
        self._rows = rows
        self._groups: dict[tuple[Any, ...], Gathering] = {}
        self._digests: dict[Path, str] = {}
        self._contents: dict[Path, Counter[bytes]] = {}
        self._first_file: dict[bytes, Path] = {}
        # A tool's files are read together: a batch has two, and a trace may lie in several.
        self._of_tools: dict[LogFormat, list[Iterator[Row]]] = defaultdict(list)
        self._left_out: Counter[str] = Counter()

    def read(self, path: Path) -> None:
        try:
            known, rows = open_log(path, self._rows.response_fields, self._rows.other_fields)
            self._digests[path] = hash_file(path)
            if known:
                self._of_tools[known].append(rows)
            else:
                self._add(path, [self._read(self._rows.opened(row)) for row in rows])
        except MissingColumnError as error:
            raise DriftlabError(f"{error} Or name it with --response-field.") from error

    def read_traces(self, name: Path, traces: list[str]) -> None:
        rows = [Row.of(name, n, json.loads(t).items(), "trace") for n, t in enumerate(traces, 1)]
        if not rows or not (known := format_of(rows[0])):
            raise DriftlabError(f"{name} holds no traces. Check the name, and MLFLOW_TRACKING_URI.")
        self._digests[name] = hash_json(traces)
        self._of_tools[known].append(iter(rows))

    def finish(self) -> list[LogGroup]:
        for known, files in self._of_tools.items():
            by_file = defaultdict(list)
            for call in known.read(row for rows in files for row in rows):
                if isinstance(call, Call):
                    row = call.as_row(self._rows.named_fields)
                    by_file[row.path].append(self._read(row, call))
                else:
                    self._left_out[f"Left out: {call.kind}"] += 1
            for path, rows in by_file.items():
                self._add(path, rows)
            if not by_file:
                raise DriftlabError(f"The log holds no replies. {'. '.join(self._left_out)}.")
        self._rows.require_named_fields()
        groups = [self._groups[key] for key in sorted(self._groups, key=repr)]
        for group in groups:
            group.left_out += self._left_out
        return [group.close(named_case=bool(self._rows.named.case)) for group in groups]

    def _add(self, path: Path, rows: list[_Read]) -> None:
        if not rows:
            raise DriftlabError(f"{path} holds no replies.")
        contents = Counter(row.signature for row in rows)
        if not all(row.traceable for row in rows):
            self._refuse_a_copy(path, contents)
        self._contents[path] = contents

        # Identical rows are what a steady model writes. One is a copy only if it also claims to
        # be the same trial, and a repeat number that other rows reuse makes no such claim.
        slots = {(id(row.group), row.entry.case.id, row.repeat) for row in rows}
        numbers_are_unique = len(slots) == len(contents)
        for entry, group, signature, repeat, traceable in rows:
            group.inputs[str(path)] = self._digests[path]
            first = self._first_file.get(signature)
            self._first_file.setdefault(signature, path)
            if first is path:
                copied = repeat is not None and (traceable or numbers_are_unique)
            else:
                copied = first is not None and traceable
            if copied:
                group.left_out[_COPIES] += 1
            else:
                group.entries[entry.case.id].append(entry)

    def _read(self, row: Row, call: Call | None = None) -> _Read:
        reader = self._rows
        run_id, steps = reader.own_run_id(row), row.fields.get("steps")
        if run_id and steps and isinstance(steps, list):  # in trials.csv it is a count
            logged = [(_own_steps(row), row.text("error"))]
        else:
            logged = logged_trials(row, reader.response_fields, reader.texts, reader.prompt_fields)
        row, case, system, labels, settings = reader.describe(row, logged, call)
        correct = reader.named.mark(row)
        repeat, traceable = row.label(*REPEAT_FIELDS), any(map(row.text, _ORIGIN))
        if repeat is None and (call_id := _one_call(row)):
            repeat, traceable = call_id, True
        if call:
            logged = list(map(unless_hidden, _after(call, logged)))
            correct = correct if reader.named.correct or reader.named.expected else call.correct
            case = case if reader.named.expected else replace(case, expected=call.expected)
            repeat, traceable = call.id or repeat, traceable or bool(call.id)
        replies = list(_replies(logged))
        if run_id:
            signature = f"{run_id} {row.label('repeat')} {case.id}".encode("utf-8", "surrogatepass")
        else:
            signature = _signature(row, case, replies, call.id if call else None)
        key = tuple(labels.items())
        if (group := self._groups.get(key)) is None:
            used = (*reader.response_fields, *reader.other_fields, *SYSTEM_FIELDS)
            group = self._groups[key] = Gathering(labels, UnusedColumns(used))
        if not (call or run_id):
            group.unused.add(case.id, row, settings)
        if len(logged) > 1 and holds_samples(row.find(reader.response_fields)[1]):
            group.notes[_SAMPLES] = None
        time = row_time(row) or (epoch_seconds(replies[0].created) if replies else None)
        cached = is_marked_cached(row, reader.response_fields)
        unfinished = row.text("unfinished") if run_id else None
        entry = Entry(
            row.path, row.line, case, system, settings, logged, correct, cached, time, unfinished
        )
        return _Read(entry, group, signature, repeat, traceable)

    def _refuse_a_copy(self, path: Path, contents: Counter[bytes]) -> None:
        for other, earlier in self._contents.items():
            if contents <= earlier or earlier <= contents:
                raise DriftlabError(
                    f"{path} and {other} hold the same rows, so one may be a copy, which would "
                    "always agree. Leave it out, or give separate runs a run_id or timestamp field."
                )


def _one_call(row: Row) -> str | None:
    """The row's id, if it also has a time so fine that no second call would share the two."""
    times = (row.label(name) or "" for name in TIME_FIELDS if field_key(name) in row.fields)
    if not any(map(_FINER_THAN_SECONDS.search, times)):
        return None
    return next(filter(None, map(row.label, CALL_ID_FIELDS)), None)


def _own_steps(row: Row) -> tuple[Step, ...]:
    """Those of a line of driftlab's own trace, without the requests and times of its run."""

    def imported(step: Step) -> Step:
        if not isinstance(step, Exchange):
            return replace(step, ran=None) if isinstance(step, ToolResult) else step
        headers = step.attempts[-1].headers if step.attempts else None
        if step.reply and reports_cache_hit(headers or {}):
            return Exchange(replace(step.reply, notices=(CACHE_HIT,)))
        return Exchange(step.reply and replace(step.reply, tokens=None))

    with suppress(ValueError):
        steps = tuple(map(imported, steps_from_json(row.fields["steps"])))
        if any(isinstance(step, Exchange) for step in steps):
            return steps
    raise row.error("its 'steps' cannot be read. Give the trace.jsonl as driftlab wrote it.")


def _after(call: Call, logged: list[Logged]) -> list[Logged]:
    """Each reply after the steps that led to it, unless it brings its own."""
    earlier = [step for step in call.before if isinstance(step, Exchange) and step.reply]
    if not earlier:
        return logged
    if len(logged[0][0]) > 1:
        return with_earlier(logged, call.before)
    said = [(reply.text, reply.actions) for reply in _replies([(earlier[-1:], None), logged[0]])]
    before = tuple(map(_without_words, call.before)) if call.inside else call.before
    if said[1:] == said[:1]:  # the response is the model's last one, handed on
        at = max(i for i, step in enumerate(call.before) if step is earlier[-1])
        if len(logged) == 1:
            return [(before[:at] + call.before[at:], None)]
        before = before[:at]
    return [(steps if error else before + steps, error) for steps, error in logged]


def _without_words(step: Step) -> Step:
    if isinstance(step, Exchange) and step.reply:
        return replace(step, reply=replace(step.reply, text=""))
    return step


def _replies(logged: Iterable[tuple[Sequence[Any], str | None]]) -> Iterator[Reply]:
    return (s.reply for steps, _ in logged for s in steps if isinstance(s, Exchange) and s.reply)


def _distinct_files(names: Iterable[str]) -> list[Path]:
    files: dict[tuple[int, int], Path] = {}
    for path in map(Path, names):
        if (path / "trace.jsonl").is_file():
            path = path / "trace.jsonl"
        try:
            status = path.stat()
            if not path.is_file():
                raise DriftlabError(f"{path} is not a file. Name the log files themselves.")
            path.open("rb").close()
        except OSError as error:
            raise unreadable(path, error) from error
        files.setdefault((status.st_dev, status.st_ino), path)
    return list(files.values())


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
