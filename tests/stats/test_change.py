"""Changes that a comparison must find, and those on which it must not give an all-clear."""

import json
import random

import pytest

from benchmarks.change_test import CHANGES, NO_CHANGE, verdicts
from driftlab.core.records import Action, Reply
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.reports.terminal import run_text
from driftlab.stats.criteria import Criteria
from tests.support import run_of

STEADY = {f"c{i}": ["Approve"] * 5 for i in range(20)}


def compared(before, after, *criteria, **settings):
    return compare_pair(run_of(before, **settings), run_of(after, **settings), Criteria(*criteria))


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ("Deny", "case c0: Approve to Deny in 1 of 5 replies"),
        ("", "empty replies 0% to 20%"),
        (Reply("Approve", truncated=True), "replies cut short 0% to 20%"),
    ],
)
def test_one_bad_reply_in_five_of_every_case_is_a_change(odd, said):
    found = compared(STEADY, {case: [*replies[1:], odd] for case, replies in STEADY.items()})
    assert found["verdict"] == "changed"
    assert said.lower() in found["reason"].lower()


@pytest.mark.parametrize("level", ["output", "answer", "decision"])
def test_a_flipped_decision_is_found_and_named_behind_a_varying_rationale(level):
    rng = random.Random(0)

    def replies(decision):
        words = (" ".join(rng.choices(["income", "debt", "term", "risk"], k=30)) for _ in range(20))
        return [json.dumps({"rationale": text, "decision": decision}) for text in words]

    before, after = ({str(i): replies("approve") for i in range(20)} for _ in range(2))
    after["17"] = replies("decline")
    found = compared(before, after, level, decisions={"decision_field": "decision"})
    assert (found["verdict"], found["changes"][0]) == ("changed", "case 17: approve to decline")


@pytest.mark.parametrize("others", [{}, STEADY])
def test_a_majority_that_turns_in_few_repeats_is_inconclusive_until_those_advised(others):
    def verdict(repeats):
        denials = repeats * 3 // 5
        after = ["Deny"] * denials + ["Approve"] * (repeats - denials)
        return compared(others | {"x": ["Approve"] * repeats}, others | {"x": after})

    found = verdict(5)
    assert (found["verdict"], found["repeats_needed"]) == ("inconclusive", 10)
    assert "repeats=10" in found["reason"]
    assert verdict(10)["verdict"] == "changed"


def test_a_run_that_lacks_the_baselines_cases_clears_only_if_that_is_allowed():
    one = {"c0": STEADY["c0"]}
    assert "lacks 19 cases" in compared(STEADY, one)["reason"]
    assert compared(STEADY, one)["verdict"] == "inconclusive"
    assert compared(STEADY, one, "output", True)["verdict"] == "no_change_detected"
    assert compared(one, STEADY)["verdict"] == "no_change_detected"


@pytest.mark.parametrize(("repeats", "figures"), [(5, 3), (20, 3), (20, 500)])
def test_one_case_of_200_that_goes_from_millions_to_billions_is_ranked_first(repeats, figures):
    rng = random.Random(0)

    def replies(unit="million"):
        starts = ["It was", "The total came to", "We find"]
        return [
            f"{rng.choice(starts)} ${400 + rng.randrange(figures)} {unit}." for _ in range(repeats)
        ]

    before, after = ({f"c{i}": replies() for i in range(200)} for _ in range(2))
    found = compared(before, after | {"c117": replies("billion")})
    worst = found["cases"][0]
    assert worst["id"] == "c117" and "million to $" in worst["change"]
    if repeats == 20:
        assert (found["verdict"], worst["significant"]) == ("changed", True)
        assert worst["p_value"] < 1 / 9999


def test_change_level_says_how_fine_a_difference_counts():
    def replies(indent, note="a"):
        value = {"decision": "approve", "note": note}
        return {f"c{i}": [json.dumps(value, indent=indent)] * 5 for i in range(60)}

    def verdict(after, level):
        return compared(replies(None), after, level, decisions={"decision_field": "decision"})

    levels = ("output", "answer", "decision")
    assert [verdict(replies(2), level)["verdict"] == "changed" for level in levels] == [1, 0, 0]
    assert [verdict(replies(2, "b"), level)["verdict"] == "changed" for level in levels] == [
        1,
        1,
        0,
    ]
    assert (
        "The text changed, which `change_level` allows" in verdict(replies(2), "answer")["reason"]
    )
    printed = run_text(summarize(run_of(replies(2)), verdict(replies(2), "output")))
    assert "and 48 more" in printed and len(printed.splitlines()) < 50


def test_replies_with_no_decision_clear_nothing_at_that_level():
    before, after = ({"c": [text] * 9} for text in ("Yes, lend.", "No, do not lend."))
    found = compared(before, after, "decision", decisions={"decision_field": "absent"})
    assert found["verdict"] == "inconclusive"


