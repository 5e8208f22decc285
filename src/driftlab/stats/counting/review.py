"""Counts a run's labels: how often people agreed with the machine, and the corrected rates."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from driftlab.core.human_labels import LabelIndex
from driftlab.core.records import HumanLabel, Run
from driftlab.core.records.labels import CORRECT, SAME, ReviewQuestion
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.correction import Correction, Observed, Population
from driftlab.stats.counting.intervals import Interval, clopper_pearson, effective_size
from driftlab.stats.counting.review_sample import CaseItems, Drawn, draw, items_of
from driftlab.stats.counting.sequential import betting_interval
from driftlab.stats.counting.summary_types import ReviewSummary

REVIEWED_METRICS = {CORRECT: "accuracy", SAME: "answer_agreement"}
JUDGE_ACCURACY = "judge_accuracy"


def corrected_metric(metric: str) -> str:
    return f"{metric}_corrected"


def is_from_labels(name: str) -> bool:
    stem = name.removesuffix("_low").removesuffix("_high")
    return stem in (*map(corrected_metric, REVIEWED_METRICS.values()), JUDGE_ACCURACY)


class _Read(NamedTuple):
    drawn: Drawn
    label: HumanLabel

    @property
    def verdict(self) -> bool | None:
        """The machine's, or None if it has none."""
        return {0.0: False, 1.0: True}.get(self.drawn.case.verdict_of(self.drawn.places))


class _Labels:
    """The labels for one question, and the random sample that some of them are from."""

    def __init__(self, run: Run, question: ReviewQuestion) -> None:
        self.metric = REVIEWED_METRICS[question]
        self._stopped = bool(run.info.stopping)
        own = [label for label in run.human_labels if label.item.question == question]
        self.cases, index = items_of(run, question) if own else [], LabelIndex(own)
        self.read = {r.label.item: r for case in self.cases for r in _read_in(case, index)}
        size = max((each.label.sample for each in self.read.values()), default=0)
        self.drawn = draw(self.cases, run.info.first_id, size)
        self._found = [self.read.get(each.item) for each in self.drawn]
        self.sampled = [each for each in self._found if each and each.label.sample]

    def correction(self, scores: Sequence[CaseScore]) -> Correction | None:
        """Correct the rate of these cases. The sample's items among them are a sample of theirs."""
        sizes = {s.id: s.sizes[self.metric] for s in scores if s.sizes.get(self.metric)}
        cases = [case for case in self.cases if case.result.case.id in sizes]
        if not (self.sampled and cases):
            return None

        def weight(each: Drawn) -> float:
            return each.case.weight_of(each.places) / len(cases)

        # Whoever stops early leaves a smaller sample, and skips nothing.
        end = self._found.index(self.sampled[-1]) + 1
        sample = [
            Observed(weight(each), each.case.verdict_of(each.places), read and read.label.value)
            for each, read in zip(self.drawn[:end], self._found, strict=False)
            if each.case.result.case.id in sizes
        ]
        read = [each for item, each in self.read.items() if item.case_id in sizes]
        yes, no = (sum(weight(r.drawn) for r in read if r.label.value is v) for v in (True, False))
        total, machine, fixed = (
            sum(getattr(case, name) for case in cases) / len(cases)
            for name in ("weight", "machine", "fixed")
        )
        bounds = Interval(round(fixed + yes, 12), round(fixed + total - no, 12))
        unlabelled = sum(case.count for case in cases) - len(read)
        # As in the gates, accuracy takes the case as its unit.
        size = (
            len(cases)
            if self.metric == REVIEWED_METRICS[CORRECT]
            else effective_size([*sizes.values()])
        )
        interval = partial(betting_interval if self._stopped else clopper_pearson, size=size)
        return Correction(Population(total, machine, fixed, bounds, unlabelled), sample, interval)


class Review:
    """What people's labels show of a run."""

    def __init__(self, run: Run) -> None:
        self._questions = [_Labels(run, question) for question in REVIEWED_METRICS]

    def corrections(self, scores: Sequence[CaseScore]) -> dict[str, Correction]:
        """Return the correction of each metric whose items were sampled, for these cases."""
        found = {labels.metric: labels.correction(scores) for labels in self._questions}
        return {metric: correction for metric, correction in found.items() if correction}

    def metrics(self, scores: Sequence[CaseScore]) -> Metrics:
        figures = {
            corrected_metric(metric): (correction.value, *correction.interval)
            for metric, correction in self.corrections(scores).items()
        }
        if agreed := self._agreements():
            rate = sum(agreed) / len(agreed)
            figures[JUDGE_ACCURACY] = rate, *clopper_pearson(rate, len(agreed))
        return {
            name + end: value
            for name, values in figures.items()
            for end, value in zip(("", "_low", "_high"), values, strict=True)
        }

    @property
    def summary(self) -> ReviewSummary | None:
        if not (read := [each for labels in self._questions for each in labels.read.values()]):
            return None
        sampled, agreed = sum(len(q.sampled) for q in self._questions), self._agreements()
        return ReviewSummary(
            read=len(read),
            sampled=sampled,
            skipped=sum(len(labels.drawn) for labels in self._questions) - sampled,
            decided=len(agreed),
            agreed=sum(agreed),
            overruled=sum(each.verdict is (not each.label.value) for each in read),
            settled=sum(each.verdict is None for each in read),
            reviewers=sorted({each.label.reviewer for each in read}),
        )

    def _agreements(self) -> list[bool]:
        """Whether people agreed, for each item of the sample that the machine had decided."""
        sampled = (each for labels in self._questions for each in labels.sampled)
        return [each.verdict is each.label.value for each in sampled if each.verdict is not None]


def _read_in(case: CaseItems, index: LabelIndex) -> Iterator[_Read]:
    if not (labelled := index.of_case(case.result.case)):
        return
    places = {digest: place for place, digest in enumerate(case.hashes)}
    for outputs, label in labelled.items():
        own = tuple(places[digest] for digest in outputs if digest in places)
        if len(own) == len(outputs) and case.weight_of(own):
            yield _Read(Drawn(case, own), label)
