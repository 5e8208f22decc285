"""Reads replies that were recorded elsewhere, as groups of cases and trials."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from driftlab.errors import DriftlabError
from driftlab.evidence.trace import steps_from_json
from driftlab.files.cases import PROMPT_FIELDS, default_case_id
from driftlab.files.csv_rows import MissingColumnError
from driftlab.files.log_fields import NOT_SET, LogFields
from driftlab.files.logged_reply import RESPONSE_FIELDS, logged_trials
from driftlab.files.logged_response import Logged
from driftlab.files.row import Row, as_text, broken
from driftlab.files.rows import read_rows
from driftlab.files.text import unreadable
from driftlab.hashing import hash_file
from driftlab.phrases import some_of
from driftlab.records import Case, Exchange, Output, Trial

_LABELS = {
    "model": ("model", "model_name", "model_id"),
    "provider": ("provider",),
    "task_type": ("task_type", "task"),
    "temperature": ("temperature",),
}
_REPEAT = ("repeat", "trial", "repetition", "run_index")
_OUR_RUN_ID = re.compile(r"run_\d{8}T\d{9}Z_[0-9a-f]{6}")
_ORIGIN = ("run_id", "timestamp", "response_id")


@dataclass(frozen=True)
class LogGroup:
    """The rows that share their labels."""

    labels: Mapping[str, Any]
    cases: tuple[Case, ...]
    trials: tuple[Trial, ...]
    inputs: Mapping[str, str]  # the digest of each file that gave it rows
    warnings: tuple[str, ...] = ()


class _Entry(NamedTuple):
    line: int
    group: "_Group"
    case: Case
    logged: list[Logged]
    correct: bool | None
    signature: bytes
    repeat: str | None
    traceable: bool  # it says which run or call it came from


@dataclass
class _Group:
    labels: dict[str, Any]
    cases: dict[str, Case] = field(default_factory=dict)
    first_seen: dict[str, str] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    copies: int = 0
    reworded: dict[str, None] = field(default_factory=dict)  # cases with several prompts

    def add(self, path: Path, entry: _Entry, named_case: bool) -> None:
        case, known = entry.case, self.cases.get(entry.case.id)
        if known is not None and _conflict(known, case) and named_case:
            self.reworded[case.id] = None
        elif known is not None and _conflict(known, case):
            cause = f"case '{case.id}' has another prompt at {self.first_seen[case.id]}."
            fix = "Give each prompt its own case_id, or separate them with --group-by."
            raise broken(path, entry.line, f"{cause} {fix}")
        if (
            known
            and None not in (known.expected, case.expected)
            and known.expected != case.expected
        ):
            cause = f"case '{case.id}' has another expected answer at {self.first_seen[case.id]}."
            raise broken(path, entry.line, f"{cause} Correct one, or check --expected-field.")
        if known is None or (not known.prompt and (case.prompt or not known.details)):
            self.cases[case.id], self.first_seen[case.id] = case, f"{path}, line {entry.line}"
        expected = known.expected if known and case.expected is None else case.expected
        if self.cases[case.id].expected != expected:
            self.cases[case.id] = replace(self.cases[case.id], expected=expected)
        trials = self.trials.setdefault(case.id, [])
        for steps, error in entry.logged:
            trials.append(Trial(case.id, len(trials), steps, error, entry.correct))

    def close(self) -> LogGroup:
        order = sorted(self.cases)
        notes = []
        if copies := self.copies:
            notes.append(
                f"Rows left out because they repeat a trial that was already read: {copies:,}."
            )
        if ids := some_of(self.reworded):
            notes.append(
                f"Some cases have several prompts, which may be why replies differ: {ids}."
            )
        return LogGroup(
            self.labels,
            tuple(self.cases[case_id] for case_id in order),
            tuple(trial for case_id in order for trial in self.trials[case_id]),
            self.inputs,
            tuple(notes),
        )


def read_logs(
    paths: Iterable[str | Path],
    fields: LogFields | None = None,
    *,
    group_by: str | Sequence[str] | None = None,
) -> list[LogGroup]:
    """Read JSONL, JSON or CSV logs. `group_by` adds fields to the usual labels."""
    extra = group_by.split(",") if isinstance(group_by, str) else group_by or ()
    reader = _Reader(fields or LogFields(), [name.strip() for name in extra if name.strip()])
    for path in _distinct_files(paths):
        reader.read(path)
    return reader.finish()


class _Reader:
    def __init__(self, named: LogFields, group_by: Sequence[str]) -> None:
        self._named, prompt, response = named, named.prompt, named.response
        self._prompt_fields = (prompt,) if prompt else (*PROMPT_FIELDS, "messages")
        self._response_fields = (response,) if response else RESPONSE_FIELDS
        self._label_fields = _LABELS | {
            name: (name,) for name in group_by if name.lower() not in _LABELS
        }
        self._unseen = dict.fromkeys(group_by, "--group-by")
        self._unseen |= {
            name: f"--{role}-field"
            for role, name in named._asdict().items()
            if name and role != "response"
        }
        self._groups: dict[tuple[Any, ...], _Group] = {}
        self._contents: dict[Path, Counter[bytes]] = {}
        self._first_file: dict[bytes, Path] = {}
        self._texts: dict[str, str] = {}

    def read(self, path: Path) -> None:
        entries = [self._entry(row) for row in self._rows(path)]
        if not entries:
            raise DriftlabError(f"{path} holds no replies.")
        contents = Counter(entry.signature for entry in entries)
        if not all(entry.traceable for entry in entries):
            self._refuse_a_copy(path, contents)
        self._contents[path] = contents

        # Identical rows are what a steady model writes. One is a copy only if it also claims to
        # be the same trial, and a repeat number that other rows reuse makes no such claim.
        slots = {(id(entry.group), entry.case.id, entry.repeat) for entry in entries}
        numbers_are_unique = len(slots) == len(contents)
        digest = hash_file(path)
        for entry in entries:
            entry.group.inputs[str(path)] = digest
            first = self._first_file.get(entry.signature)
            self._first_file.setdefault(entry.signature, path)
            if first is path:
                copied = entry.repeat is not None and (entry.traceable or numbers_are_unique)
            else:
                copied = first is not None and entry.traceable
            if copied:
                entry.group.copies += 1
            else:
                entry.group.add(path, entry, bool(self._named.case))

    def _entry(self, row: Row) -> _Entry:
        if self._unseen:
            self._unseen = {n: flag for n, flag in self._unseen.items() if not row.find([n])[0]}
        logged = logged_trials(row, self._response_fields, self._texts)
        if row.fields.get("steps") and _OUR_RUN_ID.fullmatch(row.label("run_id") or ""):
            logged = [(steps_from_json(row.fields["steps"]), None)]
        case = self._case(row)
        repeat, traceable = row.label(*_REPEAT), any(map(row.text, _ORIGIN))
        signature = _signature(row, case, logged)
        group, correct = self._group(row), self._named.mark(row)
        return _Entry(row.line, group, case, logged, correct, signature, repeat, traceable)

    def finish(self) -> list[LogGroup]:
        for name, flag in self._unseen.items():
            raise DriftlabError(f"No row has a field named '{name}'. Check {flag}.")
        return [self._groups[key].close() for key in sorted(self._groups, key=repr)]

    def _rows(self, path: Path) -> Iterator[Row]:
        labels = [name for names in self._label_fields.values() for name in names]
        others = (
            *self._prompt_fields,
            "case_id",
            "prompt_hash",
            *labels,
            *filter(None, self._named),
        )
        try:
            yield from read_rows(path, self._response_fields, others)
        except MissingColumnError as error:
            raise DriftlabError(f"{error} Or name it with --response-field.") from error

    def _case(self, row: Row) -> Case:
        prompt, prompt_hash = row.text(*self._prompt_fields), row.label("prompt_hash")
        case_id = self._named.case_id(row) or (default_case_id(prompt) if prompt else prompt_hash)
        if case_id is None:
            raise row.error(
                f"the row has no case_id, {self._prompt_fields[0]} or prompt_hash. "
                "Name the field that holds the prompt with --prompt-field."
            )
        details = {"prompt_hash": prompt_hash} if prompt_hash and not prompt else {}
        prompt = self._texts.setdefault(prompt, prompt) if prompt else ""
        expected = self._named.expected_answer(row, self._response_fields)
        return Case(case_id, prompt, expected=expected, details=details)

    def _group(self, row: Row) -> _Group:
        labels: dict[str, Any] = {
            label: value
            for label, names in self._label_fields.items()
            if (value := row.label(*names)) is not None
        }
        if "temperature" in labels:
            labels["temperature"] = _temperature(row, labels["temperature"])
        labels = {label: value for label, value in labels.items() if value is not None}
        key = tuple(labels.items())
        return self._groups.get(key) or self._groups.setdefault(key, _Group(labels))

    def _refuse_a_copy(self, path: Path, contents: Counter[bytes]) -> None:
        for other, earlier in self._contents.items():
            if contents <= earlier or earlier <= contents:
                raise DriftlabError(
                    f"{path} and {other} hold the same rows, so one may be a copy, which would "
                    "always agree. Leave it out, or give separate runs a run_id or timestamp field."
                )


def _distinct_files(paths: Iterable[str | Path]) -> list[Path]:
    files: dict[tuple[int, int], Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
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
    if not files:
        raise DriftlabError("No log file was given.")
    return list(files.values())


def _conflict(a: Case, b: Case) -> bool:
    if a.prompt and b.prompt:
        return a.prompt != b.prompt
    return bool(a.details and b.details and a.details != b.details)


def _signature(row: Row, case: Case, logged: list[Logged]) -> bytes:
    """Equal for one row in two files, even if one of them was saved in another format."""
    if _OUR_RUN_ID.fullmatch(run_id := row.label("run_id") or ""):
        return f"{run_id} {row.label('repeat')} {case.id}".encode("utf-8", "surrogatepass")
    scalars = sorted(
        f"{key}\0{as_text(value)}"
        for key, value in row.fields.items()
        if isinstance(value, str | int | float) and value != ""
    )
    replies = (s.reply for steps, _ in logged for s in steps if isinstance(s, Exchange) and s.reply)
    said = (Output(reply.text, reply.actions).shown for reply in replies)
    content = "\0".join([case.id, *said, *scalars])
    return hashlib.blake2b(content.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _temperature(row: Row, written: str) -> float | None:
    """As a number, so that 0, 0.0 and a spreadsheet's 0,0 are one group."""
    if written.lower() in NOT_SET:
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(normalize("NFKC", written).replace(",", "."))):
            return number
    raise row.error(f"the temperature is {written!r}. Write a number, or leave it blank.")
