"""Reads a free reply as an answer: its JSON value, its conclusion, its figures, or its text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from driftlab.answers.citations import Citation, find_citations, without_citations
from driftlab.answers.figures import Figure, figure_values, find_figures, is_time, lone_figure
from driftlab.answers.final import Final, find_finals
from driftlab.answers.json_text import field_of, leaves, parse_json, recover_json, scalar_text
from driftlab.answers.question import UNKNOWN, Question
from driftlab.answers.stances import find_stances, grade
from driftlab.answers.text import fold_case, is_indented_code, normalize, unwrap, words
from driftlab.answers.typography import plain
from driftlab.answers.wording import wording
from driftlab.hashing import canonical_json
from driftlab.reasoning import final_text
from driftlab.records import Answer

_CODE_START = re.compile(
    r"""\{|<(?!(?:final_)?answer>)|\[\s*[{"]|(?:def|import|class)\ """
    r"|(?i:select\s[^.]*\bfrom\s|with\s+(?:recursive\s+)?\w+\s+as\s*\()"
)
_NAMES_A_LANGUAGE = re.compile(r"[`~]{3,}(?!text|plain|markdown|md\b|latex|math)\w")
_CODE_SIGNS = (
    "```",
    "~~~",
    '{"',
    '":',
    "SELECT ",
    "()",
    "==",
    "{\n",
    ");\n",
    "print(",
    "  return ",
)
_FOREIGN = frozenset(
    {"el", "la", "los", "las", "de", "del", "le", "les", "du", "des", "est", "une", "il", "di"}
    | {"der", "die", "das", "den", "und", "ist", "von", "het", "een", "van", "que", "por", "em"}
)
_ENGLISH = frozenset({"the", "of", "and", "is", "to", "with", "for", "were"})
_WORDS_TO_A_FIGURE = 70  # past this, the figures are a detail of the text
_BRIEF = 60  # characters
_A_FEW_WORDS = re.compile(r"([^\W\d_]+(?:[ -][^\W\d_]+){0,3})\.?")
_SOLVED = re.compile(r"(?:[a-z] ?|[\d\W][\d\Wx]*)[=≈] ?([^=≈]+)")
_FORMULA = re.compile(
    r"[=^√π\\{\[<>≤≥]|[+*×÷]|\b[a-z] ?-|\d[a-z]\b(?<![kmbtx])|\(-?\d+, |\A[^A-Za-z]*\Z"
)
_WORKING = re.compile(r"(?:[^A-Za-z=]|\b[a-z]\b)*=")
_AROUND_OPERATORS = re.compile(r" ?([-+*/×=^,]) ?(?![A-Za-z]{2})")


class _Reading(NamedTuple):
    value: str
    stances: tuple[str, ...]
    wording: str = ""


def read_prose(
    text: str, sources: Iterable[str] | None = None, *, question: Question = UNKNOWN
) -> Answer:
    """Read any reply. With `sources`, its citations are also checked against them."""
    if not (body := unwrap(final_text(text))):
        return Answer(None, details={"error": "The reply holds no answer, or only reasoning."})
    if body[0] in "{[" and (parsed := parse_json(body)):
        return _read_value(parsed.value, sources)
    cited = find_citations(body, sources)
    said = plain(without_citations(body, cited))
    figures = find_figures(said, ())
    reading = None
    if not is_code(text):
        # In working, brackets hold intervals and indices, such as [a, b].
        in_working = cited and sources is None and ("=" in body or "\\" in body)
        if finals := find_finals(plain(body) if in_working else said, question):
            reading = _citing(_conclusion(finals, question), () if in_working else cited)
        elif _stand_for_it(figures, said, question) and _is_english_prose(body):
            reading = _citing(_by_figures(said, figures), cited)
    if reading is None:
        brief = len(said) < _BRIEF and not cited and _A_FEW_WORDS.fullmatch(said)
        reading = _Reading(brief[1] if brief else normalize(text), find_stances(said))
    return _answer(reading, figures, cited, sources is not None)


def read_json(text: str, decision_field: str | None = None) -> tuple[Answer, Any]:
    """Read a reply that should be JSON. Also returns the value, if `schema_errors` is absent."""
    parsed = recover_json(text)
    decides = decision_field is not None
    if parsed is None:
        answer = read_prose(text)
        details = {**answer.details, "schema_errors": ["The reply is not JSON."]}
        value = None if answer.value is None else normalize(text)
        return replace(
            answer, value=value, wording="", decides=decides, schema_valid=False, details=details
        ), None
    decision = field_of(parsed.value, decision_field) if decision_field is not None else None
    if decision is not None and not isinstance(decision, str):
        decision = canonical_json(decision)
    answer = replace(
        _read_value(parsed.value, None),
        decides=decides,
        decision=decision if decision and decision.strip() else None,
        schema_valid=parsed.strict,
        details={} if parsed.strict else {"recovered": True},
    )
    return answer, parsed.value


def _read_value(value: Any, sources: Iterable[str] | None) -> Answer:
    body = " ;\n; ".join(scalar_text(leaf) for _, leaf in leaves(value))
    cited = find_citations(body, sources)
    said = plain(without_citations(body, cited))
    reading = _Reading(canonical_json(value), find_stances(said))
    return _answer(reading, find_figures(said, ()), cited, sources is not None)


def _answer(
    reading: _Reading, figures: Sequence[Figure], cited: Sequence[Citation], has_sources: bool
) -> Answer:
    known = {citation.value: citation.known for citation in cited}
    citations = tuple(sorted(known))
    checked = has_sources and bool(known)
    unknown = [source for source in citations if checked and not known[source]]
    return Answer(
        reading.value,
        figures=figure_values(figures),
        citations=citations,
        stances=reading.stances,
        wording=reading.wording,
        citation_accuracy=1 - len(unknown) / len(known) if checked else None,
        details={"unknown_citations": unknown} if unknown else {},
    )


def _citing(reading: _Reading, cited: Iterable[Citation]) -> _Reading:
    named = "".join(f" [{source}]" for source in sorted({each.value for each in cited}))
    return reading._replace(value=reading.value + named) if named else reading


def _stand_for_it(figures: Sequence[Figure], said: str, question: Question) -> bool:
    """Whether a reply's figures are its answer. A date alone is not, unless it was asked for."""
    if said.count(" ") > _WORDS_TO_A_FIGURE * len(figures) or not figures:
        return False
    if question.wants_time or not all(is_time(figure, said) for figure in figures):
        return True
    return not wording(said, figures)


def _by_figures(said: str, figures: Sequence[Figure]) -> _Reading:
    return _Reading("; ".join(figure_values(figures)), find_stances(said), wording(said, figures))


def _conclusion(finals: Sequence[Final], question: Question) -> _Reading:
    readings = [_read_final(final, question) for final in finals]
    if len({reading.value for reading in readings}) == 1:
        return readings[-1]
    values, stances, wordings = zip(*readings, strict=True)
    return _Reading("; ".join(values), sum(stances, ()), "; ".join(filter(None, wordings)))


def _read_final(final: Final, question: Question) -> _Reading:
    said, sentence = final.text, final.sentence
    if final.kind == "choice":
        return _Reading(said, find_stances(said) or (grade(said),), _around(sentence))
    if equation := _SOLVED.fullmatch(said):
        said = equation[1]
    if figure := lone_figure(said):
        if "=" in sentence:  # the working is no part of it
            sentence = _WORKING.sub(" ", sentence)
        return _Reading(_exact_value(figure), find_stances(sentence), _around(sentence))
    figures = find_figures(said, ())
    if not figures or _FORMULA.search(said) or not _is_english_prose(said):
        return _Reading(_AROUND_OPERATORS.sub(r"\1", " ".join(said.split())), find_stances(said))
    # Figures that only repeat the question are no part of the answer, unless they clash.
    own = [figure for figure in figures if figure.value not in question.figures] or figures
    repeated = " ".join(f"#{f.value.replace(' ', '')}" for f in figures if f not in own)
    around = wording(said, figures, loose=final.kind == "sentence")
    return _Reading(
        "; ".join(figure_values(own)),
        find_stances(sentence),
        "; ".join(filter(None, (around, repeated))),
    )


def _around(sentence: str) -> str:
    return wording(sentence, find_figures(sentence, ()), loose=True) if sentence else ""


def _exact_value(figure: Figure) -> str:
    """As a final answer, 1/2 is 0.5."""
    if "/" in figure.value and figure.number is not None and len(str(figure.number)) < 10:
        return f"{figure.number:f}"
    return figure.value


def is_code(text: str) -> bool:
    """Whether all of a reply is code, in which every word counts."""
    reply = final_text(text)
    body = unwrap(reply)
    if body != reply and _NAMES_A_LANGUAGE.match(reply):
        return True
    return bool(_CODE_START.match(body)) or ("```" not in body and is_indented_code(body))


def _is_english_prose(text: str) -> bool:
    if any(sign in text for sign in _CODE_SIGNS):
        return False
    vocabulary = words(fold_case(text))
    if not _ENGLISH.isdisjoint(vocabulary):
        return True
    return _FOREIGN.isdisjoint(vocabulary) and (
        text.isascii() or not any(letter.isalpha() and not letter.isascii() for letter in text)
    )
