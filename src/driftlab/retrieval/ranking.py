"""One score per passage, from words, meaning, and the filing that the question asks about."""

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.dense import DenseScorer
from driftlab.retrieval.index import Index
from driftlab.retrieval.postings import Scores
from driftlab.retrieval.settings import DEFAULT_MODEL, RetrieverSettings
from driftlab.retrieval.terms import spell_out_years, terms

# A company's name picks its filing, and says little about where to look in it.
_OWN_NAME = 0.1
_DENSE_SHARE = 0.4
# A passage beside a better one repeats part of it, so it gives way to close rivals elsewhere.
_REPEAT = 0.9


class Ranker:
    def __init__(self, index: Index, settings: RetrieverSettings) -> None:
        self._index, self._mode = index, settings.mode
        self._document = np.array([passage.document for passage in index.corpus.passages])
        self._dense = None
        if settings.mode != "lexical":
            self._dense = DenseScorer(index.corpus.passages, settings.model or DEFAULT_MODEL)

    def scores(self, question: str) -> Scores:
        question = spell_out_years(question)
        mentions = self._index.directory.mentions(question)
        weights = self._index.directory.weights(question, mentions)[self._document]
        among = weights == weights.max()
        starts, ends = [m.start for m in mentions], [m.end for m in mentions]
        unnamed = [question[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True)]

        if self._mode == "dense":
            scores = self._by_meaning("the company".join(unnamed), among)
        else:
            lexical, topic = self._index.lexical, terms(" ".join(unnamed))
            scores = lexical.score(topic, among)
            for start, end, documents in mentions:
                # In "JPMorgan's Apple card", Apple is a topic of JPMorgan's filing.
                elsewhere = 1 if len(mentions) > 1 else _OWN_NAME
                weight = np.where(documents[self._document], _OWN_NAME, elsewhere)
                scores += weight * lexical.score(terms(question[start:end]), among)
            # The floor keeps a faint match, such as the name alone, from passing for a full one.
            scores /= max(scores[among].max(), 1)
            if self._mode == "hybrid":
                by_meaning = self._by_meaning("the company".join(unnamed), among)
                scores += _DENSE_SHARE * (by_meaning - scores)
            scores += lexical.place_bonus(topic, scores)

        # The cap keeps the best passage of the filing that was asked about ahead of all others.
        final: Scores = np.minimum(scores, scores[among].max() or np.inf) * weights
        # The margin keeps float noise from deciding which of two equal neighbours is better.
        final[self._index.layout.beside(final) > final + 1e-3] *= _REPEAT
        return final

    def _by_meaning(self, question: str, among: NDArray[np.bool_]) -> Scores:
        """Cosines on a scale that all models share: 0 for a typical passage, 1 for the best."""
        assert self._dense is not None
        cosines = self._dense.score(question)
        typical, best = cosines.mean(), cosines[among].max()
        scaled = (cosines - typical) / max(best - typical, 0.01)
        # Below the typical passage, scores shrink towards zero and keep their order.
        scores: Scores = np.logaddexp(0, 10 * scaled) / 10
        return scores
