"""Undecided pairs through intervals, gates, stopping, comparisons, histories and sweeps."""

import json

import pytest

import driftlab
from driftlab.reports import guidance
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.stats.criteria import Criteria
from driftlab.workflows.run.outcome import exit_code_of
from tests.standins.chat_server import ChatServer
from tests.stats.test_history import history
from tests.support import UNTRACKED, endpoint, in_turn, run_of, run_with

GATE = {"min_answer_agreement": 0.9}
WORDS = ["alpha", "beta", "gamma", "delta", "omega", "sigma", "kappa", "theta", "iota", "zeta"]


def prose(count, verb="waived"):
    return [f"The fee is {verb}, says {WORDS[n % 10]} {WORDS[n // 10]}." for n in range(count)]


def test_a_pass_needs_proof_and_so_does_a_fail():
    def gate(replies):
        return summarize(run_of({"a": replies}, gate=GATE))

    blind = gate(prose(100))
    metrics = blind["metrics"]
    assert (metrics["answer_agreement"], metrics["answer_undecided"]) == (0, 1)
    assert (metrics["answer_agreement_low"], metrics["answer_agreement_high"]) == (0, 1)
    assert blind["verdict"] == "inconclusive"
    assert "judge_provider" in guidance.next_step(blind)
    assert "undecided whether the answer" in guidance.headline(blind)
    assert "same answer 0%" not in guidance.headline(blind)
    assert gate([f"The fee is ${n}." for n in range(100)])["verdict"] == "fail"
    assert gate(["It is waived."] * 199 + ["It is free."])["verdict"] == "pass"


def test_undecided_replies_widen_accuracy_and_raise_no_alert():
    cases = {f"c{n}": ["Der Kredit ist genehmigt."] * 2 for n in range(40)}
    summary = summarize(run_of(cases, expected="genehmigt", gate={"min_accuracy": 0.5}))
    metrics = summary["metrics"]
    assert (metrics["accuracy"], metrics["accuracy_undecided"]) == (0, 1)
    assert metrics["accuracy_cases_high"] == metrics["pass_hat_2_high"] == 1
    assert summary["verdict"] == "inconclusive" and "all_wrong" not in summary["alerts"]


def test_a_run_stops_early_once_undecided_pairs_rule_out_a_pass_and_a_fail():
    settings = "gate.min_answer_agreement=0.8", "gate.stop_early=true", "repeats=400"
    outcome = run_with(in_turn(*prose(10)), *settings)
    assert outcome.verdict == "inconclusive" and outcome.summary["stopping"]["rounds"] < 60
    assert driftlab.verify([outcome.bundle])["ok"]


def compared(before, after, level="answer", **options):
    runs = (run_of(cases, **options) for cases in (before, after))
    return compare_pair(*runs, Criteria(level))


def test_a_blind_comparison_says_so_and_names_the_setting():
    before, after = ({"a": prose(20, verb)} for verb in ("waived", "doubled"))
    for other in (before, after):
        found = compared(before, other)
        assert found["verdict"] == "inconclusive" and "judge_provider" in found["reason"]
    assert compared(before, after, "output")["verdict"] == "changed"
    assert compared(before, before, "output")["verdict"] == "identical"


def test_a_change_that_is_undecided_neither_clears_nor_alarms():
    steady = {f"c{n}": [f"It is ${n}."] * 10 for n in range(9)}
    before, after = (
        steady | {"x": [text] * 10} for text in ("Es ist genehmigt.", "Es ist abgelehnt.")
    )
    assert compared(before, after)["verdict"] == "inconclusive"
    assert compared(before, before)["verdict"] == "identical"
    assert compared(before, before | {"c1": ["It is $99."] * 10})["verdict"] == "changed"


def test_a_proven_change_is_found_among_undecided_pairs():
    before, after = ({"a": [f"{text} Pay ${fee}." for text in prose(12)]} for fee in (5, 9))
    assert compared(before, after)["verdict"] == "changed"


def test_replies_that_turn_undecided_are_no_proven_loss_of_accuracy():
    before, after = (
        {f"c{n}": [text] * 5 for n in range(30)} for text in ("Paris", "Das ist Paris.")
    )
    found = compared(before, after, expected="Paris")
    assert (
        found["verdict"] == "inconclusive" and not found["test"]["rates"]["accuracy"]["significant"]
    )


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (["Es ist genehmigt."] * 8, ["Es ist abgelehnt."] * 8, "inconclusive"),
        (prose(8), prose(8), "inconclusive"),
        (
            [f"{text} Pay $5." for text in prose(8)],
            [f"{text} Pay $9." for text in prose(8)],
            "changed",
        ),
        (["So 6 x 7. Answer: 42"] * 8, ["Six sevens. Answer: 42"] * 8, "no_change_detected"),
        (["Fee $5, cap $9. Answer: yes"] * 8, ["Fee $7, cap $9. Answer: yes"] * 8, "changed"),
    ],
)
def test_a_history_counts_undecided_pairs_as_a_comparison_does(old, new, verdict):
    days = [{f"c{n}": replies for n in range(4)} for replies in [old] * 6 + [new] * 5]
    assert history(days, Criteria("answer"))["verdict"] == verdict
    assert compared(days[0], days[-1])["verdict"] in (verdict, "identical")


def test_a_gated_sweep_does_not_pass_on_answers_that_may_differ():
    def respond(request):
        return f"Your loan is {'approved' if request.json['model'] == 'a' else 'declined'}."

    with ChatServer(respond) as server:
        overrides = [*endpoint(server, "a,b"), UNTRACKED, "task.prompt=Well?", "repeats=20"]
        overrides += ["gate.min_agreement=0.5"]
        assert exit_code_of(driftlab.run(overrides, sweep=True)) == 3
        declared = [*overrides, "task.choices=[approve,decline]"]
        assert exit_code_of(driftlab.run(declared, sweep=True)) == 1


def test_a_rounded_answer_does_not_join_two_that_differ_in_a_history():
    days = [{"a": [f"Answer: {x}%"] * 8} for x in ["16", *["15.6"] * 5, *["16.4"] * 5]]
    assert history(days, Criteria("answer"))["verdict"] == "changed"


def test_a_comparison_and_a_history_that_clear_name_the_cases_that_they_cannot_see():
    steady = {f"c{n}": [f"It is ${n}."] * 10 for n in range(6)}
    days = [steady | {"x": prose(100)[10 * day : 10 * day + 10]} for day in range(8)]
    for found in (compared(days[0], days[-1]), history(days, Criteria("answer"))):
        assert found["verdict"] == "no_change_detected"
        assert any("may go unseen, in: x." in warning for warning in found["warnings"])


def test_one_user_who_words_a_turn_otherwise_hides_no_earlier_reply(tmp_path):
    def conversation(n):
        said = ["Well?", f"You get ${50 * 10 ** (n % 2)}.", "ok" if n else "ok!", "Bye."]
        roles = ["user", "assistant"] * 2
        return [{"role": r, "content": text} for r, text in zip(roles, said, strict=True)]

    rows = [json.dumps({"case_id": "a", "response": conversation(n)}) for n in range(40)]
    (log := tmp_path / "log.jsonl").write_text("\n".join(rows))
    (outcome,) = driftlab.analyze([log], [UNTRACKED, "gate.min_answer_agreement=0.9"])
    assert outcome.verdict == "fail"