def test_the_metric_and_the_change_test_count_the_same_pairs():
    texts = ["Answer: 16.5%", "Answer: 16.46%", "Answer: 16.54%"]
    assert summarize(run_of({"c": texts}))["metrics"]["answer_agreement"] == pytest.approx(2 / 3)
    for other in texts[1:]:
        found = compared({"c": texts[:1] * 9}, {"c": [other] * 9}, "answer")
        assert found["verdict"] == "no_change_detected"
    assert compared({"c": texts[1:2] * 9}, {"c": texts[2:] * 9}, "answer")["verdict"] == "changed"


def test_logs_with_one_reply_a_case_are_compared_by_their_accuracy():
    def log(right):
        return {f"c{i}": ["$5" if i in right else "$9"] for i in range(100)}

    found = compared(log(range(84)), log(range(51)), expected="$5")
    assert (found["verdict"], found["changes"][0]) == ("changed", "accuracy 84% to 51%")
    accuracy = found["accuracy"]
    assert (len(accuracy["regressed"]), accuracy["fixed"]) == (33, [])
    assert accuracy["low"] < accuracy["difference"] == pytest.approx(-0.33) and accuracy["high"] < 0
    cleared = compared(log(range(84)), log(range(6, 90)), expected="$5")
    assert cleared["verdict"] == "no_change_detected" and 0 < cleared["detectable_change"] < 0.5


def test_single_replies_that_differ_clear_nothing_without_a_mark_to_test():
    before = {f"c{i}": [f"It is ${100 + i}."] for i in range(50)}
    after = before | {f"c{i}": [f"It is ${300 + i}."] for i in range(10)}
    assert compared(before, after)["verdict"] == "inconclusive"


def test_decisions_that_shift_across_single_replies_are_a_change():
    before = {f"c{i}": ["approve"] for i in range(50)}
    after = before | {f"c{i}": ["decline"] for i in range(12)}
    found = compared(before, after, "decision", decisions={"choices": ("approve", "decline")})
    assert found["verdict"] == "changed" and "approve to decline" in found["reason"]


def test_another_amount_in_a_tool_call_is_a_changed_decision():
    def paying(amount):
        return {"c": [Reply("On it", actions=(Action("pay", f'{{"amount":{amount}}}'),))] * 6}

    found = compared(paying(10), paying(99), "decision")
    assert found["verdict"] == "changed" and '"amount":99' in found["reason"]
    assert not found["test"]["levels"]["path"]["significant"]


def test_the_difference_shown_is_the_figure_and_not_the_commoner_rewording():
    before = {"c": ["Net income was $412 million."] * 16}
    wrong = [f"{start} $298 million." for start in ("It was", "We saw", "Income:")]
    after = {"c": [*wrong * 3, wrong[0], *["It came to $412 million."] * 6]}
    (case,) = compared(before, after)["cases"]
    assert case["change"] == "$412 million to $298 million in 10 of 16 replies"
    assert "$298" in case["example"][1]["text"]


def test_every_cleared_comparison_says_what_it_could_have_found():
    wobbly = STEADY | {f"c{i}": ["Approve"] * 4 + ["Fine"] for i in range(3)}
    found = compared(wobbly, STEADY)
    assert found["verdict"] == "no_change_detected"
    assert 0.05 < found["detectable_change"] < 0.25 and "could have gone unseen" in found["reason"]


@pytest.mark.parametrize(("name", "least"), list(zip(CHANGES, (8, 9, 9), strict=False)))
def test_the_promised_changes_are_found(name, least):
    assert verdicts(CHANGES[name], draws=10, seed=0)["changed"] >= least


def test_an_unchanged_noisy_model_is_rarely_called_changed_and_mostly_clears():
    quick = [draw for name, draw in NO_CHANGE.items() if name.endswith("x 5")]
    found = [verdicts(draw, draws=30, seed=0) for draw in quick]
    changed, unsettled = (sum(each[v] for each in found) / 150 for v in ("changed", "inconclusive"))
    assert changed <= 0.05 + 2 * (0.05 * 0.95 / 150) ** 0.5
    assert changed + unsettled <= 0.1 + 2 * (0.1 * 0.9 / 150) ** 0.5


def test_single_decisions_that_flip_both_ways_or_to_values_of_their_own_clear_nothing():
    def log(value):
        return {f"c{i}": [json.dumps({"d": value(i)})] for i in range(100)}

    for before, after in [
        (log(lambda i: i % 2), log(lambda i: (i + (i < 48)) % 2)),
        (log(lambda i: i), log(lambda i: i + 500 * (i < 20))),
    ]:
        found = compared(before, after, "decision", decisions={"decision_field": "d"})
        assert found["verdict"] == "inconclusive"


def test_replies_that_are_mostly_cut_short_clear_only_if_that_is_allowed():
    cut = {"c": [Reply("The answer is", truncated=True)] * 5}
    assert compared(cut, cut)["verdict"] == "inconclusive"
    assert compared(cut, cut, "output", False, frozenset({"truncated"}))["verdict"] == "identical"
