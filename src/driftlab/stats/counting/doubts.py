"""Reasons why a result cannot pass, and those of them that a run's own trials show."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from driftlab.core.names import Alert
from driftlab.core.records import OUT_OF_STEPS, Action, CaseResult, Run, Trial
from driftlab.stats.counting.verdicts import allowed_by

Where = Literal["baseline", "candidate", "one_run", "latest_check", "empty_latest_check"]


class Doubt(NamedTuple):
    """A reason and its facts. `reports/wording/doubts.py` lists each kind with its sentence."""

    kind: str
    name: str = ""  # the case, level, check or run that it is about
    number: int = 0  # how many
    total: int = 0
    value: float = 0.0  # a share or a p-value
    names: Sequence[str] = ()  # the cases, alerts or runs that it lists
    write: Action | None = None
    where: Where | None = None
    repeats_needed: int | None = None


def why_unmeasurable(result: CaseResult) -> Doubt | None:
    """Return why the case's agreement cannot be measured, or None if it can."""
    if len(result.replies) < 2:
        return Doubt("too_few_replies", number=len(result.replies))
    return None if result.ranked else Doubt("all_blank")


def is_single(result: CaseResult) -> bool:
    """Whether the case has one trial, with a reply, as in many logs. It still has rates."""
    return len(result.trials) == len(result.replies) == 1


def unanswered(run: Run) -> int:
    return run.info.planned - sum(len(result.replies) for result in run.cases_and_forms)


def out_of_steps(run: Run) -> list[Trial]:
    return [trial for trial in run.trials if trial.unfinished == OUT_OF_STEPS]


def find_doubt(run: Run, replayed: Mapping[str, int]) -> Doubt | None:
    """Return why this run can pass no gate and no comparison, or None if it can."""
    if missing := unanswered(run):
        return Doubt("unanswered", number=missing, total=run.info.planned)
    for result in run.cases:
        if why_unmeasurable(result) and not is_single(result):
            return Doubt("unmeasurable_case", result.case.id)
    if not any(result.ranked for result in run.cases):
        return Doubt("all_empty")
    return Doubt("cached") if replayed else None


def gate_doubt(run: Run, replayed: Mapping[str, int]) -> Doubt | None:
    return find_doubt(run, replayed) or why_cut_short(run, allowed_by(run)) or why_unscored(run)


def why_unscored(run: Run) -> Doubt | None:
    """Return a doubt if the run has a numeric score, and it cannot be read in some replies."""
    if not run.info.reader.decisions.has_score:
        return None
    lacking = {
        result.case.id: result.empty + sum(n for v, n in result.ranked if v.score is None)
        for result in run.cases_and_forms
    }
    if not (count := sum(lacking.values())):
        return None
    names = [case_id for case_id, replies in lacking.items() if replies]
    total = sum(len(result.replies) for result in run.cases_and_forms)
    return Doubt("unreadable_scores", number=count, total=total, names=names)


def why_cut_short(run: Run, allowed: Collection[Alert]) -> Doubt | None:
    """Return a doubt if the step limit or the token limit ended trials, and that is not allowed."""
    if "out_of_steps" not in allowed and (unfinished := out_of_steps(run)):
        return Doubt("out_of_steps", number=len(unfinished))
    cut = 0 if "truncated" in allowed else sum(trial.truncated for trial in run.trials)
    return Doubt("truncated", number=cut) if cut else None


def mostly_cut(results: Iterable[CaseResult]) -> bool:
    cut = [trial.truncated for result in results for trial in result.replies]
    return 2 * sum(cut) > len(cut)
