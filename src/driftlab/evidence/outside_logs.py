"""Reads replies that were recorded elsewhere, as groups of cases and trials."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from driftlab.errors import DriftlabError
from driftlab.files.cases import PROMPT_FIELDS, default_case_id
from driftlab.files.csv_rows import MissingColumnError
from driftlab.files.logged_reply import RESPONSE_FIELDS, logged_reply
from driftlab.files.row import Row, as_text
from driftlab.files.rows import read_rows
from driftlab.files.text import unreadable
from driftlab.hashing import hash_file
from driftlab.records import Case, Reply, Trial

_LABELS = {
    "model": ("model", "model_name", "model_id"),
    "provider": ("provider",),
    "task_type": ("task_type", "task"),
    "temperature": ("temperature",),
}
_REPEAT = ("repeat", "trial", "repetition", "run_index")
_ORIGIN = ("run_id", "timestamp", "response_id")


@dataclass(frozen=True)
class LogGroup:
    """The rows that share their labels."""

    labels: Mapping[str, Any]
    cases: tuple[Case, ...]
    trials: tuple[Trial, ...]
    inputs: Mapping[str, str]  # the digest of each file that gave it rows
    warnings: tuple[str, ...] = ()


@dataclass
class _Group:
    labels: dict[str, Any]
    cases: dict[str, Case] = field(default_factory=dict)
    first_seen: dict[str, str] = field(default_factory=dict)
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    copies: int = 0

    def add(self, row: Row, case: Case, reply: Reply | None, error: str | None) -> None:
        known = self.cases.setdefault(case.id, case)
        if known is case:
            self.first_seen[case.id] = f"{row.path}, line {row.line}"
        elif _conflict(known, case):
            raise row.error(
                f"case '{case.id}' has another prompt at {self.first_seen[case.id]}. Give each "
                "prompt its own case_id, or separate them with --group-by."
            )
        elif case.prompt and not known.prompt:
            self.cases[case.id] = case
        trials = self.trials.setdefault(case.id, [])
        trials.append(Trial(case.id, len(trials), reply, error=error))

    def close(self) -> LogGroup:
        order = sorted(self.cases)
        note = f"Rows left out because they repeat a trial that was already read: {self.copies:,}."
        return LogGroup(
            self.labels,
            tuple(self.cases[case_id] for case_id in order),
            tuple(trial for case_id in order for trial in self.trials[case_id]),
            self.inputs,
            (note,) if self.copies else (),
        )


def read_logs(
    paths: Iterable[str | Path],
    *,
    prompt_field: str | None = None,
    response_field: str | None = None,
    group_by: str | Sequence[str] | None = None,
) -> list[LogGroup]:
    """Read JSONL, JSON or CSV logs. `group_by` adds fields to the usual labels."""
    extra = group_by.split(",") if isinstance(group_by, str) else group_by or ()
    reader = _Reader(prompt_field, response_field, [name.strip() for name in extra if name.strip()])
    for path in _distinct_files(paths):
        reader.read(path)
    return reader.finish()


class _Reader:
    def __init__(self, prompt: str | None, response: str | None, group_by: Sequence[str]) -> None:
        self._prompt_fields = (prompt,) if prompt else (*PROMPT_FIELDS, "messages")
        self._response_fields = (response,) if response else RESPONSE_FIELDS
        self._label_fields = _LABELS | {
            name: (name,) for name in group_by if name.lower() not in _LABELS
        }
        self._unseen = dict.fromkeys(group_by, "--group-by")
        self._unseen |= {prompt: "--prompt-field"} if prompt else {}
        self._groups: dict[tuple[Any, ...], _Group] = {}
        self._contents: dict[Path, Counter[bytes]] = {}
        self._first_file: dict[bytes, Path] = {}
        self._texts: dict[str, str] = {}

    def read(self, path: Path) -> None:
        digest, name = hash_file(path), str(path)
        contents: Counter[bytes] = Counter()
        anonymous = False
        for row in self._rows(path):
            self._unseen = {n: flag for n, flag in self._unseen.items() if not row.find([n])[0]}
            reply, error = logged_reply(row, self._response_fields, self._texts)
            case, group = self._case(row), self._group(row)
            group.inputs[name] = digest
            signature = _signature(row, case, reply)
            numbered, traceable = row.text(*_REPEAT), any(map(row.text, _ORIGIN))
            anonymous |= not traceable
            # Identical rows are what a steady model writes. One is a copy only if it also
            # claims to be the same trial.
            elsewhere = self._first_file.setdefault(signature, path) is not path
            if (elsewhere and traceable) or (numbered and signature in contents):
                group.copies += 1
            else:
                group.add(row, case, reply, error)
            contents[signature] += 1
        if not contents:
            raise DriftlabError(f"{path} holds no replies.")
        if anonymous:
            self._refuse_a_copy(path, contents)
        self._contents[path] = contents

    def finish(self) -> list[LogGroup]:
        for name, flag in self._unseen.items():
            raise DriftlabError(f"No row has a field named '{name}'. Check {flag}.")
        return [self._groups[key].close() for key in sorted(self._groups, key=repr)]

    def _rows(self, path: Path) -> Iterator[Row]:
        labels = [name for names in self._label_fields.values() for name in names]
        others = (*self._prompt_fields, "case_id", "prompt_hash", *labels)
        try:
            yield from read_rows(path, self._response_fields, others)
        except MissingColumnError as error:
            raise DriftlabError(f"{error} Or name it with --response-field.") from error

    def _case(self, row: Row) -> Case:
        prompt, prompt_hash = row.text(*self._prompt_fields), row.label("prompt_hash")
        case_id = row.label("case_id") or (default_case_id(prompt) if prompt else prompt_hash)
        if case_id is None:
            raise row.error(
                f"the row has no case_id, {self._prompt_fields[0]} or prompt_hash. "
                "Name the field that holds the prompt with --prompt-field."
            )
        details = {"prompt_hash": prompt_hash} if prompt_hash and not prompt else {}
        return Case(case_id, prompt or "", details=details)

    def _group(self, row: Row) -> _Group:
        labels: dict[str, Any] = {
            label: value
            for label, names in self._label_fields.items()
            if (value := row.label(*names)) is not None
        }
        if "temperature" in labels:
            labels["temperature"] = _temperature(labels["temperature"])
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


def _signature(row: Row, case: Case, reply: Reply | None) -> bytes:
    """Equal for one row in two files, even if one of them was saved in another format."""
    scalars = sorted(
        f"{key}\0{as_text(value)}"
        for key, value in row.fields.items()
        if isinstance(value, str | int | float) and value != ""
    )
    content = "\0".join([case.id, reply.text if reply else "", *scalars])
    return hashlib.blake2b(content.encode("utf-8", "surrogatepass"), digest_size=16).digest()


def _temperature(written: str) -> float | str:
    """As a number, so that 0, 0.0 and a spreadsheet's 0,0 are one group."""
    try:
        number = float(written.replace(",", "."))
    except ValueError:
        return written
    return number if math.isfinite(number) else written
