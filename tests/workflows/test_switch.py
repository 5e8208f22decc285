"""May we switch? The table, its gates, and a study's table."""

import csv
import json
import random
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.terminal import comparison_text, sweep_text
from driftlab.stats.counting.paired_change import paired_change
from driftlab.workflows.run.outcome import sealed_jobs
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import UNTRACKED, cases_file, endpoint, mark, run_with

PRICE = "provider.price.input=100", "provider.price.output=0"
WRONG = {"old": {0, 1}, "better": {1}, "worse": set(range(1, 30)), "wordy": {0, 1}}


def cases(count=60):
    expected = {"decision": "approve", "terms": {"months": 12}}
    return cases_file(
        [{"id": f"c{i}", "prompt": str(i), "expected": expected} for i in range(count)]
    )


def respond(request):
    model = request.json["model"]
    decision = "decline" if int(request.prompt) in WRONG[model] else "approve"
    return json.dumps(
        {"decision": decision, "terms": {"months": 12}}, indent=2 * (model == "wordy")
    )


def run(model, *overrides, count=60):
    settings = cases(count), f"provider.model={model}", "repeats=2", "task.decision_field=decision"
    outcome = run_with(respond, *settings, *PRICE, *overrides)
    assert driftlab.verify([outcome.bundle])["ok"]
    return outcome


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_compare_ends_in_the_table_and_its_gate_tells_better_from_worse():
    old, better, worse = (run(model).bundle for model in ("old", "better", "worse"))
    result = driftlab.compare([old, better, worse], [UNTRACKED, "gate.max_accuracy_drop=0.1"])
    assert [c["gate"]["verdict"] for c in result["comparisons"]] == ["pass", "fail"]
    assert result["verdict"] == "fail" and "Do not switch" in comparison_text(result)
    assert (
        driftlab.compare([old, better], [UNTRACKED, "gate.max_accuracy_drop=0.1"])["verdict"]
        == "pass"
    )

    first, second = table(min(Path("runs").glob("switch_comparison_*.csv")))
    assert (first["fixed"], first["regressed"], second["fixed"]) == ("c0", "", "c0")
    assert float(second["accuracy_difference"]) == pytest.approx(-27 / 60)
    assert float(second["decision_agreement_between"]) == pytest.approx(31 / 60)
    assert float(second["field.decision_candidate"]) == pytest.approx(31 / 60)
    assert (
        second["field.terms.months_candidate"],
        second["cost_per_1000_cases_usd_candidate"],
    ) == ("1.0",) * 2
    for view in (comparison_text(result), Path(result["report"]).read_text()):
        assert "May we switch?" in view and "-45.0 points" in view and "latency p95" in view


def test_with_a_most_accuracy_drop_other_replies_are_reported_and_fail_nothing():
    against = f"baseline={run('old').bundle}", "gate.junit=junit.xml"
    assert run("wordy", *against).verdict == "changed"
    outcome = run("wordy", *against, "gate.max_accuracy_drop=0.1")
    assert (outcome.verdict, outcome.summary["comparison"]["verdict"]) == ("pass", "changed")
    assert 'failures="0" errors="0"' in Path("junit.xml").read_text()
    assert run("worse", *against, "gate.max_accuracy_drop=0.1").verdict == "fail"
    assert run("wordy", *against, "gate.max_accuracy_drop=0.01").verdict == "inconclusive"
    assert run("wordy", *against, "gate.max_accuracy_drop=0.1", count=50).verdict == "inconclusive"
    with pytest.raises(DriftlabError, match="Set baseline=RUN"):
        run("old", "gate.max_accuracy_drop=0.1")


def test_without_expected_answers_no_switch_is_shown_to_be_safe():
    baseline = run_with(lambda request: "A").bundle
    outcome = run_with(lambda request: "B", f"baseline={baseline}", "gate.max_accuracy_drop=1")
    assert outcome.verdict == "inconclusive"


