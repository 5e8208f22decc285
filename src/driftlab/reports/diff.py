"""A word-level diff of two replies, with changed figures and citations marked."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Indel

from driftlab.reports.safe_text import distinguishable
from driftlab.reports.wording.excerpts import Fact, find_facts

_WORDS = re.compile(r"\s+|\w+(?:[.,']\w+)*|.", re.DOTALL)
_LONGEST = 20_000  # characters compared on each side, from a little before the fork
_CONTEXT = 240  # unchanged characters kept beside a change


class Piece(NamedTuple):
    text: str
    changed: bool = False
    mark: str | None = None  # the kind of fact
    skipped: int = 0  # characters left out at this place


@lru_cache(maxsize=1)  # a page asks once for each side
def word_diff(first: str, second: str, fork: int = 0) -> tuple[list[Piece], list[Piece]]:
    first, second = distinguishable(first, second)
    start = fork - _CONTEXT if fork > _LONGEST // 2 else 0
    texts = first[start : start + _LONGEST], second[start : start + _LONGEST]
    words = _WORDS.findall(texts[0]), _WORDS.findall(texts[1])
    changed = [False] * len(words[0]), [False] * len(words[1])
    for edit in Indel.editops(*words):
        side, position = (0, edit.src_pos) if edit.tag == "delete" else (1, edit.dest_pos)
        changed[side][position] = True
    facts = find_facts(texts[0]), find_facts(texts[1])
    sides = []
    for side, whole in enumerate((first, second)):
        pieces = _pieces(words[side], changed[side], facts[side], {f[1:] for f in facts[1 - side]})
        unseen = len(whole) - start - len(texts[side])
        before, after = ([Piece("", skipped=n)] if n > 0 else [] for n in (start, unseen))
        sides.append([*before, *pieces, *after])
    return sides[0], sides[1]


def _pieces(
    words: Sequence[str],
    changed: Sequence[bool],
    facts: Sequence[Fact],
    other_facts: set[tuple[str, str]],
) -> list[Piece]:
    # "$1.2B" against "$1.2 billion" is a change of wording, so only a new value is marked.
    marks = {i: f.kind for f in facts if f[1:] not in other_facts for i in range(*f.span)}
    pieces: list[Piece] = []
    position = 0
    for index, word in enumerate(words):
        mark = marks.get(position)
        between = (
            word == " " and 0 < index < len(words) - 1 and changed[index - 1] and changed[index + 1]
        )
        style = (changed[index] or between or mark is not None, mark)
        so_far = pieces.pop().text if pieces and pieces[-1][1:3] == style else ""
        pieces.append(Piece(so_far + word, *style))
        position += len(word)
    return [part for piece in pieces for part in _shortened(piece)]


def _shortened(piece: Piece) -> list[Piece]:
    if (extra := len(piece.text) - 2 * _CONTEXT) < _CONTEXT * (8 if piece.changed else 1):
        return [piece]
    ends = piece.text[:_CONTEXT], piece.text[-_CONTEXT:]
    return [piece._replace(text=ends[0]), Piece("", skipped=extra), piece._replace(text=ends[1])]
