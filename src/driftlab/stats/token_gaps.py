"""How close a reply came to another token, from its log-probabilities."""

from collections.abc import Iterable, Sequence
from math import isfinite

from driftlab.core.records import CaseResult, Token
from driftlab.stats.counting.summary_types import HiddenDrift

# Smaller moves are float32 rounding, far below any gap that real prompts show.
LOGPROB_NOISE_FLOOR = 1e-3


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
