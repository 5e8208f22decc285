"""An open bundle: created or reopened, then appended to as trials finish.

Every step leaves a folder that `reopen` can take up, wherever a crash falls.
"""

import os
import sys
from collections import defaultdict
from dataclasses import replace
from io import FileIO
from pathlib import Path
from types import TracebackType
from typing import Self

from driftlab.evidence import codec, layout
from driftlab.evidence.reader import Plan, read_trials
from driftlab.evidence.trace import attempt_from_json, attempt_to_json, trace_line
from driftlab.formats.storage import PARTIAL, json_line, read_lines, write_json, write_lines
from driftlab.records import Attempt, Trial

Attempts = dict[tuple[str, int], tuple[Attempt, ...]]


def create(parent: Path, plan: Plan) -> Path:
    """Write the plan as a new open bundle, which appears whole or not at all."""
    draft = parent / f".{plan.info.id}{PARTIAL}"
    draft.mkdir(parents=True)
    _write_info(draft, plan)
    cases = (codec.case_to_json(case, plan.requests.get(id_)) for id_, case in plan.cases.items())
    write_lines(draft / layout.CASES, cases)
    distinct = {request.hash: request for request in plan.requests.values()}
    write_lines(draft / layout.REQUESTS, map(codec.request_to_json, distinct.values()))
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
            found[trial.case_id, trial.repeat].update({a.started: a for a in trial.attempts})
    return {call: tuple(a for _, a in sorted(seen.items())) for call, seen in found.items()}


def reopen(folder: Path, plan: Plan, attempts: Attempts) -> None:
    """Unseal the bundle, and move its failed trials from the trace to the journal."""
    entries = (_journal_entry(*call, a) for call, found in attempts.items() for a in found)
    write_lines(folder / layout.JOURNAL, entries)
    for path in [
        *(folder / name for name in layout.WRITTEN_AT_SEALING),
        *folder.glob(f"*{PARTIAL}"),
    ]:
        path.unlink(missing_ok=True)
    _write_info(folder, plan)
    answered = (line for _, line, trial in read_trials(folder, plan) if trial.reply)
    write_lines(folder / layout.TRACE, answered)
    if (warmup := folder / layout.WARMUP).exists():
        write_lines(warmup, (line for _, line in read_lines(warmup, torn_end=True)))


class Appender:
    """Records trials in an open bundle. Each reaches the system before the call returns."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.trials: list[Trial] = []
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
        plan = self._plan
        request = plan.requests.get(trial.case_id)
        case, request_hash = plan.cases[trial.case_id], request.hash if request else None
        line = trace_line(plan.info, case, request_hash, trial, raw_response)
        self._append(layout.TRACE if trial.repeat >= 0 else layout.WARMUP, line)
        if trial.repeat >= 0:
            self.trials.append(_sharing_text(trial))

    def sync(self) -> None:
        """Push what is written to the disk itself, against a power cut."""
        for file in list(self._files.values()):
            os.fsync(file.fileno())

    def _append(self, name: str, value: codec.Json) -> None:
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


def _sharing_text(trial: Trial) -> Trial:
    """Most replies repeat, so keep one copy of each text in memory."""
    if trial.reply is None or (text := sys.intern(trial.reply.text)) is trial.reply.text:
        return trial
    return replace(trial, reply=replace(trial.reply, text=text))


def _write_info(folder: Path, plan: Plan) -> None:
    write_json(folder / layout.RUN, codec.info_to_json(plan.info))
    write_json(folder / layout.CONFIG, plan.info.config)


def _journal_entry(case_id: str, repeat: int, attempt: Attempt) -> codec.Json:
    return {"case_id": case_id, "repeat": repeat, "attempt": attempt_to_json(attempt)}
