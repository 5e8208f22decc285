"""`driftlab.DeterministicRetriever`, built from documents in memory as in IBM's harness."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Snippet
from driftlab.retrieval import retriever
from driftlab.retrieval.settings import RetrieverSettings


class _NoCorpusError(DriftlabError, FileNotFoundError):
    """Programs for the harness catch it by its second name."""


class DeterministicRetriever(retriever.DeterministicRetriever):
    def __init__(
        self,
        docs: Sequence[Mapping[str, Any]] | str | Path,
        chunk_size: int = 200,
        overlap: int = 50,
    ) -> None:
        """`docs` have `text`, `source` and perhaps `meta`. A folder will do as well."""
        settings = RetrieverSettings(chunk_size=chunk_size, overlap=overlap)
        if isinstance(docs, str | Path):
            super().__init__(docs, settings)
            root = Path(docs) if Path(docs).expanduser().is_dir() else Path(docs).parent
            self._by_path: dict[str, Mapping[str, Any]] = {
                d.path: {"source": d.source, "meta": {"filepath": str(root / d.path)}}
                for d in self._index.corpus.documents
            }
        else:
            self._by_path = _as_files(docs)
            with tempfile.TemporaryDirectory() as folder:
                for name, doc in self._by_path.items():
                    (path := Path(folder, name)).parent.mkdir()
                    path.write_text(doc["text"], "utf-8", "replace")
                super().__init__(folder, settings)
        self.docs = list(self._by_path.values() if isinstance(docs, str | Path) else docs)

    @property
    def snippets(self) -> list[Snippet]:
        return [self._snippet(n, 0.0) for n in range(len(self._index.corpus.passages))]

    def _snippet(self, number: int, score: float) -> Snippet:
        _, text, metadata = super()._snippet(number, score)
        doc = self._by_path[metadata["path"]]
        metadata = {**metadata, "source": doc["source"], **(doc.get("meta") or {})}
        return Snippet(
            f"{doc['source']}#p{self._index.corpus.passages[number].position}", text, metadata
        )


def create_retriever_from_files(
    corpus_path: str | Path, chunk_size: int = 200, overlap: int = 50
) -> DeterministicRetriever:
    root = Path(corpus_path).expanduser()
    if not (root.is_file() or (root.is_dir() and any(root.iterdir()))):
        raise _NoCorpusError(f"There are no documents in {corpus_path}. Check the path.")
    return DeterministicRetriever(corpus_path, chunk_size, overlap)


def _as_files(docs: Sequence[Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """By a path that keeps the words of each source, which may name its company."""
    for number, doc in enumerate(docs):
        if not (isinstance(doc, Mapping) and isinstance(doc.get("text"), str) and "source" in doc):
            raise DriftlabError(f"docs[{number}] needs a 'source', and a 'text' that is a string.")
    if len({str(doc["source"]) for doc in docs}) < len(docs) or not docs:
        raise DriftlabError("Give at least one document, and each a 'source' of its own.")
    ordered = enumerate(sorted(docs, key=lambda doc: str(doc["source"])))
    words = re.compile(r"[^\W_]+")
    return {
        f"{n}/{'_'.join(words.findall(str(doc['source'])))[:60] or 'document'}.txt": doc
        for n, doc in ordered
    }
