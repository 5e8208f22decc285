"""The random sample for review, and the rates that people's labels correct."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.labels import of_pairs, of_real_answers
from driftlab.core.records import HumanLabel
from driftlab.core.records.labels import CORRECT, SAME
from driftlab.reports.results.summary import summarize
from driftlab.scoring.judging import score_pairs_and_checks
from driftlab.stats.counting.review_sample import draw, items_of
from tests.support import run_of


def labelled(run, question, values, size=None, sampled=True):
    """Label the first items of the sample with `values`, where None skips one."""
    drawn = draw(items_of(run, question), run.info.id, size or len(values))
    labels = tuple(
        HumanLabel(*each.item, value, "Reviewer", len(drawn) * sampled)
        for each, value in zip(drawn, values, strict=False)
        if value is not None
    )
    return summarize(score_pairs_and_checks(replace(run, human_labels=labels)))


def all_marked_correct(minimum=0.9):
    replies = {f"c{n}": ["Paris"] * 2 for n in range(1000)}
    return run_of(replies, expected="Paris", gate={"min_accuracy": minimum})


def test_items_are_drawn_by_their_weight_and_a_larger_sample_extends_a_smaller():
    run = run_of({"a": ["one"] * 3 + ["two", "six"], "b": ["one", "two"]})
    cases = items_of(run, SAME)
    firsts = Counter(
        (d.item.case_id, d.places) for n in range(2000) for d in draw(cases, str(n), 1)
    )
    weights = {("b", (1, 0)): 1, ("a", (1, 0)): 0.3, ("a", (2, 0)): 0.3, ("a", (2, 1)): 0.1}
    assert {key: n / 2000 * 1.7 for key, n in firsts.items()} == pytest.approx(weights, abs=0.05)
    assert draw(cases, "seed", 9)[:2] == draw(cases, "seed", 2) and len(draw(cases, "", 9)) == 4


def test_a_sample_with_no_error_leaves_room_for_errors_that_it_missed():
    summary = labelled(all_marked_correct(), CORRECT, [True] * 20)
    (check,) = summary["gate"]["checks"]
    assert (check["value"], check["verdict"]) == (1, "inconclusive")
    assert check["low"] == pytest.approx(0.83, abs=0.01)
    enough = labelled(all_marked_correct(), CORRECT, [True] * (20 + check["labels_needed"]))
    assert enough["verdict"] == "pass" and check["labels_needed"] < 50


def test_the_gate_follows_the_corrected_rate_although_the_machine_would_pass():
    summary = labelled(all_marked_correct(), CORRECT, [True, False] * 30)
    assert summary["metrics"]["accuracy"] == pytest.approx(0.97)
    assert summary["metrics"]["accuracy_corrected"] == pytest.approx(0.5, abs=0.02)
    assert (summary["verdict"], summary["metrics"]["judge_accuracy"]) == ("fail", 0.5)


def test_picked_labels_only_overrule():
    summary = labelled(all_marked_correct(), CORRECT, [False] * 30, sampled=False)
    assert summary["metrics"]["accuracy"] == pytest.approx(0.97)
    assert not {"accuracy_corrected", "judge_accuracy"} & summary["metrics"].keys()


def test_stopping_early_costs_nothing_but_skipping_items_cannot_pass_a_gate():
    stopped = labelled(all_marked_correct(), CORRECT, [True] * 100, size=200)
    skipping = labelled(all_marked_correct(), CORRECT, [None, True] * 100)
    assert stopped["review"]["skipped"] == skipping["review"]["skipped"] == 100
    assert (stopped["verdict"], skipping["verdict"]) == ("pass", "inconclusive")


def test_with_every_pair_labelled_the_corrected_rate_is_the_plain_one():
    run = run_of({f"c{n}": ["lend now", "lend now", "lend today", "wait"] for n in range(5)})
    summary = labelled(run, SAME, [True, False, False] * 5)
    metrics = summary["metrics"]
    assert metrics["answer_undecided"] == pytest.approx(0) and summary["review"]["settled"] == 15
    for end in ("", "_low", "_high"):
        assert metrics[f"answer_agreement_corrected{end}"] == pytest.approx(
            metrics[f"answer_agreement{end}"]
        )


@pytest.mark.parametrize(
    ("replies", "before"), [(["Lend.", "lend"], 1), (["It is $5", "It is $6"], 0)]
)
def test_a_label_overrules_even_the_rules(replies, before):
    run = run_of({"c": replies})
    assert summarize(run)["metrics"]["answer_agreement"] == before
    summary = labelled(run, SAME, [not before])
    assert summary["metrics"]["answer_agreement"] == 1 - before
    assert summary["flipped_cases"] == ["c"] * before


@pytest.mark.parametrize("judge_errors", [None, 0.15])
def test_the_interval_for_pairs_covers_the_peoples_rate(judge_errors):
    own, model, width = of_pairs(judge_errors, draws=30)
    assert min(own, model) >= 0.93 and width < 0.3


def test_on_real_answers_the_interval_covers_and_is_narrower_than_the_labels_alone(reference_data):
    (covered, width), (_, alone) = of_real_answers(reference_data, draws=40)
    assert covered >= 0.93 and width < alone
