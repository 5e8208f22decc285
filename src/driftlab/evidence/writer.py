"""An open bundle: created or reopened, then appended to as trials finish.

Every step leaves a folder that `reopen` can take up, wherever a crash falls.
"""

import os
from collections import defaultdict
from io import FileIO
from pathlib import Path
from types import TracebackType
from typing import Self

from driftlab.evidence import layout
from driftlab.evidence.reader import Plan, trials_today
from driftlab.evidence.stored import Json, dump
from driftlab.evidence.trace import attempt_from_json, attempt_to_json, trace_line
from driftlab.formats.storage import PARTIAL, json_line, read_lines, write_json, write_lines
from driftlab.records import Attempt, Case, Trial
from driftlab.request_facts import holds_case

Attempts = dict[tuple[str, int], tuple[Attempt, ...]]


def create(parent: Path, plan: Plan) -> Path:
    """Write the plan as a new open bundle, which appears whole or not at all."""
    draft = parent / f".{plan.info.id}{PARTIAL}"
    draft.mkdir(parents=True)
    _write_info(draft, plan)
    _write_cases(draft, plan)
    distinct = {request.hash: request for request in plan.requests.values()}
    lines = ({"request_hash": digest, **dump(request)} for digest, request in distinct.items())
    write_lines(draft / layout.REQUESTS, lines)
    (draft / layout.TRACE).touch()
    (draft / layout.JOURNAL).touch()
    return draft.rename(parent / plan.info.id)


def unfinished_attempts(folder: Path, trials: list[Trial]) -> Attempts:
    """The attempts so far of each trial that has no reply yet."""
    found: dict[tuple[str, int], dict[float, Attempt]] = defaultdict(dict)
    if layout.is_open(folder):
        for _, line in read_lines(folder / layout.JOURNAL, torn_end=True):
            attempt = attempt_from_json(line["attempt"])
            found[line["case_id"], line["repeat"]][attempt.started] = attempt
    for trial in trials:
        if trial.reply:
            found.pop((trial.case_id, trial.repeat), None)
        else:
            attempts = trial.exchange.attempts
            found[trial.case_id, trial.repeat].update({a.started: a for a in attempts})
    return {call: tuple(a for _, a in sorted(seen.items())) for call, seen in found.items()}


def reopen(folder: Path, stored: Plan, plan: Plan, attempts: Attempts) -> None:
    """Unseal the bundle, and move its failed trials from the trace to the journal.

    It was `stored`, and becomes `plan`, in the current format and under today's rules.
    """
    entries = (_journal_entry(*call, a) for call, found in attempts.items() for a in found)
    write_lines(folder / layout.JOURNAL, entries)
    for path in [
        *(folder / name for name in layout.WRITTEN_AT_SEALING),
        *folder.glob(f"*{PARTIAL}"),
    ]:
        path.unlink(missing_ok=True)
    _write_info(folder, stored)  # still under its own rules, which the old lines and the new meet
    _write_cases(folder, plan)
    answered = (
        _line(plan, trial, line["raw_response"])
        for line, trial in trials_today(folder, stored)
        if trial.reply
    )
    write_lines(folder / layout.TRACE, answered)
    _write_info(folder, plan)
    if (warmup := folder / layout.WARMUP).exists():
        write_lines(warmup, (line for _, line in read_lines(warmup, torn_end=True)))


class Appender:
    """Records trials in an open bundle. Each reaches the system before the call returns."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder = folder
        self._plan = plan
        self._files: dict[str, FileIO] = {}
        self._failure: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        for file in self._files.values():
            file.close()

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        self._append(layout.JOURNAL, _journal_entry(case_id, repeat, attempt))

    def add_trial(self, trial: Trial, raw_response: str | None) -> None:
        line = _line(self._plan, trial, raw_response)
        self._append(layout.TRACE if trial.repeat >= 0 else layout.WARMUP, line)

    def sync(self) -> None:
        """Push what is written to the disk itself, against a power cut."""
        for file in list(self._files.values()):
            os.fsync(file.fileno())

    def _append(self, name: str, value: Json) -> None:
        if self._failure:  # a line written after a torn one would bury it mid-file
            raise self._failure
        try:
            if name not in self._files:
                self._files[name] = FileIO(self._folder / name, "a")
            data = json_line(value)
            while data:
                data = data[os.write(self._files[name].fileno(), data) :]
        except OSError as error:
            self._failure = error
            raise


def _line(plan: Plan, trial: Trial, raw_response: str | None) -> Json:
    case, request = plan.cases[trial.case_id], plan.requests.get(trial.case_id)
    return trace_line(plan.info, case, request.hash if request else None, trial, raw_response)


def _write_info(folder: Path, plan: Plan) -> None:
    values = {"format_version": layout.FORMAT_VERSION, **dump(plan.info)}
    write_json(folder / layout.CONFIG, values.pop("config"))
    write_json(folder / layout.RUN, values | {"imported": not plan.info.subject.called})


def _write_cases(folder: Path, plan: Plan) -> None:
    def line(case: Case) -> Json:
        request = plan.requests.get(case.id)
        return {
            **dump(case),
            "snippets": [snippet._asdict() for snippet in case.snippets],
            "request_hash": request.hash if request else None,
            "in_request": bool(request and holds_case(request, case)),
        }

    write_lines(folder / layout.CASES, map(line, plan.cases.values()))


def _journal_entry(case_id: str, repeat: int, attempt: Attempt) -> Json:
    return {"case_id": case_id, "repeat": repeat, "attempt": attempt_to_json(attempt)}
