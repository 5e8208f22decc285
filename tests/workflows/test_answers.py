"""What a run makes of its answers: the level of meaning, exact accuracy, and the report."""

import json
from pathlib import Path

import pytest

import driftlab
from driftlab.answers.prose import read_prose
from driftlab.counting.agreement import agreement
from driftlab.entailment import load_judge
from driftlab.errors import DriftlabError
from driftlab.records import Output, Variant
from driftlab.sameness.judging import MEANING_PAIRS, with_meaning
from driftlab.sameness.meaning import same_meaning
from driftlab.workflows.stored_runs import scored_today
from tests.support import cases_file, in_turn, lines, run_of, run_with

JUDGE = "cross-encoder/nli-deberta-v3-xsmall"
CLOSED = "The bank closed the account. It told the client."
SHUT = "The bank shut the account. It told the client."
OPENED = "The bank opened the account. It told the client."


def variant(text):
    return Variant(Output(text), read_prose(text))


@pytest.mark.model
def test_a_judge_finds_the_same_meaning_and_its_judgements_stand_as_recorded(monkeypatch):
    outcome = run_with(
        in_turn(CLOSED, SHUT, OPENED),
        "repeats=6",
        f"judge_model={JUDGE}",
        "gate.min_meaning_agreement=0.99",
    )
    assert outcome.summary["metrics"]["answer_agreement"] == pytest.approx(3 / 15)
    assert outcome.summary["metrics"]["meaning_agreement"] == pytest.approx(7 / 15)
    (line,) = lines(outcome.bundle / "judgements.jsonl")
    name, revision = line["rules"]["meaning"]["judge"].split("@")
    assert (name, len(revision)) == (JUDGE, 40)

    monkeypatch.delattr("driftlab.entailment.load_judge")
    assert driftlab.verify([outcome.bundle])["ok"]
    _, summary = scored_today(outcome.bundle)
    assert summary["metrics"]["meaning_agreement"] == pytest.approx(7 / 15)
    assert summary["verdict"] == outcome.verdict == "fail"


@pytest.mark.model
def test_the_end_of_a_long_reply_counts():
    shared = " ".join(f"The committee read the {'very ' * n}long file." for n in range(60))
    closed, shut, opened = (variant(f"{shared} {end}") for end in (CLOSED, SHUT, OPENED))
    assert same_meaning(closed, shut, load_judge(JUDGE).entails)
    assert not same_meaning(closed, opened, load_judge(JUDGE).entails)


@pytest.mark.model
def test_a_model_that_does_not_judge_entailment_is_refused():
    with pytest.raises(DriftlabError, match="'entailment' label"):
        load_judge("sentence-transformers/all-MiniLM-L6-v2")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("It earned $5M.", "It earned $6M."),
        ("We met SmartWater.", "We met SmartMeter."),
        ("Sales rose.", "Sales fell."),
        ("Margin fell to 5%.", "Margin fell by 5%."),
        ("NII was $2.1B.", "Net income was $2.1B."),
        ("We have sent the refund.", "We can send the refund."),
        ("(B) fridays", "(D) fribay"),
        ("Sell first. Then move.", "Then move. Sell first."),
        ("def f(): return a", "def f(): return b"),
    ],
)
def test_no_judge_can_pass_a_changed_figure_name_direction_choice_order_or_program(a, b):
    assert not same_meaning(variant(a), variant(b), lambda *_: 1.0)


def test_the_judge_gets_one_statement_at_a_time_with_one_spelling_of_each_figure():
    asked = []
    a = variant("q2 eps rose 5%. adj profit was $18,400 on big orders.")
    b = variant("second-quarter eps rose 5%. adjusted profit was $18.4k on large orders.")
    assert same_meaning(a, b, lambda *pair: asked.append(pair) or 1.0)
    assert {text for pair in asked for text in pair} == {
        f"adjusted profit was $18,400 on {size} orders." for size in ("big", "large")
    }


def test_many_distinct_replies_are_judged_on_a_sample():
    asked = []
    run = run_of({"a": [f"It is {'very ' * n}fine." for n in range(60)]})
    (result,) = with_meaning(run, lambda *pair: asked.append(pair) or 1.0, "m@1").cases
    assert 0 < len(asked) <= 2 * MEANING_PAIRS
    assert agreement(result.judgements["meaning"], result) == 1


def test_a_gate_on_meaning_needs_a_judge():
    with pytest.raises(DriftlabError, match="Set judge_model"):
        run_with(in_turn("a"), "gate.min_meaning_agreement=0.9")


def test_a_reply_that_is_right_only_by_the_tolerance_is_named_and_shown_as_read():
    cases = cases_file([{"id": "sum", "prompt": "How many?", "expected": "204"}])
    outcome = run_with(
        in_turn("200 + 4. ANSWER: 204", "200 + 10. ANSWER: 210"),
        cases,
        "repeats=4",
        "tolerance_pct=5",
    )
    assert (
        outcome.summary["metrics"]["accuracy"],
        outcome.summary["metrics"]["exact_accuracy"],
    ) == (1, 0.5)
    assert outcome.summary["metrics"]["meaning_agreement"] is None
    assert any(
        "within 5%" in text and "does not: sum" in text for text in outcome.summary["warnings"]
    )
    assert "read as 210" in Path(outcome.bundle, "report.html").read_text("utf-8")


def test_queries_that_agree_only_by_finding_nothing_are_warned_of():
    queries = (f"SELECT id FROM transactions WHERE {test}" for test in ("amount < -1e9", "id < 0"))
    outcome = run_with(in_turn(*queries), "task=sql", "task.prompt=Which?")
    assert outcome.summary["metrics"]["answer_agreement"] == 1
    assert "returned no rows" in json.dumps(outcome.summary["warnings"])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Alder earned $5M", "Quillon earned $5M"),
        ("Paris", "The answer is Rouen."),
        ("It is on the Seine. Answer: Paris", "It is on the Seine. Answer: Rouen"),
        ("def f(x):\n  if x:\n    g()\n  return 1", "def f(x):\n  if x:\n    g()\n    return 1"),
    ],
)
def test_another_name_conclusion_or_block_is_more_than_wording(a, b):
    (case,) = run_with(in_turn(a, b)).summary["cases"]
    assert case["divergence"]["kind"] == "answer"


@pytest.mark.parametrize(("moved", "kind"), [("rose", "figure"), ("stayed flat", "decision")])
def test_a_reply_reverses_nothing_by_stopping_early(moved, kind):
    replies = in_turn("Revenue rose to $4M, while costs fell 2%.", f"Revenue {moved} to $4M, while")
    (case,) = run_with(replies).summary["cases"]
    assert case["divergence"]["kind"] == kind
