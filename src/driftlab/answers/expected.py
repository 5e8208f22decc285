"""Checks a reply against a case's `expected`: correct, wrong, or undecided."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from driftlab.answers import units
from driftlab.answers.choices import find_pick, mentioned_options, whole_option
from driftlab.answers.conclusion import concluded_amounts
from driftlab.answers.figures import Figure, find_figures, lone_figure
from driftlab.answers.json_text import is_sentence, leaves, parse_json, recover_json
from driftlab.answers.locales import locale_readings
from driftlab.answers.markers import find_markers
from driftlab.answers.measures import names_a_key
from driftlab.answers.phrase import holds_phrase, states_phrase
from driftlab.answers.question import UNKNOWN, Question
from driftlab.answers.reading import read_answer
from driftlab.answers.rounding import same_amount
from driftlab.answers.text import normalize, unwrap
from driftlab.answers.tolerance import Tolerance
from driftlab.answers.typography import strip_markup
from driftlab.core.dotted_names import ROOT, child_path
from driftlab.core.hashing import canonical_json
from driftlab.core.phrases import scalar_text
from driftlab.core.reasoning import final_text
from driftlab.core.records import Answer

# Bare digits, as a postcode, a year or an account number has them. No tolerance applies to these.
_CODE = re.compile(r"\d{5,}|0\d+|(?:1[89]|20)\d\d")


class Mark(NamedTuple):
    """Whether a reply is correct, and whether a rule has proved that."""

    correct: bool | None  # None: undecided
    proven: bool = True  # if not, a judge may read the reply and overrule this


CORRECT, WRONG = Mark(True), Mark(False)
UNDECIDED, NOT_FOUND = Mark(None, proven=False), Mark(False, proven=False)
_BEST_FIRST = (CORRECT, UNDECIDED, NOT_FOUND, WRONG)


def with_correctness(
    answer: Answer, text: str, expected: Any, tolerance_pct: Tolerance, question: Question = UNKNOWN
) -> Answer:
    """Return `answer`, marked with whether its `text` meets `expected`, and whether exactly."""
    if expected is None:
        return answer
    mark = mark_reply(text, expected, tolerance_pct, question, answer)
    exact = mark == CORRECT and mark_reply(text, expected, None, question, answer) == CORRECT
    return with_mark(answer, mark, exact)


def with_mark(answer: Answer, mark: Mark, exact: bool) -> Answer:
    return replace(answer, correct=mark.correct, exact=exact, unproven=not mark.proven)


def mark_reply(
    text: str,
    expected: Any,
    tolerance_pct: Tolerance,
    question: Question = UNKNOWN,
    answer: Answer | None = None,
) -> Mark:
    """Whether a reply gives the expected JSON, option, number or phrase, or one of a list."""
    expected = parse_expected(expected)
    answer = answer or read_answer(text, question=question)
    if isinstance(expected, dict | list) or answer.kind == "json":
        if parsed := recover_json(text):
            return mark_json(parsed.value, expected, tolerance_pct, question)
        alternatives = expected if isinstance(expected, list) else ()
        return _best(
            mark_reply(text, each, tolerance_pct, question, answer) for each in alternatives
        )
    if answer.value is None:
        return WRONG
    wanted = strip_markup(scalar_text(expected))
    spellings = [wanted]
    if isinstance(expected, str):
        spellings = locale_readings(wanted, question.locale, european_prompt=question.is_european)
    replies = locale_readings(
        strip_markup(unwrap(final_text(text))),
        question.locale,
        european_prompt=question.is_european,
    )
    found = {
        _mark(reading, said, spelling, tolerance_pct, question)
        for reading, said in zip((answer, answer.other_reading or answer), replies, strict=False)
        for spelling in spellings
    }
    if replies[0].rstrip(".") == wanted:
        return CORRECT
    return UNDECIDED if len({mark.correct for mark in found}) > 1 else _best(found)


def parse_expected(expected: Any) -> Any:
    """Parse `expected` if it is a JSON object or array held as text, as in a CSV cell."""
    parsed = parse_json(expected) if isinstance(expected, str) else None
    return parsed.value if parsed and isinstance(parsed.value, dict | list) else expected


def mark_json(
    value: Any,
    expected: Any,
    tolerance_pct: Tolerance,
    question: Question = UNKNOWN,
    path: str = ROOT,
) -> Mark:
    """Mark a JSON value. An object needs the expected fields, and a list the expected items."""

    def mark(ours: Any, theirs: Any, field: str = path) -> Mark:
        return mark_json(ours, theirs, tolerance_pct, question, field)

    if isinstance(expected, dict):
        if not (isinstance(value, dict) and expected.keys() <= value.keys()):
            return WRONG
        return _worst(
            mark(value[key], item, child_path(path, key)) for key, item in expected.items()
        )
    if isinstance(expected, list):
        if not isinstance(value, list):
            return _best(mark(value, choice) for choice in expected)
        if len(value) != len(expected):
            return WRONG
        if path in question.unordered:
            return _mark_in_any_order(value, expected, mark)
        return _worst(map(mark, value, expected))
    wanted = scalar_text(expected).strip()
    if isinstance(value, dict | list):
        return WRONG if path != ROOT else _mark_among(value, expected, tolerance_pct, question)
    said = scalar_text(value)
    if _folded(said) == _folded(wanted):
        return CORRECT
    if not lone_figure(locale_readings(wanted, question.locale)[-1]):
        return UNDECIDED if is_sentence(value) and is_sentence(expected) else WRONG
    if names_a_key(path.rpartition(".")[2]):
        tolerance_pct = None
    locale = question.locale if isinstance(value, str) else None  # a JSON number has no locale
    if locale != question.locale and isinstance(expected, str):
        expected = locale_readings(wanted, question.locale)[0]
    field = Question(wants_number=True, years_are_amounts=True, locale=locale)
    return mark_reply(said, expected, tolerance_pct, field)


def _mark_in_any_order(
    items: list[Any], expected: list[Any], mark: Callable[[Any, Any], Mark]
) -> Mark:
    """Give each expected item the best of the reply's items that no other has taken."""
    if any(isinstance(item, list) for item in expected):  # inner lists keep their order
        return Mark(sorted(map(canonical_json, items)) == sorted(map(canonical_json, expected)))
    equal = Counter(map(canonical_json, items)) & Counter(map(canonical_json, expected))

    def unmatched(side: list[Any]) -> Iterator[Any]:
        seen = Counter[str]()
        for item in side:
            seen[text := canonical_json(item)] += 1
            if seen[text] > equal[text]:
                yield item

    left, marks = list(unmatched(items)), []
    for wanted in unmatched(expected):
        best, place = WRONG, 0
        for at, item in enumerate(left):
            if (found := _best([best, mark(item, wanted)])) != best:
                best, place = found, at
            if best == CORRECT:
                break
        if best == WRONG:
            return WRONG
        marks.append(best)
        del left[place]
    return _worst(marks)


