"""Reads a free reply as an answer: its JSON value, its figures and citations, or its text."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from driftlab.answers.citations import find_citations
from driftlab.answers.figures import figure_values, find_figures
from driftlab.answers.json_text import field_of, leaves, parse_json, recover_json, scalar_text
from driftlab.answers.stances import find_stances
from driftlab.answers.text import fold_case, normalize, unwrap, words
from driftlab.hashing import canonical_json
from driftlab.reasoning import final_text
from driftlab.records import Answer

_CODE_START = re.compile(r"[{<]|\[\s*[{\"]|(?:select|with)\s[^.]*\bfrom\s|(?:def|import|class) ")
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


def read_prose(text: str, sources: Iterable[str] | None = None) -> Answer:
    """Read any reply. With `sources`, its citations are also checked against them."""
    body = unwrap(final_text(text))
    if not body:
        return Answer(None, details={"error": "The reply holds no answer, or only reasoning."})
    if body[0] in "{[" and (parsed := parse_json(body)):
        return _read(canonical_json(parsed.value), _prose_of(parsed.value), sources)
    # Figures stand for an answer only where the words around them can be read for a reversal.
    return _read(None if _is_english_prose(body) else normalize(text), body, sources)


def read_json(text: str, decision_field: str | None = None) -> tuple[Answer, Any]:
    """Read a reply that should be JSON. Also returns the value, if `schema_errors` is absent."""
    parsed = recover_json(text)
    decides = decision_field is not None
    if parsed is None:
        answer = read_prose(text)
        details = {**answer.details, "schema_errors": ["The reply is not JSON."]}
        value = None if answer.value is None else normalize(text)
        return replace(
            answer, value=value, decides=decides, schema_valid=False, details=details
        ), None
    decision = field_of(parsed.value, decision_field) if decision_field is not None else None
    if decision is not None and not isinstance(decision, str):
        decision = canonical_json(decision)
    answer = replace(
        _read(canonical_json(parsed.value), _prose_of(parsed.value), None),
        decides=decides,
        decision=decision if decision and decision.strip() else None,
        schema_valid=parsed.strict,
        details={} if parsed.strict else {"recovered": True},
    )
    return answer, parsed.value


def _prose_of(value: Any) -> str:
    return " ;\n; ".join(scalar_text(leaf) for _, leaf in leaves(value))


def _read(value: str | None, body: str, sources: Iterable[str] | None) -> Answer:
    found = find_citations(body, sources)
    known = {citation.value: citation.known for citation in found}
    citations = tuple(sorted(known))
    figures = figure_values(find_figures(body, found))
    if value is None and figures:
        value = "; ".join(figures) + "".join(f" [{source}]" for source in citations)
    checked = sources is not None and bool(known)
    unknown = [source for source in citations if checked and not known[source]]
    return Answer(
        value or normalize(body),
        figures=figures,
        citations=citations,
        stances=find_stances(body),
        citation_accuracy=1 - len(unknown) / len(known) if checked else None,
        details={"unknown_citations": unknown} if unknown else {},
    )


def _is_english_prose(text: str) -> bool:
    lower = fold_case(text)
    if _CODE_START.match(lower) or any(sign in text for sign in _CODE_SIGNS):
        return False
    vocabulary = set(words(lower))
    if not _ENGLISH.isdisjoint(vocabulary):
        return True
    return _FOREIGN.isdisjoint(vocabulary) and (
        text.isascii() or not any(letter.isalpha() and not letter.isascii() for letter in text)
    )
