"""Search a folder of documents, with the same result wherever and however often it runs."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Snippet
from driftlab.retrieval.corpus import list_files
from driftlab.retrieval.index import content_digest, load_index
from driftlab.retrieval.ranking import Ranker
from driftlab.retrieval.settings import Mode, RetrieverSettings, require_count

_log = logging.getLogger(__name__)

_DECIMALS = 4


class DeterministicRetriever:
    """Ranks snippets by rounded score, then 10-K Item, source and position."""

    def __init__(self, corpus_path: str | Path, settings: RetrieverSettings | None = None) -> None:
        root, settings = Path(corpus_path).expanduser(), settings or RetrieverSettings()
        self._index = load_index(root, list_files(root), settings.chunk_size, settings.overlap)
        self._ranker = Ranker(self._index, settings)
        for warning in self.warnings:
            _log.warning("%s", warning)

    @property
    def corpus_hash(self) -> str:
        """A hash of the documents' relative paths and extracted text."""
        return self._index.corpus.hash

    @property
    def warnings(self) -> tuple[str, ...]:
        """One line for each file that was left out, was not UTF-8, or has pages without text."""
        return self._index.corpus.warnings

    def retrieve(self, query: str, k: int = 5) -> list[Snippet]:
        """The best `k` snippets, or all of them if the corpus has fewer."""
        require_count("k", k, 1)
        if not isinstance(query, str):
            raise DriftlabError(f"The query is {query!r}. Give a question as text.")
        scores = np.round(self._ranker.scores(query), _DECIMALS)
        cut = len(scores) - min(k, len(scores))
        best = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
        # Passages are held by source and position, so their own numbers are the last key.
        order = np.lexsort((best, self._index.layout.item[best], -scores[best]))
        return [self._snippet(number, float(scores[number])) for number in best[order[:k]]]

    def _snippet(self, number: int, score: float) -> Snippet:
        passage = self._index.corpus.passages[number]
        document = self._index.corpus.documents[passage.document]
        metadata = {
            "source": document.source,
            "path": document.path,
            "company": document.filer.name,
            "section": passage.section,
            "position": passage.position,
            "page": passage.page,
            "table_head": passage.table_head,
            "score": score,
        }
        return Snippet(f"{document.source}#p{passage.position}", passage.text, metadata)


def create_retriever_from_files(
    corpus_path: str | Path,
    chunk_size: int = 200,
    overlap: int = 50,
    *,
    mode: Mode = "lexical",
    model: str | None = None,
) -> DeterministicRetriever:
    """Index a folder of documents, or one file. Sizes are in words."""
    settings = RetrieverSettings(mode=mode, chunk_size=chunk_size, overlap=overlap, model=model)
    return DeterministicRetriever(corpus_path, settings)


_BUILDING = threading.Lock()
_built: dict[tuple[str, RetrieverSettings], DeterministicRetriever] = {}
_KEPT = 8


def retriever_for(corpus: Path, settings: RetrieverSettings) -> DeterministicRetriever:
    """The retriever for this content, shared by the jobs of a sweep. `k` plays no part in it."""
    key = content_digest(list_files(corpus.expanduser())), replace(settings, k=1)
    with _BUILDING:
        if key not in _built:
            _built[key] = DeterministicRetriever(corpus, settings)
        if len(_built) > _KEPT:
            del _built[next(iter(_built))]
        return _built[key]
