"""Counts each field's agreement and accuracy, from the field judgements of each case."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from driftlab.core.pair_sums import class_sizes, matching_pairs, pair_count
from driftlab.core.records import CaseResult, FieldJudgement
from driftlab.stats.counting.case_score import CaseScore, FieldShares
from driftlab.stats.counting.intervals import (
    TAIL,
    clopper_pearson,
    effective_size,
    independent_pairs,
)
from driftlab.stats.counting.summary_types import FieldNumbers

FieldCases = list[tuple[CaseScore, FieldShares]]  # the cases that have one field


def field_shares(result: CaseResult) -> dict[str, FieldShares]:
    """Return the shares of each of the case's fields. An empty reply agrees with nothing."""
    counted = {each: _shares(each, result) for each in set(result.fields.values())}
    return {path: counted[judgement] for path, judgement in result.fields.items()}


def cases_by_field(scores: Sequence[CaseScore]) -> dict[str, FieldCases]:
    found = defaultdict(list)
    for score in scores:
        for path, shares in score.fields.items():
            found[path].append((score, shares))
    return found


def count_fields(scores: Sequence[CaseScore]) -> list[FieldNumbers]:
    """Return a row for each field, the lowest agreement first, and then the lowest accuracy."""

    def rank(row: FieldNumbers) -> tuple[float, float, str]:
        agreement, accuracy = row["agreement"], row["accuracy"]
        return (
            1 if agreement is None else agreement,
            1 if accuracy is None else accuracy,
            row["path"],
        )

    return sorted((count_field(*item) for item in cases_by_field(scores).items()), key=rank)


def count_field(path: str, cases: FieldCases, upper_tail: float = TAIL) -> FieldNumbers:
    """Average one field over the cases that have it. Its intervals are those of the whole reply."""
    paired = [(score, shares) for score, shares in cases if shares.agreement is not None]
    marked = [shares for _, shares in cases if shares.accuracy is not None]
    varying = sorted((s.agreement, score.id) for score, s in paired if s.agreement != 1)
    row = FieldNumbers(
        path=path,
        agreement=None,
        agreement_low=None,
        agreement_high=None,
        undecided=0.0,
        reordered=0.0,
        accuracy=None,
        accuracy_low=None,
        accuracy_high=None,
        accuracy_undecided=0.0,
        cases=len(paired),
        varying_cases=[case_id for _, case_id in varying],
    )
    if paired:
        size = effective_size([independent_pairs(score.replies) for score, _ in paired])
        row["agreement"] = same = fmean(shares.agreement or 0 for _, shares in paired)
        row["undecided"] = fmean(shares.undecided for _, shares in paired)
        row["reordered"] = fmean(shares.reordered for _, shares in paired)
        row["agreement_low"] = clopper_pearson(same, size).low
        row["agreement_high"] = clopper_pearson(same + row["undecided"], size, upper_tail).high
    if marked:  # the case is the unit, as in a gate on accuracy
        row["accuracy"] = right = fmean(shares.accuracy or 0 for shares in marked)
        row["accuracy_undecided"] = fmean(shares.accuracy_undecided for shares in marked)
        row["accuracy_low"] = clopper_pearson(right, len(marked)).low
        row["accuracy_high"] = clopper_pearson(right + row["accuracy_undecided"], len(marked)).high
    return row


def _shares(judgement: FieldJudgement, result: CaseResult) -> FieldShares:
    replies, ranked = len(result.replies), result.ranked
    shares = FieldShares(None, is_argument=judgement.is_argument)
    if judgement.is_present and replies > 1:
        classes = judgement.classes or (0,) * len(ranked)
        same, in_groups, in_any_order = (
            matching_pairs(class_sizes(each or classes, ranked).values()) / pair_count(replies)
            for each in (classes, judgement.groups, judgement.unordered)
        )
        shares = shares._replace(
            agreement=same, undecided=in_groups - same, reordered=in_any_order - same
        )
    if judgement.marks:
        marks = list(zip(judgement.marks, (count for _, count in ranked), strict=True))
        right, undecided = (sum(n for mark, n in marks if mark is kind) for kind in (True, None))
        shares = shares._replace(accuracy=right / replies, accuracy_undecided=undecided / replies)
    return shares
