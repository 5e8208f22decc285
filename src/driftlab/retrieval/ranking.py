"""Combine lexical, embedding and company scores into one score per passage."""

import numpy as np
from numpy.typing import NDArray

from driftlab.retrieval.dense import DenseScorer
from driftlab.retrieval.index import Index
from driftlab.retrieval.postings import Scores
from driftlab.retrieval.settings import DEFAULT_MODEL, RetrieverSettings
from driftlab.retrieval.terms import spell_out_years, terms

# A company's name picks its filing, and says little about where to look in it.
_COMPANY_NAME_WEIGHT = 0.1
_DENSE_SHARE = 0.4
# A passage overlaps its better neighbour, so it is discounted in favour of close rivals.
_OVERLAP_DISCOUNT = 0.9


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
        candidates = weights == weights.max()
        starts, ends = [m.start for m in mentions], [m.end for m in mentions]
        between_names = [question[a:b] for a, b in zip([0, *ends], [*starts, None], strict=True)]

        if self._mode == "dense":
            scores = self._dense_scores("the company".join(between_names), candidates)
        else:
            lexical, topic = self._index.lexical, terms(" ".join(between_names))
            scores = lexical.score(topic, candidates)
            for start, end, documents in mentions:
                # In "JPMorgan's Apple card", Apple is a topic of JPMorgan's filing.
                elsewhere = 1 if len(mentions) > 1 else _COMPANY_NAME_WEIGHT
                weight = np.where(documents[self._document], _COMPANY_NAME_WEIGHT, elsewhere)
                scores += weight * lexical.score(terms(question[start:end]), candidates)
            # The floor stops a weak match, such as the name alone, being scaled up to 1.
            scores /= max(scores[candidates].max(), 1)
            if self._mode == "hybrid":
                dense_scores = self._dense_scores("the company".join(between_names), candidates)
                scores += _DENSE_SHARE * (dense_scores - scores)
            scores += lexical.section_bonus(topic, scores)

        # The cap keeps the best passage of the filing that was asked about ahead of all others.
        final: Scores = np.minimum(scores, scores[candidates].max() or np.inf) * weights
        # The margin keeps float noise from deciding which of two equal neighbours is better.
        final[self._index.layout.neighbour_max(final) > final + 1e-3] *= _OVERLAP_DISCOUNT
        return final

    def _dense_scores(self, question: str, candidates: NDArray[np.bool_]) -> Scores:
        """Rescale cosines to suit any model: near 0 for an average passage, 1 for the best."""
        assert self._dense is not None
        cosines = self._dense.score(question)
        average, best = cosines.mean(), cosines[candidates].max()
        scaled = (cosines - average) / max(best - average, 0.01)
        # Below the average passage, scores shrink towards zero and keep their order.
        scores: Scores = np.logaddexp(0, 10 * scaled) / 10
        return scores
