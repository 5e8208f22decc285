"""What a case says about the answer that it wants: its options, its kind and its unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase

from driftlab.answers import units
from driftlab.answers.echo import subject_of
from driftlab.answers.figures import find_figures, is_time, lone_figure
from driftlab.answers.stances import find_stances
from driftlab.answers.text import sentences
from driftlab.answers.typography import plain
from driftlab.phrases import scalar_text
from driftlab.records import Case

# A long prompt is mostly material. Its question stands at one end.
_ENDS = 600  # characters
_LETTERED = re.compile(r"(?<!\S)(?:\(([A-Z])\)|([A-Z])[.):])\s")
_BULLETED = re.compile(r"(?:options|choices):\s*\n((?: ?[-*•] [^\n]+(?:\n|\Z)){2,26})", re.I)
_EITHER = re.compile(
    r"\b(?:answer|reply|respond|say|one word)\b[^.?!\n]{0,30}?"
    r"""["']?\b(\w+)["']?(?: or |/)["']?(\w+)["']?(?: only)?(?:[.):\n]|\Z)""",
    re.I,
)
_PAIRS = (("Yes", "No"), ("True", "False"))
_SCALE = re.compile(
    r"(?:\bin|\bunits of|\b(?:usd|eur|gbp)|[$€£]) ?(?:(?:[a-z]{3}|[$€£]|us\$) )?"
    r"(thousand|million|billion|trillion)s?\b",
    re.I,
)
_ASKS = re.compile(
    r"\?|\b(?:what|how|answer|give|express|state|report|respond|calculate|compute|provide)\b", re.I
)
_HEADS_A_TABLE = re.compile(r"\(|\b(?:figures|amounts|dollars|except)\b|\A\W*(?:in\b|[$€£])", re.I)
_CURRENCY = re.compile(r"\b(?:usd|eur|gbp)\b|[$€£](?! ?\d)", re.I)
_GROWTH = re.compile(r"\b(?:grow(?:th)?|cagr|increase|change in|percent(?:age)? change)\b", re.I)
_PROFIT = re.compile(r"\b(?:income|profit|earnings|eps)\b", re.I)
_ANOTHER_YEAR = re.compile(
    r"\b(?:(?:next|prior|previous|following)[ -]year|year (?:after|before))\b[^.?\n]{0,60}\?", re.I
)
_QUALIFIES = re.compile(r"\b(?:per|each|m(?:ax|in)imum|limit|at (?:most|least)|up to)\b", re.I)
_ROUNDS = re.compile(r"\bround(?:ed|ing)?\b|\bnearest\b", re.I)
_DECIMALS = re.compile(r"\b(\d|one|two|three|four|five|six)[ -]decimal", re.I)
_MORE = re.compile(r"\band (?:what|how much|how many|give|state)\b|\bif (?:so|yes)\b", re.I)
_MANY = re.compile(r"\ball that apply\b|\b(?:select|choose|pick) (?:all|two|three)\b", re.I)
_WHEN = re.compile(r"\bwhen\b|\b(?:what|which) (?:\w+ )?(?:year|date|day|month|quarter)\b", re.I)
_WHICH_IS_MORE = re.compile(
    r"\b(?:which|who)\b[^?\n]{0,40}? (?:is|was|are|were) ([a-z]+er|(?:more|less) [a-z]+)[,:?]", re.I
)
_SEVERAL = re.compile(
    r"\?[^?]*\?|\band (?:what|how|why|which|who|when)\b|\b(?:for|mark) each\b", re.I
)


@dataclass(frozen=True)
class Question:
    options: Mapping[str, str] = field(default_factory=dict)  # each option's text, by letter
    lettered: bool = True  # whether an option goes by its letter, or else by its text
    figures: frozenset[str] = frozenset()  # the values that a reply may merely repeat
    years: frozenset[str] = frozenset()  # that it asks about
    scales: frozenset[int] = frozenset()  # asked for, as powers of ten: "in USD millions"
    currencies: frozenset[str] = frozenset()  # named with the scale
    money: str = ""  # the currency of its amounts, if they all have the same
    subject: tuple[str, ...] = ()  # the words of X in "What is X?"
    comparative: str = ""  # "larger" in "Which is larger, X or Y?"
    wants_number: bool = False
    wants_time: bool = False
    wants_percent: bool = False
    wants_growth: bool = False  # so a fall is negative
    wants_profit: bool = False  # so a loss is
    decimals: int | None = None  # the fewest places to round to, if it asks for rounding
    wants_more: bool = False  # than a choice: "Yes or no, and how much?"
    qualifies: bool = False  # it names a bound or a basis, so a reply need not: "per ticket"
    picks_many: bool = False
    several: bool = False  # it asks more than one thing, so no one sentence answers it


UNKNOWN = Question()


