"""What the terminal shows without `--verbose`, and what a page puts first."""

import json
import re
import sys

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.core import serving
from driftlab.reports import guidance
from driftlab.reports.report import run_report
from driftlab.reports.results.summary import summarize
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.terminal import run_brief
from driftlab.stats.sweep import JobDigest
from tests.runner.agent_support import in_steps, pay, run_agent
from tests.standins.chat_server import ChatServer
from tests.support import FAILED, UNTRACKED, bundles, cases_file, cli, endpoint, free_port, run_of


def page_of(run):
    return run_report(run, summarize(run))


def test_a_run_a_comparison_and_a_sweep_each_fit_one_screen():
    def respond(request):
        fields = {f"f{n}": (request.number * n) % 3 for n in range(20)}
        return json.dumps(
            fields | {"decision": request.json["model"] + str(request.number % 7 == 0)}
        )

    with ChatServer(respond) as server:
        given = [cases_file(30), "task.decision_field=decision", "repeats=4", UNTRACKED]
        gated = [*endpoint(server), *given, "gate.min_field_agreement=0.9"]
        run, verbose = cli("run", *gated), cli("run", *gated, "provider.model=n", "--verbose")
        comparison = cli("compare", *bundles(), UNTRACKED)
        sweep = cli("run", "-m", *endpoint(server, "m,n"), *given)

    for shown in (run, comparison, sweep):
        assert len(shown.stdout.splitlines()) <= 25 and "Worst case: " in shown.stdout
    assert len(verbose.stdout.splitlines()) > 40
    assert sweep.stdout.count("May we switch?") == 1 and "95% interval" not in sweep.stdout
    assert all(bundle.name in comparison.stdout for bundle in bundles()[:2])


def test_no_metric_repeats_another():
    text = run_brief(summarize(run_of({"a": ["$5", "$5", "$6"]}, expected="$5")))
    assert re.findall(r"^(\w+) +\d\.\d{3} ", text, re.M) == ["agreement", "accuracy"]


def test_the_figure_that_is_furthest_off_is_shown_first_and_every_other_is_listed():
    run = run_of({"fee": ["$25"] * 5 + ["$26", "$26", "$27", "$27", "$28", "$2,500"]})
    assert "$2,500" in run_brief(summarize(run))
    assert all(figure in page_of(run) for figure in ("$26", "$27", "$28", "$2,500"))
    assert "Left out: 7 rarer replies" in page_of(run_of({"fee": [f"${n}" for n in range(20)]}))


def test_a_case_that_is_always_wrong_comes_first_and_says_what_was_expected():
    run = run_of(
        {"right": ["$5"] * 3, "varies": ["$5", "$5", "$6"], "off": ["$7"] * 3}, expected="$5"
    )
    assert "Worst case: off is always wrong.\n  expected  $5\n  reply x3  $7" in run_brief(
        summarize(run)
    )
    assert re.findall(r"<tr><td>(right|varies|off)</td>", page_of(run)) == [
        "off",
        "varies",
        "right",
    ]


def test_the_headline_quotes_the_worst_case_of_a_gate():
    replies = {"a": "AB" * 8, "b": "ABCDEFGH" * 2, "c": "ABCD" * 4}
    summary = summarize(run_of(replies, gate={"min_case_agreement": 0.9}))
    assert "of the worst case is 6.7%" in guidance.headline(summary)
    assert "Worst case: b " in run_brief(summary)


def test_a_case_whose_calls_failed_is_not_called_steady():
    html = page_of(run_of({"a": ["A", *[FAILED] * 9]}))
    assert "9 of 10 failed" in html and "one reply throughout" not in html


def test_the_advice_fits_replies_that_vary_and_are_all_wrong():
    step = guidance.next_step(summarize(run_of({"a": ["$1", "$2"]}, expected="$5")))
    assert "expected answer" in step and "steady" not in step


def test_a_rate_below_its_gate_says_that_more_repeats_would_fail_it():
    def summary(replies):
        return summarize(run_of({"a": replies}, gate={"min_agreement": 0.9}))

    below, above = summary("AAAAAAB"), summary("AAAAAAA")
    assert "would settle it as a fail" in below["gate"]["checks"][0]["reason"]
    assert "would fail" in guidance.next_step(below) and "fail" not in run_brief(above)


