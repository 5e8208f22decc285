"""Numeric scores, their thresholds, and the cases that flip."""

import json
import random

import pytest

from benchmarks.fields import MODELS, score_coverage, shift_coverage
from driftlab.answers.scores import as_score, band_of
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.reports.terminal import run_text
from driftlab.stats.criteria import Criteria
from tests.support import run_of


def rated(scores, thresholds=None, **options):
    replies = {case: [json.dumps({"risk": s}) for s in values] for case, values in scores.items()}
    return run_of(replies, decisions={"score_field": "risk", "thresholds": thresholds}, **options)


@pytest.mark.parametrize(
    "value, locale, score",
    [
        *((7, None, 7), (" 0.80 ", None, 0.8), ("-1e-3", None, -0.001), ("1,250.5", None, 1250.5)),
        *(("0,8", "de", 0.8), ("0,8", None, None), ("7/10", None, None), ("high", None, None)),
        *(
            (True, None, None),
            (None, None, None),
            ([7], None, None),
            ("nan", None, None),
            (1e300, None, None),
        ),
    ],
)
def test_a_score_is_one_plain_number(value, locale, score):
    assert as_score(value, locale) == score


def test_a_score_at_a_threshold_is_in_the_band_above():
    bands = [band_of(score, [0.8, 0.5]) for score in (0.49, 0.5, 0.8)]

    assert bands == ["below 0.5", "0.5 to below 0.8", "0.8 or more"]


def test_the_spread_within_cases_stands_beside_that_between_them():
    metrics = summarize(rated({"a": [1, 3], "b": [5, 5], "c": [7, 9]}))["metrics"]

    assert metrics["score_mean"] == 5
    assert metrics["score_sd"] == pytest.approx((4 / 3) ** 0.5)
    assert metrics["score_sd_between"] == pytest.approx((9 - 2 / 3) ** 0.5)
    assert metrics["score_icc"] == pytest.approx((18 - 4 / 3) / (18 + 4 / 3))


def test_a_pattern_takes_its_last_match_and_other_scores_are_other_answers():
    replies = {"a": ["Score: 3 at first, but in the end Score: 7.", "Fine, so Score: 8, of 10"]}

    metrics = summarize(run_of(replies, decisions={"score_pattern": r"Score: ([\d.]+)"}))["metrics"]

    assert (metrics["score_mean"], metrics["answer_agreement"], metrics["answer_undecided"]) == (
        7.5,
        0,
        0,
    )


def test_the_band_is_the_decision_and_cases_that_straddle_are_named():
    summary = summarize(rated({"edge": [0.49, 0.5], "wide": [0.1, 0.4]}, thresholds=(0.5,)))

    assert summary["metrics"]["decision_agreement"] == 0.5
    assert summary["scores"]["straddling_cases"] == summary["flipped_cases"] == ["edge"]
    assert "Scores fall on both sides of 0.5 in 1 case: edge." in run_text(summary)


def test_a_numeric_expected_is_met_by_its_band():
    def accuracy(thresholds):
        return summarize(rated({"a": [0.7, 0.9, 0.2, 0.2]}, thresholds, expected="0.9"))["metrics"][
            "accuracy"
        ]

    assert (accuracy(None), accuracy((0.5,))) == (0.25, 0.5)


@pytest.mark.parametrize(
    "scores, cases, verdict",
    [
        ([7, 8] * 5, 30, "pass"),
        ([1, 10] * 5, 30, "fail"),
        ([7] * 10, 3, "inconclusive"),
        ([7] * 10, 400, "pass"),
    ],
)
def test_a_gate_on_the_spread_is_passed_by_its_interval(scores, cases, verdict):
    run = rated({f"c{n}": scores for n in range(cases)}, gate={"max_score_sd": 1.0})

    assert summarize(run)["verdict"] == verdict


@pytest.mark.parametrize("gate", [{"max_score_sd": 1.0}, {"min_agreement": 0.1}])
def test_a_reply_with_no_readable_score_is_counted_and_blocks_a_gate(gate):
    scores = {f"c{n}": [7, 8] * 5 for n in range(30)} | {"odd": [7] * 9 + ["high"]}

    summary = summarize(rated(scores, gate=gate))

    assert (summary["verdict"], summary["metrics"]["score_unreadable"]) == ("inconclusive", 1)
    assert "no score could be read in 1 reply (odd)" in summary["gate"]["checks"][0]["reason"]


