"""Looks for an expected phrase in a reply. Case, accents, articles and punctuation do not count."""

import re
import unicodedata
from functools import lru_cache

from driftlab.answers.figures import find_figures
from driftlab.answers.language import is_english, negations_in
from driftlab.answers.question import Question
from driftlab.answers.text import sentences

_UNSPACED = "぀-ヿ㐀-鿿฀-๿"  # Chinese, Japanese and Thai, where each character is a token
# A sign that touches a word is part of it, as in C++, AA- and m². Other symbols are tokens.
_TOKEN = re.compile(
    rf"[{_UNSPACED}]|−?[^\W_{_UNSPACED}]+(?:\.\d+)*(?:[+#]+|[−-](?![\w-]))?"
    r"|[^\w\s.,;:!?'\"()\[\]/…。、⟦⟧«»„–—-]"
)
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_ARTICLES = frozenset({"the", "a", "an"})


def holds_phrase(text: str, phrase: str) -> bool:
    wanted = _tokens(phrase)
    return f" {wanted} " in f" {_tokens(text)} " if wanted else phrase in text


def states_phrase(text: str, phrase: str, question: Question) -> bool:
    """Whether plain text is the phrase, or is English and holds it with no negation."""
    if _tokens(text) == _tokens(phrase):
        return bool(_tokens(phrase)) and not text.endswith("?")
    if not holds_phrase(text, phrase) or not _is_english(text, phrase, question):
        return False
    holding = [sentence for sentence in sentences(text) if holds_phrase(sentence, phrase)] or [text]
    return all(
        negations_in(sentence) <= negations_in(phrase) and f"{sentence.rstrip('?')}?" not in text
        for sentence in holding
    )


def _is_english(text: str, phrase: str, question: Question) -> bool:
    """Text with no function word is English if it has only names and the prompt's words."""
    if is_english(text):
        return True
    known = question.english_words.union(_tokens(phrase).split())
    return bool(question.english_words) and all(
        word.lower() in known or word.isdecimal() or (place and word[0].isupper())
        for place, word in enumerate(re.findall(r"\w+", text))
    )


@lru_cache(maxsize=64)  # a reply is searched for each alternative in turn
def _tokens(text: str) -> str:
    pieces: list[str] = []
    position = 0
    for figure in find_figures(text, ()):
        pieces += text[position : figure.start], f" {re.sub('^-(?=[0-9])', '−', figure.value)} "
        position = figure.end
    folded = "".join([*pieces, text[position:]]).replace("&", " and ").casefold()
    bare = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", folded)))
    tokens = _TOKEN.findall(bare)
    # A last "A" is a name, as in "vitamin A".
    return " ".join([token for token in tokens[:-1] if token not in _ARTICLES] + tokens[-1:])
