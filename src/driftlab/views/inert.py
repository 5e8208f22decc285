"""Makes invisible and active characters visible, so that text cannot steer what shows it."""

import re

# Controls other than tab and line feed, direction overrides, lone surrogates and non-characters.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, most: int = 200) -> str:
    shown = inert(text[:most]).replace("\n", "\\n").replace("\t", "\\t")
    return shown + ("…" if len(text) > most else "")
