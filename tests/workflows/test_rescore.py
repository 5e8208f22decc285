"""Scoring a stored run again, with other settings and corrected cases."""

import json
import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab import DriftlabError
from driftlab.core.hashing import hash_file
from tests.applications.support import measure, verified
from tests.standins.chat_server import ChatServer
from tests.support import (
    ROOT,
    UNTRACKED,
    bundles,
    cases_file,
    cli,
    in_turn,
    run_on,
    run_with,
    trace,
)

GOLDEN = ROOT / "tests/bundle/golden"
SEALED = sorted(path.parent for path in GOLDEN.glob("format*/*/manifest.json"))
CASES = [
    {"id": "fr", "prompt": "Capital of France?", "expected": "Lyon", "region": "west"},
    {"id": "it", "prompt": "Capital of Italy?", "expected": "Rome", "region": "south"},
]
CORRECTED = [CASES[0] | {"expected": "Paris"}, CASES[1]]


def capital(prompt):
    return "Paris" if "France" in prompt else "Rome"


def rescore(run, *overrides, **functions):
    bundle = getattr(run, "bundle", run)
    return verified(driftlab.rescore(bundle, [UNTRACKED, *overrides], **functions))


def metrics(outcome):
    return outcome.summary["metrics"]


def test_corrected_cases_are_scored_into_a_linked_bundle_with_no_call():
    price = ["provider.price.input=1", "provider.price.output=2"]
    with ChatServer(lambda request: capital(str(request.json))) as server:
        first = run_on(server, cases_file(CASES), *price, "warmup=1", "tracking.enabled=true")
        before, calls = {p: p.read_bytes() for p in first.bundle.iterdir()}, len(server.requests)
        again = driftlab.rescore(first.bundle, [cases_file(CORRECTED), "segment_by=region"])
        assert len(server.requests) == calls

    assert (metrics(first)["accuracy"], metrics(verified(again))["accuracy"]) == (0.5, 1)
    assert [s["labels"]["region"] for s in again.summary["segments"]] == ["south", "west"]
    for name in ("cost_usd", "latency_p95_ms", "input_tokens"):
        assert metrics(again)[name] == metrics(first)[name] > 0
    for ours, theirs in zip(trace(again.bundle), trace(first.bundle), strict=True):
        assert all(ours[name] == theirs[name] for name in ("timestamp", "attempts", "raw_response"))
    assert before == {path: path.read_bytes() for path in first.bundle.iterdir()}
    named = json.loads((again.bundle / "run.json").read_text())["rescored"]
    assert named["manifest_hash"] == hash_file(first.bundle / "manifest.json")
    assert (
        MlflowClient().get_run(again.mlflow_run_id).data.tags["linked_runs"] == first.mlflow_run_id
    )


@pytest.mark.parametrize("bundle", SEALED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_every_stored_bundle_of_an_earlier_format_can_be_rescored(bundle):
    sealed = json.loads((bundle / "summary.json").read_text())
    again = rescore(bundle, "baseline=null", "baseline_key=null", "gate.max_accuracy_drop=null")
    assert again.summary["trials"]["planned"] == sealed["trials"]["planned"]
    times = ([line["execution_time_ms"] for line in trace(each)] for each in (bundle, again.bundle))
    assert next(times) == next(times)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": "Capital of Spain?"}, "differs from what was sent, in its prompt"),
        ({"region": "east"}, "in its column region"),
        ({"system": "Be brief"}, "in its messages"),
        ({"turns": ["Sure?"]}, "in its turns"),
        ({"id": "es", "prompt": "Capital of Spain?"}, "es was not sent in this run"),
    ],
)
def test_a_case_whose_input_differs_is_refused(change, message):
    first = measure(lambda prompt, region: capital(prompt), CASES)
    with pytest.raises(DriftlabError, match=message):
        rescore(first, cases_file([CORRECTED[0] | change]), "segment_by=region")
    assert bundles() == [first.bundle]


def test_cases_are_read_through_the_runs_template_and_its_forms_follow():
    rows = [{"city": "Paris", "choices": ["Rome", "Paris"], "expected": "A"}]
    settings = ["task.template=Which is {{city}}?", "perturb=[option_order,formatting]"]
    first = run_with(lambda request: "Paris", cases_file(rows), *settings)
    again = rescore(first, cases_file([rows[0] | {"expected": "B"}]))
    shifts = [s for p in again.summary["sensitivity"] for s in p["forms"][0]["shifts"]]
    assert [(s["before"], s["after"]) for s in shifts if s["kind"] == "accuracy"] == [(1, 1)] * 2


def test_a_corrected_query_is_run_against_the_same_database():
    rows = [{"id": "n", "prompt": "How many?", "expected": "SELECT 0"}]
    count = "SELECT COUNT(*) FROM transactions"
    first = run_with(lambda request: count, "task=sql", cases_file(rows))
    again = rescore(first, cases_file([rows[0] | {"expected": count}]))
    assert (metrics(first)["accuracy"], metrics(again)["accuracy"]) == (0, 1)


