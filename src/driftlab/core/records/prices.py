"""Token prices, in US dollars per million tokens."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from driftlab.core.records.steps import Exchange, Usage


@dataclass(frozen=True, slots=True)
class Tier:
    input: float
    output: float  # also applies to reasoning tokens
    cached_input: float
    cache_write: float
    above: int = 0  # the tier prices the whole of any call with more input tokens than this


@dataclass(frozen=True, slots=True)
class Listing:
    """Where genai-prices lists a model."""

    vendor: str
    model: str
    asked: Mapping[str, str]  # what the request says of its tariff, such as a `service_tier`
    own_rates: tuple[tuple[str, float], ...] = ()  # that replace the list's, by the list's names


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[Tier, ...]  # lowest first
    source: str
    date: str  # when the price was looked up or supplied
    listing: Listing | None = None  # if set, each call is priced by that list as it ends
    dearest: tuple[Tier, ...] = ()  # of every other tariff that a call could get

    def of(self, usage: Usage | None) -> float | None:
        """Return a call's cost, or None if a token count is missing or the input count is 0.

        No real request has 0 tokens, so a 0 means that the server did not count them.
        """
        if usage is None or not usage.input_tokens or usage.output_tokens is None:
            return None
        tier = [t for t in self.tiers if not t.above or usage.input_tokens > t.above][-1]
        cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        fresh = max(usage.input_tokens - cached - written, 0)
        inputs = fresh * tier.input + cached * tier.cached_input + written * tier.cache_write
        return (inputs + usage.output_tokens * tier.output) / 1e6

    def of_exchange(self, exchange: Exchange) -> float | None:
        if exchange.listed_cost_usd is not None and self.listing:
            return exchange.listed_cost_usd
        return self.of(exchange.reply.usage) if exchange.reply else None

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Return an upper bound on the cost of a call with this many tokens."""
        return (
            max(
                input_tokens * max(t.input, t.cached_input, t.cache_write)
                + output_tokens * t.output
                for t in (*self.tiers, *self.dearest)
                if t.above <= input_tokens
            )
            / 1e6
        )


def cost_usd(price: Price | None, exchanges: Iterable[Exchange]) -> float | None:
    """Sum the cost of the exchanges that got a reply. An unknown price or usage gives None."""
    costs = [price.of_exchange(e) for e in exchanges if e.reply] if price else []
    return round(sum(filter(None, costs)), 12) if costs and None not in costs else None
