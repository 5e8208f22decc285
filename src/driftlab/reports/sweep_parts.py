"""Chooses what a sweep says of its jobs, on its page and in the terminal."""

from collections.abc import Iterator

from driftlab.core.phrases import percent, some_of
from driftlab.reports import sentences as say
from driftlab.reports.wording.findings import findings
from driftlab.scoring.levels import leading_level
from driftlab.stats.counting.segments import segment_name
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.sweep import Sweep

_CHECKS_SHOWN = 3


def metric_columns(sweep: Sweep) -> list[str]:
    """Return the metrics to show. `exact_accuracy` is shown only if it differs from `accuracy`."""
    metrics = [row.summary["metrics"] for row in sweep.rows]
    names = dict.fromkeys(name for each in metrics for name in say.main_metrics(each))
    if all(each.get("exact_accuracy") == each["accuracy"] for each in metrics):
        names.pop("exact_accuracy", None)
    return list(names)


def remarks(summary: Summary) -> Iterator[str]:
    """Yield notes on a job's gate, fields, baseline, segments and stopping."""
    checks = say.worst_checks(summary["gate"])
    unmet = [check for check in checks if check["verdict"] != "pass"]
    yield from map(say.gate_line, unmet[:_CHECKS_SHOWN] or checks[:1])
    if len(unmet) > _CHECKS_SHOWN:
        yield f"Its own report has {len(unmet) - _CHECKS_SHOWN:,} more that did not pass."
    yield from findings(summary)
    if comparison := summary["comparison"]:
        yield f"Against the baseline: {comparison['verdict']}. {comparison['reason']}"
    for segment in say.worst_segments(summary)[:1]:
        metrics = segment["metrics"]
        names = leading_level(metrics).metric, "accuracy"
        if rates := [f"{n} {percent(metrics[n])}" for n in names if metrics[n] not in (None, 1)]:
            yield f"The weakest segment is {segment_name(segment['labels'])}: {', '.join(rates)}."
    if (stop := summary.get("stopping")) and stop["rounds"] < stop["ceiling"]:
        yield f"It stopped early, after {stop['rounds']} of at most {stop['ceiling']} repeats."
    yield from say.divergence_causes(summary)


def warnings(sweep: Sweep) -> list[tuple[str, str]]:
    """Return each distinct warning, paired with the names of the jobs that have it."""
    warned: dict[str, list[str]] = {}
    for row in sweep.rows:
        for warning in say.warnings(row.summary):
            warned.setdefault(warning, []).append(row.name)
    return [
        ("every job" if len(jobs) == len(sweep.rows) > 1 else some_of(jobs, 3), text)
        for text, jobs in warned.items()
    ]
