"""Each passage's position in its document, as arrays with one entry per passage."""

import re
from itertools import groupby

import numpy as np

from driftlab.retrieval.corpus import Corpus
from driftlab.retrieval.postings import Scores
from driftlab.retrieval.sections import ITEM_ORDER

_FIGURE = re.compile(r"\s[$(]*\d")
_TABLE_FIGURE_SHARE = 0.2  # a passage with this share of figures counts as fully tabular


class PassageLayout:
    def __init__(self, corpus: Corpus) -> None:
        passages = corpus.passages
        # Unknown sections come after every Item.
        self.item = np.array([ITEM_ORDER.get(p.section or "", len(ITEM_ORDER)) for p in passages])
        runs = groupby(passages, key=lambda p: (p.document, p.section))
        self.position_in_item = np.array([n for _, run in runs for n, _ in enumerate(run)])
        shares = [len(_FIGURE.findall(p.text)) / len(p.text.split()) for p in passages]
        self.tabular: Scores = np.minimum(np.array(shares) / _TABLE_FIGURE_SHARE, 1)
        self._same_document_as_next = np.array([float(p.position > 0) for p in passages[1:]])
        without_filer = np.flatnonzero(
            [corpus.documents[p.document].filer.name is None for p in passages]
        )
        self._without_filer = without_filer if len(corpus.documents) > 1 else without_filer[:0]
        self._first_passage = self._without_filer - np.array(
            [passages[n].position for n in self._without_filer], int
        )

    def context_max(self, values: Scores) -> Scores:
        """Like `neighbour_max`, but also use the first passage of a document with no filer."""
        best = self.neighbour_max(values)
        best[self._without_filer] = np.maximum(
            best[self._without_filer], values[self._first_passage]
        )
        return best

    def neighbour_max(self, values: Scores) -> Scores:
        """Return the larger value of each passage's two neighbours within its document."""
        best = np.zeros_like(values)
        best[1:] = values[:-1] * self._same_document_as_next
        np.maximum(best[:-1], values[1:] * self._same_document_as_next, out=best[:-1])
        return best
