"""The user's own levels and checks."""

import json
import sys
from itertools import cycle
from pathlib import Path

import pytest

import driftlab
from driftlab.core.errors import DriftlabError
from driftlab.workflows.stored.sealed import load_rescored
from tests.support import UNTRACKED, cli, in_turn, lines, run_with

CASES = [{"id": "a", "prompt": "Rate it.", "policy_id": "P-7"}]
OFF = {"enabled": False}


def same_risk(a, b):
    return abs(a["risk"] - b["risk"]) < 0.05, f"{a['risk']} and {b['risk']}"


def top(output):
    return output["ranking"][:1]


def cites_policy(output, policy_id):
    return policy_id in output["rationale"]


def reply(risk, rationale="See P-7.", ranking="ab"):
    return {"risk": risk, "rationale": rationale, "ranking": list(ranking)}


def measure(*replies, repeats=12, **settings):
    answers = cycle(replies)
    return driftlab.measure(
        lambda prompt: next(answers), CASES, repeats=repeats, tracking=OFF, **settings
    )


def test_a_level_and_a_check_get_a_metric_an_interval_a_gate_and_a_record():
    outcome = measure(
        reply(0.10),
        reply(0.12, ranking="ac"),
        reply(0.50, "No reason."),
        levels={"risk": same_risk, "top": top},
        checks={"cited": cites_policy},
        gate={"min_risk_agreement": 0.99, "min_top_agreement": 0.5},
    )
    metrics = outcome.summary["metrics"]
    assert metrics["risk_agreement"] == pytest.approx((28 + 6) / 66)
    assert (metrics["top_agreement"], metrics["cited_rate"]) == (1, pytest.approx(2 / 3))
    assert metrics["cited_rate_low"] < 2 / 3 < metrics["cited_rate_high"]
    verdicts = {check["metric"]: check["verdict"] for check in outcome.summary["gate"]["checks"]}
    assert verdicts == {"risk_agreement": "fail", "top_agreement": "pass"}
    declared = json.loads((outcome.bundle / "run.json").read_text())
    assert declared["levels"]["risk"] == f"{__name__}:same_risk"
    (line,) = lines(outcome.bundle / "judgements.jsonl")
    assert [len(ruling["outputs"]) for ruling in line["rulings"]] == [2, 2, 2]
    assert driftlab.verify([outcome.bundle])["ok"]
    assert load_rescored(outcome.bundle)[1]["metrics"] == metrics
    page = driftlab.report([outcome.bundle])[0].read_text()
    assert "finds them different: 0.5 and 0.1. " in page and "fails cited" in page


@pytest.mark.parametrize(
    "own",
    [
        {"levels": {"x": lambda a, b: 1 / 0}, "gate": {"min_x_agreement": 0.1}},
        {"levels": {"x": lambda output: 1 / 0}, "gate": {"min_x_agreement": 0.1}},
        {"checks": {"x": lambda output: 1 / 0}, "gate": {"min_x_rate": 0.1}},
    ],
)
def test_a_function_that_raises_is_undecided_even_on_equal_replies(own):
    outcome = measure("Yes", "Yes", "No", **own)
    assert (outcome.verdict, outcome.summary["metrics"]["x_undecided"]) == ("inconclusive", 1)
    assert json.dumps(outcome.summary["warnings"]).count("Traceback") == 1
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize("returned", [None, "maybe", 0.7, [True]])
def test_a_check_passes_only_on_true(returned):
    metrics = measure("Yes", checks={"x": lambda output: returned}).summary["metrics"]
    assert (metrics["x_rate"], metrics["x_undecided"]) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"levels": {"decision": top}}, "clashes"),
        ({"checks": {"error": top}}, "clashes"),
        ({"levels": {"x": top}, "checks": {"x": top}}, "clashes with levels.x"),
        ({"levels": {"a b": top}}, "another name"),
        ({"levels": {"x": 5}}, "no function"),
        ({"levels": {"x": "nowhere:f"}}, "Cannot import"),
        ({"checks": {"x": lambda output, region: True}}, "'region', which nothing fills"),
        ({"levels": {"x": lambda a: True}}, "both `a` and `b`"),
        ({"checks": {"x": lambda prompt: True}}, "never see a reply"),
        (
            {"levels": {"x": top}, "gate": {"min_y_agreement": 0.5}},
            "Did you mean gate.min_x_agreement",
        ),
        ({"change_level": "x"}, "levels.NAME"),
        ({"locale": "xx_nowhere"}, "not a known locale"),
    ],
)
def test_a_mistake_is_refused_before_any_call(settings, message):
    with pytest.raises(DriftlabError, match=message):
        driftlab.measure(lambda prompt: pytest.fail("called"), CASES, tracking=OFF, **settings)


