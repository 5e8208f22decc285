"""Sentences about people's labels."""

from collections.abc import Iterator, Mapping

from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.stats.counting.review import corrected_metric
from driftlab.stats.counting.summary_types import ReviewSummary

_CLAIMS = {
    "accuracy": "{} of replies are correct",
    "answer_agreement": "two replies to one case give the same answer {} of the time",
}


def corrected_sentences(metrics: Mapping[str, float | None]) -> Iterator[str]:
    for name, claim in ((corrected_metric(metric), claim) for metric, claim in _CLAIMS.items()):
        if name in metrics:
            value, low, high = (percent(metrics[name + end]) for end in ("", "_low", "_high"))
            yield f"By people's labels, {claim.format(value)} (95% interval {low} to {high})."


def review_sentence(review: ReviewSummary) -> str:
    """Say who read how many items, and how often they agreed. It quotes the reviewers' names."""
    names = some_of([clipped(name, 60) for name in review["reviewers"]])
    parts = [
        f"People read {count_of(review['read'], 'item')} ({names}), overruled "
        f"{review['overruled']:,}, and settled {review['settled']:,} that were undecided."
    ]
    if decided := review["decided"]:
        parts.append(
            f"In the random sample, they agreed with the judge or the rules on "
            f"{review['agreed']:,} of {decided:,} ({percent(review['agreed'] / decided)})."
        )
    if skipped := review["skipped"]:
        parts.append(
            f"They skipped {skipped:,} of its {count_of(skipped + review['sampled'], 'item')}."
        )
    if picked := review["read"] - review["sampled"]:
        parts.append(
            f"Outside this run's sample, and so only overruling: {count_of(picked, 'label')}."
        )
    if review["overruled"] and not review["sampled"]:
        parts.append("To correct the items that nobody read, draw a sample with `driftlab review`.")
    return " ".join(parts)
