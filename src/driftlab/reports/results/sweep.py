"""A sweep's result, with each job named by the settings in which it differs from the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.reports.wording.run_names import distinct_names
from driftlab.stats.sweep import Contradiction, Jobs, Sweep, gated_contradictions, judge_sweep


def summarize_sweep(jobs: Jobs, stopped: Sequence[Mapping[str, Any]] = ()) -> Sweep:
    return judge_sweep(jobs, _names(jobs), stopped)


def failing_contradictions(jobs: Jobs) -> list[Contradiction]:
    return gated_contradictions(jobs, _names(jobs))


def _names(jobs: Jobs) -> list[str]:
    return distinct_names([summary["facets"] for summary, _ in jobs])
