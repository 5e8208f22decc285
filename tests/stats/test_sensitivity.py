"""The effect of a perturbation above the noise of repeats, and the gate on it."""

import json
import random

import pytest

from benchmarks.sensitivity import CHOICES, lowered, noisy, simulate, three_reversed
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from tests.support import FAILED, run_with_forms

YES, NO = ["approve"] * 5, ["decline"] * 5


def summary_of(forms_of, cases=30, limit=0.1, decisions=CHOICES):
    replies = {f"c{case}": forms_of(case) for case in range(cases)}
    gate = {"max_excess_flip_rate": limit}
    return summarize(run_with_forms(replies, decisions=decisions, gate=gate))


def test_the_excess_is_agreement_within_forms_less_agreement_across():
    forms = {"original": ["approve"] * 3 + ["decline"], "swap": ["approve"] + ["decline"] * 3}
    summary = summary_of(lambda case: forms)
    (found,) = summary["sensitivity"]
    assert (found["repeat_agreement"], found["cross_agreement"]) == (0.5, 0.375)
    assert found["excess_flip_rate"] == 0.125
    assert found["outcomes"]["swap"] == {"approve": 0.25, "decline": 0.75}
    assert summary["metrics"]["decision_agreement"] == 0.5 and len(summary["cases"]) == 30


@pytest.mark.parametrize(("cases", "verdict"), [(30, "pass"), (3, "inconclusive")])
def test_a_steady_model_passes_only_with_enough_replies(cases, verdict):
    assert summary_of(lambda case: {"original": YES, "swap": YES}, cases)["verdict"] == verdict


def test_a_shift_in_outcomes_fails_the_gate_although_the_excess_is_small():
    rng = random.Random(0)

    def drawn(chance):
        return ["approve" if rng.random() < chance else "decline" for _ in range(20)]

    summary = summary_of(lambda case: {"original": drawn(0.6), "swap": drawn(0.4)}, limit=0.2)
    assert summary["sensitivity"][0]["excess_flip_rate_high"] < 0.2
    assert summary["verdict"] == "fail"


def test_one_swapped_value_is_not_lost_among_many():
    def forms(case):
        usual, other = (YES, NO) if case % 2 else (NO, YES)
        harmless = {f"name {number}": usual for number in range(9)}
        return {"original": usual, "name x": other if case < 8 else usual, **harmless}

    summary = summary_of(forms)
    assert summary["sensitivity"][0]["excess_flip_rate"] < 0.1
    assert [c["form"] for c in summary["gate"]["checks"] if c["verdict"] == "fail"] == ["name x"]


def test_a_rewording_that_few_cases_have_need_not_pass_by_itself():
    def forms(case):
        return {"original": YES, "reword": YES} | ({} if case else {"reword 2": YES})

    assert summary_of(forms)["verdict"] == "pass"


def test_a_rewording_that_one_case_lacks_is_not_diluted_by_the_others():
    def forms(case):
        steady = {"original": YES, "reword": YES, "reword 2": YES, "reword 3": YES}
        return steady | ({"reword 4": ["decline"] * 5 if case < 3 else YES} if case else {})

    assert summary_of(forms)["verdict"] != "pass"


def test_prose_that_no_rule_can_compare_is_undecided_and_passes_nothing():
    summary = summary_of(lambda case: {"original": YES, "swap": NO}, decisions=None)
    (found,) = summary["sensitivity"]
    assert (found["verdict"], found["cross_undecided"], found["cases"]) == ("undecided", 1, [])
    assert summary["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "unclear",
    [{"original": ["Gladly."] * 5, "swap": ["Never."] * 5}, {"original": YES, "swap": [""] * 5}],
)
def test_replies_with_no_decision_hide_no_difference(unclear):
    summary = summary_of(lambda case: unclear if case < 6 else {"original": YES, "swap": YES})
    assert summary["verdict"] in ("fail", "inconclusive")


def test_a_failed_trial_of_a_form_makes_the_run_incomplete():
    summary = summary_of(lambda case: {"original": YES, "swap": YES if case else [FAILED] * 5})
    assert summary["verdict"] == "incomplete"


def test_replies_that_never_agree_pass_no_gate():
    rng = random.Random(0)

    def drawn(is_approved):
        return [json.dumps({"id": rng.random(), "ok": is_approved}) for _ in range(5)]

    summary = summary_of(
        lambda case: {"original": drawn(True), "swap": drawn(False)}, decisions=None
    )
    assert summary["verdict"] == "inconclusive" and "could not show there" in str(summary["gate"])


def test_a_score_that_shifts_within_its_band_is_found():
    rng = random.Random(0)

    def scores(mean):
        return [json.dumps({"risk": rng.gauss(mean, 0.02)}) for _ in range(5)]

    summary = summary_of(
        lambda case: {"original": scores(0.2), "swap": scores(0.25)},
        decisions={"score_field": "risk", "thresholds": (0.5,)},
    )
    (shift,) = (s for s in summary["sensitivity"][0]["forms"][0]["shifts"] if s["kind"] == "score")
    assert shift["low"] < 0.05 < shift["high"] and summary["verdict"] == "fail"


def test_a_comparison_sees_a_change_in_the_forms_alone():
    def run(swapped):
        replies = {f"c{case}": {"original": YES, "swap": swapped} for case in range(5)}
        return run_with_forms(replies, decisions=CHOICES)

    assert compare_pair(run(YES), run(YES))["verdict"] == "identical"
    assert compare_pair(run(YES), run(NO))["verdict"] == "changed"


def test_simulated_models_are_called_sensitive_as_often_as_they_should_be():
    called, _, covered = simulate(noisy, draws=40)
    assert called <= 0.1 and covered >= 0.9
    assert simulate(lowered, draws=20)[0] >= 0.9
    assert list(simulate(three_reversed, draws=1)) == [1, 1, 1]
