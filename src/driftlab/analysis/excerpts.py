"""The worst difference between two outputs, in its context. Every view shows this first."""

import re
from collections.abc import Sequence

from rapidfuzz.distance import Indel, Prefix

from driftlab.answers.citations import find_citations
from driftlab.answers.figures import find_figures
from driftlab.records import Variant

Span = tuple[int, int]

_CONTEXT = 50  # characters on each side, rounded to whole words
_MOST_SPANS = 6


def excerpts(a: Variant, b: Variant) -> list[str]:
    """Each output around a changed decision, and around its changed figures and citations.

    Without those, around the first place where they differ.
    """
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
    fork = Prefix.similarity(*texts)
    return [
        around(text, found[:_MOST_SPANS] or [(fork, fork)])
        for text, found in zip(texts, spans, strict=True)
    ]


def changed_facts(first: str, second: str) -> tuple[list[Span], list[Span]]:
    """Where each text has a figure or citation that the other lacks, or has in another place."""
    ours, theirs = _facts(first), _facts(second)
    edits = Indel.editops(*([value for _, value in side] for side in (ours, theirs)))
    return (
        [ours[edit.src_pos][0] for edit in edits if edit.tag == "delete"],
        [theirs[edit.dest_pos][0] for edit in edits if edit.tag == "insert"],
    )


def _facts(text: str) -> list[tuple[Span, str]]:
    citations = find_citations(text)
    found = [((c.start, c.end), c.value) for c in citations]
    return sorted(found + [((f.start, f.end), f.value) for f in find_figures(text, citations)])


def around(text: str, spans: Sequence[Span]) -> str:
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
    shown = " … ".join(text[left:right] for left, right in windows)
    return ("…" if windows[0][0] else "") + shown + ("…" if windows[-1][1] < len(text) else "")
