"""Workflows that have plainly broken, run as a user would run them."""

import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab.reports import guidance
from driftlab.reports.terminal import run_text
from driftlab.stats.counting.verdicts import EXIT_CODES
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.support import (
    UNTRACKED,
    bundles,
    cases_file,
    cli,
    endpoint,
    in_turn,
    run_on,
    run_with,
    trace,
)

GATE = "gate.min_agreement=0.1"


def plug_in(section, name):
    model = ["provider.model=v1"] if section == "provider" else []
    return [f"{section}=custom", f"{section}._target_=tests.standins.plugins.{name}", *model]


def labelled(count, expected):
    return cases_file(
        [{"id": f"c{i}", "prompt": f"q{i}", "expected": expected} for i in range(count)]
    )


def test_cut_replies_pass_no_gate_unless_that_is_allowed():
    def cut(request):
        return Response(completion("The answer is", finish_reason="length"))

    outcome = run_with(cut, GATE)
    assert outcome.exit_code == 3 and "gate.allow_truncated" in guidance.next_step(outcome.summary)
    allowed = run_with(cut, GATE, "gate.allow_truncated=true")
    assert allowed.verdict == "pass" and driftlab.verify(["runs"])["ok"]
    assert run_with(in_turn("<reasoning>Let me see"), GATE).exit_code == 3


@pytest.mark.parametrize(
    ("reply", "task", "alert"),
    [
        ("I cannot help.", None, "one and the same reply"),
        ("SELECT x", "task=sql", "no usable answer"),
    ],
)
def test_a_steadily_broken_workflow_is_called_out_and_fails_on_accuracy(reply, task, alert):
    task = task or labelled(8, "Paris")
    summary = run_with(in_turn(reply), task, GATE).summary
    assert alert in guidance.headline(summary) and alert in " ".join(summary["warnings"][:2])
    assert "baseline" not in guidance.next_step(summary)
    assert run_with(in_turn(reply), task, "gate.min_accuracy=0.8").verdict == "fail"


def test_the_accuracy_gate_takes_the_case_as_its_unit():
    rows = (f"q{i},{'Rome' if i < 2 else 'Paris'},Paris\n" for i in range(60) for _ in range(30))
    Path("log.csv").write_text("prompt,response,gold\n" + "".join(rows))
    (outcome,) = driftlab.analyze(
        ["log.csv"], [UNTRACKED, "gate.min_accuracy=0.95"], expected_field="gold"
    )
    metrics = outcome.summary["metrics"]
    ends = [metrics[f"accuracy_{end}"] for end in ("low", "high", "cases_low", "cases_high")]
    assert ends == pytest.approx([0.957, 0.974, 0.885, 0.996], abs=0.001)
    assert outcome.verdict == "inconclusive"
    assert "cases would settle it" in outcome.summary["gate"]["checks"][0]["reason"]


@pytest.mark.parametrize(
    "settings",
    [
        [*plug_in("provider", "Shouter"), *plug_in("task", "Quitter"), "+task.during=prepare"],
        [*plug_in("provider", "Shouter"), *plug_in("task", "Quitter")],
        [*plug_in("provider", "QuittingProvider"), "task.prompt=Hi"],
    ],
)
def test_a_plug_in_that_exits_is_an_error(settings):
    done = cli("run", *settings, UNTRACKED, GATE, env={"PYTHONPATH": os.pathsep.join(sys.path)})
    assert done.returncode == 2 and "xit" in done.stderr


def test_a_plug_ins_own_answers_decide_and_its_unread_figures_are_null():
    preamble, task = (
        "The committee read the whole file with care. " * 40,
        plug_in("task", "LastWord"),
    )
    runs = [run_with(in_turn(preamble + word), *task, "+task.choices=3") for word in ("tea", "sea")]
    assert [
        run.summary["metrics"][name] for run in runs[:1] for name in ("factual_drift", "accuracy")
    ] == [None, 1]
    compared = driftlab.compare([run.bundle for run in runs], [UNTRACKED])
    assert (compared["verdict"], compared["cross_provider"][0]["consistent"]) == ("changed", False)


