"""The headline and the next step, for every verdict of every kind of report."""

import json
from html import unescape
from pathlib import Path

import pytest

import driftlab
from driftlab.core.records import Reply
from driftlab.reports import guidance
from driftlab.reports.history import history_report, history_text
from driftlab.reports.report import comparison_report, diagnosis_report, run_report, sweep_report
from driftlab.reports.results.comparison import compare_pair, compare_runs
from driftlab.reports.results.summary import summarize
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.terminal import comparison_text, diagnosis_text, run_text, sweep_text
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.stats.sweep import JobDigest
from tests.support import FAILED, UNTRACKED, run_of

STEADY, OTHER = ["It is $5."] * 8, ["It is $9."] * 8
MIXED = ["It is $5.", "It is $9."] * 4
CACHED = [Reply("It is $5.", response_id="chatcmpl-9f8e7d6c5b4a39281706f5e4")] * 8


def job(replies, baseline=None, **options):
    run = run_of({"a": replies}, **options)
    return run, summarize(run, baseline and compare_pair(run_of({"a": baseline}), run))


def gated(replies, minimum):
    return job(replies, gate={"min_agreement": minimum})


def shown(*views):
    return [unescape(view).replace("<code>", "`").replace("</code>", "`") for view in views]


RUNS = [
    ("fail", lambda: gated(MIXED * 5, 0.99), "The gate failed: `agreement` is 48.7%", "Fix them"),
    ("changed", lambda: job(OTHER, STEADY), "Against the baseline, the answer changed", "Review"),
    ("changed", lambda: job([*OTHER, FAILED], STEADY), "Against the", "no fit baseline"),
    ("incomplete", lambda: job([*STEADY, FAILED]), "1 of 9 trials failed", "driftlab resume"),
    ("not_measurable", lambda: job([""] * 8), "Agreement could not be measured", "Find why"),
    ("inconclusive", lambda: gated(STEADY, 0.9), "The gate is not settled", "repeats=72"),
    (
        "inconclusive",
        lambda: job(STEADY, expected="$5", gate={"min_accuracy": 0.9}),
        "The gate is not settled: `accuracy`",
        "Add cases",
    ),
    (
        "inconclusive",
        lambda: job(MIXED[:3], STEADY[:3]),
        "The comparison with the baseline is not settled",
        "Record both runs with `repeats=",
    ),
    (
        "no_change_detected",
        lambda: job(MIXED, MIXED[::-1]),
        "Against the baseline, no change",
        "Keep the baseline",
    ),
    ("identical", lambda: job(STEADY, STEADY), "Every reply is the same as", "Keep the baseline"),
    ("pass", lambda: gated(STEADY, 0.3), "The gate passed: `agreement` is shown to", "Keep "),
    ("drift", lambda: job(MIXED), "Replies differed in 1 of 1 case", "driftlab diagnose"),
    ("possibly_cached", lambda: job(CACHED), "A cache may be answering", "Switch off"),
    ("no_drift_observed", lambda: job(STEADY), "Each case gave the same text", "under load"),
    ("no_drift_observed", lambda: job(STEADY, expected="$7"), "No reply gave", "Read the replies"),
]


def test_every_verdict_that_a_sealed_run_can_have_is_tried():
    assert {row[0] for row in RUNS} == EXIT_CODES.keys() - {"error", "interrupted"}


@pytest.mark.parametrize(("verdict", "make", "found", "step"), RUNS)
def test_a_run_and_its_sweep_say_what_decided_and_what_to_do(verdict, make, found, step):
    run, summary = make()
    sweep = summarize_sweep([(summary, JobDigest.of(run))] * 2)
    steps = guidance.next_step(summary), guidance.sweep_next_step(sweep)

    assert summary["verdict"] == sweep.verdict == verdict
    assert guidance.headline(summary).startswith(found)
    assert f"{guidance.VERDICT_TITLES[verdict]}: 2 of 2 jobs" in guidance.sweep_headline(sweep)
    if (summary["gate"] and verdict != "pass") or verdict == "changed":
        assert found[1:] in guidance.sweep_headline(sweep)
    assert all(step in each for each in steps)
    if EXIT_CODES[verdict] or verdict in ("drift", "possibly_cached"):
        assert "keep" not in " ".join(steps).lower()
    for view in shown(run_report(run, summary), run_text(summary)):
        assert found in view and steps[0] in view
    for view in shown(sweep_report(sweep), sweep_text(sweep)):
        assert guidance.sweep_headline(sweep) in view and steps[1] in view


@pytest.mark.parametrize(
    ("verdict", "step"), [("error", "Fix the error"), ("interrupted", "Finish the sweep")]
)
def test_a_sweep_with_an_unfinished_job_is_never_all_clear(verdict, step):
    run, summary = job(STEADY)
    stopped = [{"name": "b", "verdict": verdict, "error": "Stopped."}]
    sweep = summarize_sweep([(summary, JobDigest.of(run))], stopped)
    assert guidance.sweep_headline(sweep).startswith("1 of 2 jobs did not finish.")
    assert guidance.sweep_next_step(sweep).startswith(step)
    assert guidance.VERDICT_TITLES[verdict] in sweep_report(sweep)


