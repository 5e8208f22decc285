"""The verdicts, and the exit code that each stands for."""

from collections.abc import Iterable, Mapping
from typing import Any

from driftlab.core.names import Alert
from driftlab.core.records import Run

EXIT_CODES = {
    "error": 2,
    "fail": 1,
    "changed": 1,
    "interrupted": 3,
    "incomplete": 3,
    "not_measurable": 3,
    "inconclusive": 3,
    "no_change_detected": 0,
    "identical": 0,
    "pass": 0,
    "drift": 0,
    "possibly_cached": 0,
    "no_drift_observed": 0,
}
ALL_CLEAR = ("no_change_detected", "identical", "pass", "no_drift_observed")


def worst_verdict(verdicts: Iterable[str]) -> str:
    """Return the verdict that decides a mixed outcome: the first of them in `EXIT_CODES`."""
    return min(verdicts, key=list(EXIT_CODES).index)


def worst_exit_code(codes: Iterable[int]) -> int:
    return min(codes, key=(2, 1, 3, 0).index, default=0)


def allowed_alerts(gate: Mapping[str, Any]) -> frozenset[Alert]:
    """The alerts that these `gate` settings let pass."""
    cut_replies: list[Alert] = ["truncated"] if gate.get("allow_truncated") else []
    return frozenset([*gate.get("allow_alerts", ()), *cut_replies])


def allowed_by(run: Run) -> frozenset[Alert]:
    """The alerts that the run's own settings let pass."""
    return allowed_alerts(run.info.config.get("gate", {}))
