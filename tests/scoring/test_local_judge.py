"""The local judge, with real models."""

import pytest

import driftlab
from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case
from driftlab.scoring.local_judge import LocalJudge
from driftlab.scoring.local_models import load_entailment_model, load_span_model
from driftlab.workflows.stored.sealed import load_rescored
from tests.support import in_turn, lines, run_with

pytestmark = pytest.mark.model

ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"
SPANS = "distilbert/distilbert-base-cased-distilled-squad"
CLOSED = "The bank closed the account. It told the client."
SHUT = "The bank shut the account. It told the client."
OPENED = "The bank opened the account. It told the client."
WHO = Case("a", "Who won the race?", expected="Ada Okafor")


@pytest.fixture(scope="module")
def judge():
    return LocalJudge(load_entailment_model(ENTAILMENT), load_span_model(SPANS))


def test_it_settles_answer_and_meaning_and_its_rulings_stand_as_recorded(monkeypatch):
    models = f"judge_model={ENTAILMENT}", f"judge_span_model={SPANS}"
    outcome = run_with(
        in_turn(CLOSED, SHUT, OPENED), "repeats=6", *models, "gate.min_meaning_agreement=0.99"
    )
    metrics = outcome.summary["metrics"]
    assert metrics["answer_agreement"] == metrics["meaning_agreement"] == pytest.approx(7 / 15)
    (line,) = lines(outcome.bundle / "judgements.jsonl")
    assert [name.partition("@")[0] for name in line["rulings"][0]["judge"].split(" + ")] == [
        ENTAILMENT,
        SPANS,
    ]

    monkeypatch.delattr("driftlab.scoring.local_models.load_entailment_model")
    assert driftlab.verify([outcome.bundle])["ok"]
    _, summary = load_rescored(outcome.bundle)
    assert (summary["metrics"], summary["verdict"]) == (metrics, "fail")


@pytest.mark.parametrize(
    ("a", "b", "verdicts"),
    [
        ("The winner was Ada Okafor.", "Ada Okafor won the race, in the rain.", {"same_answer"}),
        ("The winner was Ada Okafor.", "The winner was Ben Ito.", {"different"}),
        ("We met SmartWater.", "We met SmartMeter.", {"different", "unsure"}),
        ("Ihr Kredit ist genehmigt.", "Ihr Kredit wurde genehmigt.", {"unsure"}),
        (f"{CLOSED} " * 40, f"{SHUT} " * 40, {"unsure"}),
        ("def f(): return a", "def f(): return b", {"unsure"}),
    ],
)
def test_it_compares_short_english_replies_and_is_unsure_of_others(judge, a, b, verdicts):
    assert judge.compare(WHO, a, b)[0] in verdicts


def test_it_marks_a_reply(judge):
    assert judge.mark(WHO, "It was Ben Ito who won.")[0] == "wrong"
    assert judge.mark(WHO, "It was not Ada Okafor.")[0] != "correct"
    assert judge.mark(WHO, "Das war Ada Okafor.")[0] == "unsure"


def test_it_works_without_its_span_model_and_says_so():
    outcome = run_with(
        in_turn(CLOSED, SHUT), f"judge_model={ENTAILMENT}", "judge_span_model=./absent"
    )
    assert outcome.summary["metrics"]["answer_agreement"] == 1
    assert any("no judge_span_model" in warning for warning in outcome.summary["warnings"])


def test_a_model_that_does_not_judge_entailment_is_refused():
    with pytest.raises(DriftlabError, match="'entailment' label"):
        load_entailment_model("sentence-transformers/all-MiniLM-L6-v2")
