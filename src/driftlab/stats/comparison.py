"""Decides whether a run has changed from its baseline. Both must be read by the same rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftlab.answers.writes import unjudged_writes
from driftlab.core.names import check_metric
from driftlab.core.records import CaseResult, Run
from driftlab.scoring.fields import field_layout
from driftlab.scoring.level import Level
from driftlab.scoring.levels import DECISION, OUTPUT
from driftlab.scoring.scorers import RULES_ONLY, Scorers
from driftlab.stats.change.detection import SHUFFLES, Detection, detect_change, with_rates_of_both
from driftlab.stats.change.pool import MOST_REPLIES, PooledCase
from driftlab.stats.change.power import (
    Power,
    detectable_change,
    find_unsettled,
    smallest_possible_p,
)
from driftlab.stats.counting.doubts import (
    Doubt,
    Where,
    find_doubt,
    mostly_cut,
    why_cut_short,
    why_unscored,
)
from driftlab.stats.counting.gate import deciding_verdicts
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.misjudgement import allowing_for_misjudgement
from driftlab.stats.counting.replay import replayed_trials, shared_responses
from driftlab.stats.counting.segment_members import segment_members
from driftlab.stats.counting.summary_types import ChangeTest, Comparison
from driftlab.stats.counting.upper_limits import upper_limit_checks
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.stats.criteria import MOSTLY_UNDECIDED, Criteria
from driftlab.stats.matching import Pair
from driftlab.stats.permutation import SEED, SIGNIFICANCE


@dataclass(frozen=True)
class ComparisonFindings:
    """A comparison's verdict, and the values that explain it."""

    verdict: str
    pools: Sequence[PooledCase]
    checks: dict[str, bool | None]
    only_in_baseline: list[str]
    only_in_candidate: list[str]
    detection: Detection | None  # None if no case has a reply in both runs
    test: ChangeTest | None
    doubt: Doubt | None  # why it cannot pass, whatever the test finds
    undecided_cases: list[str]  # those in which most pairs are undecided
    unsettled: Doubt | None = None  # why a test that found no change does not rule one out
    power: Power | None = None  # these two are for the verdict `no_change_detected`
    cautious: Detection | None = None  # the test with undecided pairs counted as different


def find_change(
    baseline: Run, candidate: Run, pairs: Sequence[Pair], criteria: Criteria, scorers: Scorers
) -> ComparisonFindings:
    """Test the paired cases of two runs for a change, and decide the verdict."""
    context, layout = scorers.context(baseline, candidate), field_layout(baseline, candidate)
    counted, exact = criteria.counted(context.levels), criteria.change_level == OUTPUT.name
    only_before = _ids_outside(baseline.cases_and_forms, [a for a, _ in pairs])
    only_after = _ids_outside(candidate.cases_and_forms, [b for _, b in pairs])
    # In the order of their ids, so that the order of a file cannot move a p-value.
    answered = (pair for pair in pairs if all(side.replies for side in pair))
    pools = strict = scorers.for_each(
        lambda pair: PooledCase.of(pair, candidate.info, context, layout, SEED),
        sorted(answered, key=lambda pair: pair[0].case.id),
    )
    if exact:  # every difference in text counts
        pools = strict = [replace(p, fields_shown_to_differ=p.fields_as_written) for p in pools]
    found = cautious = detect_change(pools, counted, np.random.default_rng(SEED)) if pools else None
    if found and any(
        p.has_undecided_rates or p.has_undecided_fields or any(map(p.undecided, counted))
        for p in pools
    ):
        strict = [replace(pool, undecided_as_same=False) for pool in pools]
        cautious = detect_change(strict, counted, np.random.default_rng(SEED))
        found = with_rates_of_both(found, cautious)
    unrecorded = _actions_unrecorded(baseline, candidate)
    findings = ComparisonFindings(
        verdict="inconclusive",
        pools=pools,
        checks=_plain_checks(baseline, candidate, pairs, bool(only_before or only_after)),
        only_in_baseline=only_before,
        only_in_candidate=only_after,
        detection=found,
        test=_test(found, pools, counted) if found else None,
        doubt=unrecorded
        or next(_doubts(baseline, candidate, pairs, pools, only_before, criteria), None),
        undecided_cases=[
            p.id
            for p in pools
            if not exact and max(map(p.undecided, counted), default=0) > MOSTLY_UNDECIDED
        ],
    )
    if found and found.p_value <= SIGNIFICANCE and not unrecorded:
        return replace(findings, verdict="changed")
    if findings.doubt or not (found and cautious):
        return findings
    if exact:  # every difference in text counts, so undecided pairs hide nothing
        strict, cautious = pools, found
    elif undecided := _undecided(cautious, criteria):
        return replace(findings, unsettled=undecided)
    # The order of repeats is chance, so it may change the verdict's name but not its exit code.
    alike = findings.checks["same_request_hashes"] and all(map(_is_alike, pools))
    if alike and findings.checks["same_output_hashes"]:
        return replace(findings, verdict="identical")
    if not alike and (unsettled := find_unsettled(strict, counted, cautious)):
        return replace(findings, unsettled=unsettled)
    power = detectable_change(strict, counted, cautious)
    return replace(findings, verdict="no_change_detected", power=power, cautious=cautious)


