"""What a run makes of its answers: the level of meaning, exact accuracy, and the report."""

from pathlib import Path

import pytest

from tests.support import cases_file, in_turn, run_with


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


def test_queries_that_agree_only_by_finding_nothing_are_undecided():
    queries = (f"SELECT id FROM transactions WHERE {test}" for test in ("amount < -1e9", "id < 0"))
    outcome = run_with(in_turn(*queries), "task=sql", "task.prompt=Which?")
    assert outcome.summary["metrics"]["answer_undecided"] == pytest.approx(0.6)
    (fork,) = outcome.summary["cases"][0]["divergence"]["forks"]
    assert "neither returns a row" in fork["reason"]
