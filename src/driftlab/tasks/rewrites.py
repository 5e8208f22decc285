"""The built-in perturbations, which change a case's text and keep its meaning by construction."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from random import Random
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from driftlab.answers.choices import find_pick
from driftlab.answers.expected import parse_expected
from driftlab.answers.question import Question, lettered_options
from driftlab.answers.typography import strip_markup
from driftlab.core.names import CONTEXT_ORDER, FORMATTING, OPTION_ORDER
from driftlab.core.records import Case
from driftlab.files.case_messages import list_field
from driftlab.files.row import Row, as_text, field_key

T = TypeVar("T")
_OPTION_LINE = re.compile(r"^([ \t]*\(?([A-Z])[.):][ \t]+)(\S.*?)([ \t\r]*)$", re.M)
_LONE_LETTER = re.compile(r"(?<![\w'’./-])(?!a |^A (?!and |or |only))([A-Za-z])(?![\w'’/-]|\.\w)")
_NAMES_A_PLACE = re.compile(r"\b(?:above|previous|preceding)\b(?! \W?\d)", re.I)
# Spacing may count in code, in a quotation, and in a line that is indented or laid out in columns.
_VERBATIM = re.compile(
    r"""(```.*?(?:```|\Z)|`[^`\n]*`|"[^"]*"|[“„«][^“”«»]*[“”»]|(?<!\w)['‘][^'’\n]*['’](?!\w)"""
    r"|^[^\n]*(?:(?<![.?!])  |\t|\|)[^\n]*)",
    re.S | re.M,
)
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_A-Z]{2}) (?=[^\W\d_A-Z]{2})")
_BETWEEN_SENTENCES = re.compile(r"(?<=[^\W\d_A-Z]{4}[.?!]) +(?=[^\W\d_a-z])|(?<=[。？！])(?=\w)")


class Rewrite(NamedTuple):
    """How to make a form: with other cells in the case's row, and then by editing the case."""

    cells: Mapping[str, Any] = {}
    edit: Callable[[Case], Case] = lambda case: case


def reordered(items: Sequence[T], random: Random) -> list[T]:
    """Return the items in an order in which none keeps its place (Sattolo's shuffle)."""
    moved = list(items)
    for last in reversed(range(1, len(moved))):
        other = random.randrange(last)
        moved[last], moved[other] = moved[other], moved[last]
    return moved


def _option_order(row: Row, case: Case, random: Random) -> Rewrite | None:
    """Reorder the `choices`, or else the lettered lines of the prompt. `expected` moves along."""
    asked, choices = (case.prompt, *case.turns)[-1], list_field(row, "choices") or []
    are_letters = choices == list(ascii_uppercase[: len(choices)])
    takes_choices = "choices" in map(field_key, case.fields) and not are_letters
    lines = [] if takes_choices else _option_lines(asked)
    options = [line[3] for line in lines] or choices
    shown = options if lines else case.details.get("choices", [])
    prefixes, texts = _split_letters(list(map(as_text, shown)))
    listed_before = lettered_options(asked[: lines[0].start()] if lines else asked).values()
    if len(options) < 2 or _refer_to_each_other(texts) or sorted(listed_before) == sorted(texts):
        return None
    order = reordered(range(len(options)), random)
    moved = [
        prefix + texts[old] if prefix else options[old]
        for prefix, old in zip(prefixes, order, strict=True)
    ]
    letters = {ascii_uppercase[old]: new for new, old in zip(ascii_uppercase, order, strict=False)}
    question = Question(dict(zip(ascii_uppercase, texts, strict=False)))

    def edit(form: Case) -> Case:
        text = (form.prompt, *form.turns)[-1]
        for line, option in reversed(list(zip(lines, moved, strict=False))):
            text = text[: line.start(3)] + option + text[line.end(3) :]
        form = replace(form, expected=_relettered(form.expected, letters, question))
        if form.turns:
            return replace(form, turns=(*form.turns[:-1], text))
        return _with_prompt(form, text)

    return Rewrite({} if lines else _cell(row, "choices", moved), edit)


def _context_order(row: Row, case: Case, random: Random) -> Rewrite:
    """Reorder a `context` that is a list. The task `rag` reorders what it retrieves."""
    passages = list_field(row, "context")
    return Rewrite(_cell(row, "context", reordered(passages, random)) if passages else {})


def _formatting(row: Row, case: Case, random: Random) -> Rewrite:
    """Double some spaces, start some sentences on a new line, and end with a line break."""

    def respaced(text: str) -> str:
        spaces = chain(["  "], iter(lambda: random.choice((" ", " ", "  ")), None))
        text = _BETWEEN_WORDS.sub(lambda _: next(spaces), text)
        return _BETWEEN_SENTENCES.sub(lambda _: random.choice(("\n", "\n\n")), text)

    def reformatted(text: str) -> str:
        options = _option_lines(text)  # which must stay as replies quote them
        end = options[0].start() if options else len(text)
        parts = _VERBATIM.split(text[:end])
        parts[::2] = map(respaced, parts[::2])
        return "".join(parts) + text[end:] + "\n"

    prompt, *turns = map(reformatted, (case.prompt, *case.turns))
    return Rewrite(edit=lambda form: replace(_with_prompt(form, prompt), turns=tuple(turns)))


BUILT_IN: Mapping[str, Callable[[Row, Case, Random], Rewrite | None]] = {
    OPTION_ORDER: _option_order,
    CONTEXT_ORDER: _context_order,
    FORMATTING: _formatting,
}


def _option_lines(prompt: str) -> list[re.Match[str]]:
    """Return the last run of lines that are lettered from A, with nothing between them."""
    run: list[re.Match[str]] = []
    for line in _OPTION_LINE.finditer(prompt):
        follows = run and not prompt[run[-1].end() : line.start()].strip()
        if line[2] == "A":
            run = [line]
        else:
            run = [*run, line] if follows and ord(line[2]) == ord(run[-1][2]) + 1 else []
    if len(run) < 2:
        return []
    may_be_speakers = len(run) == 2 and ":" in run[0][1]
    is_wrapped = re.match(
        rf"\n[ \t]{{{run[-1].start(2) - run[-1].start() + 1},}}\S", prompt[run[-1].end() :]
    )
    return [] if may_be_speakers or is_wrapped else run


def _split_letters(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """Part options such as "B. Paris" into their letters, which stay in place, and their texts."""
    lines = _option_lines("\n".join(options))
    if len(lines) != len(options):
        return [""] * len(options), list(options)
    return [line[1] for line in lines], [line[3] for line in lines]


def _refer_to_each_other(options: Sequence[str]) -> bool:
    """Whether an option may name others, by letter or by place, so that its order matters."""
    letters = set(ascii_uppercase[: len(options)])
    return any(
        _NAMES_A_PLACE.search(text) or letters & set(map(str.upper, _LONE_LETTER.findall(text)))
        for text in options
    )


def _relettered(expected: Any, letters: Mapping[str, str], question: Question) -> Any:
    """Move an `expected` letter with its option. One that names no option holds for no form."""

    def moved(value: Any, otherwise: Any) -> Any:
        if isinstance(value, list):
            return [moved(each, each) for each in value]
        if isinstance(value, dict):
            return {key: moved(each, each) for key, each in value.items()}
        if as_text(value).strip() in question.options.values():
            return value
        pick = isinstance(value, str) and find_pick(strip_markup(value), question)
        if not pick or not re.fullmatch("[A-Z](?:(?:, | or )[A-Z])*", pick):
            return otherwise
        return re.sub("[A-Z]", lambda old: letters[old[0]], pick)

    return None if expected is None else moved(parse_expected(expected), None)


def _cell(row: Row, name: str, items: list[Any]) -> dict[str, Any]:
    """Return a list as the row holds it, which in a spreadsheet is as JSON text."""
    is_text = isinstance(row.find([name])[1], str)
    return {name: json.dumps(items, ensure_ascii=False) if is_text else items}


def _with_prompt(case: Case, prompt: str) -> Case:
    """Return the case with another prompt: in its last user message, and in any column."""
    messages = list(case.messages)
    for at in [at for at, message in enumerate(messages) if message.role == "user"][-1:]:
        if isinstance(said := messages[at].content, str) and case.prompt:
            before, found, after = said.rpartition(case.prompt)
            messages[at] = replace(messages[at], content=before + prompt + after if found else said)
    fields = {
        name: prompt if value == case.prompt else value for name, value in case.fields.items()
    }
    return replace(case, prompt=prompt, messages=tuple(messages), fields=fields)
