"""Prices a model by `provider.price`, or else by the offline table of `genai-prices`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Listing, Price, Tier, Usage
from driftlab.protocols.reply_parts import Fields, fields_of, items_of

_RATES = ("input", "output", "cached_input")
_TABLE_KEYS = {  # in the order of a `Tier`'s fields
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
# The fields of a request or a response that choose a tariff, with the table's names for them.
_TARIFF_FIELDS = {"service_tier": "service_tier", "serviceTier": "service_tier", "speed": "speed"}
_USAGE_FIELDS = ("usage", "usageMetadata", "model", "modelVersion")
# The Responses API charges for these items, and leaves them out of its usage.
_SEARCHES = {"web_search_call": "web_searches", "file_search_call": "storage_searches"}
_FLAVOURS = {
    "openai": ("chat", "default"),
    "responses": ("responses",),
    "anthropic": ("anthropic", "default"),
}


def find_price(
    given: Any, model: str, address: str | None, params: Mapping[str, Any]
) -> Price | None:
    """Return the price, if known. `given` is `provider.price`, and the table fills its gaps."""
    rates, vendor = _validated(given or {})
    today = datetime.now(UTC).date().isoformat()
    if "input" in rates:  # which is then also the default price of cached tokens
        rates = dict.fromkeys(("cached_input", "cache_write"), rates["input"]) | rates
        if "output" in rates:
            return Price((Tier(**rates, above=0),), "provider.price", today)
    if listing := _listing(model, vendor, address, _tariff(params)):
        listing = replace(listing, own_rates=tuple((_TABLE_KEYS[n], r) for n, r in rates.items()))
        if listed := _tiers(_model_price(listing, listing.asked)):
            source = "provider.price and " * bool(rates) + f"genai-prices {version('genai-prices')}"
            return Price(listed, source, today, listing, _dearest_tiers(listing))
    if rates or vendor:
        raise DriftlabError(
            f"No price is listed for {model} at {vendor or 'this address'}, so set both "
            "provider.price.input and provider.price.output, in US dollars for a million tokens."
        )
    return None


def listed_cost(listing: Listing, reply_format: str, response: str, usage: Usage) -> float | None:
    """Price a response. What it says of its model and its tariff outranks what was asked for."""
    body: Fields = {}
    with suppress(ValueError, RecursionError):
        body = fields_of(json.loads(response.removeprefix("\ufeff")))
    counts = fields_of(body.get("usage") or body.get("usageMetadata"))
    tariff = {**listing.asked, **_tariff(counts), **_tariff(body)}
    told = json.dumps({name: body[name] for name in _USAGE_FIELDS if name in body})
    outputs = [fields_of(item).get("type") for item in items_of(body.get("output"))]
    return _cost(
        listing.vendor,
        listing.model,
        listing.own_rates,
        reply_format,
        told,
        usage,
        tuple(tariff.items()),
        tuple((unit, outputs.count(kind)) for kind, unit in _SEARCHES.items() if kind in outputs),
    )


@lru_cache(maxsize=4096)  # repeats mostly use the same tokens
def _cost(
    vendor: str,
    model: str,
    own_rates: tuple[tuple[str, float], ...],
    reply_format: str,
    told: str,
    usage: Usage,
    tariff: tuple[tuple[str, str], ...],
    searches: tuple[tuple[str, int], ...],
) -> float | None:
    import genai_prices

    body, counts = json.loads(told), None
    names = filter(None, (body.pop("model", None), body.pop("modelVersion", None), model))
    for flavour in _FLAVOURS.get(reply_format, ("default",)):
        with suppress(LookupError, TypeError, ValueError):  # it cannot read this vendor's usage
            counts = (
                counts
                or genai_prices.extract_usage(body, provider_id=vendor, api_flavor=flavour).usage
            )
    counts = counts or genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    if uncounted := {unit: n for unit, n in searches if not getattr(counts, unit, None)}:
        counts += genai_prices.Usage(**uncounted)
    for name in names if usage.output_tokens is not None else ():
        with suppress(LookupError, ValueError):
            price = _model_price(Listing(vendor, str(name), {}, own_rates), dict(tariff))
            return float(price.calc_price(counts)["total_price"])
    return None


@cache
def price_of_model(model: str) -> Price | None:
    """Return the list price of the vendor that makes the model, for a call that was only traced."""
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        if tiers := _tiers(calc_price(Usage(input_tokens=1), model).model_price):
            return Price(tiers, "genai-prices", "")
    return None


def _validated(given: Any) -> tuple[dict[str, float], str | None]:
    """Return the user's rates, and the vendor whose list prices they chose."""
    if not isinstance(given, Mapping) or given.keys() - {*_RATES, "vendor"}:
        raise DriftlabError(
            f"provider.price takes {', '.join(_RATES)} and vendor, as in provider.price.input=2.5."
        )
    rates = {name: given[name] for name in _RATES if given.get(name) is not None}
    for name, value in rates.items():
        if type(value) not in (int, float) or not 0 <= value < 1e9:
            raise DriftlabError(
                f"provider.price.{name} is {value!r}. Give US dollars for a million tokens."
            )
    vendor = given.get("vendor")
    return {name: float(value) for name, value in rates.items()}, str(vendor) if vendor else None


