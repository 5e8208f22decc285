"""Finds the decision in an output, where the user's settings say that it is."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from driftlab.answers.final import find_finals
from driftlab.answers.json_text import field_of, leaves, parse_json, recover_json
from driftlab.answers.question import Question
from driftlab.answers.stances import NEGATIONS, find_stances, opposed, verdicts
from driftlab.answers.text import fold_case, words
from driftlab.answers.typography import plain
from driftlab.hashing import canonical_json
from driftlab.reasoning import final_text
from driftlab.records import DecisionSettings, Output

_MARKER = re.compile(
    r"(?:\b(?:answer|decision|verdict|label|choice|classification|recommendation|conclusion)"
    r"[*_\"']*(?:\s*[:=]|\s+is\b:?)|\\boxed\{(?:\\text\w*\{)?)[\s*_\"'`(\[]*(?:option )?\(?\Z",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?\n]")
_DECORATION = " \t\r*_#>\"'`()[].!:-"
_REACH = 60  # characters looked at on each side of a label
_NEGATION_REACH = 4  # words


def find_decision(output: Output, settings: DecisionSettings) -> str | None:
    """The field, then the pattern within it, then the choice within that. None if any is absent."""
    said: str | None = final_text(output.text)
    if settings.decision_field:
        said = _field(output, settings.decision_field)
    if said and settings.decision_pattern:
        said = _last_match(said, settings.decision_pattern)
    if said and settings.choices:
        said = find_choice(said, settings.choices)
    return said if said and said.strip() else None


def find_choice(text: str, choices: Sequence[str]) -> str | None:
    """The one label that `text` states. Where it could be read two ways, it states none."""
    by_name = {fold_case(choice).strip(): choice for choice in choices}
    if whole := by_name.get(fold_case(text).strip()):
        return whole
    if "{" in text and (parsed := recover_json(text)):
        values = (fold_case(str(leaf)).strip() for _, leaf in leaves(parsed.value))
        if len(held := {by_name[value] for value in values if value in by_name}) == 1:
            return held.pop()
    if all(len(choice) == 1 and choice.isupper() for choice in choices):
        finals = find_finals(plain(text), Question(options={letter: letter for letter in choices}))
        if finals and finals[-1].kind == "choice":
            return finals[-1].text if finals[-1].text in choices else None
    marked, alone, mentioned = [], [], set()
    for match in _labels(tuple(choices)).finditer(text):
        choice = choices[int(str(match.lastgroup)[1:])]
        before = text[max(0, match.start() - _REACH) : match.start()]
        after = text[match.end() : match.end() + _REACH]
        line = before.rpartition("\n")[2] + after.partition("\n")[0]
        if len(choice) == 1 and not _is_a_letter_choice(match[0], before, after):
            continue
        if _MARKER.search(before) and not re.match(r"\W*(?:or\b|/|\?)", after):
            marked.append(choice)
        elif not line.strip(_DECORATION):
            alone.append(choice)
        elif not _negated(before):
            sentence = _SENTENCE_END.split(before)[-1] + match[0] + _SENTENCE_END.split(after)[0]
            reversed_ = opposed(
                *(verdicts(find_stances(s)) for s in (sentence, choice)), strict=False
            )
            mentioned.add(None if reversed_ else choice)
    found = set(marked[-1:]) or set(alone) or mentioned
    return found.pop() if len(found) == 1 else None


def without_fields(value: Any, names: Sequence[str]) -> Any:
    """`value` less these fields. Dots lead into objects, and through each item of a list."""
    if isinstance(value, list):
        return [without_fields(item, names) for item in value]
    if not isinstance(value, dict) or not names:
        return value
    return {
        key: without_fields(
            item, [n.removeprefix(f"{key}.") for n in names if n.startswith(f"{key}.")]
        )
        for key, item in value.items()
        if key not in names
    }


def _field(output: Output, name: str) -> str | None:
    """From the reply's JSON or else, since tools also carry structured replies, its last call."""
    calls = (parse_json(action.arguments) for action in reversed(output.actions))
    for parsed in filter(None, (recover_json(output.text), *calls)):
        if (found := field_of(parsed.value, name)) is not None:
            return found if isinstance(found, str) else canonical_json(found)
    return None


def _last_match(text: str, pattern: str) -> str | None:
    if not (matches := list(re.finditer(pattern, text))):
        return None
    groups = matches[-1].groups() or (matches[-1][0],)
    found = " ".join(" ".join(filter(None, groups)).split())
    # The case of a word is no decision. That of a unit or a code may be.
    if not found.replace(" ", "").replace("_", "").isalpha():
        return found
    return found.upper() if len(found) == 1 else found.lower()


@lru_cache(maxsize=16)
def _labels(choices: tuple[str, ...]) -> re.Pattern[str]:
    """The longest first, so that "not approved" is found before "approved"."""

    def spellings(choice: str) -> str:
        plain = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_]+", choice.strip())))
        if len(choice) < 4 or not choice[-1].isalpha():
            return plain
        return f"{plain[:-1]}(?:y|ied|ies)" if choice[-1] in "yY" else f"{plain}(?:d|ed|s)?"

    longest_first = sorted(enumerate(choices), key=lambda item: -len(item[1]))
    either = "|".join(f"(?P<c{i}>{spellings(choice)})" for i, choice in longest_first)
    return re.compile(rf"(?<![^\W_])(?<!\w['’-])(?:{either})(?![^\W_]|['’-]\w)", re.IGNORECASE)


def _is_a_letter_choice(written: str, before: str, after: str) -> bool:
    """ "A" and "I" are also words, and a digit may be part of a figure."""
    if re.search(r"\d[.,]\Z", before) or re.match(r"[.,]\d", after):
        return False
    if not re.match(r" +[^\W\d]", after):
        return not written.islower() or before[-1:] == "(" or bool(_MARKER.search(before))
    is_word = written.islower() or (written in "AI" and not after.startswith((" because", " is")))
    return not is_word and bool(_MARKER.search(before) or after.startswith(" is"))


def _negated(before: str) -> bool:
    clause = " ".join(words(fold_case(before))).rpartition(".")[2].split()
    return not NEGATIONS.isdisjoint(clause[-_NEGATION_REACH:])