def comparison_gate(
    settings: Mapping[str, Any], run: Run, comparison: Comparison, criteria: Criteria
) -> list[GateResult]:
    """Return the checks of the upper limits in `settings`, for the run and for each segment."""
    stated = comparison["doubt"]
    doubt = Doubt("quoted", stated) if stated else why_cut_short(run, criteria.allowed_in(run))
    checks = list(upper_limit_checks(settings, run.trials, comparison, doubt))
    for labels, places in segment_members(run.info, [result.case for result in run.cases]):
        trials = [trial for place in places for trial in run.cases[place].trials]
        for check in upper_limit_checks(settings, trials, comparison, doubt):
            checks.append(check._replace(segment=labels))
    errors = comparison["misjudgement"]["candidate"]
    return [allowing_for_misjudgement(check, errors, comparison) for check in checks]


def overall_verdict(comparisons: Sequence[Comparison]) -> str:
    """Return the worst verdict of these comparisons and their gates."""
    return worst_verdict(v for c in comparisons for v in deciding_verdicts(c["gate"], c))


def _is_alike(pool: PooledCase) -> bool:
    """Whether both runs sent the same request, and got the same mix of replies."""
    before, after = ((side.request, side.case.turns) for side in (pool.before, pool.after))
    return before == after and not any(map(pool.differs, pool.levels))


def _undecided(cautious: Detection, criteria: Criteria) -> Doubt | None:
    """Return a doubt if undecided pairs could hide a change."""
    for name, test in cautious.levels.items():
        if test["counted"] and test["undecided"] > MOSTLY_UNDECIDED:
            return Doubt("mostly_undecided", name, value=test["undecided"])
    if cautious.p_value <= SIGNIFICANCE:
        moved = [path for path, p_value in cautious.fields.items() if p_value <= SIGNIFICANCE]
        return Doubt("undecided_change", criteria.change_level, value=cautious.p_value, names=moved)
    return None


def _actions_unrecorded(*runs: Run) -> Doubt | None:
    """A log that was imported in format 1 lost its tool calls, which is no change in the model."""
    infos = (run.info for run in runs)
    old = [i.id for i in infos if not i.subject.on_the_wire and i.rules.get("replies") == 1]
    return (
        Doubt("actions_unrecorded", old[0])
        if old and RULES_ONLY.context(*runs).uses_tools
        else None
    )


