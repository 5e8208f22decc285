"""Read a folder of files into named documents, and split those into passages."""

import os
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_json, hash_text
from driftlab.core.resources import mlflow_run_hint
from driftlab.files.text import encoding_notes, read_bytes, unreadable
from driftlab.retrieval.chunking import chunk
from driftlab.retrieval.documents import ExtractedText, extract
from driftlab.retrieval.filers import Filer, identify
from driftlab.retrieval.sections import Section, find_sections
from driftlab.retrieval.table_text import find_tables

# What a browser or an EDGAR download saves beside a document.
_ASSET = re.compile(r"\.(?:png|jpe?g|gif|svg|ico|webp|css|js|xsd|woff2?)\Z", re.IGNORECASE)
_IGNORED_NAME = re.compile(r"\.|~\$|__MACOSX\Z|Thumbs\.db\Z|desktop\.ini\Z")


class Document(NamedTuple):
    source: str
    path: str  # relative to the corpus folder
    filer: Filer


class Passage(NamedTuple):
    document: int
    position: int
    text: str
    section: str | None
    page: int | None
    table_head: str | None  # the title and column names of a table that began in an earlier passage

    @property
    def search_text(self) -> str:
        return f"{self.table_head}\n{self.text}" if self.table_head else self.text


@dataclass(frozen=True, slots=True)
class Corpus:
    hash: str
    documents: tuple[Document, ...]  # sorted by source
    passages: tuple[Passage, ...]  # sorted by source, then position
    warnings: tuple[str, ...]


def list_files(root: Path) -> dict[str, Path]:
    """Return a corpus's files by relative path, spelled the same on every operating system."""
    if root.is_file():
        return {_portable_name(root.name): root}
    if not root.is_dir():
        fix = mlflow_run_hint() or "Give a folder of documents."
        raise DriftlabError(f"The corpus {root} does not exist. {fix}")
    files: dict[str, Path] = {}
    for path in _walk(root, frozenset()):
        name = _portable_name(path.relative_to(root).as_posix())
        if files.setdefault(name, path) != path:
            raise DriftlabError(f"Two files in {root} are both named {name}. Rename one.")
    return dict(sorted(files.items()))


def read_corpus(root: Path, files: Mapping[str, Path], chunk_size: int, overlap: int) -> Corpus:
    extracts, warnings = _extract_all(files)
    if not extracts:
        raise DriftlabError(f"The corpus {root} holds no text. Add text, HTML or PDF files to it.")
    documents: list[Document] = []
    passages: list[Passage] = []
    for source, name in sorted(_source_names(list(extracts)).items()):
        passages += _passages(len(documents), extracts[name], chunk_size, overlap)
        documents.append(Document(source, name, identify(name, extracts[name].parts[0])))
    digest = hash_json({name: list(map(hash_text, e.parts)) for name, e in extracts.items()})
    return Corpus(digest, tuple(documents), tuple(passages), tuple(warnings))


def _portable_name(name: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "replace"))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link back to a folder that is already being read
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise unreadable(folder, error) from error
    for entry in entries:
        if _IGNORED_NAME.match(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry, ancestors | {real})
        elif entry.is_file():
            yield entry
        else:
            raise DriftlabError(f"{entry} is a broken link or a special file. Move it away.")


def _extract_all(files: Mapping[str, Path]) -> tuple[dict[str, ExtractedText], list[str]]:
    extracts, warnings, problems = {}, [], []
    for name, path in files.items():
        if _ASSET.search(name):
            warnings.append(f"{name} is not a document, and was not indexed.")
            continue
        try:
            # Encoding notes are stored with the corpus, so that a cached index has them too.
            with encoding_notes() as encodings:
                extracted = extract(read_bytes(path), name)
        except DriftlabError as error:
            problems.append(str(error))
        else:
            if any(part.strip() for part in extracted.parts):
                extracts[name] = extracted
                warnings += filter(None, [*encodings.values(), extracted.warning])
            else:
                warnings.append(f"{name} holds no text, and was not indexed.")
    if problems:
        raise DriftlabError(f"The corpus cannot be read whole. {' '.join(problems)}")
    return extracts, warnings


def _source_names(names: list[str]) -> dict[str, str]:
    """Map a unique source name to each file: its stem, plus as much of its path as is needed."""
    stem_counts = Counter(str(PurePosixPath(name).with_suffix("")).casefold() for name in names)
    choices = {}
    for name in names:
        bare = PurePosixPath(name).with_suffix("")
        parts = bare.parts if stem_counts[str(bare).casefold()] == 1 else PurePosixPath(name).parts
        choices[name] = ["/".join(parts[-depth:]) for depth in range(1, len(parts) + 1)] + [name]
    while True:
        # Citations are read without regard to case, so sources must differ by more than that.
        taken = Counter(options[0].casefold() for options in choices.values())
        clashing = [o for o in choices.values() if taken[o[0].casefold()] > 1 and len(o) > 1]
        if not clashing:
            return {options[0]: name for name, options in choices.items()}
        for options in [o for o in clashing if len(o) > 2] or clashing:
            del options[0]


def _passages(
    document: int, extracted: ExtractedText, chunk_size: int, overlap: int
) -> list[Passage]:
    passages: list[Passage] = []
    for number, part in enumerate(extracted.parts):
        page_breaks = [match.start() for match in re.finditer("\f", part)]
        for section in [Section(None, 0, len(part))] if number else find_sections(part):
            first_page = bisect_left(page_breaks, section.start) + 1
            for page, text in enumerate(part[section.start : section.end].split("\f"), first_page):
                for words, head in _with_table_heads(text, chunk_size, overlap):
                    where = (section.item, page if extracted.paged else None)
                    passages.append(Passage(document, len(passages), words, *where, head))
    return passages


def _with_table_heads(text: str, chunk_size: int, overlap: int) -> Iterator[tuple[str, str | None]]:
    tables = list(find_tables(text))
    heads = [table.head for table in tables]
    for start, end in chunk(text, chunk_size, overlap):
        head = None
        if (began := bisect_left(heads, start)) and start < (table := tables[began - 1]).end:
            head = text[table.head : min(start, table.body)].strip()
        yield text[start:end], head or None
