"""The journal of an open bundle, which records the steps and attempts of unfinished trials."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.storage import read_lines, reporting_damage
from driftlab.bundle.stored import Json
from driftlab.bundle.trace import attempt_from_json, attempt_to_json, steps_from_json, steps_to_json
from driftlab.core.records import Attempt, Progress, Step, Trial

UnfinishedTrials = dict[tuple[str, int], Progress]  # by case id and repeat


def attempt_entry(case_id: str, repeat: int, attempt: Attempt) -> Json:
    return {"case_id": case_id, "repeat": repeat, "attempt": attempt_to_json(attempt)}


def step_entry(case_id: str, repeat: int, step: Step) -> Json:
    return {"case_id": case_id, "repeat": repeat, "step": steps_to_json((step,))[0]}


def writing_entry(case_id: str, repeat: int) -> Json:
    return {"case_id": case_id, "repeat": repeat, "writing": True}


def entries(unfinished: UnfinishedTrials) -> Iterator[Json]:
    for call, progress in unfinished.items():
        yield from (step_entry(*call, step) for step in progress.steps)
        yield from (attempt_entry(*call, attempt) for attempt in progress.attempts)
        yield from [writing_entry(*call)] if progress.writing else []


def read_unfinished(folder: Path, trials: Iterable[Trial]) -> UnfinishedTrials:
    """Return the progress of each started trial that has no reply yet and can be resumed."""
    unfinished: UnfinishedTrials = {}
    lines = (
        read_lines(folder / layout.JOURNAL, allow_truncated_end=True)
        if layout.is_open(folder)
        else ()
    )
    for where, line in lines:
        with reporting_damage(where):
            call = line["case_id"], line["repeat"]
            unfinished[call] = _apply_entry(unfinished.get(call, Progress()), line)
    for trial in trials:
        journalled = unfinished.pop(call := (trial.case_id, trial.repeat), Progress())
        if not trial.is_final:
            done = trial.steps[:-1]
            # A crash may have left the same attempts in both the trace and the journal.
            both = [
                *trial.exchange.attempts,
                *(journalled.attempts if journalled.steps == done else ()),
            ]
            attempts = {attempt.started: attempt for attempt in both}
            unfinished[call] = Progress(done, tuple(attempts[at] for at in sorted(attempts)))
    return unfinished


def _apply_entry(progress: Progress, line: Json) -> Progress:
    if "step" in line:
        return Progress((*progress.steps, *steps_from_json([line["step"]])))
    if "attempt" in line:
        return replace(progress, attempts=(*progress.attempts, attempt_from_json(line["attempt"])))
    return replace(progress, writing=line["writing"])
