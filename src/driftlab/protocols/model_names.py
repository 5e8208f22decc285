"""Interprets model names: whether two name one model, and whether it ignores sampling settings."""

import re

DEPLOYMENT = "deployment/"

# A suffix: a snapshot's date or number, a version after "@", or a routing tag.
_SNAPSHOT = re.compile(
    r"(-(\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-\d\d|\d{3,4})|@.*|[-:]latest|:(free|nitro|floor))$"
)
_GEMINI = re.compile(r"gemini-(\d+)(?:\.(\d+))?")
_GEMINI_BY_NAME = re.compile(r"gemini-(3\.5-flash-lite|(flash|flash-lite|pro)-latest)")


def is_served_as(asked: str, served: str) -> bool:
    """Whether `served` is the requested model or a snapshot of it."""
    (name, snapshot), (other, served_snapshot) = _split_name(asked), _split_name(served)
    return name == other and (not snapshot or not served_snapshot or snapshot == served_snapshot)


def is_deployment(model: str, provider: str | None) -> bool:
    """Whether this is a user-chosen deployment name, which does not identify the model."""
    on_azure = provider == "azure" and not re.match(r"gpt-|o\d", model, re.I)
    return on_azure or model.startswith(DEPLOYMENT)


def ignores_sampling(model: str) -> bool:
    """Whether the model accepts temperature, top_p and top_k, and then does not apply them."""
    found = _GEMINI.search(model)
    version = (int(found[1][:9]), int((found[2] or "0")[:9])) if found else (0, 0)
    return version >= (3, 6) or bool(_GEMINI_BY_NAME.search(model))


def _split_name(model: str) -> tuple[list[str], str]:
    """Split a name into its words and numbers, without any prefix, and its snapshot's digits.

    Gateways reorder names ("claude-4.5-haiku" is "claude-haiku-4-5"), so the words are sorted and
    only the numbers keep their order.
    """
    name, digits = model.lower().rpartition("/")[2], ""
    while found := _SNAPSHOT.search(name):
        name, digits = name[: found.start()], re.sub(r"\D", "", found[0]) or digits
    return sorted(re.findall(r"[^\W\d_]+", name)) + re.findall(r"\d+", name), digits
