"""What a stored run says for itself, beside what a comparison or a history makes of it."""

from pathlib import Path
from typing import Any

from driftlab.bundle.approvals import read_approvals
from driftlab.stats.counting.summary_types import Summary


def sealed_status(summary: Summary) -> dict[str, Any]:
    """As it was sealed."""
    return {
        "verdict": summary["verdict"],
        "alerts": summary["alerts"],
        "cost_usd": summary["metrics"].get("cost_usd"),
    }


def approvals_of(folder: Path, warnings: list[str]) -> list[dict[str, str]]:
    """Those that hold. Each of the others is added to `warnings`."""
    approvals, problems = read_approvals(folder)
    warnings += [f"An approval does not hold: {problem}." for problem in problems]
    return [approval.to_json() for approval in approvals]
