"""Positions on a history's chart, as percentages so that text keeps its size on any screen."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from math import ceil
from statistics import median
from typing import Any, NamedTuple

from driftlab.scoring.levels import LEVELS

Json = Mapping[str, Any]

_TICKS = 4


class Timeline(NamedTuple):
    places: list[float]  # of each check's left edge
    width: float
    top: float  # of the scale of distances
    dates: list[tuple[float, str]]
    changes: list[float]
    metrics: list[str]  # those to draw beneath


def timeline(checks: Sequence[Json], changes: Sequence[Json]) -> Timeline:
    times = [datetime.fromisoformat(check["time"]) for check in checks]
    gaps = [(b - a).total_seconds() for a, b in pairwise(times)]
    by_time = all(check["timed"] for check in checks) and gaps and median(gaps) > 0
    usual = median(gaps) if by_time else 1
    offsets = [0.0]
    for gap in gaps:  # missing days show as room, and no two checks hide each other
        offsets.append(offsets[-1] + (min(max(gap / usual, 1), len(checks)) if by_time else 1))
    width = 100 / (offsets[-1] + 1)
    places = [offset * width for offset in offsets]

    def nearest(share: float) -> int:
        return min(range(len(places)), key=lambda i: abs(places[i] - share * places[-1]))

    form = "%H:%M" if times[0].date() == times[-1].date() else "%Y-%m-%d"
    ticks = dict.fromkeys(nearest(tick / (_TICKS - 1)) for tick in range(_TICKS))
    known = {name for check in checks for name, v in check["metrics"].items() if v is not None}
    leading = [level.metric for level in LEVELS if level.metric in known][:1]
    place_of = {check["run_id"]: place for check, place in zip(checks, places, strict=True)}
    return Timeline(
        places=places,
        width=width,
        top=max(1, ceil(5 * max(check["distance"] or 0 for check in checks) - 1e-6)) / 5,
        dates=[(places[i] + width / 2, format(times[i], form)) for i in ticks],
        changes=[place_of[change["first_run"]] for change in changes],
        metrics=leading + (["accuracy"] if "accuracy" in known else []),
    )