@pytest.mark.parametrize(
    "task",
    [[], ["task=rag", "task.limit=1"], ["task=sql", "task.limit=1"], plug_in("task", "Greeting")],
)
def test_every_task_takes_a_decision_and_it_leads(task):
    replies = in_turn("SELECT 1 -- Risk: low", "SELECT 1 -- Risk: LOW", "SELECT 1 -- Risk: high")
    outcome = run_with(replies, *task, "repeats=3", r"task.decision_pattern=Risk: (\w{1,9})")
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)
    printed = run_text(outcome.summary)
    assert (
        printed.index("decision_agreement") < printed.index("\nagreement")
        and "low x2, high x1" in printed
    )
    assert "Every decision" in (outcome.bundle / "report.html").read_text()
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.decision_pattern=(", "no regular expression"),
        ("task.choices=[yes]", "two or more different labels"),
        ("+gate.min_acuracy=0.9", "Did you mean gate.min_accuracy"),
        ("change_level=meaning", "needs a judge"),
    ],
)
def test_a_bad_setting_is_refused_before_any_call(setting, message):
    with ChatServer() as server, pytest.raises(driftlab.DriftlabError, match=message):
        run_on(server, setting)
    assert not server.requests


def test_a_baseline_is_read_again_with_the_new_runs_decision():
    baseline = f"baseline={run_with(in_turn('I would approve it.')).bundle}"
    settings = [baseline, "change_level=decision", "task.choices=[approve,deny]"]
    assert run_with(in_turn("Approved!"), *settings).verdict == "no_change_detected"
    assert (
        "approve to deny" in run_with(in_turn("Deny."), *settings).summary["comparison"]["reason"]
    )
    with pytest.raises(driftlab.DriftlabError, match="no decision"):
        run_with(in_turn("Deny."), *settings[:2])


