"""Has it changed? Runs against a baseline. All of them must have been read by the same rules."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from driftlab.core.pair_sums import EXACT_UP_TO
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import CaseResult, ReaderSettings, Run
from driftlab.reports.results.changed_cases import describe_cases, describe_changes
from driftlab.reports.wording.run_names import distinct_names, facets
from driftlab.reports.wording.undecided import HOW_TO_DECIDE, MOSTLY, blind_cases_warning
from driftlab.reports.wording.warnings import tolerance_in_force
from driftlab.scoring.level import Level
from driftlab.scoring.levels import DECISION, OUTPUT, noun_of
from driftlab.scoring.scorers import RULES_ONLY, Scorers
from driftlab.stats.between_runs import agreement_matrix, cross_provider
from driftlab.stats.change.detection import (
    SHUFFLES,
    SIGNIFICANCE,
    Detection,
    detect_change,
    with_rates_of_both,
)
from driftlab.stats.change.pool import MOST_REPLIES, PooledCase
from driftlab.stats.change.power import detectable_change, find_unsettled, smallest_possible_p
from driftlab.stats.comparison import why_actions_unrecorded, why_not_clearable, why_undecided
from driftlab.stats.counting.evidence_gaps import why_cut_short
from driftlab.stats.counting.gate import gate_of, in_segment
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.segment_members import segment_members
from driftlab.stats.counting.summary_types import (
    CaseChange,
    ChangeTest,
    Comparison,
    InputDifference,
)
from driftlab.stats.counting.upper_limits import expects_a_difference, upper_limit_checks
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.stats.criteria import Criteria
from driftlab.stats.input_differences import input_differences
from driftlab.stats.matching import Pair, paired_cases
from driftlab.stats.permutation import SEED
from driftlab.stats.switch import pass_hat_changes, switch_facts

_CHANGES_IN_THE_REASON = 3


class _Verdict(NamedTuple):
    verdict: str
    reason: str
    repeats_needed: int | None = None
    detectable_change: float | None = None


class _Counting(NamedTuple):
    """The pools under one way of counting undecided pairs, and the test on them."""

    pools: Sequence[PooledCase]
    found: Detection


def compare_runs(
    runs: Sequence[Run],
    criteria: Criteria | None = None,
    gate: Mapping[str, Any] | None = None,
    scorers: Scorers = RULES_ONLY,
) -> dict[str, Any]:
    """Every later run against the first, and all of them against each other."""
    comparisons = [compare_pair(runs[0], run, criteria, scorers) for run in runs[1:]]
    verdicts: list[str] = []
    for run, comparison in zip(runs[1:], comparisons, strict=True):
        doubt = comparison["doubt"] or why_cut_short(run, (criteria or Criteria()).allowed_in(run))
        checks = list(upper_limit_checks(gate or {}, run.trials, comparison, doubt))
        for labels, places in segment_members(run.info, [result.case for result in run.cases]):
            trials = [trial for place in places for trial in run.cases[place].trials]
            checks += in_segment(labels, upper_limit_checks(gate or {}, trials, comparison, doubt))
        comparison["gate"] = gate_of(checks)
        verdicts += [check["verdict"] for check in checks]
        verdicts += [] if expects_a_difference(checks, comparison) else [comparison["verdict"]]
    matches = [{a.case.id: b for a, b in paired_cases(runs[0], run)} for run in runs]
    shared = [
        [found[case_id] for found in matches]
        for case_id in matches[0]
        if all(case_id in found for found in matches)
    ]
    context = scorers.context(*runs)
    names = distinct_names([facets(run.info.labels, run.info.settings) for run in runs])
    return {
        "verdict": worst_verdict(verdicts),
        "runs": [
            {"run_id": run.info.id, "name": name, "labels": dict(run.info.labels)}
            for run, name in zip(runs, names, strict=True)
        ],
        "comparisons": comparisons,
        "matrix": agreement_matrix(runs, shared, context),
        "cross_provider": cross_provider(context, names, shared, list(map(replayed_trials, runs))),
    }


def compare_pair(
    baseline: Run, candidate: Run, criteria: Criteria | None = None, scorers: Scorers = RULES_ONLY
) -> Comparison:
    criteria, context = criteria or Criteria(), scorers.context(baseline, candidate)
    pairs, counted = paired_cases(baseline, candidate), criteria.counted(context.levels)
    only_before = _ids_outside(baseline, [a for a, _ in pairs])
    only_after = _ids_outside(candidate, [b for _, b in pairs])
    checks = _plain_checks(baseline, candidate, pairs, bool(only_before or only_after))
    differences = input_differences(baseline, candidate, pairs)

    # In the order of their ids, so that the order of a file cannot move a p-value.
    answered = (pair for pair in pairs if all(side.replies for side in pair))
    pools = scorers.for_each(
        lambda pair: PooledCase.of(pair, candidate.info, context, SEED),
        sorted(answered, key=lambda pair: pair[0].case.id),
    )
    found = detect_change(pools, counted, np.random.default_rng(SEED)) if pools else None
    cautious = _Counting(pools, found) if found else None
    if found and any(p.has_undecided_rates or any(map(p.undecided, counted)) for p in pools):
        strict = [replace(pool, undecided_as_same=False) for pool in pools]
        cautious = _Counting(strict, detect_change(strict, counted, np.random.default_rng(SEED)))
        found = with_rates_of_both(found, cautious.found)
    if found and criteria.change_level == OUTPUT.name:  # where every difference in text counts
        cautious = _Counting(pools, found)
    cases = describe_cases(found) if found else []
    changes = describe_changes(found, cases) if found and found.p_value <= SIGNIFICANCE else []

    switch = switch_facts(baseline, candidate, pairs, context)
    if blind := why_actions_unrecorded(baseline, candidate):
        changes = []
    doubt = blind or why_not_clearable(baseline, candidate, pairs, pools, only_before, criteria)
    if found and changes:
        what = "; ".join(changes[:_CHANGES_IN_THE_REASON])
        more = "; and more" if len(changes) > _CHANGES_IN_THE_REASON else ""
        verdict = _Verdict("changed", f"It changed (p = {found.p_value:.2g}): {what}{more}.")
    elif doubt or not cautious:
        verdict = _Verdict("inconclusive", f"Nothing can be concluded: {doubt}.")
    elif unproven := why_undecided(cautious.found, criteria):
        verdict = _Verdict("inconclusive", f"{unproven}. {HOW_TO_DECIDE}")
    else:
        verdict = _without_a_change(cautious.pools, counted, cautious.found, cases, checks)
    return Comparison(
        baseline=baseline.info.id,
        candidate=candidate.info.id,
        verdict=verdict.verdict,
        reason=verdict.reason,
        change_level=criteria.change_level,
        reading=_describe_reading(candidate.info.reader),
        changes=changes,
        repeats_needed=verdict.repeats_needed,
        detectable_change=verdict.detectable_change,
        checks=checks,
        inputs=_describe_inputs(differences),
        input_differences=differences,
        shared_cases=len(pairs),
        only_in_baseline=only_before,
        only_in_candidate=only_after,
        cases=cases,
        test=_test(found, pools, counted) if found else None,
        accuracy=paired_change(switch["case_accuracy"]),
        pass_hats=pass_hat_changes(pairs, (baseline, candidate)),
        switch=switch,
        doubt=doubt,
        other_writes=_other_writes(pairs, found),
        warnings=_warnings(baseline, candidate, only_before, only_after, pairs)
        + _undecided_warnings(pools, counted, criteria),
    )


def _without_a_change(
    pools: Sequence[PooledCase],
    counted: Sequence[Level],
    found: Detection,
    cases: Sequence[CaseChange],
    checks: dict[str, bool | None],
) -> _Verdict:
    one_body = all(
        (p.before.request, p.before.case.turns) == (p.after.request, p.after.case.turns)
        for p in pools
    )
    # The order of repeats is chance, so it may change the verdict's name but not its exit code.
    alike = checks["same_request_hashes"] and one_body and not cases
    if alike and checks["same_output_hashes"]:
        return _Verdict("identical", "The same requests gave the same outputs, in the same order.")
    p = f"p = {found.p_value:.2g}"
    if not alike and (unsettled := find_unsettled(pools, counted, found)):
        worst = [c for c in cases[:1] if found.levels[c["level"]]["counted"]]
        seen = "".join(f" Worst is case {case['id']}: {case['change']}." for case in worst)
        advice = f"Record both runs with repeats={unsettled.repeats_needed}."
        reason = f"{unsettled.reason}.{seen} {advice}"
        return _Verdict("inconclusive", reason, unsettled.repeats_needed)
    share, power = detectable_change(pools, counted, found)
    finer = [name for name, test in found.levels.items() if test["significant"]]
    allowed = f"The {noun_of(finer[0])} changed, which `change_level` allows. " if finer else ""
    reason = f"{allowed}Any {'other ' * bool(finer)}differences fit chance ({p}). {power}"
    if OUTPUT not in counted and (blind := _blind_cases(pools, counted)):
        reason += f" It is blind in {count_of(len(blind), 'case')}, where most pairs are undecided."
    return _Verdict("no_change_detected", reason, None, share)


def _blind_cases(pools: Sequence[PooledCase], counted: Sequence[Level]) -> list[str]:
    return [pool.id for pool in pools if any(pool.undecided(level) > MOSTLY for level in counted)]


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


def _ids_outside(run: Run, paired: list[CaseResult]) -> list[str]:
    ids = {result.case.id for result in paired}
    return [result.case.id for result in run.cases if result.case.id not in ids]


def _plain_checks(
    baseline: Run, candidate: Run, pairs: list[Pair], unshared: bool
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


def _other_writes(pairs: Sequence[Pair], found: Detection | None) -> list[str]:
    """The cases with writes that only one run made, or that the two made at other rates."""
    test = found.levels.get(DECISION.name) if found else None
    rates_differ, case_ids = bool(test and test["significant"]), []
    for pair in pairs:
        before, after = ({v.writes for v in side.variants.values()} for side in pair)
        if before != after or (rates_differ and len(before) > 1):
            case_ids.append(pair[0].case.id)
    return case_ids


def _describe_reading(reader: ReaderSettings) -> str:
    rules = {
        "prompt": "as prose",
        "sql": "with each query's rows as recorded",
        "plugin": "with their task's answers as recorded",
    }.get(reader.kind, f"as the {reader.kind} task reads replies")
    named = [
        f"`task.{name}`"
        for name, value in asdict(reader.decisions).items()
        if value not in (None, "auto")
    ]
    using = f", with the same {' and '.join(named)}" if named else ""
    return f"Both runs were read again by today's rules, {rules}{using}."


def _describe_inputs(differences: list[InputDifference]) -> str:
    names = [f"`{difference['field']}`" for difference in differences]
    if not names:
        return "No recorded input changed."
    if len(names) == 1:
        return f"Only {names[0]} changed."
    return f"Inputs that differ: {some_of(names, 12)}."


def _warnings(
    baseline: Run, candidate: Run, before: list[str], after: list[str], pairs: list[Pair]
) -> list[str]:
    runs = baseline, candidate
    found = [
        f"Not compared, as only {role} has them: {some_of(ids)}."
        for role, ids in (("the baseline", before), ("the new run", after))
        if ids
    ]
    found += tolerance_in_force(candidate)
    logs = {run.info.inputs.get("log_hash", run.info.id) for run in runs}
    if len(logs) == 1 and baseline.info.labels == candidate.info.labels:
        found.append("This compares a run with itself, which shows nothing about repeatability.")
    if any(run.info.stopping for run in runs):
        found.append("A run stopped early, so its size depends on its replies: p is approximate.")
    if any(trial.truncated for run in runs for trial in run.trials):
        found.append("Some replies were truncated, so a change after the cut is unseen.")
    if keys := [a.case.id for a, b in pairs if a.case.expected != b.case.expected]:
        found.append(f"Accuracy is not compared where `expected` differs: {some_of(keys)}.")
    if any(len(side.replies) > MOST_REPLIES for pair in pairs for side in pair):
        found.append(f"The test used a seeded sample of {MOST_REPLIES} replies a case and side.")
    if any(len(r.variants) > EXACT_UP_TO for run in runs for r in run.cases):
        found.append("Similarity and answer agreement between runs come from sampled pairs.")
    return found


def _undecided_warnings(
    pools: Sequence[PooledCase], counted: Sequence[Level], criteria: Criteria
) -> list[str]:
    found = []
    if sampled := [pool.id for pool in pools if pool.judge_sampled]:
        found.append(
            f"The judge saw only a sample of pairs, so the test is weaker, in: {some_of(sampled)}."
        )
    if criteria.change_level != OUTPUT.name and (blind := _blind_cases(pools, counted)):
        found.append(blind_cases_warning(blind))
    return found
