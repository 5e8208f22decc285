"""An inverted index of terms and of pairs of neighbouring terms, with BM25 weights."""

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
        """`arrays` comes from `count_terms`, perhaps by way of the cache."""
        self._ids = {t: n for n, t in enumerate(arrays["terms"].tobytes().decode().split())}
        self._keys, self._starts = arrays["keys"], arrays["starts"]
        self._passages, counts = arrays["passages"], arrays["counts"]
        self.size = len(arrays["lengths"])
        # The floor keeps a page's last few words from outranking a full passage.
        length = np.maximum(arrays["lengths"] / max(arrays["lengths"].mean(), 1), 0.7)
        damping = _K1 * (1 - _B + _B * length)
        self._strength = counts * (_K1 + 1) / (counts + damping[self._passages])

    def match(self, phrase: Sequence[str]) -> Scores:
        """BM25's saturated count of a term or phrase in each passage.

        A longer phrase counts as present where each of its pairs is.
        """
        ids = [self._ids.get(term, -1) for term in phrase]
        if not ids or -1 in ids:
            return np.zeros(self.size)
        keys = [_pair_key(a, b, len(self._ids)) for a, b in pairwise(ids)] or ids
        found = self._lookup(keys[0])
        for key in keys[1:]:
            np.minimum(found, self._lookup(key), out=found)
        return found

    def _lookup(self, key: int) -> Scores:
        found = np.zeros(self.size)
        row = self._keys.searchsorted(key)
        if row < len(self._keys) and self._keys[row] == key:
            span = slice(self._starts[row], self._starts[row + 1])
            found[self._passages[span]] = self._strength[span]
        return found


def count_terms(texts: Sequence[str]) -> dict[str, NDArray[Any]]:
    vocabulary: dict[str, int] = {}
    rows = [[vocabulary.setdefault(t, len(vocabulary)) for t in terms(text)] for text in texts]
    lengths = np.array([len(row) for row in rows])
    ids = np.array([term for row in rows for term in row], np.int64)
    owners = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)
    together = owners[:-1] == owners[1:]
    keys = np.concatenate([ids, _pair_key(ids[:-1], ids[1:], len(vocabulary))[together]])
    owners = np.concatenate([owners, owners[1:][together]])
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], owners[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1) | np.diff(owners, prepend=-1))
    distinct, starts = np.unique(keys[firsts], return_index=True)
    return {
        "terms": np.frombuffer(" ".join(vocabulary).encode(), np.uint8),
        "keys": distinct,
        "starts": np.append(starts, len(firsts)),
        "passages": owners[firsts],
        "counts": np.diff(firsts, append=len(keys)).astype(np.int32),
        "lengths": lengths,
    }


def _pair_key(first: Any, second: Any, vocabulary: int) -> Any:
    """A number for a pair of term ids, or for arrays of them, above every single term's id."""
    return (first + 1) * vocabulary + second