def _mark_among(value: Any, expected: Any, tolerance_pct: Tolerance, question: Question) -> Mark:
    """Mark a JSON reply against one expected value. No other value may rival the match."""
    scalars = [leaf for _, leaf in leaves(value) if not isinstance(leaf, dict | list)]
    marks = [mark_reply(scalar_text(leaf), expected, tolerance_pct, question) for leaf in scalars]
    meeting, others = (
        {_kind(leaf) for leaf, mark in zip(scalars, marks, strict=True) if (mark == CORRECT) == met}
        for met in (True, False)
    )
    if meeting == {"sentence"}:  # it may only be the reason for an answer in another field
        return UNDECIDED if others - {"null"} else CORRECT
    return UNDECIDED if (meeting - {"sentence"}) & others else _best(marks)


def _kind(leaf: Any) -> str:
    if leaf is None or isinstance(leaf, bool):
        return "null" if leaf is None else "boolean"
    return (
        "number" if lone_figure(scalar_text(leaf)) else "sentence" if is_sentence(leaf) else "label"
    )


def _mark(
    answer: Answer, said: str, wanted: str, tolerance_pct: Tolerance, question: Question
) -> Mark:
    assert answer.value is not None
    option = whole_option(wanted, question) or (question.options and find_pick(wanted, question))
    if answer.kind == "choice":
        if option:
            return Mark(answer.value == option)
        said = question.options.get(answer.value, said)  # the option's text may be what is expected
        answer = read_answer(said, question=replace(question, options={}, lettered=True))
    elif option and not (answer.kind == "number" and lone_figure(wanted)):
        own = question.options.get(option, option if len(option) > 1 else "")
        mentioned = mentioned_options(said, question)
        if own and len(own) > 5 and mentioned == {option} and states_phrase(said, own, question):
            return CORRECT if question.lettered else UNDECIDED
        return UNDECIDED if option in mentioned or "," in option else NOT_FOUND
    if (target := lone_figure(wanted)) and target.number is not None:
        is_code = _CODE.fullmatch(wanted)
        return _mark_number(answer, said, target, is_code is not None, tolerance_pct, question)
    if states_phrase(str(answer.value) if answer.kind == "marked" else said, wanted, question):
        return CORRECT
    return UNDECIDED if holds_phrase(said, wanted) else NOT_FOUND


