"""Tokenise and stem text into search terms, for documents, questions and the glossary alike."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the and or but if of at by for with about to from in into on as than then that this
        these those there is are was were be been being am do does did has have had having it its
        we our us they their them he she his her you your i me my s t what which who whom whose when
        where why how will would can could should shall may might must so such also any each""",
    )
)
_TOKEN = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff]"  # scripts without spaces: pairs of these act as words
    r"|\d+(?:,\d{3})*(?:\.\d+)?"
    r"|[^\W\d_\u3040-\u30ff\u3400-\u9fff]+(?:&[^\W\d_]\b)?"
)
_MISSING_SPACE = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_SHORT_YEAR = re.compile(r"\b(FY|fy|Q[1-4]|[1-4]Q)['’]?(\d\d)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 50  # A longer word is a URL or encoded data, which nobody asks about.
_STEMMER = Stemmer.Stemmer("english")
_STEMMER_LOCK = threading.Lock()  # The stemmer keeps state between calls.


def terms(text: str) -> list[str]:
    """Return the text's word stems and numbers, in order, without stop words."""
    return [term for word in text.split() for term in _word_terms(word)]


def spell_out_years(text: str) -> str:
    """Expand two-digit years, so that FY24 becomes FY 2024."""
    return _SHORT_YEAR.sub(lambda m: f"{m[1]} {19 if m[2] > '69' else 20}{m[2]}", text)


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> tuple[str, ...]:
    word = _ACCENT.sub("", unicodedata.normalize("NFKD", word))
    if len(word) > _LONGEST_WORD and word.isascii() and not re.search("[a-z][-.,;][A-Za-z]", word):
        return ()
    # Converters glue a heading to the next word, as in "Risk FactorsThe".
    tokens = _TOKEN.findall(_MISSING_SPACE.sub(" ", word).lower().replace("u.s.", "usa "))
    with _STEMMER_LOCK:
        return tuple(_STEMMER.stemWord(t.replace(",", "")) for t in tokens if t not in _STOP_WORDS)
