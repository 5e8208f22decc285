"""A stored run's own verdict and approvals, which comparisons and histories show beside it."""

from pathlib import Path
from typing import Any

from driftlab.bundle.approvals import read_approvals
from driftlab.reports.wording.findings import decision_flips
from driftlab.stats.counting.summary_types import Summary


def sealed_status(summary: Summary) -> dict[str, Any]:
    """Return the verdict, alerts, flipped cases and cost that a run was sealed with."""
    return {
        "verdict": summary["verdict"],
        "alerts": summary["alerts"],
        "flipped_cases": decision_flips(summary),
        "cost_usd": summary["metrics"].get("cost_usd"),
    }


def approvals_of(folder: Path, warnings: list[str]) -> list[dict[str, str]]:
    """Return a bundle's valid approvals, and add a warning for each invalid one."""
    approvals, problems = read_approvals(folder)
    warnings += [f"An approval does not hold: {problem}." for problem in problems]
    return [approval.to_json() for approval in approvals]