def test_a_sweep_advises_the_repeats_that_settle_every_job():
    jobs = [gated(STEADY, 0.9), gated([*STEADY, *STEADY, *STEADY, "It is $9, yes."], 0.9)]
    sweep = summarize_sweep([(summary, JobDigest.of(run)) for run, summary in jobs])
    few, many = (summary["gate"]["checks"][0]["repeats_needed"] for _, summary in jobs)
    assert few < many
    assert guidance.sweep_next_step(sweep) == f"Run again with `repeats={many}` to settle the gate."


def test_a_blank_reply_does_not_hide_a_changed_figure_in_another_case():
    run = run_of({"a": [*STEADY[1:], ""], "b": MIXED})
    assert "an empty reply, and then a figure" in guidance.headline(summarize(run))


def marked(answer, cases=1):
    return run_of({f"c{i}": [f"It is ${answer}."] * 2 for i in range(cases)}, expected="$5")


@pytest.mark.parametrize(
    ("verdict", "runs", "drop", "found", "step"),
    [
        ("changed", (STEADY, OTHER), None, "$5 to $9", "Review the cases"),
        ("identical", (STEADY, STEADY), None, "gave the same outputs", "Keep the baseline"),
        ("no_change_detected", (MIXED, MIXED[::-1]), None, "fit chance", "Keep the baseline"),
        ("inconclusive", (STEADY[:3], MIXED[:3]), None, "Worst is case a", "Record both runs"),
        ("fail", (5, 9), 0.2, "a drop of 1.000", "Do not switch yet"),
        ("pass", (5, 5), 0.2, "a drop of 0.000", "The switch is within your limits"),
        ("inconclusive", (5, 5), 0.01, "does not show at most", "not shown to be safe"),
    ],
)
def test_a_comparison_says_what_it_found_and_what_to_do(verdict, runs, drop, found, step):
    runs = [marked(each, 30) if drop else run_of({"a": each}) for each in runs]
    result = compare_runs(runs, gate={"max_accuracy_drop": drop}) | {"report": "r.html"}
    assert result["verdict"] == verdict
    cards = comparison_report(result).partition('<div class="cards">')[2].partition("</div>\n</")[0]
    for view in shown(cards, comparison_text(result)):
        assert found in view and step in view


@pytest.mark.parametrize(
    ("verdict", "cause", "title", "found", "step"),
    [
        ("drift", "concurrency", "Replies differ", "consistent with load", "The remedy."),
        ("drift", "response_cache", "A cache may be answering", "a cache replaying", "The remedy."),
        ("incomplete", "backend", "Incomplete", "Replies are missing, so", "diagnose again"),
        ("not_measurable", None, "Not measurable", "does not show stability", "diagnose again"),
        ("no_drift_observed", None, "No drift observed", "No reply differed", "`baseline=`"),
    ],
)
def test_a_diagnosis_says_what_it_found_and_what_to_do(verdict, cause, title, found, step):
    finding = {"cause": cause, "evidence": "", "remedy": "The remedy.", "test": {"name": ""}}
    result = dict.fromkeys(("hidden", "experiments", "warnings", "cases"), ()) | {
        "verdict": verdict,
        "findings": [finding | {"tried": []}] if cause else [],
        "labels": {"model": "m", "provider": "p", "task_type": "prompt"},
        "smallest_effect": {"prompt_cache": 1.0},
        "untested": {},
        "calls": 50,
        "command": "",
        "report": "r.html",
    }
    page, text = shown(diagnosis_report(result), diagnosis_text(result))
    assert f">{title}</span></h1>" in page
    for view in (page, text):
        assert found in view and step in view and "too small to rule out" in view
        assert ("baseline" in view.rpartition("</style>")[2]) == (verdict == "no_drift_observed")


@pytest.mark.parametrize(
    ("verdict", "days", "found", "step"),
    [
        ("changed", "55559999", "It changed once, on 2026-01-05", "Review the cases"),
        ("inconclusive", "55555559", "No change is confirmed", "wait for more checks"),
        ("no_change_detected", "55555555", "No lasting change in 8 checks", "Keep checking"),
    ],
)
def test_a_history_says_what_it_found_and_what_to_do(verdict, days, found, step):
    rows = [
        {"prompt": prompt, "response": f"${reply}", "timestamp": f"2026-01-0{day}T12:00:00Z"}
        for day, reply in enumerate(days, 1)
        for prompt in "aaabbb"
    ]
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    driftlab.analyze(["log.jsonl"], [UNTRACKED], group_by=["timestamp"])
    result = driftlab.history(["runs"], [UNTRACKED])
    assert result["verdict"] == verdict
    for view in shown(history_report(result), history_text(result)):
        assert found in view and step in view