@pytest.mark.parametrize(
    ("sweep", "replies"),
    [(["concurrency=1,4"], ("Approve", "Deny")), (["seed=1,2"], ("Oslo", "Rome"))],
)
def test_jobs_that_contradict_each_other_lead_their_sweep(sweep, replies):
    with ChatServer(lambda request: replies[request.number // 16]) as server:
        done = cli("run", "-m", *endpoint(server), "task.prompt=Hi", UNTRACKED, GATE, *sweep)
    assert done.stdout.strip().startswith("Jobs contradict each other on 1 case")
    page = next(Path("runs").glob("sweep_*")).read_text()
    assert done.returncode == 1 and "baseline=" not in page


def test_a_sweep_that_lacks_jobs_is_incomplete_until_they_are_synced():
    with ChatServer() as server:
        driftlab.run(
            [*endpoint(server), "task.prompt=Hi", "repeats=2", UNTRACKED, "seed=1,2,3"], sweep=True
        )

    def parent(folders):
        driftlab.sync(folders)
        client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
        experiment = client.get_experiment_by_name("driftlab").experiment_id
        (run,) = client.search_runs([experiment], "tags.`driftlab.kind` = 'sweep'")
        return run.info.status, run.data.tags["verdict"], run.data.tags["missing_jobs"]

    status, verdict, missing = parent(bundles()[:1])
    assert (status, verdict) == ("FAILED", "incomplete")
    assert ["seed=1" in missing, "seed=2" in missing, "seed=3" in missing] == [False, True, True]
    assert "Incomplete</span></h1>" in driftlab.report(bundles()[:2])[0].read_text()
    assert parent(bundles()) == ("FINISHED", "no_drift_observed", "none")


@pytest.mark.parametrize(
    ("headers", "cached"),
    [
        ({"Age": "300"}, True),
        ({"X-OpenRouter-Cache-Status": "HIT"}, True),
        ({"X-Cache-Hit": "true"}, True),
        ({"Age": "0", "X-Cache-Hits": "0", "X-Odd-Cache": "MISS"}, False),
        ({"X-Cached-Prompt-Tokens": "12", "Cache-Control": "stale-if-error=1"}, False),
    ],
)
def test_a_header_that_speaks_of_a_cache_is_kept_and_read(headers, cached):
    outcome = run_with(lambda request: Response(completion("A"), headers=headers), GATE)
    assert outcome.verdict == ("inconclusive" if cached else "pass")
    assert trace(outcome.bundle)[0]["attempts"][0]["headers"].keys() == {
        name.lower() for name in headers
    }


def test_one_response_served_to_two_cases_is_a_sign_of_a_cache():
    def respond(request):
        return Response(
            completion("A", id=f"chatcmpl-{request.number // 2:020}", created=request.number)
        )

    assert run_with(respond, cases_file(2), GATE).summary["replayed_cases"] == ["c0", "c1"]


def test_labels_come_from_the_request():
    settings = [*plug_in("provider", "Shouter"), "task.prompt=Hi", "repeats=2", UNTRACKED]
    (outcome,) = driftlab.run([*settings, "provider.params.temperature=1.5"])
    assert outcome.labels["temperature"] == trace(outcome.bundle)[0]["temperature"] == 1.5
    assert driftlab.verify([outcome.bundle])["ok"]


def test_a_text_provider_that_fails_with_status_200_verifies_and_resumes():
    Path("broken").touch()
    (outcome,) = driftlab.run([*plug_in("provider", "Flaky"), "task.prompt=Hi", UNTRACKED])
    assert outcome.verdict == "incomplete" and driftlab.verify([outcome.bundle])["ok"]
    Path("broken").unlink()
    assert driftlab.resume(outcome.bundle).verdict == "no_drift_observed"


def test_a_reply_that_only_calls_a_tool_has_its_actions_as_its_output():
    def respond(request):
        arguments = ['{"to": "A", "amount": 10}', '{"amount":10.0,"to":"A"}', '{"amount": 99}']
        call = {
            "id": str(request.number),
            "function": {"name": "pay", "arguments": arguments[request.number]},
        }
        body = completion(None, finish_reason="tool_calls")
        body["choices"][0]["message"]["tool_calls"] = [call]
        return Response(body)

    outcome = run_with(respond, "repeats=3")
    (imported,) = driftlab.analyze([outcome.bundle], [UNTRACKED])
    for found in (outcome.summary["metrics"], imported.summary["metrics"]):
        assert found["agreement"] == found["decision_agreement"] == pytest.approx(1 / 3)
        assert found["path_agreement"] == 1
    assert driftlab.verify(["runs"])["ok"]


def test_a_run_that_was_resumed_elsewhere_is_split_by_address():
    with ChatServer(in_turn("A", "A", *[error(500, "oops")] * 3)) as first:
        bundle = run_on(first, "retry.max_attempts=1").bundle
    with ChatServer(in_turn("B")) as second:
        summary = driftlab.resume(bundle, [f"provider.base_url={second.url}"]).summary
    assert [line["endpoint"] for line in trace(bundle)] == [first.url] * 2 + [second.url] * 3
    assert [(h["endpoint"], h["replies"], h["agreement"]) for h in summary["hosts"]] == [
        (second.url, 3, 1),
        (first.url, 2, 1),
    ]
    assert "By server" in (bundle / "report.html").read_text()


def test_a_gateways_hosts_are_named_and_compared():
    def via(*hosts):
        return lambda request: Response(
            completion("A", provider=hosts[request.number % len(hosts)])
        )

    summary = run_with(via("east", "west"), f"baseline={run_with(via('east')).bundle}").summary
    assert "several hosts: east, west" in " ".join(summary["warnings"])
    assert "`upstream`" in summary["comparison"]["inputs"]


def test_the_order_of_a_schemas_properties_is_an_input():
    with ChatServer() as server:
        runs = [
            run_on(server, f"provider.params.response_format={{properties:{{{order}}}}}").bundle
            for order in ("a:1,b:2", "b:2,a:1")
        ]
    (found,) = driftlab.compare(runs, [UNTRACKED])["comparisons"]
    assert (found["verdict"], found["inputs"]) == (
        "no_change_detected",
        "Only `request_body` changed.",
    )


@pytest.mark.parametrize("mistake", ["temprature=0", "repeats=many", "--bogus"])
@pytest.mark.parametrize(
    "named", [["gate.junit=junit.xml"], ["--config-dir", "mine", "experiment=ci"]]
)
def test_a_mistyped_setting_leaves_no_green_junit(mistake, named):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/ci.yaml").write_text("# @package _global_\ngate: {junit: junit.xml}\n")
    Path("junit.xml").write_text('<testsuites errors="0"/>')
    assert cli("run", *named, mistake).returncode == 2
    assert ElementTree.parse("junit.xml").getroot().get("errors") == "1"


def test_junit_names_the_cases_that_failed():
    with ChatServer() as server:
        baseline = f"baseline={run_on(server, cases_file(3)).bundle}"
        server.respond = lambda request: (
            f"It is ${request.number}." if request.prompt == "q1" else "A"
        )
        run_on(
            server,
            cases_file(3),
            "repeats=30",
            baseline,
            "gate.min_agreement=0.95",
            "gate.junit=j.xml",
        )
    failures = ElementTree.parse("j.xml").getroot().findall(".//failure")
    assert len(failures) == 2 and all("c1" in f.get("message") and "c1" in f.text for f in failures)


@pytest.mark.parametrize("verdict", EXIT_CODES)
def test_only_an_all_clear_advises_keeping_a_baseline(verdict):
    summary = run_with(in_turn("A")).summary | {"verdict": verdict}
    clear = verdict in ("no_change_detected", "identical", "pass", "no_drift_observed")
    assert ("keep" in guidance.next_step(summary).lower()) == clear


def test_a_changed_figure_is_shown_however_far_from_the_first_fork():
    middle = "the bank reported steady growth in all of its lines of business, " * 3
    replies = in_turn(f"Today {middle}earning $412 million.", f"Now {middle}earning $298 million.")
    outcome = run_with(replies)
    shutil.copytree(outcome.bundle, "again")
    sweep = driftlab.report([outcome.bundle, "again"])[0].read_text()
    for shown in (run_text(outcome.summary), sweep):
        assert "$412 million" in shown and "$298 million" in shown


def test_logs_with_one_reply_a_case_are_gated_and_compared():
    for name, right in (("old", 84), ("new", 51)):
        rows = ({"n": i, "output": f"{name} {i}", "ok": i < right} for i in range(100))
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def analyzed(name, *settings):
        return driftlab.analyze(
            [f"{name}.jsonl"], [UNTRACKED, *settings], case_field="n", correct_field="ok"
        )[0]

    old = analyzed("old", "gate.min_accuracy=0.7")
    assert (old.verdict, analyzed("old", GATE).verdict) == ("pass", "not_measurable")
    new = analyzed("new", f"baseline={old.bundle}")
    assert new.verdict == "changed" and "accuracy 84% to 51%" in new.summary["comparison"]["reason"]
    assert driftlab.verify(["runs"])["ok"]


def test_the_published_agent_trials_are_reproduced(reference_data):
    flags = ["--case-field", "task_id", "--response-field", "traj", "--correct-field", "reward"]
    done = cli(
        "analyze", reference_data / "agents/tau_airline_gpt4o.json", *flags, UNTRACKED, "--json"
    )
    metrics = json.loads(done.stdout)[0]["metrics"]
    found = [metrics[name] for name in ("accuracy", "path_agreement", "action_agreement")]
    assert found == pytest.approx([0.49, 31 / 150, 13 / 150])
    assert driftlab.verify(["runs"])["ok"]
