import random
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from benchmarks.simulations import interval_coverage
from driftlab.core.records import Reply
from driftlab.reports.results.summary import summarize
from tests.support import FAILED, run_of


def metrics(*replies):
    return summarize(run_of({"c": replies}))["metrics"]


def test_one_outlier_in_five_scores_the_same_in_any_order():
    for replies in set(permutations("ABBBB")):
        found = metrics(*replies)
        assert (found["agreement"], found["consistency_pct"], found["all_agree"]) == (0.6, 80, 0)


@given(
    st.lists(st.sampled_from(["a b", "a c d", "b", "a  b", ""]), min_size=2, max_size=12).filter(
        any
    )
)
def test_weighted_metrics_equal_a_count_over_every_pair(replies):
    pairs = list(combinations(replies, 2))

    def mean(score):
        return pytest.approx(sum(score(a, b) for a, b in pairs if a and b) / len(pairs))

    def jaccard(a, b):
        return len(set(a.split()) & set(b.split())) / len(set(a.split()) | set(b.split()))

    found = metrics(*replies)
    assert found["agreement"] == mean(str.__eq__)
    assert found["normalized_agreement"] == mean(lambda a, b: a.split() == b.split())
    assert found["similarity"] == mean(Levenshtein.normalized_similarity)
    assert 1 - found["mean_drift"] == mean(jaccard)


def test_cases_are_averaged_plainly_whatever_their_size():
    found = summarize(run_of({"big": "A" * 50, "small": "AB"}))["metrics"]
    assert (found["agreement"], found["worst_case_agreement"]) == (0.5, 0)


def test_empty_replies_agree_with_nothing_and_failed_trials_are_left_out():
    assert metrics("A", "A", "", "")["agreement"] == pytest.approx(1 / 6)
    summary = summarize(run_of({"c": ["A", "A", FAILED, FAILED]}))
    assert (summary["metrics"]["agreement"], summary["metrics"]["error_rate"]) == (1, 0.5)
    assert summary["verdict"] == "incomplete"


@pytest.mark.parametrize("replies", [["", " ", "\n"], [FAILED, FAILED], ["A"], ["A", FAILED]])
def test_too_little_evidence_is_null_with_a_reason(replies):
    summary = summarize(run_of({"c": replies}))
    assert summary["metrics"]["agreement"] is None
    assert summary["null_reasons"]["agreement"] == "no case is measurable"
    assert summary["verdict"] in ("not_measurable", "incomplete")


def test_cases_are_ranked_by_their_worst_proven_difference():
    summary = summarize(
        run_of(
            {
                "spaces": ["It holds.", "It  holds."],
                "wording": ["Revenue was $1.2B.", "Revenue was $1,200 million."],
                "source": ["It was $5 [bank_10k].", "It was $5 [other_10k]."],
                "figure": ["Net income was $8.6 billion.", "Net income was $6.8 billion."],
                "verdict": ["Yes", "No"],
                "open": ["The loan is approved.", "The loan is denied."],
            }
        )
    )
    cases = {case["id"]: case for case in summary["cases"]}
    assert summary["varying_cases"] == ["figure", "verdict", "source", "open", "wording", "spaces"]
    kinds = [cases[name]["divergence"]["kind"] for name in summary["varying_cases"]]
    assert kinds == ["figure", "answer", "citation", "undecided", "wording", "format"]
    assert [cases[name]["metrics"]["answer_agreement"] for name in cases] == [1, 1, 0, 0, 0, 0]
    assert [cases[name]["metrics"]["answer_undecided"] for name in cases] == [0, 0, 1, 0, 0, 1]
    assert cases["figure"]["metrics"]["factual_drift"] == 1
    fork = cases["figure"]["divergence"]["forks"][0]
    assert (fork["common_continues"], fork["variant_continues"]) == (
        "$6.8 billion.",
        "$8.6 billion.",
    )


@pytest.mark.parametrize(
    ("replies", "reading"),
    [
        ([("A", "fp1"), ("B", "fp1")], "variation within a backend"),
        ([("A", "fp1"), ("A", "fp2")], "backend changed but output did not"),
        ([("A", "fp1"), ("B", "fp2")], "output changed with backend"),
        ([("A", None), ("A", None)], "unknown"),
    ],
)
def test_fingerprints_are_read_beside_the_text(replies, reading):
    run = run_of({"c": [Reply(text, fingerprint=found) for text, found in replies]})
    assert summarize(run)["cases"][0]["backend"] == reading


def test_many_distinct_replies_are_sampled_repeatably_and_labelled():
    rng = random.Random(1)
    replies = ["".join(rng.choices("ab ", k=30)) + "." for _ in range(150)] + ["same"] * 50
    summary = summarize(run_of({"c": replies}))
    pairs = list(combinations(replies, 2))
    exact = sum(Levenshtein.normalized_similarity(*pair) for pair in pairs) / len(pairs)

    assert summary["metrics"]["similarity"] == pytest.approx(exact, abs=0.02)
    assert summary["metrics"]["agreement"] == 50 * 49 / (200 * 199)
    assert "similarity" in summary["cases"][0]["sampled_metrics"]
    assert metrics(*reversed(replies))["similarity"] == summary["metrics"]["similarity"]


def test_intervals_cover_the_truth_with_equal_and_unequal_repeats():
    coverage = interval_coverage(draws=200, seed=0)
    assert len(coverage) > 20
    assert min(coverage.values()) >= 0.95 - 2 * (0.05 * 0.95 / 200) ** 0.5
