"""Search a folder of documents, with the same result everywhere."""

from pathlib import Path

from driftlab.hashing import hash_json
from driftlab.records import Snippet
from driftlab.retrieval.settings import RetrieverSettings


class DeterministicRetriever:
    def __init__(self, corpus: Path, settings: RetrieverSettings) -> None:
        texts = {p.stem: p.read_text("utf-8") for p in sorted(corpus.rglob("*")) if p.is_file()}
        self.corpus_hash = hash_json(texts)
        self._snippets = [
            Snippet(f"{source}#p{n}", text, {"source": source, "position": n})
            for source, whole in texts.items()
            for n, text in enumerate(whole.split("\n\n"))
        ]

    def retrieve(self, query: str, k: int = 5) -> list[Snippet]:
        words = set(query.lower().split())
        return sorted(self._snippets, key=lambda s: -len(words & set(s.text.lower().split())))[:k]


def create_retriever_from_files(
    corpus_path: str | Path,
    chunk_size: int = 200,
    overlap: int = 50,
    *,
    mode: str = "lexical",
    model: str | None = None,
) -> DeterministicRetriever:
    return retriever_for(
        Path(corpus_path), RetrieverSettings(chunk_size=chunk_size, overlap=overlap)
    )


def retriever_for(corpus: Path, settings: RetrieverSettings) -> DeterministicRetriever:
    return DeterministicRetriever(corpus, settings)