def _mark_number(
    answer: Answer,
    said: str,
    target: Figure,
    is_code: bool,
    tolerance_pct: Tolerance,
    question: Question,
) -> Mark:
    def meets(figure: Figure, written: str) -> bool | None:
        between_codes = is_code and written.isdecimal()
        allowed = None if between_codes else tolerance_pct
        return same_amount(figure, target, question, allowed, b_expected=True)

    figures = find_figures(said)
    amounts = answer.amounts or concluded_amounts(said, figures, (), question)
    concluded = lone_figure(amounts[0]) if len(amounts) == 1 else None
    is_mentioned = any(meets(f, said[f.start : f.end]) is not False for f in figures)
    if concluded is None and target.kind == "year" and holds_phrase(said, target.value):
        is_only_date = (
            not amounts and len({figure.value for figure in figures if figure.kind == "date"}) == 1
        )
        return (
            CORRECT if is_only_date and states_phrase(said, target.value, question) else UNDECIDED
        )
    if concluded is None:
        return UNDECIDED if is_mentioned else NOT_FOUND
    if (found_equal := meets(concluded, amounts[0])) is not False:
        # A bare 30 may be the 30 days that are expected, and "30 branches" is not.
        has_a_unit = target.kind not in ("number", "year", "%", *units.CURRENCIES, concluded.kind)
        counts_else = has_a_unit and re.search(rf"{re.escape(amounts[0])} [a-z]+\W*\Z", said)
        return CORRECT if found_equal and not counts_else else UNDECIDED
    # Words may give the sign, as in "fell 2%", and brackets may be a minus or an aside.
    assert concluded.number is not None
    is_among_words = re.search(rf"(?<! is)(?<=[^\W\d]) {re.escape(amounts[0])}", said) is not None
    opposite = concluded._replace(number=-concluded.number)
    if is_among_words and amounts[0][0] not in "-−–" and meets(opposite, amounts[0]):
        return UNDECIDED
    opening = lone_figure(answer.opening_amount or "")
    if opening and meets(opening, str(answer.opening_amount)) is not False:
        return UNDECIDED
    return NOT_FOUND if is_mentioned and not find_markers(said) else WRONG


def _best(marks: Iterable[Mark]) -> Mark:
    return min(marks, key=_BEST_FIRST.index, default=WRONG)


def _worst(marks: Iterable[Mark]) -> Mark:
    return max(marks, key=_BEST_FIRST.index, default=CORRECT)


def _folded(text: str) -> str:
    return normalize(text).replace("’", "'").casefold().rstrip(".")
