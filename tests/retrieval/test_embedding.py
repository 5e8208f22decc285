import sys

import numpy as np
import pytest

from driftlab.core.embedding import embed
from driftlab.core.errors import DriftlabError
from driftlab.core.resources import DATA
from driftlab.retrieval.retriever import create_retriever_from_files

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.model
def test_rows_have_unit_length_and_paraphrases_lie_close():
    rows = embed(["Sales rose.", "Revenue increased.", "The cat slept.", "", "a \ud83d b"], MODEL)

    assert np.allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    assert rows[0] @ rows[1] > rows[0] @ rows[2] + 0.3
    assert embed([], MODEL).shape == (0, rows.shape[1])


@pytest.mark.model
def test_a_model_that_cannot_be_loaded_is_named_in_one_line(tmp_path):
    with pytest.raises(DriftlabError, match=r"\ACannot load the embedding model [^\n]*\Z"):
        embed(["text"], str(tmp_path))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)

    with pytest.raises(DriftlabError, match="'local' extra"):
        embed(["text"], "any/model")


@pytest.mark.model
@pytest.mark.parametrize("mode", ["dense", "hybrid"])
def test_a_passage_that_shares_no_word_with_the_question_is_found(mode):
    retriever = create_retriever_from_files(DATA / "sec", mode=mode, model=MODEL)

    assert "Drought" in retriever.retrieve("Could dry weather ruin harvests for Quillon?")[0].text


@pytest.mark.model
def test_cached_vectors_are_not_used_once_the_model_behind_a_name_changes(corpus, monkeypatch):
    folder = corpus({"a.txt": "The cat slept.", "b.txt": "Revenue increased."})
    first = create_retriever_from_files(folder, mode="dense", model=MODEL).retrieve("sales")

    # Negated vectors give the same cosines, unless they meet the old ones from the cache.
    monkeypatch.setattr("driftlab.retrieval.dense.embed", lambda *args: -embed(*args))

    assert create_retriever_from_files(folder, mode="dense", model=MODEL).retrieve("sales") == first


@pytest.mark.model
def test_the_end_of_a_text_too_long_for_the_model_counts():
    shared = "The committee read the applicant's statements and references with care. " * 40
    approve, deny, short = embed([f"{shared}Approve.", f"{shared}Deny.", "Approve."], MODEL)

    assert approve @ deny < 0.9999
    assert np.allclose(short, embed(["Approve."], MODEL)[0], atol=1e-5)
