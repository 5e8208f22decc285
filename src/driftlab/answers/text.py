"""Removes the reasoning, fences and courtesies around a reply, and splits it into sentences."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from driftlab.core.reasoning import after_reasoning, final_text

_FENCE_LINE = re.compile(r"(`{3,}|~{3,})[\w+#.-]*[ \t]*\r?\n")
_WORD_BYTES = bytes(
    code if chr(code).isalnum() or chr(code) == "'" else ord("." if chr(code) in ".,;:!\n" else " ")
    for code in range(256)
)
# Python and YAML, where a line's depth is part of its meaning.
_OPENS_A_BLOCK = re.compile(
    r"^[ \t]*(?:(?:def|class|if|for|while|with|try|async)\b.*|[a-z_][\w-]*):[ \t]*\r?\n[ \t]", re.M
)
# A full stop after an initial or a title ends no sentence.
SENTENCE_BREAK = re.compile(
    r"\n|(?<=[。！？])|[.!?](?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Co|vs|Rs)\.)(?<!\b(?:Mrs|Inc|Ltd|e\.g|i\.e)\.)"
    r" (?![a-z])"
)
_CODE_START = re.compile(
    r"""\{|<(?!(?:final_)?answer>)|\[\s*[{"]|(?:def|import|class)\ """
    r"|(?i:select\s[^.]*\bfrom\s|with\s+(?:recursive\s+)?\w+\s+as\s*\()"
)
_NAMES_A_LANGUAGE = re.compile(r"[`~]{3,}(?!text|plain|markdown|md\b|latex|math)\w")
# The closed list of courtesies. Each must be a whole sentence, so nothing can hide inside one.
_OPENING_COURTESY = re.compile(
    r"(?:(?:sure|certainly|of course|(?:good|great) question|thanks for asking)[!.,]\s+){1,2}",
    re.IGNORECASE,
)
_CLOSING_COURTESY = re.compile(
    r"(?:(?<=[.!?]\s)|(?<=\n))(?:(?:i )?hope (?:this|that) helps|thanks|thank you|happy to help"
    r"|(?:please )?let me know if you (?:have any (?:other |more |further )?questions"
    r"|need anything else)|is there anything else i can help (?:you )?with)[.!?]?\Z",
    re.IGNORECASE,
)
_LONGEST_COURTESY = 60  # characters


def normalize(text: str) -> str:
    """Return the form that `normalized_agreement` compares.

    That is the text in NFC, without leading reasoning or a code fence around all of it, and with
    one space for each run of white space. Python and YAML keep their lines, and each line's depth.
    """
    text = unicodedata.normalize("NFC", text)
    # Two replies that are all wrapping must not become equal by both becoming empty.
    text = unwrap(text) or text
    return _with_depths(text) if is_indented_code(text) else " ".join(text.split())


def is_indented_code(text: str) -> bool:
    return (":\n" in text or ":\r" in text) and _OPENS_A_BLOCK.search(text) is not None


def _with_depths(code: str) -> str:
    """Indent code by one tab for each level, however wide its levels were."""
    widths, lines = [0], []
    for line in filter(str.strip, code.expandtabs().splitlines()):
        width = len(line) - len(line.lstrip())
        while width < widths[-1]:
            widths.pop()
        if width > widths[-1]:
            widths.append(width)
        lines.append("\t" * (len(widths) - 1) + " ".join(line.split()))
    return "\n".join(lines)


def unwrap(text: str) -> str:
    """Remove a leading reasoning block, and then a code fence around all the rest."""
    text = after_reasoning(text).text
    if opening := _FENCE_LINE.match(text):
        fence, body = opening[1], text[opening.end() :]
        if body.endswith(fence) and fence not in body[: -len(fence)]:
            return body[: -len(fence)].strip()
    return text


def sentences(text: str) -> list[str]:
    """Each sentence or line, without the mark that ends it."""
    return [sentence for part in SENTENCE_BREAK.split(text) if (sentence := part.strip())]


def fold_case(text: str) -> str:
    """Lower case of the same length, so that positions in it are positions in `text`."""
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=4)  # the figure reader and the language check ask about one reply in turn
def words(lower: str) -> Sequence[str]:
    """The words of lower-cased English text, with "." standing for each break in a sentence."""
    # Bytes translate and split several times faster than a regular expression finds words.
    plain = lower.replace("’", "'").encode("ascii", "replace").translate(_WORD_BYTES)
    return plain.decode().replace(".", " . ").split()


def is_code(reply: str) -> bool:
    """Whether all of a reply is code, in which every character counts."""
    reply = final_text(reply)
    body = unwrap(reply)
    if body != reply and _NAMES_A_LANGUAGE.match(reply):
        return True
    return bool(_CODE_START.match(body)) or ("```" not in body and is_indented_code(body))


def without_courtesies(text: str) -> str:
    """Remove an opening such as "Sure!" and a closing such as "I hope this helps"."""
    if opening := _OPENING_COURTESY.match(text):
        text = text[opening.end() :]
    for _ in range(2):
        if closing := _CLOSING_COURTESY.search(text, max(0, len(text) - _LONGEST_COURTESY)):
            text = text[: closing.start()].rstrip()
    return text
