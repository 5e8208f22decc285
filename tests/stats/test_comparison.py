import random

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Reply
from driftlab.reports.results.comparison import compare_pair, compare_runs
from tests.support import FAILED, run_of

STEADY = {f"c{i}": "AAAAA" for i in range(20)}


def compared(before, after, **labels):
    return compare_pair(run_of(before), run_of(after, **labels))


def test_the_same_outputs_are_identical_and_absent_fingerprints_stay_unknown():
    found = compared(STEADY, STEADY)
    assert found["verdict"] == "identical"
    assert list(found["checks"].values()) == [True, True, None]


def test_the_same_outputs_in_another_order_are_unchanged_but_not_identical():
    assert compared({"c": "AABAB"}, {"c": "BABAA"})["verdict"] == "no_change_detected"


def test_one_flipped_case_is_not_lost_among_twenty_steady_ones():
    found = compared(STEADY | {"x": "AAAAA"}, STEADY | {"x": "BBBBB"})
    assert found["verdict"] == "changed"
    assert [(case["id"], case["significant"]) for case in found["cases"]] == [("x", True)]
    assert found["test"]["p_value"] == pytest.approx(2 / 252, abs=0.003)


def test_one_flipped_case_is_not_lost_among_twenty_noisy_ones():
    rng = random.Random(0)
    before, after = ({f"c{i}": rng.choices("PQR", k=10) for i in range(20)} for _ in range(2))
    found = compared(before | {"x": "A" * 10}, after | {"x": "B" * 10})
    assert found["verdict"] == "changed"
    assert [case["id"] for case in found["cases"] if case["significant"]] == ["x"]


@pytest.mark.parametrize("others", [{}, {f"c{i}": "AAA" for i in range(20)}])
def test_a_flip_with_too_few_repeats_is_inconclusive(others):
    assert compared(others | {"x": "AAA"}, others | {"x": "BBB"})["verdict"] == "inconclusive"


def test_a_change_of_format_is_told_from_a_change_of_substance():
    before = {"c": ['{"rate": 5}'] * 6}
    reformatted = compared(before, {"c": ['{\n "rate": 5\n}'] * 6})["test"]
    altered = compared(before, {"c": ['{"rate": 6}'] * 6})["test"]

    assert (
        reformatted["levels"]["output"]["significant"],
        reformatted["levels"]["answer"]["significant"],
    ) == (
        True,
        False,
    )
    assert (
        altered["levels"]["answer"]["significant"],
        altered["levels"]["answer"]["effect_size"],
    ) == (True, 1)


def test_missing_or_replayed_evidence_never_clears_a_run():
    copies = [Reply("A", response_id=f"chatcmpl-{i:020}") for i in range(5)]
    for before, after in [
        ({"c": "AAAAA"}, {"c": [*"AAAA", FAILED]}),
        ({"c": [""] * 5}, {"c": [""] * 5}),
        ({"c": copies}, {"c": copies}),
    ]:
        assert compared(before, after)["verdict"] == "inconclusive"


def test_the_one_input_that_changed_is_named():
    assert compared(STEADY, STEADY, seed=1)["inputs"] == "Only `seed` changed."


def test_unshared_cases_are_listed_and_no_shared_case_is_an_error():
    found = compared({"a": "AAAAA", "b": "AAAAA"}, {"a": "AAAAA", "c": "AAAAA"})
    assert (found["only_in_baseline"], found["only_in_candidate"]) == (["b"], ["c"])
    assert found["verdict"] == "inconclusive"
    with pytest.raises(DriftlabError, match="share no case"):
        compared({"a": "AA"}, {"b": "AA"})


def test_the_matrix_sets_each_provider_beside_itself():
    runs = [run_of({"c": texts}, provider=name) for name, texts in (("x", "AAAA"), ("y", "ABBB"))]
    found = compare_runs(runs)
    assert found["matrix"]["agreement"] == [[1, 0.25], [0.25, 0.5]]
    assert [run["name"] for run in found["runs"]] == ["x", "y"]
    assert found["cross_provider"][0]["consistent"] is False


@pytest.mark.parametrize("after", [["Deny B", "Deny B", "Deny C"], ["Approve", "Approve", "Deny"]])
def test_steady_cases_lend_no_power_to_the_one_that_moved(after):
    steady = {f"c{i}": ["Approve"] * 3 for i in range(20)}
    assert compared(steady, steady | {"c0": after})["verdict"] == "inconclusive"


def test_a_mostly_blank_run_is_not_consistent_with_another():
    found = compare_runs([run_of({"c": "AAAA"}), run_of({"c": ["A", "", "", ""]})])
    assert found["cross_provider"][0]["consistent"] is False


@pytest.mark.parametrize(
    "replies", [["A", FAILED, FAILED], [Reply("A", response_id="chatcmpl-9f8e7d6c5b4a")] * 3]
)
def test_failed_or_replayed_replies_are_not_consistent_with_another_run(replies):
    found = compare_runs([run_of({"c": "AAA"}), run_of({"c": replies})])
    assert found["cross_provider"][0]["consistent"] is False
