"""`{{column}}` placeholders, filled in one pass so that a case's own text is never read as one."""

import re
from collections.abc import Callable

PLACEHOLDER = re.compile(r"""\{\{ *([^\s{}"][^\n{}"]{0,199}?) *\}\}""")  # not JSON in double braces


def placeholders(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(PLACEHOLDER.findall(text)))


def fill_template(text: str, value_of: Callable[[str], str]) -> str:
    return PLACEHOLDER.sub(lambda found: value_of(found[1]), text)
