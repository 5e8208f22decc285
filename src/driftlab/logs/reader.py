"""Reads logs: files become records, records become trials, and trials are put in groups."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file, hash_json
from driftlab.files.csv_rows import MissingColumnError
from driftlab.files.row import Row
from driftlab.files.text import unreadable
from driftlab.logs.cases import CaseReader
from driftlab.logs.formats import LogFormat, format_of, open_log
from driftlab.logs.groups import GroupBuilder, LogGroup
from driftlab.logs.named_fields import LogFields
from driftlab.logs.own_trace import own_run_id
from driftlab.logs.record import LogRecord
from driftlab.logs.requests import SYSTEM_FIELDS
from driftlab.logs.trials import RecordTrials, read_record
from driftlab.logs.unused_columns import UnusedColumns
from driftlab.protocols.envelopes import holds_samples

MLFLOW = "mlflow:"
_DUPLICATES_NOTE = "Rows left out because they repeat a trial that was already read"
_SAMPLES_NOTE = (
    "A reply field that holds a list of texts was read as one reply for each. If the list is "
    "itself the reply, log it as JSON text."
)


def read_logs(
    sources: Iterable[str | Path],
    fields: LogFields | None = None,
    *,
    group_by: str | Sequence[str] | None = None,
    segment_by: Sequence[str] = (),
    scored: Sequence[str] = (),
    traces_of: Callable[[str], list[str]] | None = None,
) -> list[LogGroup]:
    """Read log files, and return one group for each combination of labels.

    `group_by` adds fields to the usual labels. `segment_by` and `scored` name the columns to keep
    with each case, for segments and for the user's levels and checks. `traces_of` fetches the
    traces of a source written as `mlflow:<experiment>`.
    """
    extra = group_by.split(",") if isinstance(group_by, str) else group_by or ()
    labels = [name.strip() for name in extra if name.strip()]
    reader = _Reader(CaseReader(fields or LogFields(), labels, segment_by, scored))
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
    def __init__(self, cases: CaseReader) -> None:
        self._cases = cases
        self._groups: dict[tuple[Any, ...], GroupBuilder] = {}
        self._digests: dict[Path, str] = {}
        self._contents: dict[Path, Counter[bytes]] = {}
        self._first_file: dict[bytes, Path] = {}
        # All files of one format are read together: a batch has two, and a trace may span several.
        self._rows_by_format: dict[LogFormat, list[Iterator[Row]]] = defaultdict(list)
        self._left_out: Counter[str] = Counter()

    def read(self, path: Path) -> None:
        try:
            log_format, rows = open_log(path, self._cases.response_fields, self._cases.other_fields)
            self._digests[path] = hash_file(path)
            if log_format:
                self._rows_by_format[log_format].append(rows)
            else:
                self._add(path, [self._read(LogRecord(row)) for row in rows])
        except MissingColumnError as error:
            raise DriftlabError(f"{error} Or name it with --response-field.") from error

    def read_traces(self, name: Path, traces: list[str]) -> None:
        rows = [Row.of(name, n, json.loads(t).items(), "trace") for n, t in enumerate(traces, 1)]
        if not rows or not (log_format := format_of(rows[0])):
            raise DriftlabError(f"{name} holds no traces. Check the name, and MLFLOW_TRACKING_URI.")
        self._digests[name] = hash_json(traces)
        self._rows_by_format[log_format].append(iter(rows))

    def finish(self) -> list[LogGroup]:
        for log_format, files in self._rows_by_format.items():
            by_file = defaultdict(list)
            for record in log_format.read(row for rows in files for row in rows):
                if isinstance(record, LogRecord):
                    by_file[record.source.path].append(self._read(record))
                else:
                    self._left_out[f"Left out: {record.kind}"] += 1
            for path, rows in by_file.items():
                self._add(path, rows)
            if not by_file:
                raise DriftlabError(f"The log holds no replies. {'. '.join(self._left_out)}.")
        self._cases.require_named_fields()
        groups = [self._groups[key] for key in sorted(self._groups, key=repr)]
        for group in groups:
            group.left_out += self._left_out
        return [group.build(named_case=bool(self._cases.named.case)) for group in groups]

    def _add(self, path: Path, rows: list[tuple[GroupBuilder, RecordTrials]]) -> None:
        if not rows:
            raise DriftlabError(f"{path} holds no replies.")
        contents = Counter(entry.signature for _, entry in rows)
        if not all(entry.traceable for _, entry in rows):
            self._reject_duplicate_file(path, contents)
        self._contents[path] = contents

        # A consistent model writes identical rows, so a row is a duplicate only if it also
        # identifies itself as the same trial. A repeat number that other rows reuse does not
        # identify a trial.
        slots = {(id(group), entry.case.id, entry.repeat) for group, entry in rows}
        numbers_are_unique = len(slots) == len(contents)
        for group, entry in rows:
            signature, traceable = entry.signature, entry.traceable
            group.inputs[str(path)] = self._digests[path]
            first = self._first_file.get(signature)
            self._first_file.setdefault(signature, path)
            if first is path:
                is_duplicate = entry.repeat is not None and (traceable or numbers_are_unique)
            else:
                is_duplicate = first is not None and traceable
            if is_duplicate:
                group.left_out[_DUPLICATES_NOTE] += 1
            else:
                group.entries[entry.case.id].append(entry)

    def _read(self, record: LogRecord) -> tuple[GroupBuilder, RecordTrials]:
        reader, source = self._cases, record.source
        labels, entry = read_record(record, reader)
        if (group := self._groups.get(key := tuple(labels.items()))) is None:
            used = (*reader.response_fields, *reader.other_fields, *SYSTEM_FIELDS)
            group = self._groups[key] = GroupBuilder(labels, UnusedColumns(used))
        if record.is_plain and not own_run_id(source):
            group.unused.add(entry.case.id, source, entry.settings)
        if len(entry.trials) > 1:
            reply = record.all_fields(reader.named_fields).find(reader.response_fields)[1]
            group.notes |= {_SAMPLES_NOTE: None} if holds_samples(reply) else {}
        return group, entry

    def _reject_duplicate_file(self, path: Path, contents: Counter[bytes]) -> None:
        for other, earlier in self._contents.items():
            if contents <= earlier or earlier <= contents:
                raise DriftlabError(
                    f"{path} and {other} hold the same rows, so one may be a copy, which would "
                    "always agree. Leave it out, or give separate runs a run_id or timestamp field."
                )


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
