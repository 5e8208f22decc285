"""Has it changed? Runs against a baseline, and providers against each other."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

from driftlab.analysis.change import MOST_REPLIES, Change, detect_change
from driftlab.analysis.differences import Difference, input_differences
from driftlab.analysis.matrix import agreement_matrix
from driftlab.analysis.names import distinct_names, facets
from driftlab.analysis.pairs import EXACT_UP_TO
from driftlab.analysis.replay import replayed_trials, shared_responses
from driftlab.analysis.summary import find_doubt, is_measurable
from driftlab.analysis.validator import pair_verdict
from driftlab.analysis.variants import counted_variants, most_common_answer
from driftlab.analysis.verdicts import worst_verdict
from driftlab.answers.prose import read_prose
from driftlab.errors import DriftlabError
from driftlab.phrases import count_of, some_of
from driftlab.records import Case, CaseResult, Run, Variant

Pair = tuple[CaseResult, CaseResult]

_VARIANTS_SHOWN = 3


def compare_runs(runs: Sequence[Run]) -> dict[str, Any]:
    """Every later run against the first, and all of them against each other."""
    runs = _read_alike(runs)
    comparisons = [compare_pair(runs[0], run) for run in runs[1:]]
    matches = [{a.case.id: b for a, b in paired_cases(runs[0], run)} for run in runs]
    shared = [
        [found[case_id] for found in matches]
        for case_id in matches[0]
        if all(case_id in found for found in matches)
    ]
    replayed = [replayed_trials(run) for run in runs]
    names = distinct_names(
        [facets(r.info.labels, {} if r.info.imported else r.info.config) for r in runs]
    )
    return {
        "verdict": worst_verdict(comparison["verdict"] for comparison in comparisons),
        "runs": [
            {"run_id": run.info.id, "name": name, "labels": dict(run.info.labels)}
            for run, name in zip(runs, names, strict=True)
        ],
        "comparisons": comparisons,
        "matrix": agreement_matrix(runs, shared),
        "cross_provider": [_validate(runs, names, row, replayed) for row in shared],
    }


def compare_pair(baseline: Run, candidate: Run) -> dict[str, Any]:
    baseline, candidate = _read_alike([baseline, candidate])
    pairs = paired_cases(baseline, candidate)
    only_before = _ids_outside(baseline, [a for a, _ in pairs])
    only_after = _ids_outside(candidate, [b for _, b in pairs])
    checks = _plain_checks(baseline, candidate, pairs, bool(only_before or only_after))
    testable = [pair for pair in pairs if all(map(is_measurable, pair))]
    change = detect_change(testable) if testable else None
    verdict, reason = _verdict(change, checks, _doubt(baseline, candidate))
    differences = input_differences(baseline, candidate, pairs)
    by_id = {a.case.id: (a, b) for a, b in pairs}
    statistics = asdict(change) if change else None
    return {
        "baseline": baseline.info.id,
        "candidate": candidate.info.id,
        "verdict": verdict,
        "reason": reason,
        "checks": checks,
        "inputs": _describe_inputs(differences),
        "input_differences": [asdict(difference) for difference in differences],
        "shared_cases": len(pairs),
        "only_in_baseline": only_before,
        "only_in_candidate": only_after,
        "cases": [
            case | dict(zip(("baseline", "candidate"), map(_top, by_id[case["id"]]), strict=True))
            for case in (statistics.pop("cases") if statistics else ())
        ],
        "test": statistics,
        "warnings": _warnings(baseline, candidate, only_before, only_after, change),
    }


def match_cases(baseline: Run, cases: Sequence[Case]) -> dict[str, CaseResult]:
    """For the id of each of `cases`, its counterpart in the baseline: by id, else by prompt."""
    by_id = {result.case.id: result for result in baseline.cases}
    found = {case.id: by_id.pop(case.id) for case in cases if case.id in by_id}
    by_prompt = {result.case.prompt: result for result in by_id.values() if result.case.prompt}
    for case in cases:
        if case.id not in found and case.prompt in by_prompt:
            found[case.id] = by_prompt.pop(case.prompt)
    if not found and len(cases) == 1 and baseline.info.config.get("task", {}).get("prompt"):
        return {cases[0].id: baseline.cases[0]}  # one free prompt, reworded
    if not found:
        raise DriftlabError(
            f"Cannot compare with {baseline.info.id}: the runs share no case. It has "
            f"{some_of(by_id, 3)}, and the other has {some_of([c.id for c in cases], 3)}. "
            "Compare runs of the same cases."
        )
    return found


def paired_cases(baseline: Run, candidate: Run) -> list[Pair]:
    found = match_cases(baseline, [result.case for result in candidate.cases])
    return [(found[b.case.id], b) for b in candidate.cases if b.case.id in found]


def _read_alike(runs: Sequence[Run]) -> Sequence[Run]:
    """Imported replies are read as prose, so beside them a task's own answers would all differ."""
    if len({run.info.imported for run in runs}) == 1:
        return runs

    def as_prose(result: CaseResult) -> CaseResult:
        return replace(result, variants={t: Variant(t, read_prose(t)) for t in result.variants})

    return [replace(run, cases=tuple(map(as_prose, run.cases))) for run in runs]


