"""Shows where a case's replies fork, which is where one first differs from the most common."""

from collections.abc import Sequence

from rapidfuzz.distance import Prefix

from driftlab.core.records import CaseResult, Output, Token, Variant
from driftlab.reports.wording.excerpts import around, excerpts
from driftlab.scoring.judging import verdicts_against_commonest
from driftlab.scoring.kinds import KINDS, ClassifiedDifference, classify_difference
from driftlab.scoring.level import Context
from driftlab.stats.counting.summary_types import Divergence, FirstDivergence, Fork
from driftlab.stats.counting.tallies import variant_label
from driftlab.stats.token_gaps import forking_tokens, narrowest_gap

_CONTEXT = 80  # characters kept on each side of a fork
_FORKS_KEPT = 5


def find_divergence(result: CaseResult, context: Context) -> Divergence | None:
    """Return the case's forks, worst first, or None if every reply has the same output."""
    variants = [variant for variant, _ in result.ranked]
    if not variants or len(variants) + bool(result.empty) < 2:
        return None
    common = variants[0]
    context = context.for_case(result.case)
    # The user's own levels cannot be called here, and a judge's classes are not in its rulings.
    recorded = {
        name: verdicts
        for name, judgement in result.judgements.items()
        if judgement.judge and (verdicts := verdicts_against_commonest(result, name))
    }
    found = [
        classify_difference(
            common, other, context, {name: each[i] for name, each in recorded.items()}
        )
        for i, other in enumerate(variants[1:])
    ]
    kinds = [each.kind for each in found]
    worst = sorted(range(len(kinds)), key=lambda i: -KINDS.index(kinds[i]))[:_FORKS_KEPT]
    forks = [_fork(result, common, variants[i + 1], i + 1, found[i]) for i in worst]
    if result.empty:
        kinds.append("empty")
    return Divergence(kind=max(kinds, key=KINDS.index), forks=forks)


def excerpted(divergence: FirstDivergence) -> FirstDivergence:
    """Cut the text of each side down to the place where it differs from the others."""
    sides = divergence["sides"]
    forks = (Prefix.similarity(sides[not at]["text"], s["text"]) for at, s in enumerate(sides))
    cut = [s | {"text": around(s["text"], [(at, at)])} for s, at in zip(sides, forks, strict=True)]
    return divergence | {"sides": cut}


def _fork(
    result: CaseResult, common: Variant, other: Variant, rank: int, found: ClassifiedDifference
) -> Fork:
    ours, theirs = common.output.shown, other.output.shown
    position = Prefix.similarity(ours, theirs)
    # Show the whole word that changed, so that "$8.6" and "$8.9" do not fork at "6" and "9".
    start = position
    while start > max(0, position - _CONTEXT // 4) and not ours[start - 1].isspace():
        start -= 1
    tokens = [_tokens_of(result, variant.output) for variant in (common, other)]
    return Fork(
        variant=variant_label(rank),
        kind=found.kind,
        reason=found.reason,
        position=position,
        shared=ours[max(0, start - _CONTEXT) : start],
        common_continues=ours[start : start + _CONTEXT],
        variant_continues=theirs[start : start + _CONTEXT],
        token_gap=narrowest_gap(forking_tokens(*tokens)) if all(tokens) else None,
        excerpts=excerpts(common, other),
    )


def _tokens_of(result: CaseResult, output: Output) -> Sequence[Token]:
    found = (
        t.reply.tokens for t in result.trials if t.reply and t.reply.tokens and t.output == output
    )
    return next(found, ())