def test_an_agents_page_has_contents_and_shows_long_arguments_where_they_differ():
    notes = ["x" * 400 + end for end in ("first", "second")]
    script = in_steps(*([pay(5, note=note), "Paid."] for note in notes))
    html = (
        run_agent(
            script, "task.prompt=null", cases_file([{"prompt": "Pay", "expected": "Paid."}])
        ).bundle
        / "report.html"
    ).read_text()

    paths = html[html.index('<div class="tree">') :]
    assert re.search(r"<mark>note=[^<]*first", paths) and ">passed<" in paths
    links = re.findall(r'<a href="#(section-\d+)">', html)
    assert len(links) > 3 and all(f'id="{link}"' in html for link in links)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("+gate.strict=true", "Unknown setting gate.strict"),
        ("gate.min_speed=fast", "Unknown setting gate.min_speed"),
        ("task=custom", r"Add task\._target_=module\.ClassName"),
    ],
)
def test_a_bad_setting_names_its_cause_and_its_fix(setting, message):
    with pytest.raises(DriftlabError, match=message):
        driftlab.run([setting, UNTRACKED])


@pytest.mark.parametrize(
    ("script", "seconds", "cause"),
    [("raise SystemExit(7)", 60, "exit code 7"), ("import time; time.sleep(60)", 0, "may be busy")],
)
def test_a_server_that_does_not_start_says_why(monkeypatch, script, seconds, cause):
    monkeypatch.setattr(serving, "_START_TIMEOUT_S", seconds)
    command = [sys.executable, "-c", script]
    with pytest.raises(DriftlabError, match=cause), serving.serving(command, {}, free_port()):
        pass


@pytest.mark.parametrize(
    ("amounts", "verdict"),
    [
        ([(100, 102), (101, 103)], "pass"),
        ([(100,), (100,)], "pass"),
        ([(100,), (5000,)], "changed"),
        ([(100, 101), (5000, 5001)], "changed"),
        ([(100,) * 9 + (5000,), (5000,)], "changed"),
        ([(100, 5000), (100,), (5000,)], "changed"),
    ],
)
def test_jobs_with_one_decision_contradict_only_by_more_than_a_fields_wander(amounts, verdict):
    def job(own):
        replies = [
            json.dumps({"decision": "approve", "amount": own[n % len(own)], "confidence": n % 3})
            for n in range(10)
        ]
        gate, decisions = {"min_decision_agreement": 0.4}, {"decision_field": "decision"}
        run = run_of({"a": replies}, gate=gate, decisions=decisions)
        return summarize(run), JobDigest.of(run)

    assert summarize_sweep(list(map(job, amounts)), []).verdict == verdict


def test_a_case_that_differs_only_by_an_empty_reply_does_not_hide_the_next():
    run = run_of({"a": ["$5"] * 5 + [""], "b": ["$5"] * 3 + ["$5000"] * 3})
    assert "$5000" in run_brief(summarize(run))


def logged_tasks(replies_by_task):
    """Analyze a log with no prompts, whose tasks all call their case `a`."""
    rows = [
        {"task": task, "case_id": "a", "response": reply}
        for task, replies in replies_by_task.items()
        for reply in replies
    ]
    return cli(
        "analyze", cases_file(rows, "log.jsonl").removeprefix("task.cases="), UNTRACKED
    ).stdout


def test_the_tasks_of_a_log_do_not_contradict_each_other_by_sharing_an_id():
    shown = logged_tasks({"revenue": ["$5"] * 3, "costs": ["$3"] * 3})
    assert "contradict" not in shown and "Verdict: no_drift_observed" in shown


def test_a_sweep_shows_undecided_shares_and_one_warning_of_each_kind():
    prose = {f"t{n}": ["It is fine."] * n + ["All is well."] for n in range(2, 7)}
    shown = logged_tasks(prose | {"z": ["Yes", "Yes", ""]})

    assert re.search(r"^t3 .* 50% +drift$", shown, re.M)
    assert shown.count("Undecided: ") == 1 and "came back empty" in shown
