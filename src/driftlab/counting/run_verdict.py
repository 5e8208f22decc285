"""The most favourable verdict that a run's numbers allow."""

from driftlab.counting.ceilings import expects_a_difference
from driftlab.counting.evidence_gaps import is_single, unanswered, why_unmeasurable
from driftlab.counting.metric_names import metric_names
from driftlab.counting.metrics import Metrics
from driftlab.counting.shapes import Comparison, Gate
from driftlab.counting.verdicts import worst_verdict
from driftlab.records import Run


def run_verdict(
    run: Run, metrics: Metrics, replayed: bool, gate: Gate | None, comparison: Comparison | None
) -> str:
    levels = metric_names(run.info).levels.values()
    # One reply a case is enough where only its rates and its baseline were asked about.
    of_pairs = any(c["metric"] in levels for c in gate["checks"]) if gate else not comparison
    unmeasurable = (why_unmeasurable(r) and (of_pairs or not is_single(r)) for r in run.cases)
    verdicts = ["no_drift_observed" if metrics["agreement"] == 1 else "drift"]
    verdicts += ["possibly_cached"] if replayed else []
    verdicts += ["not_measurable"] if any(unmeasurable) else []
    verdicts += ["incomplete"] if unanswered(run) else []
    expected = gate and expects_a_difference(gate["checks"], comparison)
    verdicts += [part["verdict"] for part in (gate, None if expected else comparison) if part]
    return worst_verdict(verdicts)
