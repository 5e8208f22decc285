"""Caveats on a result that passed, since a workflow can fail in the same way every time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from driftlab.reports.wording.doubts import ALERTS
from driftlab.reports.wording.sensitivity import sensitivity_caveats
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.counting.verdicts import ALL_CLEAR
from driftlab.stats.history.detection import WEEK
from driftlab.stats.sweep import Sweep

Json = Mapping[str, Any]


def alert_sentences(alerts: Iterable[str]) -> list[str]:
    """Return each alert's sentence, except for truncation, which has rules of its own."""
    found = set(alerts) - {"truncated"}
    return [sentence for alert, sentence in ALERTS.items() if alert in found]


def run_caveats(run: Json, name: str = "the new run") -> list[str]:
    """Return the caveats on one of a comparison's `runs`, or one of a history's `checks`."""
    found = [f"{name.capitalize()} failed its own gate."] if run.get("verdict") == "fail" else []
    alerts = alert_sentences(run.get("alerts", ()))
    return found + [f"In {name}, {alert[0].lower()}{alert[1:]}" for alert in alerts]


def comparison_caveats(result: Json) -> list[str]:
    return [caveat for run in result["runs"][1:] for caveat in run_caveats(run)]


def jobs_needing_review(sweep: Sweep) -> list[Summary]:
    """Return the jobs that did not pass although the sweep did, other than baselines."""
    summaries = [row.summary for row in sweep.rows if sweep.verdict in ALL_CLEAR]
    baselines = {s["comparison"]["baseline"] for s in summaries if s["comparison"]}
    return [s for s in summaries if s["verdict"] not in ALL_CLEAR and s["run_id"] not in baselines]


def sweep_caveats(sweep: Sweep) -> list[str]:
    alerts = (alert for row in sweep.rows for alert in row.summary["alerts"])
    sensitive = [said for row in sweep.rows for said in sensitivity_caveats(row.summary)]
    verdicts = [summary["verdict"] for summary in jobs_needing_review(sweep)]
    return verdicts + alert_sentences(alerts) + sensitive


def history_caveats(result: Json) -> list[str]:
    checks: Sequence[Json] = result["checks"]
    found = run_caveats(checks[-1], "the latest check")
    verdicts = [check["verdict"] for check in checks[-WEEK:]]
    # One comparison in twenty is a false alarm, and a confirmed change needs no second telling.
    if verdicts[-2:] == ["changed", "changed"] and not result["changes"]:
        found.append(
            f"{verdicts.count('changed')} of the latest {len(verdicts)} checks differ from their "
            "own baseline."
        )
    return found


def diagnosis_caveats(diagnosis: Json) -> list[str]:
    warnings = diagnosis["warnings"]
    return [
        alert for alert in alert_sentences(ALERTS) if any(w.startswith(alert) for w in warnings)
    ]
