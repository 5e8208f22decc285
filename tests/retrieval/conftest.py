import pytest

from driftlab.retrieval.retriever import create_retriever_from_files


@pytest.fixture
def corpus(tmp_path_factory):
    """Writes files, given as text or bytes by name, to a new folder."""

    def write(files):
        folder = tmp_path_factory.mktemp("corpus")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture
def read(corpus):
    """Every snippet of some files, by source and position."""

    def snippets(files, **options):
        found = create_retriever_from_files(corpus(files), **options).retrieve("", k=100_000)
        return sorted(found, key=lambda s: (s.metadata["source"], s.metadata["position"]))

    return snippets
