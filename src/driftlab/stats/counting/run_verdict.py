"""The most favourable verdict that a run's numbers allow."""

from driftlab.core.records import Run
from driftlab.stats.counting.doubts import is_single, unanswered, why_unmeasurable
from driftlab.stats.counting.metric_names import metric_names
from driftlab.stats.counting.metrics import Metrics
from driftlab.stats.counting.summary_types import Comparison, Gate
from driftlab.stats.counting.upper_limits import expects_a_difference
from driftlab.stats.counting.verdicts import worst_verdict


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
    return worst_verdict(verdicts + deciding_verdicts(gate, comparison))


def deciding_verdicts(gate: Gate | None, comparison: Comparison | None) -> list[str]:
    """Return the gate's verdict, and the comparison's unless the gate expects other replies."""
    expected = gate and expects_a_difference(gate["checks"], comparison)
    return [part["verdict"] for part in (gate, None if expected else comparison) if part]
