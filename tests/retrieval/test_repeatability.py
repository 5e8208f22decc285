import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import yaml

from driftlab.core.errors import DriftlabError
from driftlab.core.resources import CONF, DATA
from driftlab.retrieval.corpus import read_corpus
from driftlab.retrieval.retriever import create_retriever_from_files, retriever_for
from driftlab.retrieval.settings import RetrieverSettings

SEARCH = """
import json, sys
from driftlab.retrieval.retriever import create_retriever_from_files
retriever = create_retriever_from_files(sys.argv[1], 40, 10, mode=sys.argv[2])
questions = ["net charge-offs", "Quillon's quick ratio and capex in FY24", "risk", ""]
results = [[(s.id, s.text) for s in retriever.retrieve(q, k=10)] for q in questions]
print(json.dumps([retriever.corpus_hash, results]))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLAB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def search(folder=DATA / "sec"):
    return create_retriever_from_files(folder).retrieve("Alder's net charge-offs")


@pytest.mark.parametrize("mode", ["lexical", pytest.param("hybrid", marks=pytest.mark.model)])
def test_processes_agree_despite_location_file_order_line_endings_hash_seed_and_threads(
    corpus, tmp_path, mode
):
    files = {path.name: path.read_bytes() for path in sorted((DATA / "sec").iterdir())}
    windows = {name: files[name].replace(b"\n", b"\r\n") for name in reversed(files)}
    outputs = []
    for number, folder in enumerate([corpus(files), corpus(windows)], 1):
        varied = dict.fromkeys(
            ["PYTHONHASHSEED", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(number)
        )
        done = subprocess.run(
            [sys.executable, "-c", SEARCH, str(folder), mode],
            env=os.environ | varied | {"DRIFTLAB_CACHE_DIR": str(tmp_path / str(number))},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        outputs.append(json.loads(done.stdout))

    assert outputs[0] == outputs[1]


def test_a_second_build_reads_the_cache_and_gives_the_same_result(cache):
    first = search()
    (entry,) = cache.rglob("*.npz")
    written = entry.stat().st_ino

    assert search() == first
    assert entry.stat().st_ino == written


def edited(data):
    arrays = dict(np.load(io.BytesIO(data)))
    arrays["passages"] = arrays["passages"][::-1]
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-99], lambda data: data.replace(b"412", b"999"), edited],
)
def test_a_damaged_cache_changes_nothing(cache, damage):
    first = search()
    (entry,) = cache.rglob("*.npz")
    entry.write_bytes(damage(entry.read_bytes()))

    assert search() == first


def test_a_cache_that_cannot_be_written_changes_nothing(cache):
    cache.write_text("a file where the folder should be")

    assert "$412 million" in search()[0].text


def test_a_corpus_that_changes_while_it_is_read_is_not_cached(cache, corpus, monkeypatch):
    folder = corpus({"a.txt": "Sales rose."})

    def edit_then_read(*arguments):
        (folder / "a.txt").write_text("Sales fell.")
        return read_corpus(*arguments)

    monkeypatch.setattr("driftlab.retrieval.index.read_corpus", edit_then_read)

    with pytest.raises(DriftlabError, match="changed while"):
        search(folder)
    assert not list(cache.rglob("*.npz"))


def test_an_edit_that_keeps_size_and_time_is_seen_and_nothing_else_causes_a_rebuild(corpus):
    folder, settings = corpus({"a.txt": "Sales rose."}), RetrieverSettings()
    first = retriever_for(folder, settings)
    assert retriever_for(corpus({"a.txt": "Sales rose."}), RetrieverSettings(k=9)) is first
    assert retriever_for(folder, RetrieverSettings(chunk_size=90)) is not first

    before = (folder / "a.txt").stat()
    (folder / "a.txt").write_text("Sales fell.")
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))

    second = retriever_for(folder, settings)
    assert second.retrieve("sales")[0].text == "Sales fell."
    assert second.corpus_hash != first.corpus_hash


@pytest.mark.parametrize("mode", ["lexical", "dense", "hybrid"])
def test_each_config_file_holds_valid_settings_for_its_mode(mode):
    values = yaml.safe_load((CONF / "retriever" / f"{mode}.yaml").read_text("utf-8"))

    assert vars(RetrieverSettings(**values)) == values | {"mode": mode}
