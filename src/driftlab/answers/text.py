"""Replies as plain text: what wraps them, and how alike two are."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from driftlab.reasoning import after_reasoning

_FENCE_LINE = re.compile(r"(`{3,}|~{3,})[\w+#.-]*[ \t]*\r?\n")
_WORD_BYTES = bytes(
    code if chr(code).isalnum() or chr(code) == "'" else ord("." if chr(code) in ".,;:!\n" else " ")
    for code in range(256)
)


def normalize(text: str) -> str:
    """The form that `normalized_agreement` compares."""
    text = unicodedata.normalize("NFC", text)
    # Two replies that are all wrapping must not become equal by both becoming empty.
    return " ".join((unwrap(text) or text).split())


def similarity(a: str, b: str) -> float:
    """1 - normalised Levenshtein distance."""
    return Levenshtein.normalized_similarity(a, b)


def unwrap(text: str) -> str:
    """`text` without a leading reasoning block, and then without a fence around all the rest."""
    text = after_reasoning(text).text
    if opening := _FENCE_LINE.match(text):
        fence, body = opening[1], text[opening.end() :]
        if body.endswith(fence) and fence not in body[: -len(fence)]:
            return body[: -len(fence)].strip()
    return text


def fold_case(text: str) -> str:
    """Lower case of the same length, so that positions in it are positions in `text`."""
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=4)  # figures, stances and the language check all ask about one reply in turn
def words(lower: str) -> Sequence[str]:
    """The words of lower-cased English text, with "." standing for each break in a sentence."""
    # Bytes translate and split several times faster than a regular expression finds words.
    plain = lower.replace("’", "'").encode("ascii", "replace").translate(_WORD_BYTES)
    return plain.decode().replace(".", " . ").split()