def _tariff(fields: Mapping[str, Any]) -> dict[str, str]:
    named = {name: fields.get(field) for field, name in _TARIFF_FIELDS.items() if fields.get(field)}
    return {name: str(value).lower() for name, value in named.items() if value != "auto"}


def _listing(
    model: str, vendor: str | None, address: Any, asked: Mapping[str, str]
) -> Listing | None:
    if not (vendor or str(address).startswith("https://")):  # spares a local run the import
        return None
    from genai_prices import Usage, calc_price

    seller: Fields = {"provider_id": vendor} if vendor else {"provider_api_url": address}
    with suppress(LookupError):
        return Listing(calc_price(Usage(input_tokens=1), model, **seller).provider.id, model, asked)
    return None


def _calculated(listing: Listing, tariff: Mapping[str, str]) -> Any:
    from genai_prices import Usage, calc_price

    usage, context = Usage(input_tokens=1), dict(tariff)
    return calc_price(usage, listing.model, provider_id=listing.vendor, price_context=context)


def _model_price(listing: Listing, tariff: Mapping[str, str]) -> Any:
    listed = _calculated(listing, tariff).model_price
    own = {name: Decimal(str(rate)) for name, rate in listing.own_rates}
    return type(listed)(**vars(listed) | own) if own else listed


def _dearest_tiers(listing: Listing) -> tuple[Tier, ...]:
    """Return the rates of every tariff that a call could get.

    A call may fall back to the standard one. If it names no service tier, the account chooses.
    """
    tariffs: list[Mapping[str, str]] = [{}, listing.asked]
    if "service_tier" not in listing.asked:
        variants = _calculated(listing, {}).model.price_variants or ()
        tariffs += ({**listing.asked, **v.when} for v in variants if "service_tier" in v.when)
    keys = _TABLE_KEYS | {"cache_write": "cache_write_1h_mtok"}
    prices = [_model_price(listing, tariff) for tariff in tariffs]
    return tuple(
        dict.fromkeys(
            t for each in prices for names in (_TABLE_KEYS, keys) for t in _tiers(each, names)
        )
    )


def _tiers(model_price: Any, keys: Mapping[str, str] = _TABLE_KEYS) -> tuple[Tier, ...]:
    rates = [getattr(model_price, key, None) for key in keys.values()]
    if rates[0] is None or rates[1] is None:
        return ()
    rates = [rates[0] if rate is None else rate for rate in rates]
    starts = sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    tiers = ([_rate_above(rate, start) for rate in rates] for start in starts)
    return tuple(Tier(a, b, c, d, start) for (a, b, c, d), start in zip(tiers, starts, strict=True))


def _rate_above(rate: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
