"""What jobs may cost before they run, what a bundle has cost, and the budgets of a sweep."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.errors import DriftlabError
from driftlab.evidence.journal import read_unfinished
from driftlab.evidence.reader import read_plan, read_trials, read_warmups
from driftlab.phrases import dollars
from driftlab.records import Progress, RunInfo
from driftlab.runner.budget import Budget, Tariff
from driftlab.workflows.jobs import Job

_ASSUMED_RESULT_TOKENS = 2000  # of a tool that is a function


def tariff_of(job: Job | RunInfo) -> Tariff | None:
    limit = job.labels.get("max_tokens")
    return Tariff(job.price, limit) if job.price and limit else None


def most_cost(job: Job) -> float | None:
    """If every reply used all of `max_tokens`, and every agent all its steps, one tool each."""
    if not (tariff := tariff_of(job)):
        return None
    tools = job.reader.tools if job.max_steps else ()
    result = max((len(t.result) if t.result else _ASSUMED_RESULT_TOKENS for t in tools), default=0)
    total = 0.0
    for case in job.cases:
        request, turns = (
            job.subject.requests[case.id],
            len("".join(case.turns).encode(errors="replace")),
        )
        steps = range(job.max_steps or 1 + len(case.turns))
        trial = sum(
            tariff.at_most(request, n * (tariff.max_tokens + result) + turns) for n in steps
        )
        total += job.settings.repeats * trial + job.settings.warmup * tariff.at_most(request)
    return total


def estimate(jobs: Sequence[Job]) -> str:
    """A sentence."""
    costs = [most_cost(job) for job in jobs]
    if unknown := next((job for job, cost in zip(jobs, costs, strict=True) if cost is None), None):
        return f"The cost is unknown: {_why_unknown(unknown)}."
    return f"It costs at most {dollars(sum(filter(None, costs)))}."


def budgets(jobs: Sequence[Job], *, apart: bool = False, spent: float = 0.0) -> list[Budget | None]:
    """One for all, or where jobs run `apart`, a share each by what it may cost."""
    caps = [cap for job in jobs if (cap := job.settings.max_cost_usd) is not None]
    if not caps:
        return [None] * len(jobs)
    cap, dearest = min(caps), 0.0
    for job in jobs:
        if not (tariff := tariff_of(job)):
            raise DriftlabError(
                f"max_cost_usd cannot be enforced: {_why_unknown(job)}. Nothing was sent."
            )
        dearest = max([dearest, *map(tariff.at_most, job.subject.requests.values())])
    if spent + dearest > cap:
        before = f", and {dollars(spent)} is spent" if spent else ""
        raise DriftlabError(
            f"One call may cost {dollars(dearest)}{before}, which max_cost_usd={cap:g} does not "
            "allow. Nothing was sent. Raise it, or lower max_tokens."
        )
    if not apart:
        return [Budget(cap, spent)] * len(jobs)
    costs = [most_cost(job) or 0.0 for job in jobs]
    return [Budget(cap * cost / (sum(costs) or 1)) for cost in costs]


def spent_in(folder: Path) -> float:
    """As a budget counts it: with the calls whose cost is unknown at their most."""
    plan = read_plan(folder)
    if not (tariff := tariff_of(plan.info)):
        return 0.0
    trials = [trial for _, _, trial in read_trials(folder, plan)]
    ended = (trial for trial in (*trials, *read_warmups(folder, plan.info)) if trial.is_final)
    unfinished = read_unfinished(folder, trials).items()
    return sum(tariff.spent_on(Progress(t.steps), plan.requests[t.case_id]) for t in ended) + sum(
        tariff.spent_on(progress, plan.requests[case_id]) for (case_id, _), progress in unfinished
    )


def _why_unknown(job: Job) -> str:
    if job.subject.info.kind != "model":
        return f"your {job.subject.info.kind} decides what it spends, so use max_calls"
    if not job.price:
        return (
            f"no price is listed for {job.labels['model']}, so set provider.price.input and .output"
        )
    return "a reply has no limit, so set max_tokens"
