"""Estimates what jobs may cost, adds up what a bundle has cost, and shares out a budget."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.journal import read_unfinished
from driftlab.bundle.judge_calls import read_judge_lines
from driftlab.bundle.reader import read_plan, read_trials, read_unscored_trials
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import dollars
from driftlab.core.records import Progress, RunInfo
from driftlab.runner.budget import Budget, CostEstimator
from driftlab.scoring.chat_judge import pair_messages
from driftlab.scoring.pairs import most_judged_pairs
from driftlab.workflows.run.jobs import Job
from driftlab.workflows.run.judge_calls import MAX_TOKENS, JudgeModel

_ASSUMED_RESULT_TOKENS = 2000  # of a tool that is a function


def cost_estimator(job: Job | RunInfo) -> CostEstimator | None:
    limit = job.labels.get("max_tokens")
    return CostEstimator(job.price, limit) if job.price and limit else None


def max_cost(job: Job) -> float | None:
    """Return the cost if every reply used all of `max_tokens`, and every agent all its steps."""
    if not (estimator := cost_estimator(job)):
        return None
    tools = job.reader.tools if job.max_steps else ()
    result = max((len(t.result) if t.result else _ASSUMED_RESULT_TOKENS for t in tools), default=0)
    total = 0.0
    for case in job.cases:
        request, turns = (
            job.prepared.requests[case.id],
            len("".join(case.turns).encode(errors="replace")),
        )
        steps = range(job.max_steps or 1 + len(case.turns))
        trial = sum(
            estimator.max_cost(request, n * (estimator.max_tokens + result) + turns) for n in steps
        )
        total += job.settings.repeats * trial + job.settings.warmup * estimator.max_cost(request)
    return total


def max_judge_calls(job: Job) -> int:
    """Return the calls needed if every reply differed, and each pair were asked twice."""
    if not job.settings.judge_provider:
        return 0
    repeats = job.settings.repeats
    pairs = most_judged_pairs(repeats) + (repeats // 2 if job.settings.gate.stop_early else 0)
    if job.settings.baseline:  # of the same size, judged alone and then together with this run
        pairs += most_judged_pairs(repeats) + most_judged_pairs(2 * repeats)
    marked = sum(case.expected is not None for case in job.cases) * (
        1 + bool(job.settings.baseline)
    )
    across = sum(bool(case.form) for case in job.cases) * most_judged_pairs(2 * repeats)
    return 2 * (pairs * len(job.cases) + across) + marked * repeats


def max_judge_cost(job: Job) -> float | None:
    if not job.settings.judge_provider:
        return 0.0
    model, longest = JudgeModel.of(job.settings), job.labels.get("max_tokens")
    if not (model.estimator and longest):
        return None
    case = max(job.cases, key=lambda case: len(case.prompt))
    request = model.request(pair_messages(case, "", "", job.settings.judge_criteria))
    return max_judge_calls(job) * model.estimator.max_cost(
        request, 2 * longest * (1 + len(case.turns))
    )


def describe_cost(jobs: Sequence[Job]) -> str:
    """Return a sentence on the most that these jobs can cost."""
    costs = [max_cost(job) for job in jobs]
    if unknown := next((job for job, cost in zip(jobs, costs, strict=True) if cost is None), None):
        return f"The cost is unknown: {_why_unknown(unknown)}."
    total = f"It costs at most {dollars(sum(filter(None, costs)))}"
    judges = [max_judge_cost(job) for job in jobs]
    if None in judges:
        return f"{total}, without the judge, whose price is unknown: set judge_provider.price."
    judge = sum(filter(None, judges))
    return f"{total}, and the judge at most {dollars(judge)} more." if judge else f"{total}."


def budgets(jobs: Sequence[Job], *, apart: bool = False, spent: float = 0.0) -> list[Budget | None]:
    """Return each job's budget: one for all, or a share each if they run `apart`."""
    caps = [cap for job in jobs if (cap := job.settings.max_cost_usd) is not None]
    if not caps:
        return [None] * len(jobs)
    cap, dearest = min(caps), 0.0
    for job in jobs:
        if not (estimator := cost_estimator(job)):
            raise DriftlabError(
                f"max_cost_usd cannot be enforced: {_why_unknown(job)}. Nothing was sent."
            )
        dearest = max([dearest, *map(estimator.max_cost, job.prepared.requests.values())])
    if spent + dearest > cap:
        before = f", and {dollars(spent)} is spent" if spent else ""
        raise DriftlabError(
            f"One call may cost {dollars(dearest)}{before}, which max_cost_usd={cap:g} does not "
            "allow. Nothing was sent. Raise it, or lower max_tokens."
        )
    if not apart:
        return [Budget(cap, spent)] * len(jobs)
    costs = [(max_cost(job) or 0.0) + (max_judge_cost(job) or 0.0) for job in jobs]
    return [Budget(cap * cost / (sum(costs) or 1)) for cost in costs]


def spent_in(folder: Path) -> float:
    """Return what a bundle has cost. A call of unknown cost counts at its maximum."""
    plan = read_plan(folder)
    if not (estimator := cost_estimator(plan.info)):
        return 0.0
    trials = [trial for _, _, trial in read_trials(folder, plan)]
    ended = (
        trial for trial in (*trials, *read_unscored_trials(folder, plan.info)) if trial.is_final
    )
    unfinished = read_unfinished(folder, trials).items()
    judge = spent_on_judge(folder, plan.info)
    return (
        judge
        + sum(estimator.spent_on(Progress(t.steps), plan.requests[t.case_id]) for t in ended)
        + sum(
            estimator.spent_on(progress, plan.requests[case_id])
            for (case_id, _), progress in unfinished
        )
    )


def spent_on_judge(folder: Path, info: RunInfo) -> float:
    if not (info.judge and info.judge.price):
        return 0.0
    estimator = CostEstimator(
        info.judge.price, info.config["judge_provider"].get("max_tokens", MAX_TOKENS)
    )
    lines = read_judge_lines(folder / layout.JUDGE_CALLS, allow_truncated_end=True)
    return sum(estimator.spent_on(Progress((line.exchange,)), line.request) for line in lines)


def _why_unknown(job: Job) -> str:
    if job.prepared.subject.kind != "model":
        return f"your {job.prepared.subject.kind} decides what it spends, so use max_calls"
    if not job.price:
        return (
            f"no price is listed for {job.labels['model']}, so set provider.price.input and .output"
        )
    return "a reply has no limit, so set max_tokens"
