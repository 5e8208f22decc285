"""Build and cache the search index, which is everything derived from a corpus alone."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file, hash_json
from driftlab.files import text
from driftlab.retrieval.cache import Arrays, cached
from driftlab.retrieval.corpus import Corpus, Document, Passage, read_corpus
from driftlab.retrieval.filers import CompanyDirectory, Filer
from driftlab.retrieval.glossary import find_abbreviations, glossary_with
from driftlab.retrieval.layout import PassageLayout
from driftlab.retrieval.lexical import LexicalScorer
from driftlab.retrieval.postings import Postings, count_terms


@dataclass(frozen=True, slots=True)
class Index:
    corpus: Corpus
    layout: PassageLayout
    directory: CompanyDirectory
    lexical: LexicalScorer


def content_digest(files: Mapping[str, Path]) -> str:
    """Hash the files' names and contents."""
    hashes = {}
    for name, path in files.items():
        try:
            text.require_within_limit(path, path.stat().st_size)
            hashes[name] = hash_file(path)
        except OSError as error:
            raise text.unreadable(path, error) from error
    return hash_json(hashes)


def load_index(root: Path, files: Mapping[str, Path], chunk_size: int, overlap: int) -> Index:
    content = content_digest(files)

    def build() -> Arrays:
        corpus = read_corpus(root, files, chunk_size, overlap)
        if content_digest(files) != content:  # the new text would be cached under the old key
            raise DriftlabError(f"The corpus {root} changed while it was being read. Run again.")
        return _to_arrays(corpus)

    # A new index is also loaded from its arrays, so it cannot differ from a cached one.
    return _from_arrays(cached(hash_json([content, chunk_size, overlap, _code_digest()]), build))


@cache
def _code_digest() -> str:
    """Hash the code and library versions that could change the index built from the same files."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(text.__file__)]
    libraries = [version(name) for name in ("beautifulsoup4", "lxml", "pypdfium2", "pystemmer")]
    return hash_json([*map(hash_file, sources), *libraries, unicodedata.unidata_version])


def _to_arrays(corpus: Corpus) -> Arrays:
    texts = [passage.text for passage in corpus.passages]
    words = {word.rstrip(".,;:") for word in set(" ".join(texts).split())}
    record = {
        "corpus": [corpus.hash, corpus.documents, corpus.passages, corpus.warnings],
        "abbreviations": find_abbreviations(texts),
        "ordinary_words": sorted(word for word in words if word.isalpha() and word.islower()),
    }
    return count_terms([passage.search_text for passage in corpus.passages]) | {
        "record": np.frombuffer(json.dumps(record).encode(), np.uint8),
    }


def _from_arrays(arrays: Arrays) -> Index:
    record = json.loads(arrays["record"].tobytes())
    digest, documents, passages, warnings = record["corpus"]
    corpus = Corpus(
        digest,
        tuple(Document(source, path, Filer(*filer)) for source, path, filer in documents),
        tuple(Passage(*passage) for passage in passages),
        tuple(warnings),
    )
    ordinary = frozenset(record["ordinary_words"])
    layout = PassageLayout(corpus)
    glossary = glossary_with(record["abbreviations"])
    return Index(
        corpus,
        layout,
        CompanyDirectory([document.filer for document in corpus.documents], ordinary.__contains__),
        LexicalScorer(Postings(arrays), glossary, layout),
    )
