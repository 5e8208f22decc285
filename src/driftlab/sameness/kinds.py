"""What kind of difference lies between two outputs, and so which difference is the worst."""

from operator import or_
from typing import get_args

from driftlab.answers.stances import turned_round, verdicts
from driftlab.answers.text import normalize
from driftlab.counting.shapes import Kind
from driftlab.records import Answer, Variant
from driftlab.sameness.answers import turn_figures, turns_clash
from driftlab.sameness.levels import ANSWER, DECISION, Context, normalized

KINDS: tuple[Kind, ...] = get_args(Kind)
KIND_NAMES = {
    "format": "white space or format",
    "wording": "wording",
    "action": "the tools called",
    "citation": "a citation",
    "answer": "the answer",
    "figure": "a figure",
    "empty": "an empty reply",
    "decision": "the decision",
}

_BRIEF = 120  # characters


def difference_kind(a: Variant, b: Variant, context: Context) -> Kind:
    first, second = a.answer, b.answer
    decided = first.decides or second.decides or a.writes or b.writes or a.could_write
    one_decides = DECISION.key(a, context) or DECISION.key(b, context)
    if decided and one_decides and not DECISION.same(a, b, context):
        return "decision"
    same = ANSWER.same(a, b, context)
    acts_alike = (a.output.actions, a.output.failed, a.output.breaks) == (
        b.output.actions,
        b.output.failed,
        b.output.breaks,
    )
    unread = first.value is None and second.value is None
    if (same or unread) and normalized(a.output) == normalized(b.output):
        return "format"
    # Where the user says where the decision is, no other word counts as one.
    if not same and not a.declared and _reverses(first, second):
        return "decision"
    if not same and (first.figures != second.figures or first.result != second.result):
        return "figure"
    if not same and turns_clash(a, b):
        return "figure" if turn_figures(a) != turn_figures(b) else "answer"
    if first.citations != second.citations:
        return "citation"
    if not same and not a.declared and _says_something_else(a, b):
        return "answer"
    if not acts_alike:
        return "action"
    if same and first.result is None and _letters(a.output.shown) == _letters(b.output.shown):
        return "format"
    return "wording"


def _reverses(a: Answer, b: Answer) -> bool:
    """Opposite verdicts, or opposite directions around the same figures or in a short reply.

    Long free prose says "higher" and "lower" of many things, so there it is only wording.
    """
    brief = max(len(a.value or ""), len(b.value or "")) <= _BRIEF
    if brief or (a.figures and a.figures == b.figures):
        return turned_round(a.stances, b.stances)
    return turned_round(verdicts(a.stances), verdicts(b.stances))


def _says_something_else(a: Variant, b: Variant) -> bool:
    """Another conclusion, other names around equal figures, or code with other blocks."""
    first, second = a.answer, b.answer
    if first.value is None or second.value is None or a.writes != b.writes:
        return False
    if first.value == second.value or a.text.split() == b.text.split():
        return True
    stated = states_a_conclusion(a), states_a_conclusion(b)
    one_word = " " not in first.value, " " not in second.value  # so it is its own conclusion
    return any(stated) and all(map(or_, stated, one_word))


def states_a_conclusion(variant: Variant) -> bool:
    """Whether the answer is a part that was picked out of the text, and so may be misread."""
    value = variant.answer.value
    if not value or variant.answer.result or value.startswith(("{", "[")):
        return False
    return len(value) <= _BRIEF and _letters(value) != _letters(normalize(variant.text))


def _letters(text: str) -> list[str]:
    """The words of a text without order, case or punctuation: what reformatting keeps."""
    return sorted("".join(c if c.isalnum() else " " for c in text.casefold()).split())
