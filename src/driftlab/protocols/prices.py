"""Finds a model's price: the user's own, or that of the offline table in `genai-prices`."""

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
    """`given` is `provider.price`. Those of its keys that are unset come from the table."""
    own, today = _checked(given or {}), datetime.now(UTC).date().isoformat()
    whole = "input" in own and "output" in own
    listed = None if whole else _listed(_VENDORS.get(provider), model, address)
    if not own:
        source = f"genai-prices {metadata.version('genai-prices')}"
        return Price(listed, source, today) if listed else None
    if not whole and not listed:
        raise DriftlabError(
            f"No price is listed for {model}, so set both provider.price.input and "
            "provider.price.output, in US dollars for a million tokens."
        )
    # Beside the user's own input price, cached tokens cost as much as any unless they say so.
    rates: dict[str, Any] = asdict(listed[0]) if listed else {}
    rates |= dict.fromkeys(("cached_input", "cache_write"), own["input"]) if "input" in own else {}
    rates |= own
    tier = Tier(**rates)
    return Price((tier,), "provider.price", today)


def _checked(given: Any) -> dict[str, float]:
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
def _listed(vendor: str | None, model: str, address: str | None) -> tuple[Tier, ...] | None:
    if vendor is None:
        return None
    from genai_prices import Usage, calc_price

    def at(**seller: Any) -> Any:
        try:
            return calc_price(Usage(input_tokens=1), model, **seller).model_price
        except LookupError:
            return None

    # A reseller that the table knows by its address has its own prices.
    found = (
        at(provider_api_url=address) if address and urlsplit(address).scheme == "https" else None
    )
    found = found or at(provider_id=vendor)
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
