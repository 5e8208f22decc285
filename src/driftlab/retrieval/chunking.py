"""Split text into overlapping chunks, preferably at the end of a paragraph, row or sentence."""

import re
from bisect import bisect_right

# The length cap, per word of `chunk_size`. Filings average about seven characters a word.
CHARS_PER_WORD = 12
_LONGEST_WORD = 60
_WORD = re.compile(rf"\S{{1,{_LONGEST_WORD}}}")
# Break patterns, from best to worst. Each matches up to the start of the next word.
_BREAKS = (
    re.compile(r"\n\n"),
    re.compile(r"[.\d)%—]\n"),
    re.compile(r"[a-z\d)][.?!][”\"]? (?=[A-Z“\"•])"),
    re.compile(r"\n"),
)


def max_chars(chunk_size: int) -> int:
    return max(chunk_size * CHARS_PER_WORD, _LONGEST_WORD)


def chunk(text: str, chunk_size: int, overlap: int) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of chunks that cover every word, in order.

    A chunk has at most `chunk_size` words and `max_chars` characters, and shares at most `overlap`
    words with the previous one.
    """
    words = [word.span() for word in _WORD.finditer(text)]
    starts, ends = [start for start, _ in words], [end for _, end in words]

    def breaks(low: int, high: int) -> list[int]:
        """Return the word indexes in `low` to `high` that follow the best kind of break there."""
        for pattern in _BREAKS:
            found = pattern.finditer(text, max(ends[low - 1] - 3, 0), starts[high] + 1)
            after = [bisect_right(starts, match.end() - 1) for match in found]
            if within := [word for word in after if low <= word <= high]:
                return within
        return []

    spans: list[tuple[int, int]] = []
    first = covered = 0
    while covered < len(words):
        stop = min(first + chunk_size, bisect_right(ends, starts[first] + max_chars(chunk_size)))
        if stop <= covered:  # The overlap leaves no room for a new word.
            first = covered
            continue
        if stop < len(words):
            stop = max(breaks(stop - (stop - covered) // 4, stop), default=stop)
        spans.append((starts[first], ends[stop - 1]))
        shared = min(
            overlap, (stop - first) * overlap // chunk_size + overlap // 4, stop - first - 1
        )
        first, covered = stop - shared, stop
        if shared and stop < len(words):
            first = min(breaks(first, stop - (shared + 1) // 2), default=first)
    return spans
