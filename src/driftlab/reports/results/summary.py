"""Builds a run's `summary.json`."""

from collections import Counter
from collections.abc import Sequence

from driftlab.core.phrases import clipped, scalar_text
from driftlab.core.records import CaseResult, Run
from driftlab.reports.results.fields import field_summaries
from driftlab.reports.results.forks import excerpted, find_divergence
from driftlab.reports.results.gate import gate_result
from driftlab.reports.results.sensitivity import perturbation_summaries
from driftlab.reports.results.unknown_paths import unknown_path_error
from driftlab.reports.wording.doubts import explain
from driftlab.reports.wording.fields import folding_note
from driftlab.reports.wording.null_reasons import null_reasons
from driftlab.reports.wording.run_names import naming_settings
from driftlab.reports.wording.warnings import find_warnings
from driftlab.scoring.level import Context
from driftlab.scoring.levels import DECISION
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.alerts import find_alerts, why_blocked
from driftlab.stats.backends import backend_pattern, host_summaries
from driftlab.stats.counting.app_steps import count_steps
from driftlab.stats.counting.case_score import CaseScore
from driftlab.stats.counting.doubts import gate_doubt
from driftlab.stats.counting.flips import flipped_cases
from driftlab.stats.counting.gate import run_verdict
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.run_counts import RunCounts
from driftlab.stats.counting.score_spread import straddling_cases
from driftlab.stats.counting.summary_types import (
    CaseSummary,
    Comparison,
    Miss,
    ScoreSummary,
    SegmentSummary,
    StoppingSummary,
    Summary,
    TextCount,
)
from driftlab.stats.counting.tallies import LISTED, trial_counts, variant_counts
from driftlab.stats.counting.verdicts import allowed_by
from driftlab.stats.diagnosis.likely_cause import likely_cause
from driftlab.stats.first_divergence import find_first_divergences
from driftlab.stats.token_gaps import find_hidden_drift
from driftlab.stats.variants import classes_at, mark_of, severity_key

_LONGEST_DECISION, _LONGEST_MISS = 200, 300
_LIKELY_CAUSES = {
    "backend": "The variants line up with the backend that answered.",
    "sampling": "The variation is consistent with sampling.",
    "concurrency": "Calls overlapped, and batching often changes replies.",
    "prompt_cache": "The variants line up with the order of calls, consistent with a prompt cache.",
    "unexplained": "Replies vary with no cause visible in this run.",
}
_DIAGNOSE = "`driftlab diagnose` with the same settings tests the causes."


def summarize(run: Run, comparison: Comparison | None = None) -> Summary:
    """Return the summary of a judged run, given its comparison with its baseline if it has one."""
    info, context = run.info, RULES_ONLY.context(run)
    counts = RunCounts(run)
    scores, metrics = counts.scores, counts.metrics
    replayed, alerts = replayed_trials(run), find_alerts(run)
    allowed = allowed_by(run)
    doubt = gate_doubt(run, replayed) or why_blocked(alerts, allowed)
    gate = gate_result(counts.gate_checks(doubt, comparison), comparison)
    cases = [_case(*pair, context) for pair in zip(run.cases, scores, strict=True)]
    in_flight = (exchange.in_flight for trial in run.trials for exchange in trial.exchanges)
    cause, error, fields = likely_cause(run), unknown_path_error(run), field_summaries(run, scores)
    verdict = run_verdict(run, metrics, bool(replayed), gate, comparison)
    return Summary(
        run_id=info.id,
        verdict="error" if error else verdict,
        imported=not info.subject.called,
        labels=dict(info.labels),
        facets=naming_settings(info.labels, info.settings),
        not_sent=dict(info.not_sent),
        trials=trial_counts(run),
        metrics=metrics,
        null_reasons=null_reasons(metrics),
        peak_in_flight=max(filter(None, in_flight), default=None),
        replayed_cases=list(replayed),
        hosts=host_summaries(run),
        alerts=alerts,
        allowed_alerts=[alert for alert in alerts if alert in allowed],
        warnings=find_warnings(run, scores, metrics, replayed, alerts)
        + folding_note([row["path"] for row in fields]),
        gate=gate,
        comparison=comparison,
        varying_cases=[
            case["id"] for case in sorted(cases, key=severity_key) if case["divergence"]
        ],
        cases=cases,
        hint=cause and f"{_LIKELY_CAUSES[cause]} {_DIAGNOSE}",
        parted_by=dict(sum((Counter(case["parted_by"]) for case in cases), Counter())),
        stopping=StoppingSummary(rule=rule.rule, rounds=info.rounds, ceiling=info.labels["repeats"])
        if (rule := info.stopping)
        else None,
        segments=[
            SegmentSummary(labels=s.labels, cases=len(s.scores), metrics=s.metrics)
            for s in counts.segments
        ],
        fields=fields,
        steps=count_steps(run),
        sensitivity=perturbation_summaries(run, counts.sensitivity),
        scores=_scores(run, scores),
        flipped_cases=flipped_cases(scores),
        review=counts.review.summary,
        rescored_from=info.rescored.run_id if info.rescored else None,
        error=error,
    )


def _scores(run: Run, scores: Sequence[CaseScore]) -> ScoreSummary | None:
    if not (settings := run.info.reader.decisions).has_score:
        return None
    thresholds = sorted(set(settings.thresholds or ()))
    straddling = straddling_cases(scores, thresholds)
    return ScoreSummary(thresholds=thresholds, straddling_cases=straddling)


def _decision_counts(result: CaseResult) -> list[TextCount]:
    return [
        TextCount(text=DECISION.label(variant)[:_LONGEST_DECISION], count=count)
        for variant, count in classes_at(DECISION, result)[:LISTED]
    ]


def _miss(result: CaseResult) -> Miss | None:
    wrong = Counter(t.output for t in result.trials if t.output and mark_of(result, t) is False)
    for output, count in wrong.most_common(1):
        expected = None if result.case.expected is None else scalar_text(result.case.expected)
        return Miss(
            expected=expected and clipped(expected, _LONGEST_MISS),
            reply=clipped(output.shown, _LONGEST_MISS),
            count=count,
        )
    return None


def _case(result: CaseResult, score: CaseScore, context: Context) -> CaseSummary:
    divergences, pairs_by_cause = find_first_divergences(result)
    return CaseSummary(
        id=result.case.id,
        metrics=score.metrics,
        replies=len(result.replies),
        unmeasurable=score.unmeasurable and explain(score.unmeasurable),
        sampled_metrics=list(score.sampled),
        request_hash=result.request.hash if result.request else None,
        retrieved_ids=[snippet.id for snippet in result.case.snippets],
        backend=backend_pattern(result),
        variants=variant_counts(result),
        decisions=_decision_counts(result),
        divergence=find_divergence(result, context),
        hidden_drift=find_hidden_drift(result),
        partings=list(map(excerpted, divergences)),
        parted_by=pairs_by_cause,
        miss=_miss(result) if score.metrics["accuracy"] not in (None, 1) else None,
    )
