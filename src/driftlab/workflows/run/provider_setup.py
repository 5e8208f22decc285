"""Builds a provider from its settings, for a run or for its judge."""

import os
import re
from dataclasses import fields
from typing import Any

from driftlab.config.validation import build_plugin, plugin_class
from driftlab.core import credentials
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import DriftlabError
from driftlab.core.records import Price
from driftlab.core.settings import Settings
from driftlab.protocols.prices import find_price
from driftlab.providers.base import Provider

_CREDENTIAL_NAME = re.compile(r"(api[_-]?key|authorization|password|secret|access_token)$", re.I)


def refuse_credentials(settings: Settings) -> None:
    """Register the provider's key for redaction, and refuse one that is written in a setting."""
    credentials.register(os.environ.get(str(settings.provider.get("api_key_env"))))
    for name, value in flatten(settings.provider):
        named = isinstance(value, str) and _CREDENTIAL_NAME.search(name)
        if named and not name.startswith("headers."):  # a service says how to name a variable
            raise DriftlabError(
                f"provider.{name} looks like a credential, which would be written to the bundle. "
                "Remove it: keys belong in the environment or .env."
            )


def price_of(settings: Settings, provider: Provider) -> Price | None:
    address, params = provider.billed_at()
    return find_price(_given_price(settings), provider.model, address, params)


def build_provider(settings: Settings) -> Provider:
    own = dict(settings.provider)
    if _given_price(settings) is not None:
        del own["price"]
    return build_plugin("provider", own, Provider)


def _given_price(settings: Settings) -> Any:
    """Return `provider.price`, unless it is absent or a plug-in has a field of that name."""
    declared = fields(plugin_class("provider", settings.provider, Provider))
    if "price" not in settings.provider or any(field.name == "price" for field in declared):
        return None
    return settings.provider["price"] or {}
