"""Names the kind of difference between two outputs, by which differences are ranked.

A difference is named only by the level that showed it.
"""

from collections.abc import Mapping
from typing import NamedTuple, get_args

from driftlab.core.names import DifferenceKind
from driftlab.core.phrases import clipped
from driftlab.core.records import Variant, Verdict
from driftlab.scoring.level import Context
from driftlab.scoring.levels import ANSWER, BY_NAME, DECISION, normalized
from driftlab.scoring.rules import SAME_TEXT

KINDS: tuple[DifferenceKind, ...] = get_args(DifferenceKind)
KIND_NAMES = {
    "format": "white space or format",
    "wording": "wording",
    "action": "the tools called",
    "undecided": "words that no rule can compare",
    "citation": "a citation",
    "order": "the order of a list",
    "level": "a level of your own",
    "answer": "the answer",
    "figure": "a figure",
    "empty": "an empty reply",
    "decision": "the decision",
}


class ClassifiedDifference(NamedTuple):
    kind: DifferenceKind
    reason: str


def classify_difference(
    a: Variant, b: Variant, context: Context, recorded: Mapping[str, Verdict] | None = None
) -> ClassifiedDifference:
    """Name the worst difference. The verdicts that a run has `recorded`, by level, come first."""
    found = _built_in_difference(a, b, context, recorded or {})
    own = [
        f"The level {name} {'finds them different' if value is False else 'is undecided'}"
        + (f": {reason.removesuffix('.')}." if reason else ".")
        for name, (value, reason) in (recorded or {}).items()
        if name not in BY_NAME and not value
    ]
    if not own:
        return found
    differs = any(v.value is False for name, v in (recorded or {}).items() if name not in BY_NAME)
    is_the_worst = differs and KINDS.index(found.kind) < KINDS.index("level")
    kind = "level" if is_the_worst else found.kind
    return ClassifiedDifference(kind, " ".join([*own, found.reason]))


def _built_in_difference(
    a: Variant, b: Variant, context: Context, recorded: Mapping[str, Verdict]
) -> ClassifiedDifference:
    def at(name: str) -> Verdict:
        known, level = recorded.get(name), context.level(name)
        if known is not None and known.reason:
            return known
        found = level.verdict(a, b, context)
        return found if known is None or known.value == found.value else known

    decided = a.answer.decides or b.answer.decides or a.writes or b.writes or a.could_write
    one_decides = decided and (DECISION.key(a, context) or DECISION.key(b, context))
    if one_decides and (verdict := at(DECISION.name)).value is False:
        if a.answer.decision != b.answer.decision:
            labels = " against ".join(clipped(DECISION.label(each), 60) for each in (a, b))
            return ClassifiedDifference("decision", f"The decisions differ: {labels}.")
        return ClassifiedDifference(
            "decision", "The writes differ." if a.writes != b.writes else verdict.reason
        )
    answer = at(ANSWER.name)
    neither_read = a.answer.value is None and b.answer.value is None
    if (answer.value or neither_read) and normalized(a.output) == normalized(b.output):
        return ClassifiedDifference("format", SAME_TEXT.reason)
    cites_otherwise = a.answer.citations != b.answer.citations
    if answer.value is False and not neither_read:
        is_a_figure = _figures(a) != _figures(b)
        is_a_pick = a.answer.kind == b.answer.kind == "choice" and a.answer.value != b.answer.value
        return ClassifiedDifference(
            "figure" if is_a_figure and not is_a_pick else "answer", answer.reason
        )
    if cites_otherwise:
        return ClassifiedDifference("citation", f"They cite different sources. {answer.reason}")
    if answer.value is None:
        return ClassifiedDifference("undecided", answer.reason)
    if (a.actions, a.output.failed, a.output.breaks) != (
        b.actions,
        b.output.failed,
        b.output.breaks,
    ):
        return ClassifiedDifference(
            "action", "The writes are the same, and the other calls are not."
        )
    is_layout = a.answer.result is None and _letters(a.output.shown) == _letters(b.output.shown)
    return ClassifiedDifference("format" if is_layout else "wording", answer.reason)


def _letters(text: str) -> list[str]:
    """The words of a text without order, case or punctuation: what reformatting keeps."""
    return sorted("".join(c if c.isalnum() else " " for c in text.casefold()).split())


def _figures(variant: Variant) -> list[object]:
    said = filter(None, (*variant.earlier, variant.asides, variant.answer))
    return [variant.answer.result, *(answer.figures for answer in said if answer.figures)]