def question_of(case: Case) -> Question:
    given = case.details.get("choices")
    choices = tuple(map(scalar_text, given)) if isinstance(given, list | tuple) else ()
    scalar = isinstance(case.expected, str | int | float)
    return _question(
        (case.prompt, *case.turns)[-1], scalar_text(case.expected) if scalar else "", choices
    )


@lru_cache(maxsize=256)
def _question(prompt: str, expected: str, choices: tuple[str, ...]) -> Question:
    ends = prompt if len(prompt) <= 2 * _ENDS else f"{prompt[:_ENDS]}\n{prompt[-_ENDS:]}"
    ends, expected = plain(ends), plain(expected)
    lettered = _lettered(plain(prompt[-8 * _ENDS :]))
    labels = () if lettered else choices or _labels(ends, expected)
    figure = lone_figure(expected)
    wants_time = bool(figure and is_time(figure, expected))
    scaled = _scale_wanted(ends) or _scale_wanted(prompt)
    given = find_figures(ends)
    years = [each.value for each in given if each.kind == "year"]
    money = {each.kind for each in given if each.kind in units.CURRENCIES}
    return Question(
        options=lettered or dict(zip(ascii_uppercase, labels, strict=False)),
        lettered=not labels,
        figures=frozenset(each.value for each in given),
        years=frozenset(() if _ANOTHER_YEAR.search(ends) else years),
        qualifies=bool(_QUALIFIES.search(ends)),
        scales=scales_in(scaled),
        currencies=frozenset(units.CURRENCY_SIGNS[c.lower()] for c in _CURRENCY.findall(scaled)),
        money=money.pop() if len(money) == 1 else "",
        subject=subject_of(ends),
        comparative=compared[1].lower() if (compared := _WHICH_IS_MORE.search(ends)) else "",
        wants_number=figure is not None and not wants_time,
        wants_time=wants_time or bool(_WHEN.search(ends)),
        wants_percent="%" in ends or "percent" in ends.lower(),
        wants_growth=bool(_GROWTH.search(ends)) and "down" not in find_stances(ends),
        wants_profit=bool(_PROFIT.search(ends)) and "loss" not in find_stances(ends),
        decimals=_decimals(ends),
        wants_more=bool(_MORE.search(ends)),
        picks_many=bool(_MANY.search(ends)),
        several=figure is None and bool(_SEVERAL.search(ends)),
    )


def scales_in(text: str) -> frozenset[int]:
    """The powers of ten that it names apart from any figure, as in "in millions"."""
    return frozenset(units.SCALES[word.lower()] for word in _SCALE.findall(text))


def _scale_wanted(prompt: str) -> str:
    """The sentences that ask for a scale. Failing those, the ones that give a table's."""
    if not _SCALE.search(prompt):
        return ""
    naming = [sentence for sentence in sentences(prompt) if _SCALE.search(sentence)]
    return "\n".join(list(filter(_ASKS.search, naming)) or filter(_HEADS_A_TABLE.search, naming))


def _decimals(prompt: str) -> int | None:
    if places := _DECIMALS.search(prompt):
        return int(units.NUMBER_WORDS.get(places[1].lower(), places[1]))
    return 0 if _ROUNDS.search(prompt) else None


def _lettered(prompt: str) -> dict[str, str]:
    """The last run of options that counts up from A, since worked examples come before it."""
    run: list[re.Match[str]] = []
    best: list[re.Match[str]] = []
    for mark in _LETTERED.finditer(prompt):
        place = ascii_uppercase.index(mark[1] or mark[2])
        mentioned = prompt[max(0, mark.start() - 2) : mark.start() - 1].isalpha() and (
            len(run) > 1 and prompt[mark.start() - 1] == " "
        )
        if place == len(run):
            run.append(mark)
        elif place == 0 and not mentioned:  # "(C) Neither (A) nor (B)" starts no new run
            run = [mark]
        if len(run) > 1:
            best = run
    stops = [mark.start() for mark in best[1:]] + [len(prompt)]
    options = {
        mark[1] or mark[2]: prompt[mark.end() : stop].partition("\n")[0].strip(" .,;")
        for mark, stop in zip(best, stops, strict=False)
    }
    are_parts_of_a_question = options and all(text.endswith("?") for text in options.values())
    return {} if are_parts_of_a_question else options


def _labels(prompt: str, expected: str) -> Sequence[str]:
    if lists := _BULLETED.findall(prompt):
        return [line.strip()[2:].strip() for line in lists[-1].splitlines()]
    lower = prompt.lower()
    for pair in _PAIRS:
        asked = any(joint.join(pair).lower() in lower for joint in (" or ", "/"))
        if asked or expected.rstrip(".").capitalize() in pair:
            return pair
    either = _EITHER.search(prompt)
    return either.groups() if either else ()