def test_a_score_field_that_no_reply_has_is_an_error_that_lists_the_paths():
    summary = summarize(
        run_of({"a": ['{"r": {"risk": 1}}'] * 2}, decisions={"score_field": "risk"})
    )

    assert summary["verdict"] == "error"
    assert (
        "task.score_field names risk, which no reply has. The replies have: r.risk"
        in summary["error"]
    )


def test_a_comparison_gives_the_paired_shift_of_scores_that_never_repeat():
    def run(shift):
        noise = random.Random(shift).gauss
        return rated({f"c{n}": [n / 40 + noise(shift, 0.05) for _ in range(5)] for n in range(30)})

    found = compare_pair(run(0), run(0.05), Criteria("answer"))

    assert found["verdict"] == "changed"
    assert 0 < found["score"]["low"] < 0.05 < found["score"]["high"]
    assert found["changes"][0].startswith("mean score ")


@pytest.mark.parametrize("name", [name for name in MODELS if "5% of cases" in name][:3])
def test_score_intervals_cover_the_truth_where_few_cases_vary(name):
    covered = score_coverage(MODELS[name], cases=30, repeats=5, draws=300)

    assert min(*covered.values(), shift_coverage(MODELS[name], 30, 5, draws=300)) >= 0.93


def loans(gate):
    replies = {f"loan{n}": ["approve"] * 10 for n in range(29)} | {
        "edge": ["approve", "decline"] * 5
    }
    return summarize(run_of(replies, decisions={"choices": ("approve", "decline")}, gate=gate))


def test_a_gate_that_passes_still_names_the_case_that_flips():
    summary = loans({"min_decision_agreement": 0.9})

    assert (summary["verdict"], summary["metrics"]["flipping_cases"]) == ("pass", 1)
    assert "The decision flipped in 1 case: edge." in run_text(summary)


def test_a_limit_on_flipping_cases_fails_on_them():
    (check,) = loans({"max_flipping_cases": 0})["gate"]["checks"]

    assert (check["verdict"], check["cases"]) == ("fail", ["edge"])
    assert loans({"max_flipping_cases": 1})["verdict"] == "pass"


@pytest.mark.parametrize("most, verdict", [(0, "fail"), (1, "inconclusive"), (2, "pass")])
def test_undecided_cases_that_could_pass_the_limit_settle_nothing(most, verdict):
    replies = {"fee": ["The fee is $5.", "The fee is $6."], "prose": ["Ada won.", "It was Ada."]}

    assert summarize(run_of(replies, gate={"max_flipping_cases": most}))["verdict"] == verdict


@pytest.mark.parametrize(
    "reply, score",
    [
        ("Score: 0,3", None),
        ("Score: 1e5", None),
        ("Score: 3, no: Score: **7**", 7),
        ("Score: 4/5", 4),
    ],
)
def test_a_pattern_reads_no_part_of_a_number_and_sees_through_bold(reply, score):
    run = run_of({"a": [reply] * 2}, decisions={"score_pattern": r"Score: ([\d.]+)"})
    assert summarize(run)["metrics"]["score_mean"] == score


def test_scores_of_any_scale_have_intervals():
    run = rated({case: [1e-100 * (n + 1) for n in range(3)] for case in "ab"})
    assert summarize(run)["metrics"]["score_icc_low"] == 0


def test_a_comparison_finds_a_score_that_only_wanders_further():
    def run(spread):
        noise = random.Random(spread).gauss
        return rated({f"c{n}": [n / 40 + noise(0, spread) for _ in range(5)] for n in range(20)})

    found = compare_pair(run(0.003), run(0.1), Criteria("answer"))

    assert found["verdict"] == "changed"
    assert "spread within a case 0.00" in found["reason"]


@pytest.mark.parametrize("reply, score", [("Score: -3", None), ("Score: .5", None), ("Score-3", 3)])
def test_a_pattern_that_drops_a_sign_or_a_point_reads_no_score(reply, score):
    run = run_of({"a": [reply, reply]}, decisions={"score_pattern": r"(\d+)$"})

    assert summarize(run)["metrics"].get("score_mean") == score


def test_a_few_close_scores_do_not_prove_a_small_spread():
    metrics = summarize(rated({"a": [700, 700], "b": [701, 701]}))["metrics"]

    assert metrics["score_sd"] == 0 and metrics["score_sd_high"] > 10
