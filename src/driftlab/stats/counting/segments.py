"""The cases that share their `segment_by` fields, scored apart so that no mean hides them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftlab.core.records import Run, Trial
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.metrics import score_run
from driftlab.stats.counting.segment_members import Labels, segment_members


class Segment(NamedTuple):
    labels: Labels
    scores: list[CaseScore]
    metrics: Metrics
    trials: Sequence[Trial]


def score_segments(run: Run, scores: Sequence[CaseScore]) -> list[Segment]:
    segments = []
    for labels, places in segment_members(run.info, [result.case for result in run.cases]):
        own = [scores[place] for place in places]
        trials = [trial for place in places for trial in run.cases[place].trials]
        segments.append(Segment(labels, own, score_run(own, trials), trials))
    return segments


def segment_name(labels: Mapping[str, str | None]) -> str:
    return ", ".join(f"{name}={value or '(blank)'}" for name, value in labels.items())