def test_a_decision_a_level_and_a_gate_can_be_added_and_stay_without_their_code():
    first = run_with(in_turn("We approve.", "Approved"), "repeats=40")
    gate = ["task.choices=[approve,decline]", "gate.min_decision_agreement=0.8"]
    second = rescore(
        first,
        *gate,
        levels={"length": lambda output: len(output)},
        checks={"short": lambda output: len(output) < 9},
    )
    third = rescore(second, "gate.min_short_rate=0.9")
    assert [each.verdict for each in (first, second, third)] == ["drift", "pass", "fail"]
    assert metrics(third)["length_agreement"] == metrics(second)["length_agreement"] < 0.5
    assert "short_rate" not in metrics(rescore(second, "checks.short=null"))


def test_a_recorded_check_is_not_kept_for_other_expected_answers():
    first = measure(capital, CASES, checks={"correct": lambda output, expected: output == expected})
    with pytest.raises(DriftlabError, match=r"what checks\.correct found may not hold"):
        rescore(first, cases_file(CORRECTED))
    assert metrics(rescore(first, cases_file(CORRECTED), "checks.correct=null"))["accuracy"] == 1


def test_a_judge_is_asked_once_and_its_verdicts_stay():
    first = run_with(in_turn("Lend to them", "They may borrow"))
    with ChatServer(lambda request: '{"verdict": "same", "reason": "Both lend."}') as judge:
        settings = [
            "judge_provider=openai",
            f"judge_provider.base_url={judge.url}",
            "judge_provider.model=j",
        ]
        second = rescore(first, *settings)
        calls = len(judge.requests)
        later = [rescore(second), rescore(second, *settings)]
        assert len(judge.requests) == calls > 0
    for each in (second, *later):
        assert (metrics(each)["answer_agreement"], metrics(each)["judge_calls"]) == (1, calls)
    assert metrics(rescore(second, "judge_provider=null"))["answer_undecided"] > 0


def test_a_history_counts_a_run_and_its_rescorings_as_one_check():
    first, other = (measure(capital, CASES) for _ in range(2))
    latest = rescore(rescore(first, cases_file(CORRECTED)))
    checks = driftlab.history(["runs"], [UNTRACKED])["checks"]
    assert [check["run_id"] for check in checks] == [latest.run_id, other.run_id]


def test_a_run_that_stopped_early_or_has_files_is_rescored_without_its_inputs():
    Path("a.txt").write_text("text")
    gate = {"min_agreement": 0.5, "stop_early": True}
    first = measure(
        lambda doc: "ok", [{"doc": "a.txt"}], task={"files": "doc"}, gate=gate, repeats=99
    )
    Path("a.txt").unlink()
    assert (first.verdict, rescore(first, "gate.min_agreement=0.99").verdict) == (
        "pass",
        "inconclusive",
    )


def test_the_commands_rescore_and_analyze_keep_a_bundles_expected_answers():
    first = measure(capital, CASES)
    shutil.move(first.bundle, "moved")
    for command in ("rescore", "analyze"):
        result = cli(command, "moved", UNTRACKED, "gate.min_accuracy=0.99")
        assert result.returncode == 1 and f"Scored again from {first.run_id}" in result.stdout
    with pytest.raises(DriftlabError, match="`rescore` does not take temperature"):
        rescore("moved", "temperature=1")


@pytest.mark.parametrize("task", [{}, {"system_prompt": "Be brief"}])
def test_a_shortened_system_message_is_a_changed_input(task):
    case = CASES[0] | {"system": "Do not lend"}
    first = measure(lambda messages: "Paris", [case], task=task)
    assert metrics(rescore(first, cases_file([case | {"expected": "Paris"}])))["accuracy"] == 1
    with pytest.raises(DriftlabError, match="in its messages"):
        rescore(first, cases_file([case | {"system": "lend"}]))


def test_a_file_of_ids_and_expected_answers_is_enough_to_correct_a_run():
    first = measure(capital, CASES)
    Path("key.csv").write_text("Case ID,expected_answer,note\nfr,Paris,Not Lyon\nit,,\n")
    again = rescore(first, "task.cases=key.csv")
    assert metrics(again)["accuracy"] == 1
    assert "keeps its stored value, in: it" in str(again.summary["warnings"])
    for rows, message in (("de,Berlin", "no case de"), ("fr,A\nfr,B", "an earlier row")):
        Path("key.csv").write_text(f"id,expected\n{rows}\n")
        with pytest.raises(DriftlabError, match=message):
            rescore(first, "task.cases=key.csv")


def test_a_judges_criteria_are_not_recorded_without_a_judge_to_apply_them():
    with pytest.raises(DriftlabError, match="Give judge_provider or judge_model"):
        rescore(measure(capital, CASES), "judge_criteria=Tone")


def test_a_judges_marks_do_not_outlive_the_expected_answer():
    case = {"id": "a", "prompt": "Lend?", "expected": "approved"}
    first = run_with(in_turn("They may borrow"), cases_file([case]))
    with ChatServer(lambda request: '{"verdict": "correct", "reason": "It lends."}') as judge:
        settings = f"judge_provider.base_url={judge.url}", "judge_provider.model=j"
        judged = rescore(first, "judge_provider=openai", *settings)
    assert metrics(judged)["accuracy"] == 1
    corrected = cases_file([case | {"expected": "it is approved"}], "corrected.jsonl")
    with pytest.raises(DriftlabError, match="Give judge_provider or judge_model again"):
        rescore(judged, corrected)
    assert metrics(rescore(judged, corrected, "judge_model=null"))["accuracy"] == 0