def _doubts(
    baseline: Run,
    candidate: Run,
    pairs: Sequence[Pair],
    pools: Sequence[PooledCase],
    missing: list[str],
    criteria: Criteria,
) -> Iterator[Doubt]:
    """Yield what keeps the comparison from passing. Only the baseline has the `missing` cases."""
    runs: dict[Where, Run] = {"baseline": baseline, "candidate": candidate}
    level, reader = criteria.change_level, candidate.info.reader
    for where, run in runs.items():
        if doubt := find_doubt(run, replayed_trials(run)):
            yield doubt._replace(where=where)
        if level != OUTPUT.name and (doubt := why_unscored(run)) and 2 * doubt.number > doubt.total:
            yield doubt._replace(where=where)
    if baseline.info.id != candidate.info.id and (copies := shared_responses(baseline, candidate)):
        yield Doubt("shared_responses", number=copies)
    if missing and not criteria.allow_missing_cases:
        yield Doubt("missing_cases", names=missing)
    if not criteria.allow_truncated and mostly_cut(pool.after for pool in pools):
        yield Doubt("mostly_truncated")
    varying = (pool for pool in pools if pool.varies(OUTPUT))
    if unusable := [p.id for p in varying if not p.has_evidence(p.context.level(level))]:
        yield Doubt("unusable_cases", level, names=unusable)
    for before, after in pairs:
        if writes := unjudged_writes(before, reader) ^ unjudged_writes(after, reader):
            yield Doubt("unjudged_write", before.case.id, write=min(writes), where="one_run")
    for where, run in reversed(runs.items()):
        if doubt := criteria.why_alerted(run):
            yield doubt._replace(where=where)
    for name in candidate.info.checks if level != OUTPUT.name else ():
        rate = check_metric(name)
        for where in runs:
            counts = [(pool, pool.old if where == "baseline" else pool.new) for pool in pools]
            undecided = sum(pool.undecided_replies(rate, each) for pool, each in counts)
            if undecided > MOSTLY_UNDECIDED * sum(each.sum() for _, each in counts):
                yield Doubt("undecided_check", name, where=where)


def _test(found: Detection, pools: Sequence[PooledCase], counted: Sequence[Level]) -> ChangeTest:
    return ChangeTest(
        p_value=found.p_value,
        levels=found.levels,
        rates=found.rates,
        smallest_possible_p=smallest_possible_p(pools, counted),
        sampled=any(len(r.replies) > MOST_REPLIES for p in pools for r in (p.before, p.after)),
        alpha=SIGNIFICANCE,
        shuffles=SHUFFLES,
        seed=SEED,
    )


def other_writes(pairs: Sequence[Pair], found: Detection | None) -> list[str]:
    """The cases with writes that only one run made, or that the two made at other rates."""
    test = found.levels.get(DECISION.name) if found else None
    rates_differ, case_ids = bool(test and test["significant"]), []
    for pair in pairs:
        before, after = ({v.writes for v in side.variants.values()} for side in pair)
        if before != after or (rates_differ and len(before) > 1):
            case_ids.append(pair[0].case.id)
    return case_ids


def _plain_checks(
    baseline: Run, candidate: Run, pairs: Sequence[Pair], unshared: bool
) -> dict[str, bool | None]:
    """None is unknown: absent evidence never matches."""
    requests = [(a.request.hash, b.request.hash) for a, b in pairs if a.request and b.request]
    outputs = (
        [[t.reply and (t.output or t.reply.text) for t in side.trials] for side in pair]
        for pair in pairs
    )
    prints = [{t.reply.fingerprint for t in r.trials if t.reply} for r in (baseline, candidate)]
    return {
        "same_request_hashes": (
            not unshared and all(a == b for a, b in requests)
            if len(requests) == len(pairs)
            else None
        ),
        "same_output_hashes": not unshared and all(a == b and None not in a for a, b in outputs),
        "same_fingerprints": (
            prints[0] == prints[1] if all(found and None not in found for found in prints) else None
        ),
    }


def _ids_outside(results: Sequence[CaseResult], paired: list[CaseResult]) -> list[str]:
    ids = {result.case.id for result in paired}
    return [result.case.id for result in results if result.case.id not in ids]
