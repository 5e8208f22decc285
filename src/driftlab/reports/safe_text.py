"""Makes invisible and active characters visible, so that text cannot steer what shows it."""

import re
import unicodedata
from collections import Counter

# Controls other than tab and line feed, line separators, direction marks and overrides, spaces of
# no width, lone surrogates and non-characters. The joiners stay, as many scripts spell with them.
_ACTIVE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\ufffe\uffff]"
)
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f]")


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: _escaped(found[0]), text)


def one_line(text: str, most: int = 200) -> str:
    shown = inert(text[:most]).replace("\n", "\\n").replace("\t", "\\t")
    return shown + ("…" if len(text) > most else "")


def distinguishable(first: str, second: str) -> tuple[str, str]:
    """Two texts that would look the same get escapes for the characters that they differ in."""
    if (first.isascii() and second.isascii()) or _look(first) != _look(second):
        return first, second
    ours, theirs = Counter(first), Counter(second)
    odd = (ours - theirs) + (theirs - ours) or [c for c in ours if not c.isprintable()]
    table = {ord(c): _escaped(c) for c in odd if not c.isascii()}
    return first.translate(table), second.translate(table)


def _look(text: str) -> str:
    plain = _VARIATION_SELECTORS.sub("", unicodedata.normalize("NFKC", text))
    return "".join(c for c in plain if unicodedata.category(c) != "Cf")


def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()
