"""The retriever's public interface, and a cache of retrievers for the jobs of a sweep."""

import logging
import re
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Snippet
from driftlab.retrieval.corpus import list_files
from driftlab.retrieval.index import Index, content_digest, load_index
from driftlab.retrieval.ranking import Ranker
from driftlab.retrieval.settings import Mode, RetrieverSettings, require_count

_log = logging.getLogger(__name__)

_DECIMALS = 4


class DeterministicRetriever:
    """Searches documents, with the same result wherever and however often it runs.

    Snippets are ranked by their rounded score, and then by 10-K Item, source and position.

    Args:
        docs: A folder or a file; or dicts with `text`, `source` and optionally `meta`.
        chunk_size: The maximum number of words in a snippet.
        overlap: The maximum number of words that a snippet shares with the previous one.
        mode: "lexical", "dense" or "hybrid". The last two need the `local` extra.
        model: The sentence-transformers model for the dense and hybrid modes.

    Example:
        retriever = DeterministicRetriever([{"source": "alder", "text": "Losses were $5M."}])
        snippet_id, text, metadata = retriever.retrieve("What were losses?", k=1)[0]
    """

    def __init__(
        self,
        docs: Sequence[Mapping[str, Any]] | str | Path,
        chunk_size: int = 200,
        overlap: int = 50,
        *,
        mode: Mode = "lexical",
        model: str | None = None,
    ) -> None:
        settings = RetrieverSettings(mode=mode, chunk_size=chunk_size, overlap=overlap, model=model)
        if isinstance(docs, str | Path):
            self._index = _index_of(Path(docs).expanduser(), settings)
            self.docs_by_path: dict[str, dict[str, Any]] = {
                d.path: {"source": d.source} for d in self._index.corpus.documents
            }
        else:
            self.docs_by_path = _as_files(docs)
            with tempfile.TemporaryDirectory() as folder:
                for name, doc in self.docs_by_path.items():
                    (path := Path(folder, name)).parent.mkdir()
                    path.write_text(doc["text"], "utf-8", "replace")
                self._index = _index_of(Path(folder), settings)
        self.docs = list(self.docs_by_path.values() if isinstance(docs, str | Path) else docs)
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

    @property
    def snippets(self) -> list[Snippet]:
        """Every snippet of the corpus, with a score of 0."""
        return [self._snippet(number, 0.0) for number in range(len(self._index.corpus.passages))]

    def retrieve(self, query: str, k: int = 5) -> list[Snippet]:
        """Return the best `k` snippets for the query, or all of them if the corpus has fewer."""
        require_count("k", k, 1)
        if not isinstance(query, str):
            raise DriftlabError(f"The query is {query!r}. Give a question as text.")
        scores = np.round(self._ranker.scores(query), _DECIMALS)
        cut = len(scores) - min(k, len(scores))
        best = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
        # Passages are sorted by source and position, so their indexes break the last ties.
        order = np.lexsort((best, self._index.layout.item[best], -scores[best]))
        return [self._snippet(number, float(scores[number])) for number in best[order[:k]]]

    def _snippet(self, number: int, score: float) -> Snippet:
        passage = self._index.corpus.passages[number]
        document = self._index.corpus.documents[passage.document]
        doc = self.docs_by_path[document.path]
        metadata = {
            "source": doc["source"],
            "path": document.path,
            "company": document.filer.name,
            "section": passage.section,
            "position": passage.position,
            "page": passage.page,
            "table_head": passage.table_head,
            "score": score,
            **(doc.get("meta") or {}),
        }
        return Snippet(f"{doc['source']}#p{passage.position}", passage.text, metadata)


def create_retriever_from_files(
    corpus_path: str | Path,
    chunk_size: int = 200,
    overlap: int = 50,
    *,
    mode: Mode = "lexical",
    model: str | None = None,
) -> DeterministicRetriever:
    """Index a folder of documents, or one file. The arguments are `DeterministicRetriever`'s.

    Example:
        create_retriever_from_files("data/sec").retrieve("What were net charge-offs?", k=5)
    """
    return DeterministicRetriever(corpus_path, chunk_size, overlap, mode=mode, model=model)


def _index_of(root: Path, settings: RetrieverSettings) -> Index:
    return load_index(root, list_files(root), settings.chunk_size, settings.overlap)


def _as_files(docs: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Give each document a file path. It keeps the source's words, which may name the company."""
    for number, doc in enumerate(docs):
        if not (isinstance(doc, Mapping) and isinstance(doc.get("text"), str) and "source" in doc):
            raise DriftlabError(f"docs[{number}] needs a 'source', and a 'text' that is a string.")
    if len({str(doc["source"]) for doc in docs}) < len(docs) or not docs:
        raise DriftlabError("Give at least one document, and each a 'source' of its own.")
    ordered = enumerate(sorted(docs, key=lambda doc: str(doc["source"])))
    words = re.compile(r"[^\W_]+")
    return {
        f"{n}/{'_'.join(words.findall(str(doc['source'])))[:60] or 'document'}.txt": dict(doc)
        for n, doc in ordered
    }


_CACHE_LOCK = threading.Lock()
_retrievers: dict[tuple[str, RetrieverSettings], DeterministicRetriever] = {}
_MAX_CACHED = 8


def retriever_for(corpus: Path, settings: RetrieverSettings) -> DeterministicRetriever:
    """Return a retriever, cached by the corpus's content and by every setting except `k`."""
    key = content_digest(list_files(corpus.expanduser())), replace(settings, k=1)
    with _CACHE_LOCK:
        if key not in _retrievers:
            _retrievers[key] = DeterministicRetriever(
                corpus,
                settings.chunk_size,
                settings.overlap,
                mode=settings.mode,
                model=settings.model,
            )
        if len(_retrievers) > _MAX_CACHED:
            del _retrievers[next(iter(_retrievers))]
        return _retrievers[key]
