"""What tokens cost, in US dollars for a million."""

from collections.abc import Iterable
from dataclasses import dataclass

from driftlab.core.records.steps import Exchange, Usage


@dataclass(frozen=True, slots=True)
class Tier:
    input: float
    output: float  # reasoning too
    cached_input: float
    cache_write: float
    above: int = 0  # it applies to a whole call that has more input tokens than this


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[Tier, ...]  # lowest first
    source: str
    date: str  # for which it was looked up, or on which it was given

    def of(self, usage: Usage | None) -> float | None:
        """None unless both counts were reported. No request has 0 tokens, so that is no count."""
        if usage is None or not usage.input_tokens or usage.output_tokens is None:
            return None
        tier = [t for t in self.tiers if not t.above or usage.input_tokens > t.above][-1]
        cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        fresh = max(usage.input_tokens - cached - written, 0)
        inputs = fresh * tier.input + cached * tier.cached_input + written * tier.cache_write
        return (inputs + usage.output_tokens * tier.output) / 1e6

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        return (
            max(
                input_tokens * max(t.input, t.cached_input, t.cache_write)
                + output_tokens * t.output
                for t in self.tiers
                if t.above <= input_tokens
            )
            / 1e6
        )


def cost_usd(price: Price | None, exchanges: Iterable[Exchange]) -> float | None:
    """Of those that brought a reply. None if the price or any usage is unknown, never 0."""
    costs = [price.of(e.reply.usage) for e in exchanges if e.reply] if price else []
    return round(sum(filter(None, costs)), 12) if costs and None not in costs else None
