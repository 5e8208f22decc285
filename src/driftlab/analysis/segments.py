"""The cases that share their `segment_by` fields, scored apart so that no mean hides them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftlab.analysis.metrics import CaseScore, Metrics, score_run
from driftlab.answers.json_text import scalar_text
from driftlab.records import Run
from driftlab.settings import segment_fields


class Segment(NamedTuple):
    labels: dict[str, str | None]  # None for a blank
    scores: list[CaseScore]
    metrics: Metrics


def score_segments(run: Run, scores: Sequence[CaseScore]) -> list[Segment]:
    if not (names := segment_fields(run.info.config.get("segment_by"))):
        return []
    members: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, result in enumerate(run.cases):
        cells = (result.case.fields.get(name) for name in names)
        members[tuple("" if v is None else scalar_text(v).strip() for v in cells)].append(place)
    segments = []
    for values, places in sorted(members.items()):
        own = [scores[place] for place in places]
        trials = [trial for place in places for trial in run.cases[place].trials]
        labels = {name: value or None for name, value in zip(names, values, strict=True)}
        segments.append(Segment(labels, own, score_run(own, trials)))
    return segments


def segment_name(labels: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name}={value or '(blank)'}" for name, value in labels.items())