def _ids_outside(run: Run, paired: list[CaseResult]) -> list[str]:
    ids = {result.case.id for result in paired}
    return [result.case.id for result in run.cases if result.case.id not in ids]


def _plain_checks(
    baseline: Run, candidate: Run, pairs: list[Pair], unshared: bool
) -> dict[str, bool | None]:
    """None is unknown: absent evidence never matches."""
    requests = [(a.request.hash, b.request.hash) for a, b in pairs if a.request and b.request]
    outputs = ([[t.response_hash for t in side.trials] for side in pair] for pair in pairs)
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


def _doubt(baseline: Run, candidate: Run) -> str | None:
    for role, run in (("the baseline", baseline), ("the new run", candidate)):
        if doubt := find_doubt(run, replayed_trials(run)):
            return f"in {role}, {doubt}"
    if baseline.info.id != candidate.info.id and (copies := shared_responses(baseline, candidate)):
        return f"{count_of(copies, 'response')} appear in both runs, so a cache may be answering"
    return None


def _verdict(
    change: Change | None, checks: dict[str, bool | None], doubt: str | None
) -> tuple[str, str]:
    if change and change.answers.significant:
        return "changed", f"The answers changed (p = {change.answers.p_value:.2g})."
    if change and change.text.significant:
        return "changed", (
            f"The text changed (p = {change.text.p_value:.2g}), with no detectable change in the "
            f"parsed answers (p = {change.answers.p_value:.2g})."
        )
    if doubt or change is None:
        return "inconclusive", f"Nothing can be concluded: {doubt}."
    if checks["same_request_hashes"] and checks["same_output_hashes"] and not change.cases:
        return "identical", "The same requests gave the same outputs, in the same order."
    if change.smallest_possible_p > change.alpha:
        return "inconclusive", (
            "So few replies could never have shown a change (p could not go below "
            f"{change.smallest_possible_p:.2g}). Use at least 5 repeats."
        )
    if flipped := [case.id for case in change.cases if case.flipped]:
        return "inconclusive", (
            f"One run always gave a reply that the other never did ({some_of(flipped)}), but the "
            f"repeats are too few to rule out chance (p = {change.p_value:.2g}). Use more."
        )
    return "no_change_detected", f"Any differences fit chance (p = {change.p_value:.2g})."


def _describe_inputs(differences: list[Difference]) -> str:
    names = [f"`{difference.field}`" for difference in differences]
    if not names:
        return "No recorded input changed."
    return (
        f"Only {names[0]} changed."
        if len(names) == 1
        else f"Inputs that differ: {some_of(names, 12)}."
    )


def _top(result: CaseResult) -> list[dict[str, Any]]:
    ranked = counted_variants(result)[:_VARIANTS_SHOWN]
    return [{"text": variant.text, "count": count} for variant, count in ranked]


def _warnings(
    baseline: Run, candidate: Run, before: list[str], after: list[str], change: Change | None
) -> list[str]:
    found = [
        f"Not compared, as only {role} has them: {some_of(ids)}."
        for role, ids in (("the baseline", before), ("the new run", after))
        if ids
    ]
    logs = {run.info.inputs.get("log_hash", run.info.id) for run in (baseline, candidate)}
    if len(logs) == 1 and baseline.info.labels == candidate.info.labels:
        found.append("This compares a run with itself, which shows nothing about repeatability.")
    if any(t.reply and t.reply.truncated for run in (baseline, candidate) for t in run.trials):
        found.append("Some replies were truncated, so a change after the cut is unseen.")
    if change and change.sampled:
        found.append(f"The test used a seeded sample of {MOST_REPLIES} replies a case and side.")
    if any(len(r.variants) > EXACT_UP_TO for run in (baseline, candidate) for r in run.cases):
        found.append("Similarity and answer agreement between runs come from sampled pairs.")
    return found


def _validate(
    runs: Sequence[Run], names: list[str], row: list[CaseResult], replayed: list[dict[str, int]]
) -> dict[str, Any]:
    """`CrossProviderValidator`'s rules, on each run's most common answer."""
    baseline = runs[0]
    task_type = baseline.info.labels.get("task_type")
    if task_type not in ("rag", "sql", "summary") or any(run.info.imported for run in runs):
        task_type = "prompt"
    chosen = {
        name: None
        if 2 * result.texts.count(None) >= len(result.texts)
        else most_common_answer(result)
        for name, result in zip(names, row, strict=True)
    }
    usable = [(name, variant) for name, variant in chosen.items() if variant]
    reasons = [
        f"{name} mostly gave no reply" for name, variant in chosen.items() if variant is None
    ]
    for name, result, copies in zip(names, row, replayed, strict=True):
        if len(result.texts) < len(result.trials):
            reasons.append(f"{name} has failed trials")
        if result.case.id in copies:
            reasons.append(f"a cache may be answering for {name}")
    for (name_a, a), (name_b, b) in combinations(usable, 2):
        tolerance = baseline.info.tolerance_pct
        verdict = pair_verdict(task_type, a.text, a.answer, b.text, b.answer, tolerance)
        if not verdict.consistent:
            reasons.append(f"{name_a} vs {name_b}: {'; '.join(verdict.reasons)}")
    return {"id": row[0].case.id, "consistent": not reasons, "reasons": reasons}
