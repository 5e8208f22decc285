"""Finds a model's price, in `provider.price` or in the offline table of `genai-prices`."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any
from urllib.parse import urlsplit

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Price, Tier

_KEYS = ("input", "output", "cached_input")
_VENDORS = {"openai": "openai", "azure": "azure", "anthropic": "anthropic", "gemini": "google"}
_TABLE_KEYS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def find_price(given: Any, provider: str, model: str, address: str | None) -> Price | None:
    """Return the price, if known. `given` is `provider.price`, and the table fills its gaps."""
    user_rates, today = _validated(given or {}), datetime.now(UTC).date().isoformat()
    is_complete = "input" in user_rates and "output" in user_rates
    listed = None if is_complete else _table_tiers(_VENDORS.get(provider), model, address)
    if not user_rates:
        source = f"genai-prices {metadata.version('genai-prices')}"
        return Price(listed, source, today) if listed else None
    if not is_complete and not listed:
        raise DriftlabError(
            f"No price is listed for {model}, so set both provider.price.input and "
            "provider.price.output, in US dollars for a million tokens."
        )
    # If the user sets an input price, it is also the default price of cached tokens.
    rates: dict[str, Any] = asdict(listed[0]) if listed else {}
    rates |= (
        dict.fromkeys(("cached_input", "cache_write"), user_rates["input"])
        if "input" in user_rates
        else {}
    )
    rates |= user_rates
    tier = Tier(**rates)
    return Price((tier,), "provider.price", today)


def _validated(given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping) or given.keys() - set(_KEYS):
        raise DriftlabError(
            f"provider.price takes {', '.join(_KEYS)}, as in provider.price.input=2.5."
        )
    for name, value in given.items():
        if value is not None and (type(value) not in (int, float) or not 0 <= value < 1e9):
            raise DriftlabError(
                f"provider.price.{name} is {value!r}. Give US dollars for a million tokens."
            )
    return {name: float(value) for name, value in given.items() if value is not None}


@cache
def _table_tiers(vendor: str | None, model: str, address: str | None) -> tuple[Tier, ...] | None:
    if vendor is None:
        return None
    from genai_prices import Usage, calc_price

    def look_up(**seller: Any) -> Any:
        try:
            return calc_price(Usage(input_tokens=1), model, **seller).model_price
        except LookupError:
            return None

    # Prefer a reseller's own prices, if the table knows its URL.
    found = (
        look_up(provider_api_url=address)
        if address and urlsplit(address).scheme == "https"
        else None
    )
    found = found or look_up(provider_id=vendor)
    rates = [getattr(found, key, None) for key in _TABLE_KEYS]
    if rates[0] is None or rates[1] is None:
        return None
    rates = [rates[0] if rate is None else rate for rate in rates]
    starts = sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    tiers = ([_rate_above(rate, start) for rate in rates] for start in starts)
    return tuple(Tier(a, b, c, d, start) for (a, b, c, d), start in zip(tiers, starts, strict=True))


def _rate_above(rate: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
