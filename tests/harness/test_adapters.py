"""Programs that were written for IBM's output-drift harness."""

import hashlib

import pytest

from driftlab import DriftlabError
from driftlab.harness.cross_provider_validation import CrossProviderValidator
from driftlab.harness.deterministic_retriever import (
    DeterministicRetriever,
    create_retriever_from_files,
)
from tests.support import ROOT

VALIDATOR = CrossProviderValidator(providers=["ollama", "watsonx"], tolerance_pct=5.0)


def test_the_audit_trail_is_a_list_of_records():
    outputs = {"watsonx": "SELECT 1", "ollama": "SELECT 2"}
    result = VALIDATOR.validate(outputs, "sql", sql_results={"ollama": 100, "watsonx": 102})
    assert result["audit_trail"] == [
        {
            "providers": ["ollama", "watsonx"],
            "task_type": "sql",
            "consistent": True,
            "similarity_scores": {"watsonx_vs_ollama": 7 / 8},
            "output_hashes": {
                p: hashlib.sha256(o.encode()).hexdigest() for p, o in outputs.items()
            },
            "tolerance_pct": 5.0,
        }
    ]
    far = VALIDATOR.validate_sql_outputs(outputs, {"ollama": 100, "watsonx": 120})
    assert (far["consistent"], far["result_match"]) == (False, {"ollama": False})


def test_the_verdict_is_driftlabs_own():
    text = "The bank's net credit losses for the year were ${} billion. [a]"
    assert VALIDATOR.compute_similarity(text.format(5), text.format(9)) > 0.95
    assert not VALIDATOR.validate({"ollama": text.format(5), "watsonx": text.format(9)})[
        "consistent"
    ]
    assert not VALIDATOR.validate({"ollama": "Alone"})["consistent"]
    same = dict.fromkeys(VALIDATOR.providers, text.format(5))
    cited = VALIDATOR.validate_rag_outputs(same, {"ollama": ["a"], "watsonx": ["b"]})
    assert cited["citation_drift"] == {"watsonx": {"missing": ["a"], "extra": ["b"]}}
    keys = VALIDATOR.validate_summary_outputs({"ollama": '{"a": 1}', "watsonx": '{"b": 1}'})
    assert not (keys["consistent"] or keys["schema_consistent"] or cited["consistent"])


def test_documents_in_memory_keep_their_sources_and_metadata():
    docs = [
        {"text": "Deposits grew by a tenth.", "source": "../b/x.pdf", "meta": {"year": 2024}},
        {"text": "Credit losses were $5 million.", "source": "b x"},
    ]
    for order in (docs, docs[::-1]):
        retriever = DeterministicRetriever(docs=order, chunk_size=200, overlap=50)
        ((snippet_id, text, meta),) = retriever.retrieve("deposits", k=1)
        assert (snippet_id, text, meta["year"]) == ("../b/x.pdf#p0", docs[0]["text"], 2024)
        assert {snippet[0] for snippet in retriever.snippets} == {"../b/x.pdf#p0", "b x#p0"}
    with pytest.raises(DriftlabError, match="of its own"):
        DeterministicRetriever([docs[0], docs[0]])


def test_a_folder_is_read_as_by_driftlab():
    retriever = create_retriever_from_files(corpus_path=str(ROOT / "data/sec"))
    snippet_id, _, meta = retriever.retrieve("What were Alder's net charge-offs?")[0]
    assert snippet_id.startswith("alder_10k#p") and meta["filepath"].endswith("sec/alder_10k.txt")
    with pytest.raises(FileNotFoundError):
        create_retriever_from_files("absent")
