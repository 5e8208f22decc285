"""Chooses the unfinished trials that a resumed run makes anew, and does not continue."""

from collections.abc import Iterator, Sequence

from driftlab.bundle.journal import UnfinishedTrials
from driftlab.bundle.reader import Plan
from driftlab.core.phrases import clipped, ordinal
from driftlab.core.records import MODEL_CALL, Exchange, Trial

_STARTED_AGAIN = "The conversation broke off, and its session may be lost."


def trials_to_replace(
    plan: Plan, trials: Sequence[Trial], unfinished: UnfinishedTrials, *, cut_off: bool
) -> Iterator[Trial]:
    """Yield them as far as they got. Those that were `cut_off` in a write need the user's word.

    A conversation with a function or service always starts again, since it may have kept state.
    """
    yield from (trial for trial in trials if cut_off and trial.cut_off)
    for call, progress in unfinished.items():
        if plan.info.subject != MODEL_CALL and progress.steps:
            yield Trial(*call, (*progress.steps, Exchange(None, progress.attempts)), _STARTED_AGAIN)
        elif cut_off and progress.writing and (dialogue := plan.dialogue(call[0])):
            for step in progress.steps:
                dialogue.add(step)
            yield from filter(None, [dialogue.cut_off_trial(*call)])


def describe_replaced(trial: Trial) -> str:
    """Name a trial with its last call, which may have acted, and which no metric will count."""
    calls = [f"{name}({arguments})" for name, arguments in trial.output_so_far.actions[-1:]]
    last = "".join(f", which had called {clipped(call, 200)}" for call in calls)
    return f"the {ordinal(trial.repeat + 1)} repeat of {trial.case_id}{last}"
