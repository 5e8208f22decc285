"""Commands that take only some settings refuse the rest, so none is ignored in silence."""

from collections.abc import Sequence

from driftlab.core.errors import DriftlabError


def require_allowed_overrides(
    overrides: Sequence[str], allowed: Sequence[str], command: str
) -> None:
    """An allowed name that ends in a dot stands for its whole section."""
    sections = tuple(name for name in allowed if name.endswith("."))
    for override in overrides:
        key = override.partition("=")[0].lstrip("+")
        if key not in allowed and not key.startswith(sections):
            names = ", ".join(name + "*" if name in sections else name for name in allowed)
            raise DriftlabError(f"`{command}` does not take {key}. It takes: {names}.")
