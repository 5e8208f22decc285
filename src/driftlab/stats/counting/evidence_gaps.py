"""Whether there is enough evidence to measure a case, and to pass a gate or clear a comparison."""

from collections.abc import Collection, Iterable, Mapping

from driftlab.core.names import Alert
from driftlab.core.phrases import clipped, count_of
from driftlab.core.records import OUT_OF_STEPS, Action, CaseResult, Run, Trial
from driftlab.stats.counting.verdicts import allowed_by


def why_unmeasurable(result: CaseResult) -> str | None:
    """Why the case has no agreement, if it has none."""
    if len(result.replies) < 2:
        return f"it has {len(result.replies)} of the two replies needed"
    return None if result.ranked else "every reply is blank, refused or blocked"


def is_single(result: CaseResult) -> bool:
    """One reply and no other trial, as in many logs. Its rates can be measured, and compared."""
    return len(result.trials) == len(result.replies) == 1


def unanswered(run: Run) -> int:
    return run.info.planned - sum(len(result.replies) for result in run.cases)


def out_of_steps(run: Run) -> list[Trial]:
    return [trial for trial in run.trials if trial.unfinished == OUT_OF_STEPS]


def find_doubt(run: Run, replayed: Mapping[str, int]) -> str | None:
    """Why this run can pass no gate and clear no comparison, if it cannot."""
    if missing := unanswered(run):
        return f"{missing} of {run.info.planned} trials have no reply"
    for result in run.cases:
        if why_unmeasurable(result) and not is_single(result):
            return f"case {result.case.id} is not measurable"
    if not any(result.ranked for result in run.cases):
        return "every reply is empty"
    return "a cache may be answering" if replayed else None


def gate_doubt(run: Run, replayed: Mapping[str, int]) -> str | None:
    return find_doubt(run, replayed) or why_cut_short(run, allowed_by(run))


def why_cut_short(run: Run, allowed: Collection[Alert]) -> str | None:
    """Trials that a limit of ours ended, which keep any gate from passing."""
    if "out_of_steps" not in allowed and (unfinished := out_of_steps(run)):
        return f"{count_of(len(unfinished), 'trial')} ran out of steps"
    cut = 0 if "truncated" in allowed else sum(trial.truncated for trial in run.trials)
    return f"the token limit cut {count_of(cut, 'reply')} short" if cut else None


def why_unjudged(case_id: str, write: Action) -> str:
    call = clipped(f"{write.name}({write.arguments})", 120)
    return f"a trial of case {case_id} called {call} and then ended with no answer"


def mostly_cut(results: Iterable[CaseResult]) -> bool:
    cut = [trial.truncated for result in results for trial in result.replies]
    return 2 * sum(cut) > len(cut)
