"""An inverted index of terms and bigrams, with BM25 weights."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.terms import terms

Scores = NDArray[np.float64]  # one per passage

_K1 = 1.0
_B = 0.5


class Postings:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """`arrays` is the result of `count_terms`, which may have been cached."""
        self._ids = {t: n for n, t in enumerate(arrays["terms"].tobytes().decode().split())}
        self._keys, self._starts = arrays["keys"], arrays["starts"]
        self._passages, counts = arrays["passages"], arrays["counts"]
        self.size = len(arrays["lengths"])
        # The floor keeps a page's last few words from outranking a full passage.
        length = np.maximum(arrays["lengths"] / max(arrays["lengths"].mean(), 1), 0.7)
        damping = _K1 * (1 - _B + _B * length)
        self._saturated_counts = counts * (_K1 + 1) / (counts + damping[self._passages])

    def match(self, phrase: Sequence[str]) -> Scores:
        """Return BM25's saturated term frequency of a term or phrase in each passage.

        A longer phrase counts as present wherever all of its bigrams are.
        """
        ids = [self._ids.get(term, -1) for term in phrase]
        if not ids or -1 in ids:
            return np.zeros(self.size)
        keys = [_bigram_key(a, b, len(self._ids)) for a, b in pairwise(ids)] or ids
        found = self._lookup(keys[0])
        for key in keys[1:]:
            np.minimum(found, self._lookup(key), out=found)
        return found

    def _lookup(self, key: int) -> Scores:
        found = np.zeros(self.size)
        row = self._keys.searchsorted(key)
        if row < len(self._keys) and self._keys[row] == key:
            span = slice(self._starts[row], self._starts[row + 1])
            found[self._passages[span]] = self._saturated_counts[span]
        return found


def count_terms(texts: Sequence[str]) -> dict[str, NDArray[Any]]:
    vocabulary: dict[str, int] = {}
    rows = [[vocabulary.setdefault(t, len(vocabulary)) for t in terms(text)] for text in texts]
    lengths = np.array([len(row) for row in rows])
    ids = np.array([term for row in rows for term in row], np.int64)
    passage_ids = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)
    same_passage = passage_ids[:-1] == passage_ids[1:]
    keys = np.concatenate([ids, _bigram_key(ids[:-1], ids[1:], len(vocabulary))[same_passage]])
    passage_ids = np.concatenate([passage_ids, passage_ids[1:][same_passage]])
    order = np.argsort(keys, kind="stable")
    keys, passage_ids = keys[order], passage_ids[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1) | np.diff(passage_ids, prepend=-1))
    distinct, starts = np.unique(keys[firsts], return_index=True)
    return {
        "terms": np.frombuffer(" ".join(vocabulary).encode(), np.uint8),
        "keys": distinct,
        "starts": np.append(starts, len(firsts)),
        "passages": passage_ids[firsts],
        "counts": np.diff(firsts, append=len(keys)).astype(np.int32),
        "lengths": lengths,
    }


def _bigram_key(first: Any, second: Any, vocabulary: int) -> Any:
    """Return the key of a bigram, or of arrays of them. It is above every single term's id."""
    return (first + 1) * vocabulary + second
