"""Fills `{{column}}` placeholders in one pass, so that inserted text is never expanded again."""

import re
from collections.abc import Callable

# The pattern does not match JSON in double braces.
PLACEHOLDER = re.compile(r"""\{\{ *([^\s{}"][^\n{}"]{0,199}?) *\}\}""")


def placeholders(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(PLACEHOLDER.findall(text)))


def fill_template(text: str, value_of: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(lambda found: value_of(found[1]), text)
