"""Reads a reply as an answer: its JSON value, its pick, what it marks, its number, or its text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from driftlab.answers import units
from driftlab.answers.choices import find_pick
from driftlab.answers.citations import Citation, find_citations, without_citations
from driftlab.answers.conclusion import concluded_amounts, opening_amount
from driftlab.answers.figures import Figure, figure_values, find_figures, is_time, lone_figure
from driftlab.answers.json_text import is_finite, leaves, parse_json, recover_json
from driftlab.answers.locales import locale_readings
from driftlab.answers.markers import find_markers, marked_text
from driftlab.answers.question import UNKNOWN, Question
from driftlab.answers.text import is_code, normalize, unwrap, without_courtesies
from driftlab.answers.typography import bold_parts, strip_markup
from driftlab.core.dotted_names import field_of
from driftlab.core.hashing import canonical_json
from driftlab.core.phrases import scalar_text
from driftlab.core.reasoning import final_text
from driftlab.core.records import Answer, AnswerKind

_FEW_WORDS = re.compile(r"[^\W\d_]{3,}(?:[ -][^\W\d_]{3,}){0,3}")
_BULLET = re.compile(r"^ ?(?:[*•]|#{1,6}) (?=\D)", re.M)
# The sign of a rating or a raised digit, as in AA+ and m². Each counts as a figure.
_SIGN = re.compile(r"(?<![\w+-])[A-D]{1,3}[+−–-](?![\w+-]|\s?[\d(])|[^\W\d]⁻?[⁰¹²³⁴-⁹]+")
_SIGN_CHARACTERS = "+−–-⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_BETWEEN_VALUES = " ;\n; "
_CODE_SPAN = re.compile(r"```.*?```|`[^`\n]*[*_\\][^`\n]*`", re.S)


def read_answer(
    text: str, sources: Iterable[str] | None = None, *, question: Question = UNKNOWN
) -> Answer:
    """Read any reply. With `sources`, its citations are also checked against them."""
    if not (body := unwrap(final_text(text))):
        return Answer(None, details={"error": "The reply holds no answer, or only reasoning."})
    if body[0] in "{[" and (parsed := parse_json(body)):
        return read_value(parsed.value, sources)
    if is_code(text):
        code = normalize(text)
        return _answer("text", code, code, find_figures(code, ()))
    cited = find_citations(body, sources)
    said = (
        without_courtesies(strip_markup(without_citations(body, cited)))
        or strip_markup(body)
        or body
    )
    # In working, brackets hold letters and intervals, such as [B] and [a, b].
    pick = find_pick(without_courtesies(strip_markup(body)) if cited else said, question)
    first, *other = (
        _with_citations(_read_reply(each, body, pick, cited, question), cited, sources is not None)
        for each in locale_readings(said, question.locale, european_prompt=question.is_european)
    )
    if first.value == text:
        first = replace(first, value=text)  # one copy of the text in memory, and not two
    return replace(first, other_reading=other[0]) if other else first


def read_json(text: str, decision_field: str | None = None) -> tuple[Answer, Any]:
    """Read a reply that should be JSON. Also returns the value, if `schema_errors` is absent."""
    parsed = recover_json(text)
    decides = decision_field is not None
    if parsed is None:
        answer = read_answer(text)
        details = {**answer.details, "schema_errors": ["The reply is not JSON."]}
        return replace(answer, decides=decides, schema_valid=False, details=details), None
    decision = field_of(parsed.value, decision_field) if decision_field is not None else None
    if decision is not None and not isinstance(decision, str):
        decision = canonical_json(decision) if is_finite(decision) else None
    answer = replace(
        read_value(parsed.value),
        decides=decides,
        decision=decision if decision and decision.strip() else None,
        schema_valid=parsed.strict,
        details={} if parsed.strict else {"recovered": True},
    )
    return answer, parsed.value


def read_phrase(phrase: str) -> Answer:
    """Read plain text as words and figures alone, with no search for a marker or a pick."""
    return _answer("text", phrase, _without_layout(phrase), None)


def read_value(value: Any, sources: Iterable[str] | None = None) -> Answer:
    """Read a JSON value that has been parsed already."""
    body = _BETWEEN_VALUES.join(scalar_text(leaf) for _, leaf in leaves(value))
    cited = find_citations(body, sources)
    texts = without_citations(body, cited).split(_BETWEEN_VALUES)
    figures = tuple(figure for text in texts for figure in _figures_in_value(text))
    answer = Answer(canonical_json(value), figures=figures, kind="json")
    return _with_citations(answer, cited, sources is not None)


@lru_cache(maxsize=4096)  # the replies to a case share most of their values
def _figures_in_value(text: str) -> tuple[str, ...]:
    return figure_values(find_figures(strip_markup(f"; {text} ;"), ()))


def _read_reply(
    said: str, body: str, pick: str | None, cited: Sequence[Citation], question: Question
) -> Answer:
    # `strip_markup` takes marks out of code too, and takes citations out, so both are added back.
    verbatim = [*(_CODE_SPAN.findall(body) if "`" in body else ()), *(c.value for c in cited)]
    answer = _answer("text", said, _without_layout(said), None, verbatim)
    if pick:
        return replace(answer, kind="choice", value=pick)
    markers = find_markers(said)
    marked = [marked_text(said, marker).strip(" \n\"'.") for marker in markers]
    marked = _once_if_equal(marked) if all(marked) else []
    numbers = [phrase for phrase in marked if (f := lone_figure(phrase)) and f.number is not None]
    # "The answer is 42" may be said in passing, so a later amount can still unsettle it.
    is_in_passing = len(marked) == 1 and markers[-1].style == "verb"
    if numbers and numbers == marked and not is_in_passing:
        return _concluding(answer, numbers)
    if question.wants_number or (numbers and numbers == marked):
        if len(marked) == 1 and not is_in_passing:
            said = marked[0]
        elif numbers:
            said = said[markers[-1].start :]
        figures = find_figures(said, ())
        amounts = concluded_amounts(said, figures, bold_parts(body), question)
        if numbers or amounts:
            opening = None if marked or "=" in said else opening_amount(said, figures, question)
            later = [amount for amount in dict.fromkeys(amounts) if amount not in numbers]
            return replace(_concluding(answer, [*numbers, *later]), opening_amount=opening)
    return replace(answer, kind="marked", value="; ".join(marked)) if marked else answer


def _once_if_equal(answers: list[str]) -> list[str]:
    """A reply may repeat its one answer. Several answers count in their order."""
    return answers[:1] if len(set(answers)) == 1 else answers


def _concluding(answer: Answer, amounts: Sequence[str]) -> Answer:
    return replace(answer, kind="number", value="; ".join(amounts), amounts=tuple(amounts))


def _without_layout(text: str) -> str:
    """Drop what is only typography: line breaks, bullets, a last full stop and a first capital."""
    if "\n" in text or text[:1] in "*•#":
        text = " ".join(_BULLET.sub(lambda mark: "" if "#" in mark[0] else "- ", text).split())
    is_factorial = text[-1:] == "!" and text[-2:-1].isdigit()
    text = text[:-1].rstrip() if text[-1:] in ".!。" and not is_factorial else text
    if len(text) < 60 and _FEW_WORDS.fullmatch(text):
        return text.casefold()
    # A month is known by its capital.
    is_a_date = text[:10].partition(" ")[0].rstrip(".").lower() in units.MONTHS
    return text[:1].lower() + text[1:] if text[1:2].islower() and not is_a_date else text


def _answer(
    kind: AnswerKind,
    value: str,
    text: str,
    figures: Sequence[Figure] | None,
    verbatim: Sequence[str] = (),
) -> Answer:
    """Build an answer with two hashes of `text`: one without its figures, and one with them."""
    figures = find_figures(text, ()) if figures is None else figures
    edges = [0, *(edge for figure in figures for edge in (figure.start, figure.end)), len(text)]
    words = "\0".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    signs = _SIGN.findall(words) if not words.isascii() or "+" in words or "-" in words else []
    unsigned = _SIGN.sub(lambda sign: sign[0].rstrip(_SIGN_CHARACTERS), words) if signs else words
    # A version number 3.10 is not 3.1, so a number with no unit keeps its written digits.
    spelled = [f"{f.number:f}" if f.kind == "number" and not f.scale else f.value for f in figures]
    spelled += [text[f.end - len(f.kind) : f.end] for f in figures if f.kind in units.BY_CASE]
    amounts = {
        f.value
        for f in figures
        if f.number is not None and not is_time(f, text) and not text[f.start : f.end].isalpha()
    }
    return Answer(
        value,
        kind=kind,
        figures=(*figure_values(figures), *(re.sub("[−–]", "-", sign) for sign in signs)),
        words_hash=_digest(unsigned.casefold()),
        text_hash=_digest(words, *spelled, *map(normalize, verbatim)),
        only_amount=amounts.pop() if len(amounts) == 1 else None,
    )


def _digest(*parts: str) -> str:
    return blake2b("\1".join(parts).encode("utf-8", "surrogatepass"), digest_size=12).hexdigest()


def _with_citations(answer: Answer, cited: Sequence[Citation], has_sources: bool) -> Answer:
    if not cited:
        return answer
    known = {citation.value: citation.known for citation in cited}
    citations = tuple(sorted(known))
    unknown = [source for source in citations if has_sources and not known[source]]
    return replace(
        answer,
        citations=citations,
        citation_accuracy=1 - len(unknown) / len(known) if has_sources else None,
        details={"unknown_citations": unknown} if unknown else {},
    )
