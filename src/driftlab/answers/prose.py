"""Reads a free reply as an answer: its JSON value, its conclusion, its figures, or its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from driftlab.answers.citations import Citation, find_citations, without_citations
from driftlab.answers.conclusion import Reading, read_conclusion
from driftlab.answers.echo import without_echo
from driftlab.answers.figures import Figure, figure_values, find_figures, is_time
from driftlab.answers.final import find_finals
from driftlab.answers.genre import is_code, is_english_prose
from driftlab.answers.json_text import field_of, leaves, parse_json, recover_json
from driftlab.answers.question import UNKNOWN, Question
from driftlab.answers.roles import needing_origins
from driftlab.answers.short_forms import one_spelling
from driftlab.answers.stances import axis_of, find_stances
from driftlab.answers.text import normalize, unwrap
from driftlab.answers.typography import plain
from driftlab.answers.wording import wording
from driftlab.hashing import canonical_json
from driftlab.phrases import scalar_text
from driftlab.reasoning import final_text
from driftlab.records import Answer

_WORDS_TO_A_FIGURE = 70  # past this, the figures are a detail of the text
_BRIEF = 60  # characters
_MOVED_FROM = re.compile(r"\b((?:[A-Za-z-]+ ){1,4})from (?:about |around |roughly )?\Z")
_TO = re.compile(r"(?: [a-z]+){0,4} to (?:about |around |roughly )?")
_MOVES = frozenset({"went", "moved", "changed", "revised", "declined", "declines"})
_A_FEW_WORDS = re.compile(r"([^\W\d_]+(?:[ -][^\W\d_]+){0,3})\.?")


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
        in_working = cited and not sources and ("=" in body or "\\" in body)
        shown = plain(body) if in_working else said
        if finals := find_finals(shown, question):
            reading = _in_the_money_asked(read_conclusion(finals, shown, question), question)
            if sources or not (in_working or finals[-1].kind == "choice"):
                reading = _citing(reading, cited)
        elif _stand_for_it(figures, said, question) and is_english_prose(body):
            reading = _in_the_money_asked(_by_figures(said, figures, question), question)
            reading = _citing(reading, cited)
    if reading is None:
        reading = (not cited and _few_words(without_echo(said, question.subject))) or Reading(
            normalize(text), find_stances(said)
        )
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
    reading = Reading(canonical_json(value), find_stances(said))
    return _answer(reading, find_figures(said, ()), cited, sources is not None)


def _answer(
    reading: Reading, figures: Sequence[Figure], cited: Sequence[Citation], has_sources: bool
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


def _few_words(said: str) -> Reading | None:
    brief = len(said) < _BRIEF and _A_FEW_WORDS.fullmatch(said)
    return Reading(brief[1], find_stances(said)) if brief else None


def _in_the_money_asked(reading: Reading, question: Question) -> Reading:
    """To a question in dollars, $18 and 18 are one answer."""
    number, _, unit = reading.value.partition(" ")
    return reading._replace(value=number) if unit and unit == question.money else reading


def _citing(reading: Reading, cited: Iterable[Citation]) -> Reading:
    named = "".join(f" [{source}]" for source in sorted({each.value for each in cited}))
    return reading._replace(value=reading.value + named) if named else reading


def _stand_for_it(figures: Sequence[Figure], said: str, question: Question) -> bool:
    """Whether a reply's figures are its answer. A date alone is not, unless it was asked for."""
    if question.options or not figures or said.count(" ") > _WORDS_TO_A_FIGURE * len(figures):
        return False
    if question.wants_time or not all(is_time(figure, said) for figure in figures):
        return True
    return not wording(said, figures)


def _by_figures(said: str, figures: Sequence[Figure], question: Question) -> Reading:
    """A move "from 4% to 5%" is put as "to 5% from 4%", if the other reply also starts at 4%."""
    ordered, moves = list(figures), list(_moves(figures, said))
    for index in moves:
        ordered[index : index + 2] = figures[index + 1], figures[index]
    around = wording(said, figures, qualified=question.qualifies)
    around = needing_origins(around, [figures[index] for index in moves])
    return Reading("; ".join(figure_values(ordered)), find_stances(one_spelling(said)), around)


def _moves(figures: Sequence[Figure], said: str) -> Iterator[int]:
    """Which figures something moved from, to the next one. A range is no move."""
    for index, (old, new) in enumerate(pairwise(figures) if " from " in said else ()):
        is_pair = old.kind == new.kind and _TO.fullmatch(said, old.end, new.start)
        if not is_pair or is_time(old, said):
            continue
        lead = _MOVED_FROM.search(said, max(0, old.start - 60), old.start)
        verbs = lead[1].lower().split() if lead else ()
        if any(axis_of(word) == "up" or word in _MOVES for word in verbs):
            yield index
