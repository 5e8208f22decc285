"""The worst difference between two outputs, in its context. Every view shows this first."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel, Prefix

from driftlab.answers.citations import find_citations
from driftlab.answers.field_values import field_value
from driftlab.answers.figures import find_figures
from driftlab.core.phrases import clipped, count_of
from driftlab.core.records import Variant
from driftlab.reports.wording.field_diff import OTHER_ORDER, FieldDifference, field_diff
from driftlab.reports.wording.run_names import shortened

Span = tuple[int, int]

_CONTEXT = 50  # characters on each side, rounded to whole words
_MOST_SPANS = 12
_MOST_FIELDS, _LONGEST_VALUE = 4, 60
_WHOLE = 140  # a text this short is not cut


class Fact(NamedTuple):
    span: Span
    kind: Literal["figure", "citation"]
    value: str


def excerpts(a: Variant, b: Variant) -> list[str]:
    """Quote both outputs around a changed decision, and around changed figures and citations.

    If they have none of those, quote them around the first place where they differ. Two JSON
    replies are quoted by the fields that differ.
    """
    if fields := differing_fields(a, b):
        return _field_excerpts(fields)
    texts = a.output.shown, b.output.shown
    spans = changed_facts(*texts)
    for variant, text, found in zip((a, b), texts, spans, strict=True):
        decision = variant.answer.decision
        if decision and a.answer.decision != b.answer.decision:
            mentions = re.finditer(re.escape(decision), text, re.IGNORECASE)
            found[:0] = [match.span() for match in mentions][-1:]
        if a.output.actions != b.output.actions and variant.output.actions:
            calls = [v.output._replace(text="", earlier=(), asides=()).shown for v in (a, b)]
            at = len(text) - len(calls[variant is b]) + Prefix.similarity(*calls)
            found.insert(0 if a.writes != b.writes else len(found), (at, at))
    return [
        _excerpt(text, found or [fork])
        for text, found, fork in zip(texts, spans, _first_difference(*texts), strict=True)
    ]


def differing_fields(a: Variant, b: Variant) -> list[FieldDifference]:
    """Return the field diff of two outputs that differ only in their JSON, a decision first."""
    found = field_diff(a.text, b.text) if a.output[1:] == b.output[1:] else []
    if a.answer.decision == b.answer.decision and a.score == b.score:
        return found
    held = {a.answer.decision, b.answer.decision} if a.score == b.score else {a.score, b.score}
    texts = {field_value(value).text for value in held}
    return sorted(found, key=lambda each: texts.isdisjoint(each.values))


def field_values_shown(difference: FieldDifference, most: int = _LONGEST_VALUE) -> list[str]:
    """Return a field's two values, with long ones cut down to where they differ."""
    if difference.is_reordering:
        return [clipped(difference.values[0], most), OTHER_ORDER]
    return shortened(difference.values, most)


def _field_excerpts(fields: Sequence[FieldDifference]) -> list[str]:
    shown, left_out = fields[:_MOST_FIELDS], len(fields) - _MOST_FIELDS
    rows = [[f"{clipped(f.path, 80)}: {value}" for value in field_values_shown(f)] for f in shown]
    more = f" [and {count_of(left_out, 'more field')}]" if left_out > 0 else ""
    return ["; ".join(side) + more for side in zip(*rows, strict=True)]


def changed_facts(first: str, second: str) -> tuple[list[Span], list[Span]]:
    """Where each text has a figure or citation that the other lacks, or has in another place."""
    ours, theirs = find_facts(first), find_facts(second)
    edits = Indel.editops(*([fact.value for fact in side] for side in (ours, theirs)))
    return (
        [ours[edit.src_pos].span for edit in edits if edit.tag == "delete"],
        [theirs[edit.dest_pos].span for edit in edits if edit.tag == "insert"],
    )


def find_facts(text: str) -> list[Fact]:
    citations = find_citations(text)
    found = [Fact((c.start, c.end), "citation", c.value) for c in citations]
    figures = find_figures(text, citations)
    return sorted(found + [Fact((f.start, f.end), "figure", f.value) for f in figures])


def around(text: str, spans: Sequence[Span]) -> str:
    windows = _windows(text, spans)
    shown = " … ".join(text[left:right] for left, right in windows)
    return ("…" if windows[0][0] else "") + shown + ("…" if windows[-1][1] < len(text) else "")


def _excerpt(text: str, spans: Sequence[Span]) -> str:
    if len(text) <= _WHOLE:
        return text
    windows = _windows(text, spans[:_MOST_SPANS])
    unseen = sum(
        not any(left <= start and end <= right for left, right in windows)
        for start, end in spans[_MOST_SPANS:]
    )
    more = f" [and {count_of(unseen, 'more change')} of a figure or citation]" if unseen else ""
    return around(text, spans[:_MOST_SPANS]) + more


def _first_difference(first: str, second: str) -> tuple[Span, Span]:
    """Up to where the two meet again, so that both excerpts end on the same word."""
    fork = Prefix.similarity(first, second)
    blocks = Indel.opcodes(first[fork : fork + _WHOLE], second[fork : fork + _WHOLE])
    shared = (b for b in blocks if b.tag == "equal" and b.src_end - b.src_start >= _CONTEXT // 2)
    ends = next(((b.src_start, b.dest_start) for b in shared), (0, 0))
    return (fork, fork + ends[0]), (fork, fork + ends[1])


def _windows(text: str, spans: Sequence[Span]) -> list[list[int]]:
    windows: list[list[int]] = []
    for start, end in sorted(spans):
        left, right = max(0, start - _CONTEXT), min(len(text), end + _CONTEXT)
        if left and (space := text.find(" ", left, start)) >= 0:
            left = space + 1
        if right < len(text) and (space := text.rfind(" ", end + 1, right)) >= 0:
            right = space
        if windows and left <= windows[-1][1]:
            windows[-1][1] = max(right, windows[-1][1])
        else:
            windows.append([left, right])
    return windows
