"""Holds the gates that have no corrected figure to what people's labels show of the machine.

Such a gate counts the machine's own verdicts. It passes or fails only if it would still do so with
its interval moved by the error that a sample of labels measured in those verdicts.
"""

from collections.abc import Mapping, Sequence

from driftlab.core.records import Run
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.doubts import Doubt
from driftlab.stats.counting.gate_result import GateResult
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.counting.metrics import score_all_cases
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.review import REVIEWED_METRICS, Review
from driftlab.stats.counting.segment_members import Labels
from driftlab.stats.counting.segments import Segment, score_segments, segment_name
from driftlab.stats.counting.summary_types import Comparison
from driftlab.stats.counting.upper_limits import ACCURACY_DROP, FLIPPING_CASES

_ACCURACY, _ANSWER = REVIEWED_METRICS.values()
# The rate whose verdicts each gate counts, and how many times an error in that rate can move it.
_RESTS_ON = {
    _ACCURACY: (_ACCURACY, 1),
    "exact_accuracy": (_ACCURACY, 1),
    **{name: (_ACCURACY, repeats) for name, repeats in PASS_HATS.items()},
    _ANSWER: (_ANSWER, 1),
    "meaning_agreement": (_ANSWER, 1),
}


def misjudgement(
    review: Review, scores: Sequence[CaseScore], metrics: Metrics, segments: Sequence[Segment]
) -> dict[str, float]:
    """Return how far each corrected rate lies above (+) or below (-) the machine's own figure.

    That figure is a range where some items are undecided, and settling those is no error. A
    segment's rates are named as in "accuracy in region=north".
    """
    errors = {}
    for labels, own, figures in [(None, scores, metrics), *(each[:3] for each in segments)]:
        for rate, correction in review.corrections(own).items():
            least = figures[rate] or 0.0
            nearest = min(max(correction.value, least), least + undecided_share(figures, rate))
            errors[_name(rate, labels)] = round(correction.value - nearest, 9)
    return errors


def misjudgement_in(run: Run) -> dict[str, float]:
    if not any(label.sample for label in run.human_labels):
        return {}
    scores, metrics = score_all_cases(run)
    return misjudgement(Review(run), scores, metrics, score_segments(run, scores))


def allowing_for_misjudgement(
    check: GateResult, own: Mapping[str, float], comparison: Comparison | None, cases: int = 0
) -> GateResult:
    """Make a check inconclusive if the machine's measured error could reverse its verdict.

    A run with no sample of its own is taken to be misjudged as its baseline was. `cases` is the
    number of cases that flip by their answer, having no decision.
    """
    before = comparison.get("misjudgement", {}).get("baseline", {}) if comparison else {}
    rests_on = {**_RESTS_ON, ACCURACY_DROP: (_ACCURACY, 1), FLIPPING_CASES: (_ANSWER, -cases)}
    rate, times = rests_on.get(check.metric, ("", 0))
    for name in () if check.corrected else (_name(rate, check.segment), rate):
        moves = [times * own.get(name, before.get(name, 0.0))]
        if check.metric == ACCURACY_DROP:
            # If only one run was sampled, the other may be misjudged more, or less.
            is_known_of_both = name in own and name in before
            moves = [before[name] - own[name]] if is_known_of_both else [moves[0], -moves[0]]
        if any(_is_reversed(check, move) for move in moves):
            doubt = Doubt("misjudged", name, value=own.get(name) or before[name])
            doubt = doubt if own.get(name) else doubt._replace(where="baseline")
            return check._replace(verdict="inconclusive", doubt=doubt)
    return check


def _name(rate: str, segment: Labels | None) -> str:
    return f"{rate} in {segment_name(segment)}" if segment else rate


def _is_reversed(check: GateResult, move: float) -> bool:
    """Whether the check would lose its verdict if its interval were moved."""
    if not move or check.verdict == "inconclusive" or check.low is None or check.high is None:
        return False
    low, high = check.low + move, check.high + move
    if check.maximum is not None:
        return high > check.maximum if check.verdict == "pass" else low <= check.maximum
    assert check.minimum is not None
    return low < check.minimum if check.verdict == "pass" else high >= check.minimum
