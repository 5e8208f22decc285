"""Where passages stand in their documents, as arrays with one entry per passage."""

import re
from itertools import groupby

import numpy as np

from driftlab.retrieval.corpus import Corpus
from driftlab.retrieval.postings import Scores
from driftlab.retrieval.sections import ORDER

_FIGURE = re.compile(r"\s[$(]*\d")
_FIGURES_IN_A_TABLE = 0.2  # as a share of its words


class Layout:
    def __init__(self, corpus: Corpus) -> None:
        passages = corpus.passages
        # Unknown sections come after every Item.
        self.item = np.array([ORDER.get(p.section or "", len(ORDER)) for p in passages])
        runs = groupby(passages, key=lambda p: (p.document, p.section))
        self.place_in_item = np.array([n for _, run in runs for n, _ in enumerate(run)])
        shares = [len(_FIGURE.findall(p.text)) / len(p.text.split()) for p in passages]
        self.tabular: Scores = np.minimum(np.array(shares) / _FIGURES_IN_A_TABLE, 1)
        self._continues = np.array([float(p.position > 0) for p in passages[1:]])
        unnamed = np.flatnonzero(
            [corpus.documents[p.document].filer.name is None for p in passages]
        )
        self._unnamed = unnamed if len(corpus.documents) > 1 else unnamed[:0]
        self._opening = self._unnamed - np.array([passages[n].position for n in self._unnamed], int)

    def around(self, values: Scores) -> Scores:
        """As `beside`. A document without a cover also lends all its passages its first one's."""
        around = self.beside(values)
        around[self._unnamed] = np.maximum(around[self._unnamed], values[self._opening])
        return around

    def beside(self, values: Scores) -> Scores:
        """The larger of the values before and after each passage, within its document."""
        beside = np.zeros_like(values)
        beside[1:] = values[:-1] * self._continues
        np.maximum(beside[:-1], values[1:] * self._continues, out=beside[:-1])
        return beside
