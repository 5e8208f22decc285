"""Why a comparison can clear nothing, whatever its test finds."""

from collections.abc import Sequence

from driftlab.answers.writes import unjudged_writes
from driftlab.core.phrases import count_of, percent, some_of
from driftlab.core.records import ReaderSettings, Run
from driftlab.reports.wording.undecided import MOSTLY
from driftlab.scoring.levels import OUTPUT, noun_of
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.change.detection import SIGNIFICANCE, Detection
from driftlab.stats.change.pool import PooledCase
from driftlab.stats.counting.evidence_gaps import find_doubt, mostly_cut, why_unjudged
from driftlab.stats.counting.replay import replayed_trials, shared_responses
from driftlab.stats.criteria import Criteria
from driftlab.stats.matching import Pair


def why_not_clearable(
    baseline: Run,
    candidate: Run,
    pairs: Sequence[Pair],
    pools: Sequence[PooledCase],
    missing: list[str],
    criteria: Criteria,
) -> str | None:
    """The first reason, if any. `missing` has the ids of the cases that only the baseline has."""
    return (
        _missing_evidence(baseline, candidate)
        or _unseen(pools, missing, criteria)
        or _unjudged_writes(pairs, candidate.info.reader)
        or _alerted(baseline, candidate, criteria)
        or _blind_check(pools, candidate, criteria)
    )


def why_undecided(cautious: Detection, criteria: Criteria) -> str | None:
    """Why undecided pairs keep a comparison from clearing. `cautious` counts them as different."""
    if criteria.change_level == OUTPUT.name:
        return None
    counted = {name: test for name, test in cautious.levels.items() if test["counted"]}
    for name, test in counted.items():
        if test["undecided"] > MOSTLY:
            share = percent(test["undecided"])
            return (
                f"The test is blind: for {share} of pairs, it is undecided whether the "
                f"{noun_of(name)} is the same"
            )
    if cautious.p_value <= SIGNIFICANCE:
        return (
            f"The replies changed (p = {cautious.p_value:.2g}), and it is undecided whether the "
            f"{noun_of(criteria.change_level)} did"
        )
    return None


def why_actions_unrecorded(*runs: Run) -> str | None:
    """A log that was imported in format 1 lost its tool calls, which is no change in the model."""
    old = [
        run
        for run in runs
        if not run.info.subject.on_the_wire and run.info.rules.get("replies") == 1
    ]
    if old and RULES_ONLY.context(*runs).acts:
        return f"{old[0].info.id} was imported without its tool calls. Analyze its log again"
    return None


def _missing_evidence(baseline: Run, candidate: Run) -> str | None:
    for role, run in (("the baseline", baseline), ("the new run", candidate)):
        if doubt := find_doubt(run, replayed_trials(run)):
            return f"in {role}, {doubt}"
    if baseline.info.id != candidate.info.id and (copies := shared_responses(baseline, candidate)):
        return f"{count_of(copies, 'response')} appear in both runs, so a cache may be answering"
    return None


def _unseen(pools: Sequence[PooledCase], missing: list[str], criteria: Criteria) -> str | None:
    """What the test had no way to look at."""
    if missing and not criteria.allow_missing_cases:
        return (
            f"the new run lacks {count_of(len(missing), 'case')} of the baseline "
            f"({some_of(missing, 3)}). Restore them, or set allow_missing_cases=true"
        )
    if not criteria.allow_truncated and mostly_cut(pool.after for pool in pools):
        return (
            "the token limit cut most replies short. Raise max_tokens, or set "
            "gate.allow_truncated=true"
        )
    name = criteria.change_level
    if blind := [
        p.id for p in pools if p.varies(OUTPUT) and not p.has_evidence(p.context.level(name))
    ]:
        return f"replies to {some_of(blind, 3)} vary, and most hold no usable {noun_of(name)}"
    return None


def _unjudged_writes(pairs: Sequence[Pair], reader: ReaderSettings) -> str | None:
    for before, after in pairs:
        if other := unjudged_writes(before, reader) ^ unjudged_writes(after, reader):
            return f"in one run only, {why_unjudged(before.case.id, min(other))}"
    return None


def _alerted(baseline: Run, candidate: Run, criteria: Criteria) -> str | None:
    for role, run in (("the new run", candidate), ("the baseline", baseline)):
        if cause := criteria.why_alerted(run):
            return f"in {role}, {cause}"
    return None


def _blind_check(pools: Sequence[PooledCase], candidate: Run, criteria: Criteria) -> str | None:
    """Why one of the user's checks cannot show that it passes as often as it did."""
    for name in candidate.info.checks if criteria.change_level != OUTPUT.name else ():
        rate = "accuracy" if name == "correct" else f"{name}_rate"
        for role, side in (("the baseline", "old"), ("the new run", "new")):
            counts = [(pool, getattr(pool, side)) for pool in pools]
            undecided = sum(pool.undecided_replies(rate, each) for pool, each in counts)
            if undecided > MOSTLY * sum(each.sum() for _, each in counts):
                return f"in {role}, the check {name} is undecided on most replies"
    return None
