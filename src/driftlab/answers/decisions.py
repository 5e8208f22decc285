"""Finds the decision in an output, where the user's settings say that it is."""

import re
from collections.abc import Sequence
from typing import Any

from driftlab.answers.choices import as_label, find_pick
from driftlab.answers.json_edits import with_sorted_lists
from driftlab.answers.json_text import is_finite, leaves, parse_json, recover_json
from driftlab.answers.question import Question
from driftlab.answers.text import unwrap, without_courtesies
from driftlab.answers.typography import strip_markup
from driftlab.core.dotted_names import field_of
from driftlab.core.hashing import canonical_json
from driftlab.core.reasoning import final_text
from driftlab.core.records import DecisionSettings, Output


def find_decision(output: Output, settings: DecisionSettings) -> str | None:
    """Apply the field, the pattern and the choices in turn. None if one finds nothing."""
    said: str | None = final_text(output.text)
    if settings.decision_field:
        found = find_field(output, settings.decision_field, settings.unordered or ())
        said = found if isinstance(found, str | None) else canonical_json(found)
    if said and settings.decision_pattern:
        said = _last_match(said, settings.decision_pattern)
    if said and settings.choices:
        said = find_choice(said, settings.choices)
    return said if said and said.strip() else None


def find_choice(text: str, choices: Sequence[str]) -> str | None:
    """The one label that `text` states. Where it could be read two ways, it states none."""
    if whole := as_label(text, choices):
        return whole
    if "{" in text and (parsed := recover_json(text)):
        held = {as_label(str(leaf), choices) for _, leaf in leaves(parsed.value)} - {None}
        if held or parse_json(unwrap(text)):
            return held.pop() if len(held) == 1 else None
    if all(len(choice) == 1 and choice.isupper() for choice in choices):
        question = Question(options=dict.fromkeys(choices, ""))
    else:
        question = Question(
            options={f"#{n}": label for n, label in enumerate(choices)}, lettered=False
        )
    picked = find_pick(without_courtesies(strip_markup(text)), question)
    return picked if picked in choices else None


def _last_match(text: str, pattern: str) -> str | None:
    if not (matches := list(re.finditer(pattern, text))):
        return None
    groups = matches[-1].groups() or (matches[-1][0],)
    found = " ".join(" ".join(filter(None, groups)).split())
    # The case of a word is no decision. That of a unit or a code may be.
    if not found.replace(" ", "").replace("_", "").isalpha():
        return found
    return found.upper() if len(found) == 1 else found.lower()


def find_field(output: Output, name: str, unordered: Sequence[str] = ()) -> Any:
    """Find a field in the reply's JSON, or else in the arguments of its last tool call."""
    calls = (parse_json(action.arguments) for action in reversed(output.actions))
    for parsed in filter(None, (recover_json(output.text), *calls)):
        if (found := field_of(with_sorted_lists(parsed.value, unordered), name)) is not None:
            return found if is_finite(found) else None
    return None