def test_a_level_named_answer_and_a_check_named_correct_replace_ours():
    outcome = measure(
        "Paris it is",
        "Paris, surely",
        levels={"answer": lambda output: output[:5]},
        checks={"correct": lambda output: output.endswith("is")},
    )
    metrics = outcome.summary["metrics"]
    assert (metrics["answer_agreement"], metrics["answer_undecided"], metrics["accuracy"]) == (
        1,
        0,
        0.5,
    )
    assert outcome.summary["cases"][0]["divergence"]["kind"] == "wording"
    assert load_rescored(outcome.bundle)[1]["metrics"] == metrics


def test_mlflow_scorers_work_as_checks_unchanged():
    from mlflow.entities import Feedback
    from mlflow.genai.scorers import RegexMatch, scorer

    @scorer
    def names_the_policy(inputs, outputs):
        return Feedback(value=inputs["policy_id"] in outputs, rationale="Looked for it.")

    checks = {"named": names_the_policy, "short": RegexMatch(pattern="^See")}
    metrics = measure("See P-7.", "See above.", "No.", checks=checks).summary["metrics"]
    assert (metrics["named_rate"], metrics["short_rate"]) == pytest.approx((1 / 3, 2 / 3))


def test_a_gate_on_an_own_level_can_stop_a_run_early():
    gate = {"min_risk_agreement": 0.7, "min_cited_rate": 0.7, "stop_early": True}
    own = {"levels": {"risk": same_risk}, "checks": {"cited": cites_policy}}
    outcome = measure(reply(0.10), reply(0.12), repeats=200, gate=gate, **own)
    assert outcome.verdict == "pass" and outcome.summary["stopping"]["rounds"] < 40
    assert driftlab.verify([outcome.bundle])["ok"]


def test_compare_and_history_take_levels_and_checks():
    own = {"levels": {"risk": same_risk}, "checks": {"cited": cites_policy}}
    settings = [UNTRACKED, "change_level=risk"]
    old = [measure(reply(0.10), reply(0.11), **own).bundle for _ in range(4)]
    near = [measure(reply(0.12), reply(0.13), **own).bundle for _ in range(4)]
    far = [measure(reply(0.50), reply(0.51), **own).bundle for _ in range(4)]
    for new, verdict in ((near, "no_change_detected"), (far, "changed")):
        assert driftlab.compare([old[0], new[0]], settings, **own)["verdict"] == verdict
        assert driftlab.history([*old, *new], settings, **own)["verdict"] == verdict
    uncited = measure(reply(0.10, "None."), baseline=old[0], change_level="risk", **own)
    assert "the check cited 100% to 0%" in uncited.summary["comparison"]["reason"]
    (unasked,) = driftlab.compare([old[0], uncited.bundle], [UNTRACKED])["comparisons"]
    assert unasked["test"]["rates"]["cited_rate"]["significant"]
    assert any("Give levels.risk=" in warning for warning in unasked["warnings"])


def test_the_command_line_names_them_and_verify_and_report_never_import_them():
    Path("mine.py").write_text("def first(output):\n    return output[0]\n")
    Path("log.jsonl").write_text(
        "".join(json.dumps({"prompt": "q", "response": r}) + "\n" for r in ["ab", "ac"] * 20)
    )
    done = cli(
        "analyze", "log.jsonl", "levels.first=mine:first", "gate.min_first_agreement=0.8", UNTRACKED
    )
    assert done.returncode == 0 and "first_agreement" in done.stdout
    bundle = run_with(in_turn("ab", "ac"), "levels.first=mine:first").bundle
    del sys.modules["mine"]
    Path("mine.py").write_text("raise SystemExit('imported')\n")
    assert driftlab.verify([bundle])["ok"]
    assert load_rescored(bundle)[1]["metrics"]["first_agreement"] == 1


@pytest.mark.parametrize("key", [(None, "could not parse"), [float("nan")], {"x": float("nan")}])
def test_a_key_that_says_it_could_not_be_read_is_no_agreement(key):
    outcome = measure(reply(0.1), reply(0.9), levels={"x": lambda output: key})
    assert outcome.summary["metrics"]["x_undecided"] == 1


@pytest.mark.parametrize("name", ["x", "correct"])
def test_a_check_that_is_blind_clears_no_comparison_or_history(name):
    own = {"checks": {name: lambda output: None}}
    runs = [measure(reply(0.1), **own).bundle for _ in range(4)]
    settings = ["tracking.enabled=false", "change_level=answer"]
    for found in (driftlab.compare(runs[:2], settings), driftlab.history(runs, settings)):
        assert found["verdict"] == "inconclusive"


def test_a_check_named_correct_outranks_the_marks_of_a_log(tmp_path):
    (log := tmp_path / "log.csv").write_text("prompt,response,ok\n" + "Well?,Fine.,true\n" * 4)
    off, own = ["tracking.enabled=false"], {"correct": lambda output: False}
    (checked,) = driftlab.analyze([log], off, correct_field="ok", checks=own)
    assert checked.summary["metrics"]["accuracy"] == 0
    assert driftlab.verify([checked.bundle])["ok"]
