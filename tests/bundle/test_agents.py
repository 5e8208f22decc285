"""Every step is on record, can be checked, and is never made twice."""

import json
import os
import shutil
from pathlib import Path

import pytest

import driftlab
from driftlab.core.hashing import hash_json
from tests.bundle.test_verify import edit_lines, problems, rehash
from tests.runner.agent_support import LOOK, agent_settings, in_steps, pay, run_agent, tools_file
from tests.standins.agent_model import AgentModel
from tests.standins.bank_tools import ledger_lines
from tests.standins.chat_server import ChatServer, error
from tests.support import ROOT, UNTRACKED, bundles, cli, endpoint, lines, run_on, run_with, trace


def pays_once(heard):
    return [LOOK, pay(40), "Paid."][len(heard.results)]


def test_each_request_can_be_rebuilt_byte_for_byte_from_the_bundle():
    with ChatServer(AgentModel(pays_once)) as server:
        bundle = run_on(server, *agent_settings(), "task.prompt=Zahle 40 €", "repeats=2").bundle
    rebuilt = []
    for line in trace(bundle):
        body = lines(bundle / "requests.jsonl")[0]["body"]
        for wire in (step["wire"] for step in line["steps"] if "wire" in step):
            body = body[: wire["head"]] + wire["text"] + body[len(body) - wire["tail"] :]
            assert hash_json(json.loads(body)) == wire["request_hash"]
            rebuilt.append(body.encode())
    assert rebuilt == [request.body for request in server.requests]


def test_a_bundle_grows_in_step_with_its_steps():
    def size(steps):
        outcome = run_agent(lambda h: LOOK if len(h.results) < steps else "Hi", "task.max_steps=99")
        return sum(file.stat().st_size for file in outcome.bundle.iterdir())

    small, middle, large = size(10), size(40), size(70)
    assert large - middle < 1.05 * (middle - small)


def forge_the_history(steps):
    wire = steps[2]["wire"]
    wire["text"] = wire["text"].replace("90", "91")
    body = lines(Path("copy/requests.jsonl"))[0]["body"]
    body = body[: wire["head"]] + wire["text"] + body[len(body) - wire["tail"] :]
    wire["request_hash"] = hash_json(json.loads(body))


EDITS = {
    "step 3: request_hash is not": lambda steps: steps[2]["wire"].update(request_hash="sha256:0"),
    "step 3 does not follow": forge_the_history,
    "step 5 does not follow": lambda steps: steps[3].update(result='{"paid": 4}'),
    "step 4 does not follow": lambda steps: steps[3].update(arguments='{"amount":4}'),
    "not the tool's fixed one": lambda steps: steps[1].update(result="0"),
    "step 1: the reply is not as": lambda steps: steps[0]["reply"].update(text="Wait."),
    "step 1: request_hash|step 1 does not": lambda steps: [steps.pop(0), steps.pop(0)],
}


def test_an_edited_step_is_caught_though_the_files_are_hashed_again():
    import re

    bundle = run_agent(pays_once).bundle
    for message, edit in EDITS.items():
        shutil.rmtree("copy", ignore_errors=True)
        copy = Path(shutil.copytree(bundle, "copy"))
        edit_lines(copy / "trace.jsonl", lambda rows, edit=edit: edit(rows[1]["steps"]))
        rehash(copy)
        assert re.search(message, str(problems(copy))), message


def test_max_calls_counts_steps_and_resume_goes_on_from_the_last():
    with ChatServer(AgentModel(pays_once)) as server:
        stopped = run_on(server, *agent_settings(), "repeats=4", "max_calls=7")
        assert stopped.exit_code == 3 and "max_calls" in stopped.error and len(server.requests) <= 7
        outcome = driftlab.resume(stopped.bundle, ["max_calls=null"])
    assert len(server.requests) == 12 and ledger_lines() == ["40"] * 4
    assert outcome.verdict == "no_drift_observed" and problems(outcome.bundle) == {}
    assert run_agent(pays_once, "max_calls=12").verdict == "no_drift_observed"