def test_replies_with_no_mark_show_no_switch_to_be_safe():
    for name, marks in (("old", [True] * 3), ("new", [True, None, None])):
        rows = (
            {"prompt": f"q{i}", "response": f"{i}", "ok": ok} for i in range(80) for ok in marks
        )
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (old,) = driftlab.analyze(["old.jsonl"], [UNTRACKED], correct_field="ok")
    against = UNTRACKED, f"baseline={old.bundle}", "gate.max_accuracy_drop=0.5"
    assert driftlab.analyze(["new.jsonl"], against, correct_field="ok")[0].verdict == "inconclusive"


def test_the_interval_of_a_drop_holds_where_many_cases_move_both_ways():
    rng, moves = random.Random(0), [(0, 1), (1, 0), (1, 1)]
    draws = (rng.choices(moves, (40, 45, 15), k=200) for _ in range(1000))
    wrong = sum(paired_change({str(i): m for i, m in enumerate(d)})["low"] >= -0.05 for d in draws)
    assert wrong <= 30


def test_time_outs_that_were_retried_pass_no_latency_gate():
    def slow_at_first(request):
        return Response(completion("A"), delay_s=0 if request.number % 2 else 5)

    settings = "repeats=2", "provider.timeout_s=1", "gate.max_latency_p95_ms=900"
    assert run_with(slow_at_first, *settings).verdict == "inconclusive"


def test_the_latency_gate():
    def slow(request):
        return Response(completion("A"), delay_s=0.03)

    assert run_with(slow, "gate.max_latency_p95_ms=60000").verdict == "pass"
    outcome = run_with(slow, "gate.max_latency_p95_ms=20")
    assert outcome.verdict == "fail" and driftlab.verify([outcome.bundle])["ok"]


def test_a_sweep_across_models_and_settings_has_both_tables_and_trials_say_what_was_right():
    with ChatServer(respond) as server:
        settings = *endpoint(server, "old,worse"), cases(4), "repeats=2", "temperature=0,1", *PRICE
        outcomes = driftlab.run([*settings, "task.decision_field=decision", UNTRACKED], sweep=True)
    text = sweep_text(summarize_sweep(sealed_jobs(outcomes)))
    assert (
        text.count("May we switch?") == 2
        and "1.00 (0.40-1.00) 100%" in text
        and "Cost: $0.0320" in text
    )
    (page,) = Path("runs").glob("sweep_*.html")
    assert "The study" in page.read_text() and "May we switch?" in page.read_text()

    driftlab.report(["runs"], "out")
    for name in ("switch", "study"):
        assert table(f"out/{name}.csv") == table(page.with_name(f"{name}_{page.stem}.csv"))
    assert [(row["model"], row["setting"]) for row in table("out/study.csv")] == [
        (model, setting) for model in ("old", "worse") for setting in ("T=0", "T=1")
    ]
    assert [row["regressed"] for row in table("out/switch.csv")] == ["c2 c3"] * 2
    trial = table("out/trials.csv")[0]
    assert (trial["decision"], trial["correct"]) == ("decline", "False") and "approve" in trial[
        "expected"
    ]


@pytest.mark.parametrize(
    ("reply", "expected", "correct"),
    [
        ("Either Paris or Rome.", "Paris", None),
        ("It is 42 or 43.", "42", None),
        ("It is 0.5 or 50%.", "0.5", True),
        ("Either works, but it is Paris.", "Paris", None),
    ],
)
def test_a_candidate_gains_nothing_by_hedging(reply, expected, correct):
    assert mark(reply, expected, 5) is correct


def test_compare_gates_each_segment_of_the_candidate():
    rows = [
        {"id": f"c{i}", "prompt": str(i + 100), "expected": "approve", "desk": "ab"[i < 10]}
        for i in range(100)
    ]
    old, new = (
        run_with(
            lambda request, wrong=wrong: "decline" if int(request.prompt) < wrong else "approve",
            *(cases_file(rows), "repeats=2", "segment_by=desk"),
        ).bundle
        for wrong in (0, 110)
    )

    (comparison,) = driftlab.compare([old, new], [UNTRACKED, "gate.max_accuracy_drop=0.35"])[
        "comparisons"
    ]

    verdicts = [(check.get("segment"), check["verdict"]) for check in comparison["gate"]["checks"]]
    assert verdicts == [(None, "pass"), ({"desk": "a"}, "pass"), ({"desk": "b"}, "fail")]
