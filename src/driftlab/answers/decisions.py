"""Finds the decision in an output, where the user's settings say that it is."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from driftlab.answers.final import find_finals
from driftlab.answers.json_text import field_of, leaves, parse_json, recover_json
from driftlab.answers.question import Question
from driftlab.answers.stances import NEGATIONS, find_stances, opposed, verdicts
from driftlab.answers.text import fold_case, unwrap, words
from driftlab.answers.typography import plain
from driftlab.hashing import canonical_json
from driftlab.reasoning import final_text
from driftlab.records import DecisionSettings, Output

_MARKER_WORD = r"\b(?:answer|decision|verdict|label|choice|option|classification|rating|score"
_MARKER_WORD += r"|recommendation|conclusion)[*_\"']*"
_MARKER = re.compile(
    rf"(?:{_MARKER_WORD}(?:\s*[:=]|\s+is\b:?)|\\boxed\{{(?:\\text\w*\{{)?)"
    r"[\s*_\"'`(\[]*(?:option )?\(?\Z",
    re.IGNORECASE,
)
_ANY_MARKER = re.compile(r"\b(?:answer|decision|verdict)[*_]*\s*:", re.IGNORECASE)
_SENTENCE_START = re.compile(r"(?:\A|[.!?]\s|\n)[\s*_#>\"'`(\[-]*\Z")
_CLAUSE_END = re.compile(r"[*_\"'`)\] \t]*(?:[.!,;:—–\r\n]|- |\Z)")
_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\n")
# What follows a label that is a question, one of several, or the name of a field that is false.
_UNSETTLED = re.compile(r"[*_\"')\]\s]*(?:\?|or\b|/ ?\D|[:=][*_\s]*(?:no|false)\b)", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:whether|if|unless|may|might|could|mistake|wrong|incorrect|tempting)\b", re.IGNORECASE
)
_REACH = 80  # characters looked at on each side of a label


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
    labels = _labels(tuple(choices))
    if whole := labels.fullmatch(text.strip()):
        return _named(whole, choices)
    if "{" in text and (parsed := recover_json(text)):
        values = (labels.fullmatch(str(leaf).strip()) for _, leaf in leaves(parsed.value))
        if (held := {_named(value, choices) for value in values if value}) or parse_json(
            unwrap(text)
        ):
            return held.pop() if len(held) == 1 else None
    if all(len(choice) == 1 and choice.isupper() for choice in choices):
        finals = find_finals(plain(text), Question(options={letter: letter for letter in choices}))
        if finals and finals[-1].kind == "choice":
            return finals[-1].text if finals[-1].text in choices else None
    return _choice_in_prose(text.strip(), choices)


def _choice_in_prose(text: str, choices: Sequence[str]) -> str | None:
    labels = _labels(tuple(choices))
    breaks = [end.start() for end in _SENTENCE_END.finditer(text.rstrip(" .!*_\"')"))]
    stated, final, mentioned = set[str | None](), None, set[str | None]()
    for match in labels.finditer(text):
        before = text[max(0, match.start() - _REACH) : match.start()]
        after = text[match.end() : match.end() + _REACH]
        if not _is_a_label(match[0], before, after):
            continue
        choice: str | None = _named(match, choices)
        listed = re.match(r"\W?(?:,| and) \W?", after)
        if _UNSETTLED.match(after) or (listed and labels.match(after, listed.end())):
            choice = None
        sentence = _SENTENCE_END.split(before)[-1]
        if _MARKER.search(before) and not _DOUBT.search(sentence):
            stated.add(choice)
            final = choice if "final" in fold_case(sentence) else None
        elif _SENTENCE_START.search(before) and _CLAUSE_END.match(after):
            stated.add(choice)
        elif not _negated(sentence):
            sentence += match[0] + _SENTENCE_END.split(after)[0]
            at_an_end = not breaks or not breaks[0] < match.start() < breaks[-1]
            mentioned.add(choice if at_an_end and _is_meant(match[0], sentence) else None)
    found = stated or (set() if _ANY_MARKER.search(text) else mentioned)
    return final or (found.pop() if len(found) == 1 else None)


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


def _named(match: re.Match[str], choices: Sequence[str]) -> str:
    return choices[int(str(match.lastgroup)[1:])]


def _is_a_label(written: str, before: str, after: str) -> bool:
    """Some labels are also ordinary words, such as "A" and "no", or parts of a figure."""
    if written.isdecimal():
        return not (
            re.search(r"(?:\d[.,]|/ ?|\bof |\bto )\Z", before) or re.match(r"[.,]\d", after)
        )
    in_a_phrase = re.match(r" +[^\W\d]", after) and not after.startswith((" because", " since"))
    if written.lower() in ("no", "a", "i"):
        return not in_a_phrase and (len(written) > 1 or _is_set_apart(before))
    return len(written) > 1 or _is_set_apart(before)


def _is_set_apart(before: str) -> bool:
    introduced = before.lower().endswith(("(", "option ", "choice "))
    return introduced or bool(_MARKER.search(before) or _SENTENCE_START.search(before))


def _is_meant(label: str, sentence: str) -> bool:
    ours, theirs = (verdicts(find_stances(text)) for text in (sentence, label))
    return not (_DOUBT.search(sentence) or opposed(ours, theirs, strict=False))


def _negated(before: str) -> bool:
    clause = " ".join(words(fold_case(before))).rpartition(".")[2].split()
    return not NEGATIONS.isdisjoint(clause)
