"""Score passages by the cosine similarity of their embeddings to the question's."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from driftlab.core.embedding import embed
from driftlab.core.hashing import hash_json
from driftlab.retrieval.cache import Arrays, cached
from driftlab.retrieval.corpus import Passage
from driftlab.retrieval.postings import Scores

# The E5 models were trained with these prefixes, and their files do not say so.
_E5 = re.compile(r"(?:^|[/-])e5-(?:small|base|large)")


class DenseScorer:
    def __init__(self, passages: Sequence[Passage], model: str) -> None:
        self._model = model
        self._query_prefix, prefix = ("query: ", "passage: ") if _E5.search(model) else ("", "")
        # One cache entry per document, so that adding a filing embeds only that filing.
        documents = groupby(passages, key=lambda passage: passage.document)
        self._vectors = np.concatenate(
            [
                self._embed([prefix + _without_figure_columns(p.search_text) for p in group])
                for _, group in documents
            ],
            dtype=np.float64,
        )

    def score(self, question: str) -> Scores:
        vector = embed([self._query_prefix + question], self._model)[0].astype(np.float64)
        scores: Scores = self._vectors @ vector
        return scores

    def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        return cached(
            hash_json(["whole embeddings", self._model, texts]),
            lambda: {"vectors": embed(texts, self._model)},
            partial(self._is_current, texts[0]),
        )["vectors"]

    def _is_current(self, first_text: str, stored: Arrays) -> bool:
        """Recompute one cached vector, to detect a model that changed under the same name."""
        fresh, old = embed([first_text], self._model)[0], stored["vectors"][0]
        return fresh.shape == old.shape and np.allclose(fresh, old, rtol=0, atol=1e-5)


def _without_figure_columns(text: str) -> str:
    """Remove columns of figures, which fill the model's context and carry little meaning."""
    return re.sub(r"(?: \| [-$(]*(?!(?:19|20)\d\d\b)[\d,.—]+[)%]*(?=\s|\Z))+", ";", text)
