"""What a case says about the answer that it wants: its options, or a number and its unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from string import ascii_uppercase

from driftlab.answers import units
from driftlab.answers.figures import Figure, find_figures, is_time, lone_figure
from driftlab.answers.language import is_english, is_european
from driftlab.answers.locales import locale_readings
from driftlab.answers.text import sentences
from driftlab.answers.typography import strip_markup
from driftlab.core.phrases import scalar_text
from driftlab.core.records import Case, ReaderSettings

# A long prompt is mostly material. Its question stands at one end.
_ENDS = 600  # characters
_LETTERED = re.compile(r"(?<!\S)(?:\(([A-Z])\)|([A-Z])[.):])\s")
_BULLETED = re.compile(r"(?:options|choices):\s*\n((?: ?[-*•] [^\n]+(?:\n|\Z)){2,26})", re.I)
_EITHER = re.compile(
    r"\b(?:answer|reply|respond|say|one word)\b[^.?!\n]{0,30}?"
    r"""["']?\b(\w+)["']?(?: or |/)["']?(\w+)["']?(?: only)?(?:[.):\n]|\Z)""",
    re.I,
)
TRUTH_PAIRS = (("Yes", "No"), ("True", "False"))
_SCALE = re.compile(
    r"(?:\bin|\bunits of|\b(?:usd|eur|gbp)|[$€£]) ?(?:(?:[a-z]{3}|[$€£]|us\$) )?"
    r"(thousand|million|billion|trillion)s?\b",
    re.I,
)
_CURRENCY = re.compile(r"\b(?:usd|eur|gbp)\b|[$€£](?! ?\d)", re.I)
_DECIMALS = re.compile(r"\b(\d|one|two|three|four|five|six)[ -]decimal", re.I)


@dataclass(frozen=True)
class Question:
    options: Mapping[str, str] = field(default_factory=dict)  # each option's text, by letter
    lettered: bool = True  # whether an option goes by its letter, or else by its text
    wants_number: bool = False
    years_are_amounts: bool = False  # because the expected number looks like a year
    unit: str = ""  # of the expected number: a figure's kind, or "ratio" for a bare decimal
    figures: frozenset[str] = frozenset()  # the values in the prompt, which a reply may repeat
    scale: int = 0  # the power of ten that the prompt asks for, as in "in USD millions"
    currencies: frozenset[str] = frozenset()  # those named with that scale
    decimals: int | None = None  # the decimal places that the prompt asks for
    locale: str | None = None
    english_words: frozenset[str] = frozenset()  # the prompt's words, if it is English
    is_european: bool = False
    unordered: tuple[str, ...] = ()  # the paths of the JSON lists whose order does not count


UNKNOWN = Question()


def question_of(case: Case, settings: ReaderSettings) -> Question:
    given = case.details.get("choices")
    choices = tuple(map(scalar_text, given)) if isinstance(given, list | tuple) else ()
    choices = choices if all(map(str.strip, choices)) else ()
    alternatives = case.expected if isinstance(case.expected, list) else [case.expected]
    expected = tuple(scalar_text(each) for each in alternatives if each is not None)
    prompt = (case.prompt, *case.turns)[-1]
    prompt = re.sub("  +", " ", prompt) if case.form else prompt  # as `formatting` adds spaces
    question = _question(prompt, expected, choices, settings.answer_mode, settings.locale)
    unordered = settings.decisions.unordered
    return replace(question, unordered=unordered) if unordered else question


@lru_cache(maxsize=256)
def _question(
    prompt: str, expected: tuple[str, ...], choices: tuple[str, ...], mode: str, locale: str | None
) -> Question:
    ends = strip_markup(
        prompt if len(prompt) <= 2 * _ENDS else f"{prompt[:_ENDS]}\n{prompt[-_ENDS:]}"
    )
    spelled = [locale_readings(strip_markup(each), locale)[-1] for each in expected]
    numbers = [
        (figure, text)
        for text in spelled
        if (figure := lone_figure(text)) and figure.number is not None
    ]
    lettered = lettered_options(strip_markup(prompt[-8 * _ENDS :]))
    labels = () if lettered else choices or _labels(ends, spelled[0] if spelled else "")
    # An instruction follows the material, so of several scales the last one named is the one asked.
    scaled = next((s for s in reversed(sentences(prompt)) if _SCALE.search(s)), "")
    scale = units.SCALES[_SCALE.findall(scaled)[-1].lower()] if scaled else 0
    places = _DECIMALS.search(ends)
    return Question(
        options=lettered or dict(zip(ascii_uppercase, labels, strict=False)),
        lettered=not labels,
        wants_number=mode == "number" or (mode == "auto" and 0 < len(numbers) == len(expected)),
        years_are_amounts=any(is_time(*each) for each in numbers),
        unit=_unit(numbers[0][0], scale) if len(numbers) == 1 else "",
        figures=frozenset(each.value for each in find_figures(locale_readings(ends, locale)[0])),
        scale=scale,
        currencies=frozenset(units.CURRENCY_SIGNS[c.lower()] for c in _CURRENCY.findall(scaled)),
        decimals=int(units.NUMBER_WORDS.get(places[1].lower(), places[1])) if places else None,
        locale=locale,
        english_words=frozenset(re.findall(r"\w+", ends.lower()) if is_english(ends) else ()),
        is_european=is_european(ends),
    )


def _unit(expected: Figure, scale: int) -> str:
    assert expected.number is not None
    kind = "number" if expected.kind == "year" and scale else expected.kind
    is_a_ratio = kind == "number" and not scale and expected.number != int(expected.number)
    return "ratio" if is_a_ratio and not expected.scale else kind


def lettered_options(prompt: str) -> dict[str, str]:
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
    for pair in TRUTH_PAIRS:
        asked = any(joint.join(pair).lower() in lower for joint in (" or ", "/"))
        if asked or expected.rstrip(".").capitalize() in pair:
            return pair
    either = _EITHER.search(prompt)
    return either.groups() if either else ()
