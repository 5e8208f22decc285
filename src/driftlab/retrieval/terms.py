"""Text as search terms. Documents, questions and the glossary all pass through here."""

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
_GLUE = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_SHORT_YEAR = re.compile(r"\b(FY|fy|Q[1-4]|[1-4]Q)['’]?(\d\d)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 50  # Beyond this it is an address or encoded data, which nobody asks about.
_STEMMER = Stemmer.Stemmer("english")
_STEMMING = threading.Lock()  # The stemmer keeps state between calls.


def terms(text: str) -> list[str]:
    """Stems and numbers, in order, without stop words."""
    return [term for word in text.split() for term in _word_terms(word)]


def spell_out_years(text: str) -> str:
    """FY24 as FY 2024."""
    return _SHORT_YEAR.sub(lambda m: f"{m[1]} {19 if m[2] > '69' else 20}{m[2]}", text)


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> tuple[str, ...]:
    word = _ACCENT.sub("", unicodedata.normalize("NFKD", word))
    if len(word) > _LONGEST_WORD and word.isascii() and not re.search("[a-z][-.,;][A-Za-z]", word):
        return ()
    # Converters glue a heading to the next word, as in "Risk FactorsThe".
    tokens = _TOKEN.findall(_GLUE.sub(" ", word).lower().replace("u.s.", "usa "))
    with _STEMMING:
        return tuple(_STEMMER.stemWord(t.replace(",", "")) for t in tokens if t not in _STOP_WORDS)
