"""A run's `summary.json`."""

from collections import Counter, defaultdict
from statistics import fmean

from driftlab.analysis.alerts import find_alerts
from driftlab.analysis.ceilings import expects_a_difference
from driftlab.analysis.diagnosis.hint import find_hint
from driftlab.analysis.divergence import find_divergence, find_hidden_drift
from driftlab.analysis.evidence_gaps import gate_doubt, is_single, unanswered, why_unmeasurable
from driftlab.analysis.gate import evaluate_gate
from driftlab.analysis.metrics import (
    LEVEL_METRICS,
    CaseScore,
    Metrics,
    null_reasons,
    score_whole,
)
from driftlab.analysis.names import facets
from driftlab.analysis.partings import find_partings
from driftlab.analysis.replay import replayed_trials
from driftlab.analysis.segments import score_segments
from driftlab.analysis.shapes import (
    CaseSummary,
    Comparison,
    Gate,
    HostSummary,
    SegmentSummary,
    StoppingSummary,
    Summary,
    TextCount,
    VariantCount,
)
from driftlab.analysis.variants import classes_at, variant_label
from driftlab.analysis.verdicts import worst_verdict
from driftlab.analysis.warnings import find_warnings
from driftlab.records import CaseResult, Output, Run
from driftlab.sameness.kinds import KINDS
from driftlab.sameness.levels import DECISION, LEVELS, Context
from driftlab.sameness.pairs import matching_pairs, pair_count

_LISTED = 20  # variants with their text, and decisions
_LONGEST_DECISION = 200


def summarize(run: Run, comparison: Comparison | None = None) -> Summary:
    """For a run that is read and judged, and its comparison with its baseline if it has one."""
    info, context = run.info, Context.of(run)
    scores, metrics = score_whole(run)
    replayed, alerts = replayed_trials(run), find_alerts(run, metrics)
    segments, doubt = score_segments(run, scores), gate_doubt(run, replayed)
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
        warnings=find_warnings(run, scores, replayed, alerts),
        gate=gate,
        comparison=comparison,
        varying_cases=[case["id"] for case in sorted(cases, key=harm) if case["divergence"]],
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


def run_verdict(
    run: Run, metrics: Metrics, replayed: bool, gate: Gate | None, comparison: Comparison | None
) -> str:
    """`driftlab verify` asks this again of stored bundles, so its answer must never change."""
    # One reply a case is enough where only its rates and its baseline were asked about.
    of_pairs = any(c["metric"] in LEVEL_METRICS for c in gate["checks"]) if gate else not comparison
    unmeasurable = (why_unmeasurable(r) and (of_pairs or not is_single(r)) for r in run.cases)
    verdicts = ["no_drift_observed" if metrics["agreement"] == 1 else "drift"]
    verdicts += ["possibly_cached"] if replayed else []
    verdicts += ["not_measurable"] if any(unmeasurable) else []
    verdicts += ["incomplete"] if unanswered(run) else []
    expected = gate and expects_a_difference(gate["checks"])
    verdicts += [part["verdict"] for part in (gate, None if expected else comparison) if part]
    return worst_verdict(verdicts)


def trial_counts(run: Run) -> dict[str, int]:
    found = Counter(trial.status for trial in run.trials)
    return {
        "planned": run.info.planned,
        "ok": found["ok"],
        "empty": found["empty"],
        "failed": found["failed"],
    }


def variant_counts(result: CaseResult) -> list[VariantCount]:
    found = [
        VariantCount(label=variant_label(rank), response_hash=variant.output.hash, count=count)
        for rank, (variant, count) in enumerate(result.ranked)
    ]
    for listed, (variant, _) in zip(found[:_LISTED], result.ranked, strict=False):
        listed["text"] = variant.output.shown
    return found


def decision_counts(result: CaseResult) -> list[TextCount]:
    return [
        TextCount(text=DECISION.label(variant)[:_LONGEST_DECISION], count=count)
        for variant, count in classes_at(DECISION, result)[:_LISTED]
    ]


def harm(case: CaseSummary) -> tuple[int, list[float], str]:
    """Sorts cases worst first: by their kind of difference, then by agreement at each level."""
    kind = KINDS.index(case["divergence"]["kind"]) if case["divergence"] else -1
    rates = (case["metrics"].get(level.metric) for level in LEVELS)
    return -kind, [1.0 if rate is None else rate for rate in rates], case["id"]


def _case(result: CaseResult, score: CaseScore, context: Context) -> CaseSummary:
    partings, parted_by = find_partings(result)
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
