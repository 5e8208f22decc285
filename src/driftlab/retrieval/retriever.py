"""Search a folder of documents, with the same result wherever and however often it runs."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np

from driftlab.errors import DriftlabError
from driftlab.records import Snippet
from driftlab.retrieval.corpus import list_files
from driftlab.retrieval.dense import DenseScorer
from driftlab.retrieval.index import content_digest, load_index
from driftlab.retrieval.postings import Scores
from driftlab.retrieval.sections import ORDER
from driftlab.retrieval.settings import DEFAULT_MODEL, Mode, RetrieverSettings, require_count
from driftlab.retrieval.terms import spell_out_years, terms

_log = logging.getLogger(__name__)

_DECIMALS = 4
_OWN_NAME = 0.1  # A company's name picks its filing, and says little about where to look in it.
_DENSE_SHARE = 0.4
_REPEAT = 0.9


class DeterministicRetriever:
    """Ranks snippets by rounded score, then 10-K Item, source and position."""

    def __init__(self, corpus_path: str | Path, settings: RetrieverSettings | None = None) -> None:
        root, settings = Path(corpus_path).expanduser(), settings or RetrieverSettings()
        self._mode = settings.mode
        self._index = load_index(root, list_files(root), settings.chunk_size, settings.overlap)
        passages = self._index.corpus.passages
        self._document = np.array([passage.document for passage in passages])
        self._section = np.array([ORDER.get(p.section or "", len(ORDER)) for p in passages])
        self._dense = None
        if settings.mode != "lexical":
            self._dense = DenseScorer(passages, settings.model or DEFAULT_MODEL)
        for warning in self.warnings:
            _log.warning("%s", warning)

    @property
    def corpus_hash(self) -> str:
        """A hash of the documents' relative paths and extracted text."""
        return self._index.corpus.hash

    @property
    def warnings(self) -> tuple[str, ...]:
        """One line for each file that was left out, or that has pages without text."""
        return self._index.corpus.warnings

    def retrieve(self, query: str, k: int = 5) -> list[Snippet]:
        """The best `k` snippets, or all of them if the corpus has fewer."""
        require_count("k", k, 1)
        if not isinstance(query, str):
            raise DriftlabError(f"The query is {query!r}. Give a question as text.")
        scores = np.round(self._scores(spell_out_years(query)), _DECIMALS)
        cut = len(scores) - min(k, len(scores))
        best = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
        # Passages are held by source and position, so their own numbers are the last key.
        order = np.lexsort((best, self._section[best], -scores[best]))
        return [self._snippet(number, float(scores[number])) for number in best[order[:k]]]

    def _scores(self, question: str) -> Scores:
        directory, lexical = self._index.directory, self._index.lexical
        mentions = directory.mentions(question)
        weights = directory.weights(question, mentions)[self._document]
        among = weights == weights.max()
        topic = question
        for mention in reversed(mentions):
            topic = f"{topic[: mention.start]}the company{topic[mention.end :]}"
        asked = terms(topic)
        by_words = np.zeros(len(weights))
        if self._mode != "dense":
            by_words = lexical.score(asked, among)
            for start, end, documents in mentions:
                own = np.where(
                    documents[self._document], _OWN_NAME, 1 if len(mentions) > 1 else _OWN_NAME
                )
                by_words += own * lexical.score(terms(question[start:end]), among)
            by_words /= by_words[among].max() or 1
        scores = by_words
        if self._dense:
            cosines = self._dense.score(topic)
            low, high = np.median(cosines[among]), cosines[among].max()
            by_meaning = np.maximum((cosines - low) / ((high - low) or 1), 0)
            share = 1 if self._mode == "dense" else _DENSE_SHARE
            scores = share * by_meaning + (1 - share) * by_words
        if self._mode != "dense":
            scores = scores + lexical.statement_bonus(asked) * np.minimum(1, 2 * scores)
        scores = scores * weights
        scores = np.where(lexical._beside(scores) > scores, _REPEAT * scores, scores)
        return scores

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
        _built[key] = _built.pop(key, None) or DeterministicRetriever(corpus, settings)
        if len(_built) > _KEPT:
            del _built[next(iter(_built))]
        return _built[key]
