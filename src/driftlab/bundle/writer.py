"""Create or reopen a bundle, and append trials to it as they finish.

A crash at any point leaves a folder that `reopen` can continue from.
"""

import os
import shutil
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import Self

from driftlab.bundle import journal, layout
from driftlab.bundle.reader import Plan, reparsed_trials
from driftlab.bundle.storage import PARTIAL, json_line, read_lines, write_json, write_lines
from driftlab.bundle.stored import Json, dump
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file
from driftlab.core.records import Attempt, Case, Step, Trial
from driftlab.protocols.request_labels import contains_case


def create(parent: Path, plan: Plan, files_from: Path | None = None) -> Path:
    """Write the plan as a new open bundle in `parent`, atomically, and return its folder.

    The cases' files are copied from where they were named, or else from the bundle `files_from`.
    """
    draft = parent / f".{plan.info.id}{PARTIAL}"
    draft.mkdir(parents=True)
    write_info(draft, plan)
    _write_cases(draft, plan)
    # Two cases may share their first request where only one of them has later turns.
    requests = sorted(plan.requests.values(), key=lambda request: request.follow_up is not None)
    distinct = {request.hash: request for request in requests}
    lines = ({"request_hash": digest, **dump(request)} for digest, request in distinct.items())
    write_lines(draft / layout.REQUESTS, lines)
    for file in {f.hash: f for case in plan.cases.values() for f in case.files.values()}.values():
        name = layout.stored_file_name(file.hash)
        copy = shutil.copyfile(files_from / name if files_from else file.path, draft / name)
        if hash_file(copy) != file.hash:
            shutil.rmtree(draft)
            raise DriftlabError(f"{file.path} changed while the run was planned. Start it again.")
    (draft / layout.TRACE).touch()
    (draft / layout.JOURNAL).touch()
    return draft.rename(parent / plan.info.id)


def reopen(
    folder: Path,
    stored: Plan,
    plan: Plan,
    unfinished: journal.UnfinishedTrials,
    replaced: Sequence[Trial] = (),
) -> None:
    """Unseal the bundle, and move its failed trials from the trace to the journal.

    `stored` is the plan on disk. `plan` replaces it, in the current format and with current rules.
    The `replaced` trials are kept apart, and will be made anew.
    """
    if replaced and layout.is_open(folder):  # before the journal loses them
        _keep_replaced(folder, plan, replaced)
    write_lines(folder / layout.JOURNAL, journal.entries(unfinished))
    for path in [
        *(folder / name for name in layout.WRITTEN_AT_SEALING),
        *folder.glob(f"*{PARTIAL}"),
    ]:
        path.unlink(missing_ok=True)
    if replaced:
        _keep_replaced(folder, plan, replaced)
    left_out = {(trial.case_id, trial.repeat) for trial in replaced}
    # Keep the stored rule versions for now, since both the old and the new lines satisfy them.
    write_info(folder, stored)
    _write_cases(folder, plan)
    answered = (
        plan.trace_line(trial, line["raw_response"])
        for line, trial in reparsed_trials(folder, stored)
        if trial.is_final and (trial.case_id, trial.repeat) not in left_out
    )
    write_lines(folder / layout.TRACE, answered)
    write_info(folder, plan)
    if (warmup := folder / layout.WARMUP).exists():
        write_lines(warmup, (line for _, line in read_lines(warmup, allow_truncated_end=True)))


def _keep_replaced(folder: Path, plan: Plan, trials: Sequence[Trial]) -> None:
    path = folder / layout.REPLACED
    earlier = [line for _, line in read_lines(path)] if path.exists() else []
    lines = [*earlier, *(plan.trace_line(trial, None) for trial in trials)]
    write_lines(
        path,
        {(line["case_id"], line["repeat"], line["timestamp"]): line for line in lines}.values(),
    )


class Appender:
    """Records trials in an open bundle. Each write reaches the OS before the method returns."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder = folder
        self._plan = plan
        self._files: dict[str, FileIO] = {}
        self._failure: OSError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for file in self._files.values():
            file.close()

    def add_attempt(self, case_id: str, repeat: int, attempt: Attempt) -> None:
        self._append(layout.JOURNAL, journal.attempt_entry(case_id, repeat, attempt))

    def add_step(self, case_id: str, repeat: int, step: Step) -> None:
        self._append(layout.JOURNAL, journal.step_entry(case_id, repeat, step))

    def add_writing(self, case_id: str, repeat: int) -> None:
        self._append(layout.JOURNAL, journal.writing_entry(case_id, repeat))

    def add_trial(self, trial: Trial, raw_response: str | None) -> None:
        line = self._plan.trace_line(trial, raw_response)
        self._append(layout.TRACE if trial.repeat >= 0 else layout.WARMUP, line)

    def sync(self) -> None:
        """Flush the files to disk, so that they survive a power cut."""
        for file in list(self._files.values()):
            os.fsync(file.fileno())

    def _append(self, name: str, value: Json) -> None:
        if self._failure:  # only a file's last line may be truncated, so write no more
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


def write_info(folder: Path, plan: Plan) -> None:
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
            "in_request": bool(request and contains_case(request, case)),
        }

    write_lines(folder / layout.CASES, map(line, plan.cases.values()))
