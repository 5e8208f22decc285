"""Finds what a reply marks as its answer: `Answer:`, "the answer is", a box, a tag, or `####`."""

import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

from driftlab.answers.figures import lone_figure
from driftlab.answers.language import negations_in
from driftlab.answers.text import fold_case, sentences, without_courtesies
from driftlab.answers.typography import BOX_CLOSE, BOX_OPEN

_MOST_MARKERS = 100
_REACH = 300  # characters
_SHORT_LINE = 8  # words
_ANSWER = ("answer",)
# These mark an option too, but other text after them is only one field of a form.
OPTION_MARKERS = (
    *(*_ANSWER, "option", "choice", "decision", "verdict", "label", "classification"),
    *("rating", "score", "recommendation", "conclusion"),
)
_SENTENCE_START = re.compile(r"(?:\A|\n|[.!?] )[^\w\n]{0,6}(?:\w+,? ){0,3}\Z")
_COLON = re.compile(r" ?[:|\n]\s*")  # or a table's next cell, or the line under a heading
_VERB = re.compile(r"(?: choice)? (?:is|would be)\b ?:?\s*")
_FIELD = re.compile(r"\w[\w ]{0,30}: ")  # such as "Explanation: "
_LIST_ITEM = re.compile(r"\s*(?:[-*•+|]|\d{1,2}[.)]|\(?[A-Za-z]\)) ")


class Marker(NamedTuple):
    start: int  # of what it introduces
    style: str  # "label" for `Answer:` and `####`, "verb" for "the answer is", or "box"
    is_final: bool  # it says "final answer"


def find_markers(text: str, keywords: tuple[str, ...] = _ANSWER) -> list[Marker]:
    """The markers of a plain reply, in order. One that says "final" replaces those before it."""
    lower = fold_case(text)
    present = [word for word in (*keywords, BOX_OPEN, "####") if word in lower]
    found = list(islice(_markers(lower, present), _MOST_MARKERS + 1)) if present else []
    # In "Answer: the answer is 5" and "The answer is \\boxed{5}", the inner marker is the one.
    found = [
        marker
        for marker, inner in zip_longest(found, found[1:])
        if not (inner and re.fullmatch(r"[^.\d\n]{0,40}", text[marker.start : inner.start]))
        or marker.style == "box"
        or marker.is_final > inner.is_final
    ]
    first_final = next((place for place, marker in enumerate(found) if marker.is_final), 0)
    return found[first_final:] if len(found) <= _MOST_MARKERS else []


def marked_text(text: str, marker: Marker) -> str:
    """What a marker holds. Unless its answer plainly ends sooner, that is the rest of the reply."""
    rest = text[marker.start :]
    line, _, below = rest.partition("\n")
    if (box := rest.find(BOX_OPEN, 0, len(line))) >= 0 and (close := rest.find(BOX_CLOSE)) > box:
        return _with_its_unit(text, marker.start + box, marker.start + close)
    if marker.style == "verb":
        first = re.split(r",? (?:because|since) ", "".join(sentences(line)[:1]))[0].removesuffix(
            "."
        )
        if lone_figure(first):
            return first
        # "The answer is shown above" marks nothing. A name does, or a reply's only sentence.
        is_an_answer = not rest[:1].islower() or len(sentences(text)) == 1
        return rest if is_an_answer else ""
    goes_on = line.endswith((":", ",")) or _LIST_ITEM.match(line) or below[:1].islower()
    if len(line.split()) > _SHORT_LINE or goes_on or _LIST_ITEM.match(below):
        return rest
    if lone_figure(line):
        return rest if lone_figure(below.partition("\n")[0]) else line
    # Words end with the marker's own line, and only if a new paragraph or field follows it.
    is_beside_it = not text[: marker.start].rstrip(" ").endswith("\n")
    is_closed = below.startswith("\n") or (_FIELD.match(below) and ":" not in line)
    return line if is_beside_it and is_closed and without_courtesies(f"{line} ") else rest


def _markers(lower: str, keywords: list[str]) -> Iterator[Marker]:
    for keyword in re.finditer("|".join(keywords), lower):
        start, end = keyword.span()
        before = lower[max(0, start - _REACH) : start]
        is_final = before.endswith("final ")
        if keyword[0] == BOX_OPEN:
            yield Marker(start, "box", False)
        elif keyword[0] == "####":  # which is also a Markdown heading
            if len(lower) - end < 40 and lone_figure(lower[end:].strip()):
                yield Marker(end, "label", False)
        elif before[-1:].isalnum() or negations_in(re.split(r"[.,;\n]", before)[-1]):
            continue
        elif (colon := _COLON.match(lower, end)) and _SENTENCE_START.search(before[-60:]):
            yield Marker(colon.end(), "label", is_final)
        elif re.search(r"\b(?:the|my) (?:\w+ ){0,2}\Z", before[-40:]) and (
            verb := _VERB.match(lower, end)
        ):
            yield Marker(verb.end(), "verb", is_final)


def _with_its_unit(text: str, box: int, close: int) -> str:
    """A box's contents. A sign, currency, scale or unit may stand just outside it."""
    inside = text[box + 1 : close].strip()
    if text.count(BOX_OPEN) == 1:  # among several boxes, "x =" says which is which
        inside = re.sub(r"\A[a-z] ?= ?", "", inside)
    sign = re.search(r"-?[$€£]?\Z", text[max(0, box - 2) : box])
    unit = re.match(r" ?(?:%|[A-Za-z]+)", text[close + 1 : close + 20])
    signed = (sign[0] if sign else "") + inside
    return whole if unit and lone_figure(whole := signed + unit[0]) else signed