def test_a_step_that_failed_is_made_again_without_the_write_before_it():
    def script(heard):
        return error(500, "Down.") if heard.number in (2, 3, 4) else pays_once(heard)

    with ChatServer(AgentModel(script)) as server:
        first = run_on(server, *agent_settings(), "repeats=2", "retry.max_attempts=3")
        assert first.verdict == "incomplete" and problems(first.bundle) == {}
        outcome = driftlab.resume(first.bundle)
    assert len(server.requests) == 9 and ledger_lines() == ["40"] * 2
    assert max(len(line["attempts"]) for line in trace(outcome.bundle)) == 4
    assert outcome.verdict == "no_drift_observed" and problems(outcome.bundle) == {}


def test_a_warm_up_runs_no_tool():
    assert run_agent(lambda h: "Ok" if h.results else pay(1), "warmup=2").exit_code == 0
    assert len(ledger_lines()) == 4


def killed_run(server):
    settings = *endpoint(server), *agent_settings(), UNTRACKED, "repeats=3"
    path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    assert cli("run", *settings, env={"PYTHONPATH": path}).returncode == -9
    return bundles()[0]


def test_a_trial_killed_inside_a_write_is_failed_and_named_and_never_made_again():
    Path("die-in-pay").touch()
    with ChatServer(AgentModel(pays_once)) as server:
        bundle = killed_run(server)
        for _ in range(2):
            outcome = driftlab.resume(bundle)
            assert len(ledger_lines()) == 3 and len(server.requests) == 8
            assert outcome.verdict == "incomplete" and problems(bundle) == {}
    warnings = " ".join(outcome.summary["warnings"])
    assert "the 2nd repeat" in warnings and "inside the writing tool pay" in warnings


@pytest.mark.parametrize("at", [4, 5])
def test_a_run_killed_during_a_call_repeats_only_that_call(at):
    def script(heard):
        if heard.number == at:
            children = Path(f"/proc/{os.getpid()}/task").glob("*/children")
            for pid in (pid for file in children for pid in file.read_text().split()):
                if b"task=agent" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(int(pid), 9)
        return pays_once(heard)

    with ChatServer(AgentModel(script)) as server:
        bundle = killed_run(server)
        Path("tools.json").unlink()
        outcome = driftlab.resume(bundle)
    assert len(server.requests) == 10 and ledger_lines() == ["40"] * 3
    assert outcome.verdict == "no_drift_observed" and problems(bundle) == {}


def test_analyzing_an_agents_own_trace_gives_its_figures_again():
    script = in_steps([pay(1), "Ok"], [pay(2), "Ok"], [pay(1), "Ok"], [LOOK, LOOK])
    run = run_agent(script, "task.max_steps=2")
    (again,) = driftlab.analyze([run.bundle], [UNTRACKED, "task.tools=tools.json"])
    for name in ("agreement", "decision_agreement", "path_agreement"):
        assert again.summary["metrics"][name] == run.summary["metrics"][name]
    assert again.summary["alerts"] == ["out_of_steps"]


@pytest.mark.parametrize(
    ("amount", "compared", "watched"),
    [(10, "identical", "no_change_detected"), (5000, "inconclusive", "inconclusive")],
)
def test_a_payment_counts_although_its_trial_ran_out_of_steps(amount, compared, watched):
    tools = [{"name": "balance", "result": 90}, {"name": "pay", "result": "ok", "writes": True}]
    settings = ["task=agent", tools_file(tools), "task.max_steps=2", "concurrency=1", "repeats=30"]
    for paid in (10, 10, 10, amount):
        run_with(
            AgentModel(in_steps([LOOK, "Nothing is due."], [pay(paid), LOOK])),
            *settings,
            "task.prompt=Pay",
        )

    allowed = [UNTRACKED, "gate.allow_alerts=[out_of_steps]"]
    (comparison,) = driftlab.compare(bundles()[::3], allowed)["comparisons"]
    history = driftlab.history(["runs"], allowed)

    assert (comparison["verdict"], history["verdict"]) == (compared, watched)
    assert ('pay({"amount":5000})' in history["reason"]) is (amount == 5000)
