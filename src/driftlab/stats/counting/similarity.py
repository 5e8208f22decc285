"""How close two texts are, by edit distance."""

from rapidfuzz.distance import Levenshtein

_EXACT_UP_TO = 10_000  # characters
_BLOCK = 4_000
_ANCHOR = 24


def similarity(a: str, b: str) -> float:
    """1 - normalised Levenshtein distance. For long texts, a lower bound found in linear time."""
    if min(len(a), len(b)) <= _EXACT_UP_TO:
        return Levenshtein.normalized_similarity(a, b)
    a, b = sorted((a, b))
    distance = position = 0
    for start in range(0, len(a), _BLOCK):
        end = start + _BLOCK
        cut = _counterpart(a, end, b, position) if end < len(a) else len(b)
        distance += Levenshtein.distance(a[start:end], b[position:cut])
        position = cut
    return max(0.0, 1 - distance / max(len(a), len(b)))


def _counterpart(a: str, end: int, b: str, floor: int) -> int:
    """Where `b` goes on as `a` does at `end`. Failing that, as far through what is left of it."""
    guess = floor + (len(b) - floor) * _BLOCK // (len(a) - end + _BLOCK)
    level = min(len(b), floor + _BLOCK)
    for offset in range(0, 8 * _ANCHOR, _ANCHOR):
        anchor = a[end + offset : end + offset + _ANCHOR]
        ahead = b.find(anchor, level + offset, level + 8 * _BLOCK)
        behind = b.rfind(anchor, floor + offset, level + offset + _ANCHOR)
        if found := [place - offset for place in (ahead, behind) if place >= 0]:
            return min(found, key=lambda place: abs(place - level))
    return guess
