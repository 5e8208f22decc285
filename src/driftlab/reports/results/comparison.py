"""Builds the result of comparing runs with a baseline. All must be read by the same rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from math import ceil
from typing import Any

from driftlab.core.pair_sums import EXACT_UP_TO
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import ReaderSettings, Run
from driftlab.reports.results.changed_cases import describe_cases, describe_changes
from driftlab.reports.results.fields import field_changes
from driftlab.reports.results.gate import gate_result
from driftlab.reports.sentences import input_name
from driftlab.reports.wording.doubts import explain
from driftlab.reports.wording.run_names import distinct_names, naming_settings
from driftlab.reports.wording.warnings import tolerance_in_force, undecided_cases_warning
from driftlab.scoring.level import Context
from driftlab.scoring.levels import noun_of
from driftlab.scoring.scorers import RULES_ONLY, Scorers
from driftlab.stats.between_runs import Shared, agreement_matrix, case_consistency
from driftlab.stats.change.pool import MOST_REPLIES, PooledCase
from driftlab.stats.change.power import Power
from driftlab.stats.comparison import (
    ComparisonFindings,
    comparison_gate,
    other_writes,
    overall_verdict,
)
from driftlab.stats.counting.doubts import Doubt, Where, why_unscored
from driftlab.stats.counting.misjudgement import misjudgement_in
from driftlab.stats.counting.paired_change import paired_change
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.summary_types import (
    CaseChange,
    Comparison,
    FieldChange,
    InputDifference,
)
from driftlab.stats.criteria import Criteria
from driftlab.stats.field_changes import score_change
from driftlab.stats.input_differences import input_differences
from driftlab.stats.matching import Pair, paired_cases, pairs_with_forms
from driftlab.stats.one_sided_labels import find_change_fairly
from driftlab.stats.switch import pass_hat_changes, switch_facts

_LEAST_MISJUDGEMENT_TOLD = 0.01
_CHANGES_IN_THE_REASON = 3
_DETECTABLE = {
    "new_reply": "a new {noun} in {share} of replies",
    "accuracy": "{share} of the right answers turning wrong",
    "decisions": "{share} of the decisions turning to one new outcome",
}


def compare_runs(
    runs: Sequence[Run],
    criteria: Criteria | None = None,
    gate: Mapping[str, Any] | None = None,
    scorers: Scorers = RULES_ONLY,
) -> dict[str, Any]:
    """Compare every later run with the first, and measure agreement between all of them."""
    comparisons = [compare_pair(runs[0], run, criteria, scorers) for run in runs[1:]]
    for run, comparison in zip(runs[1:], comparisons, strict=True):
        checks = comparison_gate(gate or {}, run, comparison, criteria or Criteria())
        comparison["gate"] = gate_result(list(checks), comparison)
    matches = [{a.case.id: b for a, b in paired_cases(runs[0], run)} for run in runs]
    shared = [
        [found[case_id] for found in matches]
        for case_id in matches[0]
        if all(case_id in found for found in matches)
    ]
    context = scorers.context(*runs)
    names = distinct_names([naming_settings(run.info.labels, run.info.settings) for run in runs])
    return {
        "verdict": overall_verdict(comparisons),
        "runs": [
            {"run_id": run.info.id, "name": name, "labels": dict(run.info.labels)}
            for run, name in zip(runs, names, strict=True)
        ],
        "comparisons": comparisons,
        "matrix": agreement_matrix(runs, shared, context),
        "cross_provider": list(_cross_provider(runs, names, shared, context)),
    }


def compare_pair(
    baseline: Run, candidate: Run, criteria: Criteria | None = None, scorers: Scorers = RULES_ONLY
) -> Comparison:
    """Return the comparison of one run with its baseline."""
    criteria, pairs = criteria or Criteria(), paired_cases(baseline, candidate)
    tested = pairs_with_forms(baseline, candidate, pairs)
    found = find_change_fairly(baseline, candidate, tested, criteria, scorers)
    detection, differences = found.detection, input_differences(baseline, candidate, tested)
    cases = describe_cases(detection) if detection else []
    switch = switch_facts(baseline, candidate, pairs, scorers.context(baseline, candidate))
    fields, score, changes = list[FieldChange](), None, list[str]()
    if detection:
        fields = field_changes((baseline, candidate), tested, detection, switch["field_accuracy"])
        score = score_change(pairs, detection)
        if found.verdict == "changed":
            changes = describe_changes(detection, cases, fields, score)
    errors = {"baseline": misjudgement_in(baseline), "candidate": misjudgement_in(candidate)}
    return Comparison(
        baseline=baseline.info.id,
        candidate=candidate.info.id,
        verdict=found.verdict,
        reason=_reason(found, cases, changes),
        change_level=criteria.change_level,
        reading=_describe_reading(candidate.info.reader),
        changes=changes,
        repeats_needed=found.unsettled and found.unsettled.repeats_needed,
        detectable_change=found.power and found.power.share,
        checks=found.checks,
        inputs=_describe_inputs(differences)
        + " The server's fingerprints differ." * (found.checks["same_fingerprints"] is False),
        input_differences=differences,
        shared_cases=len(pairs),
        only_in_baseline=found.only_in_baseline,
        only_in_candidate=found.only_in_candidate,
        cases=cases,
        test=found.test,
        accuracy=paired_change(switch["case_accuracy"]),
        pass_hats=pass_hat_changes(pairs, (baseline, candidate)),
        fields=fields,
        score=score,
        switch=switch,
        doubt=found.doubt and explain(found.doubt),
        other_writes=other_writes(tested, detection),
        misjudgement=errors,
        warnings=[*_misjudged(errors), *_warnings(baseline, candidate, pairs, found)],
    )


def _reason(found: ComparisonFindings, cases: Sequence[CaseChange], changes: Sequence[str]) -> str:
    if found.test and changes:
        what = "; ".join(changes[:_CHANGES_IN_THE_REASON])
        more = "; and more" if len(changes) > _CHANGES_IN_THE_REASON else ""
        return f"It changed (p = {found.test['p_value']:.2g}): {what}{more}."
    if found.verdict == "identical":
        return "The same requests gave the same outputs, in the same order."
    if found.test and (doubt := found.unsettled):
        reason = "The test is blind: " * (doubt.kind == "mostly_undecided") + f"{explain(doubt)}."
        if doubt.repeats_needed:
            worst = [c for c in cases[:1] if found.test["levels"][c["level"]]["counted"]]
            reason += "".join(f" Worst is case {case['id']}: {case['change']}." for case in worst)
            reason += f" Record both runs with repeats={doubt.repeats_needed}."
        return reason
    if not (found.power and found.cautious):
        return f"Nothing can be concluded: {found.doubt and explain(found.doubt)}."
    finer = [name for name, test in found.cautious.levels.items() if test["significant"]]
    reason = f"The {noun_of(finer[0])} changed, which `change_level` allows. " if finer else ""
    reason += (
        f"Any {'other ' * bool(finer)}differences fit chance (p = {found.cautious.p_value:.2g}). "
    )
    reason += _describe_power(found.power, found.pools)
    if blind := len(found.undecided_cases):
        reason += f" It is blind in {count_of(blind, 'case')}, where most pairs are undecided."
    return reason


def _describe_power(power: Power, pools: Sequence[PooledCase]) -> str:
    finds = []
    if (share := power.share) is not None:
        shown = f"{ceil(100 * share)}%" if share >= 0.01 else f"{ceil(1000 * share) / 10}%"
        finds.append(_DETECTABLE[power.kind].format(share=shown, noun=power.level_noun))
    finds += ["one steady case changing every time"] * power.detects_one_case
    if not finds and all(pool.is_single for pool in pools):
        return "With one reply a case, any case that differed would have kept it from clearing."
    if not finds:
        return "With so few replies, or so few that agree, all but a total change could go unseen."
    singles = (
        f" Single replies differ in {power.differing_singles:,} of {count_of(len(pools), 'case')}, "
        "and only repeats could tell if any one of those has changed."
    )
    unseen = f"Changes smaller than {', or than '.join(finds)}{',' * (len(finds) > 1)}"
    return f"{unseen} could have gone unseen.{singles if power.differing_singles else ''}"


def _cross_provider(
    runs: Sequence[Run], names: Sequence[str], shared: Shared, context: Context
) -> Iterator[dict[str, Any]]:
    replayed = dict(zip(names, map(replayed_trials, runs), strict=True))
    for row in shared:
        results = dict(zip(names, row, strict=True))
        cached = [name for name, result in results.items() if result.case.id in replayed[name]]
        consistent, doubts, pairs = case_consistency(
            results, cached, context.for_case(row[-1].case)
        )
        reasons = [*map(explain, doubts)]
        reasons += [f"{a} vs {b}: {why}" for (a, b), (same, why) in pairs.items() if not same]
        yield {"id": row[0].case.id, "consistent": consistent, "reasons": reasons}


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
    cases = {difference["field"]: difference["cases"] for difference in differences}
    for field, its_hash in (("prompt", "dataset_hash"), ("files", "files_hash")):
        if field in cases:
            cases.pop(its_hash, None)
    names = [_changed_input_name(*each) for each in cases.items()]
    if not names:
        return "No recorded input changed."
    if len(names) == 1:
        return f"Only {names[0]} changed."
    return f"Inputs that differ: {some_of(names, 12)}."


def _changed_input_name(field: str, case_ids: list[str]) -> str:
    if field == "files":
        return f"the files of {count_of(len(case_ids), 'case')} ({some_of(case_ids, 3)})"
    return f"`{field}`" if input_name(field) == field else input_name(field)


def _misjudged(errors: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    sides: tuple[Where, ...] = ("baseline", "candidate")
    for side in sides:
        for name, error in errors[side].items():
            if abs(error) >= _LEAST_MISJUDGEMENT_TOLD:
                doubt = Doubt("misjudged", name, value=error, where=side)
                yield f"The comparison is not corrected, though {explain(doubt)}."


def _warnings(
    baseline: Run, candidate: Run, pairs: list[Pair], found: ComparisonFindings
) -> Iterator[str]:
    runs = baseline, candidate
    if found.only_in_baseline:
        yield f"Not compared, as only the baseline has them: {some_of(found.only_in_baseline)}."
    if found.only_in_candidate:
        yield f"Not compared, as only the new run has them: {some_of(found.only_in_candidate)}."
    yield from tolerance_in_force(candidate)
    logs = {run.info.inputs.get("log_hash", run.info.id) for run in runs}
    if len(logs) == 1 and baseline.info.labels == candidate.info.labels:
        yield "This compares a run with itself, which shows nothing about repeatability."
    if any(run.info.stopping for run in runs):
        yield "A run stopped early, so its size depends on its replies: p is approximate."
    if any(trial.truncated for run in runs for trial in run.trials):
        yield "Some replies were truncated, so a change after the cut is unseen."
    if keys := [a.case.id for a, b in pairs if a.case.expected != b.case.expected]:
        yield f"Accuracy is not compared where `expected` differs: {some_of(keys)}."
    if any(len(side.replies) > MOST_REPLIES for pair in pairs for side in pair):
        yield f"The test used a seeded sample of {MOST_REPLIES} replies a case and side."
    if any(len(r.variants) > EXACT_UP_TO for run in runs for r in run.cases):
        yield "Similarity and answer agreement between runs come from sampled pairs."
    if ids := [pool.id for pool in found.pools if pool.judge_sampled]:
        yield f"The judge saw only a sample of pairs, so the test is weaker, in: {some_of(ids)}."
    for name, run in zip(("the baseline", "the new run"), runs, strict=True):
        if unscored := why_unscored(run):
            yield f"In {name}, {explain(unscored)}. The mean score leaves them out."
    if found.undecided_cases:
        yield undecided_cases_warning(found.undecided_cases)
