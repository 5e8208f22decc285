"""The retriever, under the name of its module in IBM's harness."""

from pathlib import Path

from driftlab.core.errors import DriftlabError
from driftlab.retrieval.retriever import DeterministicRetriever as DeterministicRetriever


class _NoCorpusError(DriftlabError, FileNotFoundError):
    """Programs for the harness catch it by its second name."""


def create_retriever_from_files(
    corpus_path: str | Path, chunk_size: int = 200, overlap: int = 50
) -> DeterministicRetriever:
    """Index a folder. As in the harness, each snippet's metadata has its `filepath`."""
    root = Path(corpus_path).expanduser()
    if not (root.is_file() or (root.is_dir() and any(root.iterdir()))):
        raise _NoCorpusError(f"There are no documents in {corpus_path}. Check the path.")
    retriever = DeterministicRetriever(corpus_path, chunk_size, overlap)
    folder = Path(corpus_path) if root.is_dir() else Path(corpus_path).parent
    for path, doc in retriever.docs_by_path.items():
        doc["meta"] = {"filepath": str(folder / path)}
    return retriever
