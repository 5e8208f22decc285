"""Where a case's replies fork, worst first, and how close the call was."""

from collections.abc import Iterable, Sequence
from math import isfinite

from rapidfuzz.distance import Prefix

from driftlab.core.records import CaseResult, Output, Token, Variant
from driftlab.reports.wording.excerpts import excerpts
from driftlab.scoring.judging import verdicts_against_commonest
from driftlab.scoring.kinds import KINDS, ClassifiedDifference, classify_difference
from driftlab.scoring.level import Context
from driftlab.stats.counting.summary_types import Divergence, Fork, HiddenDrift
from driftlab.stats.counting.tallies import variant_label

_CONTEXT = 80  # characters kept on each side of a fork
_FORKS_KEPT = 5
# Smaller moves are float32 rounding, far below any gap that real prompts show.
LOGPROB_NOISE_FLOOR = 1e-3


def find_divergence(result: CaseResult, context: Context) -> Divergence | None:
    """None if every reply has the same output."""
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


def find_hidden_drift(result: CaseResult) -> HiddenDrift | None:
    sequences = [t.reply.tokens for t in result.trials if t.reply and t.reply.tokens]
    if len(sequences) < 2 or len(result.ranked) != 1 or result.empty:
        return None
    noise = 0.0
    for column in zip(*sequences, strict=False):
        logprobs = [token.logprob for token in column if isfinite(token.logprob)]
        noise = max(noise, max(logprobs, default=0.0) - min(logprobs, default=0.0))
    if noise < LOGPROB_NOISE_FLOOR:
        return None
    gap = narrowest_gap(token for tokens in sequences for token in tokens)
    return HiddenDrift(noise=noise, narrowest_gap=gap)


def narrowest_gap(tokens: Iterable[Token]) -> float | None:
    gaps = (token.top[0][1] - token.top[1][1] for token in tokens if len(token.top) > 1)
    return min(filter(isfinite, gaps), default=None)


def forking_tokens(first: Sequence[Token], second: Sequence[Token]) -> tuple[Token, ...]:
    """The tokens of two replies at the first position where they differ."""
    for a, b in zip(first, second, strict=False):
        if a.text != b.text:
            return a, b
    shorter, longer = sorted((first, second), key=len)
    return tuple(longer[len(shorter) : len(shorter) + 1])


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
