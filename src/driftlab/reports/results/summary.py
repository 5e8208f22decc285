"""A run's `summary.json`."""

from collections import Counter, defaultdict
from statistics import fmean

from driftlab.core.pair_sums import matching_pairs, pair_count
from driftlab.core.records import CaseResult, Output, Run
from driftlab.reports.results.forks import find_divergence, find_hidden_drift
from driftlab.reports.wording.null_reasons import null_reasons
from driftlab.reports.wording.run_names import facets
from driftlab.reports.wording.undecided import undecided_warnings
from driftlab.reports.wording.warnings import find_warnings
from driftlab.scoring.kinds import KINDS
from driftlab.scoring.level import Context
from driftlab.scoring.levels import DECISION, LEVELS
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.alerts import find_alerts, why_blocked
from driftlab.stats.counting.evidence_gaps import gate_doubt
from driftlab.stats.counting.gate import evaluate_gate
from driftlab.stats.counting.metrics import CaseScore, score_all_cases
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.counting.run_verdict import run_verdict
from driftlab.stats.counting.segments import score_segments
from driftlab.stats.counting.summary_types import (
    CaseSummary,
    Comparison,
    HostSummary,
    SegmentSummary,
    StoppingSummary,
    Summary,
    TextCount,
)
from driftlab.stats.counting.tallies import LISTED, trial_counts, variant_counts
from driftlab.stats.counting.verdicts import allowed_by
from driftlab.stats.diagnosis.likely_cause import find_hint
from driftlab.stats.first_divergence import find_first_divergences
from driftlab.stats.variants import classes_at

_LONGEST_DECISION = 200


def summarize(run: Run, comparison: Comparison | None = None) -> Summary:
    """For a run that is read and judged, and its comparison with its baseline if it has one."""
    info, context = run.info, RULES_ONLY.context(run)
    scores, metrics = score_all_cases(run)
    replayed, alerts = replayed_trials(run), find_alerts(run)
    allowed, segments = allowed_by(run), score_segments(run, scores)
    doubt = gate_doubt(run, replayed) or why_blocked(alerts, allowed)
    gate = evaluate_gate(
        info.config.get("gate", {}), metrics, scores, doubt, segments, comparison, run.trials
    )
    cases = [_case(*pair, context) for pair in zip(run.cases, scores, strict=True)]
    in_flight = (exchange.in_flight for trial in run.trials for exchange in trial.exchanges)
    return Summary(
        run_id=info.id,
        verdict=run_verdict(run, metrics, bool(replayed), gate, comparison),
        imported=not info.subject.called,
        labels=dict(info.labels),
        facets=facets(info.labels, info.settings),
        not_sent=dict(info.not_sent),
        trials=trial_counts(run),
        metrics=metrics,
        null_reasons=null_reasons(metrics),
        peak_in_flight=max(filter(None, in_flight), default=None),
        replayed_cases=list(replayed),
        hosts=_hosts(run),
        alerts=alerts,
        allowed_alerts=[alert for alert in alerts if alert in allowed],
        warnings=[*find_warnings(run, scores, replayed, alerts), *undecided_warnings(run, metrics)],
        gate=gate,
        comparison=comparison,
        varying_cases=[
            case["id"] for case in sorted(cases, key=severity_key) if case["divergence"]
        ],
        cases=cases,
        hint=find_hint(run),
        parted_by=dict(sum((Counter(case["parted_by"]) for case in cases), Counter())),
        stopping=StoppingSummary(rule=rule.rule, rounds=info.rounds, ceiling=info.labels["repeats"])
        if (rule := info.stopping)
        else None,
        segments=[
            SegmentSummary(labels=s.labels, cases=len(s.scores), metrics=s.metrics)
            for s in segments
        ],
    )


def decision_counts(result: CaseResult) -> list[TextCount]:
    return [
        TextCount(text=DECISION.label(variant)[:_LONGEST_DECISION], count=count)
        for variant, count in classes_at(DECISION, result)[:LISTED]
    ]


def severity_key(case: CaseSummary) -> tuple[int, list[float], str]:
    """Sorts cases worst first: by their kind of difference, then by agreement at each level."""
    kind = KINDS.index(case["divergence"]["kind"]) if case["divergence"] else -1
    rates = (case["metrics"].get(level.metric) for level in LEVELS)
    return -kind, [1.0 if rate is None else rate for rate in rates], case["id"]


def _case(result: CaseResult, score: CaseScore, context: Context) -> CaseSummary:
    partings, parted_by = find_first_divergences(result)
    return CaseSummary(
        id=result.case.id,
        metrics=score.metrics,
        replies=len(result.replies),
        unmeasurable=score.unmeasurable,
        sampled_metrics=list(score.sampled),
        request_hash=result.request.hash if result.request else None,
        retrieved_ids=[snippet.id for snippet in result.case.snippets],
        backend=_backend(result),
        variants=variant_counts(result),
        decisions=decision_counts(result),
        divergence=find_divergence(result, context),
        hidden_drift=find_hidden_drift(result),
        partings=partings,
        parted_by=parted_by,
    )


def _backend(result: CaseResult) -> str:
    """What the fingerprints say about this case."""
    seen = {(t.reply.fingerprint, t.output) for t in result.trials if t.reply}
    prints, outputs = {fingerprint for fingerprint, _ in seen}, {output for _, output in seen}
    if not seen or None in prints:
        return "unknown"
    if len(seen) > len(prints):
        return "variation within a backend"
    if len(prints) == 1:
        return "one backend, one output"
    if len(outputs) == 1:
        return "backend changed but output did not"
    return "output changed with backend"


def _hosts(run: Run) -> list[HostSummary]:
    replies: Counter[tuple[str | None, str | None]] = Counter()
    rates = defaultdict(list)
    for result in run.cases:
        outputs: dict[tuple[str | None, str | None], list[Output | None]] = defaultdict(list)
        for trial in result.replies:
            upstream = trial.reply.upstream if trial.reply else None
            outputs[trial.exchange.endpoint, upstream].append(trial.output)
        for host, found in outputs.items():
            replies[host] += len(found)
            if len(found) > 1:
                same = matching_pairs(Counter(filter(None, found)).values())
                rates[host].append(same / pair_count(len(found)))
    return [
        HostSummary(
            endpoint=host[0],
            upstream=host[1],
            replies=count,
            agreement=fmean(rates[host]) if rates[host] else None,
        )
        for host, count in replies.most_common()
        if any(host)
    ]
