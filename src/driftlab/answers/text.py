"""Replies as text: what wraps them, and their sentences and words."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import Stemmer

from driftlab.answers.vocabulary import IRREGULAR_PASTS
from driftlab.reasoning import after_reasoning

FIGURE = "\x01"  # stands for a figure, among the words around it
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
    r"\n|[.!?](?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Co|vs|Rs)\.)(?<!\b(?:Mrs|Inc|Ltd|e\.g|i\.e)\.)"
    r" (?![a-z])"
)
_PLEASANTRY = re.compile(
    r"\W*(?:(?:i )?hope (?:this|that|it)|(?:please )?(?:let (?:me|us) know|feel free)"
    r"|thanks?\b(?! to)"
    r"|if you (?:have|need) any|(?:is there )?anything else|(?:i'm |i'd be )?(?:happy|glad) to help"
    r"|(?:good|great) (?:luck|question)|(?:sure|certainly|of course|congratulations)\W*\Z"
    r"|(?:(?:i'm |we're )?sorry|(?:i|we) apologi[sz]e) for (?:the|any) \w+\W*\Z)",
    re.I,
)
CONCLUDES = re.compile(
    r"\W*(?:therefore|thus|hence|so|consequently|in total|altogether)\b[,:]? ?", re.I
)
CORRECTS = re.compile(
    r"\b(?:wait|actually|correction|on second thought|my mistake|made an? (?:mistake|error)"
    r"|i was wrong)\b",
    re.I,
)
TAKES_BACK = re.compile(
    r"\b(?:wait[,.!]|correction:|on second thought|my mistake|i was wrong|no, sorry)", re.I
)


def normalize(text: str) -> str:
    """The form that `normalized_agreement` compares."""
    text = unicodedata.normalize("NFC", text)
    # Two replies that are all wrapping must not become equal by both becoming empty.
    text = unwrap(text) or text
    return _with_depths(text) if is_indented_code(text) else " ".join(text.split())


def is_indented_code(text: str) -> bool:
    return (":\n" in text or ":\r" in text) and _OPENS_A_BLOCK.search(text) is not None


def _with_depths(code: str) -> str:
    """One tab for each level of indentation, however wide the levels were."""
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
    """`text` without a leading reasoning block, and then without a fence around all the rest."""
    text = after_reasoning(text).text
    if opening := _FENCE_LINE.match(text):
        fence, body = opening[1], text[opening.end() :]
        if body.endswith(fence) and fence not in body[: -len(fence)]:
            return body[: -len(fence)].strip()
    return text


def sentences(text: str) -> list[str]:
    """Each sentence or line, without the mark that ends it."""
    return [sentence for part in SENTENCE_BREAK.split(text) if (sentence := part.strip())]


def last_sentence(text: str) -> str:
    """Of the last line. It is the very end of `text`, so its length says where it starts."""
    return SENTENCE_BREAK.split(text.rpartition("\n")[2])[-1]


def is_pleasantry(sentence: str) -> bool:
    return len(sentence) < 120 and _PLEASANTRY.match(sentence) is not None


def without_pleasantries(text: str) -> str:
    """`text` without a few closing sentences such as "I hope this helps"."""
    for _ in range(3):
        text = text.rstrip().rstrip(" 😊🙂")
        if not is_pleasantry(closing := last_sentence(text)):
            break
        text = text[: -len(closing)]
    return text.rstrip()


def fold_case(text: str) -> str:
    """Lower case of the same length, so that positions in it are positions in `text`."""
    return text.replace("İ", "i").lower()


@lru_cache(maxsize=4)  # figures, stances and the language check all ask about one reply in turn
def words(lower: str) -> Sequence[str]:
    """The words of lower-cased English text, with "." standing for each break in a sentence."""
    # Bytes translate and split several times faster than a regular expression finds words.
    plain = lower.replace("’", "'").encode("ascii", "replace").translate(_WORD_BYTES)
    return plain.decode().replace(".", " . ").split()


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    word = IRREGULAR_PASTS.get(word, word)
    stemmed: str = Stemmer.Stemmer("english", 0).stemWord(word)  # one is not safe across threads
    return stemmed
