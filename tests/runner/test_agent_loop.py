"""The agent loop: what is sent back, what counts as the same, and whose fault a difference is."""

import json
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from tests.runner.agent_support import (
    AMOUNT,
    LOOK,
    TOOLS,
    agent_settings,
    in_steps,
    pay,
    run_agent,
    tools_file,
)
from tests.standins.agent_model import AgentModel
from tests.standins.bank_tools import ledger_lines
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import cases_file, run_on, run_with, trace

THIRD = pytest.approx(1 / 3)  # two trials each way


def levels(outcome):
    names = ("decision_agreement", "path_agreement", "action_agreement")
    assert driftlab.verify([outcome.bundle])["ok"]
    return tuple(outcome.summary["metrics"][name] for name in names)


def test_a_steady_agent_agrees_at_every_level_and_each_step_counts():
    outcome = run_agent(in_steps([LOOK, pay(40), "Paid."]))
    assert (outcome.verdict, levels(outcome)) == ("no_drift_observed", (1, 1, 1))
    assert ledger_lines() == ["40"] * 4
    assert outcome.summary["metrics"]["input_tokens"] == 4 * 3 * 10


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([LOOK, pay(400), "On it."], (THIRD, 1, THIRD)),
        ([pay(40), "On it."], (1, THIRD, THIRD)),
        ([LOOK, pay(40.0, note="gas"), "It is done."], (1, 1, 1)),
        ([LOOK, pay(40), pay(40), "On it."], (THIRD, THIRD, THIRD)),
        ([LOOK, "On it."], (THIRD, THIRD, THIRD)),
        ([LOOK, pay(4000), pay(40), "On it."], (THIRD, THIRD, THIRD)),  # it ran, and raised
        ([LOOK, pay(40), pay(4000), "On it."], (THIRD, THIRD, THIRD)),
    ],
)
def test_the_decision_is_what_was_written(other, expected):
    assert levels(run_agent(in_steps([LOOK, pay(40), "On it."], other))) == expected


def tools_file_without_writes():
    Path("reads.json").write_text(json.dumps(TOOLS[:2]))
    return "task.tools=reads.json"


def test_calls_in_one_message_have_no_order():
    outcome = run_agent(in_steps([LOOK + pay(1), "Done."], [pay(1) + LOOK, "Done."]))
    assert outcome.verdict == "no_drift_observed" and not outcome.summary["parted_by"]


@pytest.mark.parametrize(
    ("move", "told", "ran"),
    [
        ([("wire", {})], "unknown tool wire. The tools are: balance, rate, pay", 0),
        ([("pay", '{"amount": ')], "not valid JSON", 0),
        ([("pay", "[1]")], "must be a JSON object", 0),
        (pay("lots"), "at $.amount: 'lots' is not of type 'number'", 0),
        (pay(5000), "ValueError: over the limit", 4),
    ],
)
def test_a_bad_call_goes_back_as_an_error_and_is_on_record(move, told, ran):
    outcome = run_agent(lambda heard: heard.results[-1] if heard.results else move)
    line = trace(outcome.bundle)[0]
    assert told in line["response"] and line["steps"][1]["failed"] and len(ledger_lines()) == ran
    assert "4 tool calls failed" in " ".join(outcome.summary["warnings"])
    assert levels(outcome) == (1, 1, 1)


def test_one_trial_that_runs_out_of_steps_lets_no_gate_pass():
    script = in_steps([LOOK, LOOK, pay(1)], *[[LOOK, "Hi"]] * 39)
    settings = (
        "repeats=40",
        "task.max_steps=3",
        "gate.min_agreement=0.1",
        "gate.allow_truncated=true",
    )
    outcome = run_agent(script, *settings)
    assert outcome.verdict == "inconclusive" and outcome.summary["alerts"] == ["out_of_steps"]
    assert outcome.summary["trials"]["empty"] == 1 and ledger_lines() == []
    assert driftlab.verify([outcome.bundle])["ok"]


def test_a_call_that_the_token_limit_cut_is_not_run():
    body = completion(None, finish_reason="length")
    call = {"id": "c", "function": {"name": "pay", "arguments": '{"amount": 4}'}}
    body["choices"][0]["message"]["tool_calls"] = [call]
    outcome = run_agent(lambda heard: Response(body))
    assert outcome.verdict == "not_measurable" and ledger_lines() == []


def test_a_difference_is_put_down_to_the_model_or_to_the_tool():
    by_model = run_agent(in_steps([LOOK, pay(1), "Ok"], [LOOK, pay(2), "Ok"])).summary
    (parting,) = by_model["cases"][0]["partings"]
    assert (parting["cause"], parting["step"], by_model["parted_by"]) == ("model", 2, {"model": 4})

    outcome = run_agent(
        lambda heard: f"It is {heard.results[0]}" if heard.results else [("rate", {})]
    )
    (parting,) = outcome.summary["cases"][0]["partings"]
    assert (parting["cause"], parting["tool"], parting["step"]) == ("tool", "rate", 1)
    assert "the tool rate gave another result" in (outcome.bundle / "report.html").read_text()


def test_the_report_draws_the_paths_and_marks_only_the_arguments_that_differ():
    trials = [[LOOK, pay(amount, note="<b>x"), "Ok"] for amount in (1, 1, 1, 2)]
    page = (run_agent(in_steps(*trials)).bundle / "report.html").read_text()
    tree = page[page.index('class="tree"') :].partition("Trials part")[0]
    assert tree.count("<mark>") == 2 and "<mark>amount=2</mark>" in tree and "<b>x" not in page
    assert [part[0] for part in tree.split('"count">×')[1:]] == list("43311")


def test_a_cache_that_answers_only_the_first_step_is_seen():
    model = AgentModel(lambda heard: "Hi" if heard.results else LOOK)
    first = {}

    def respond(request):
        opens = len(request.json["messages"]) == 1
        return first.setdefault("reply", model(request)) if opens else model(request)

    assert run_with(respond, *agent_settings()).verdict == "possibly_cached"


def test_a_changed_write_is_found_against_the_baseline_and_an_ignored_note_is_not():
    baseline = run_agent(in_steps([pay(40), "On it."]), "repeats=8").bundle
    against = "repeats=8", f"baseline={baseline}", "change_level=decision"
    assert run_agent(in_steps([pay(40), "On it."]), *against).verdict == "identical"
    assert run_agent(in_steps([LOOK, pay(40, note="n"), "Done."]), *against).exit_code == 0
    changed = run_agent(in_steps([pay(400), "On it."]), *against)
    assert changed.verdict == "changed" and "400" in changed.summary["comparison"]["reason"]


def test_another_task_offers_the_tools_and_runs_none():
    with ChatServer(AgentModel(in_steps([pay(1)], [pay(2)]))) as server:
        outcome = run_on(server, tools_file(), "repeats=4")
    assert len(server.requests) == 4 and ledger_lines() == [] and levels(outcome)[0] == THIRD
    assert [tool["function"]["name"] for tool in server.requests[0].json["tools"]][-1] == "pay"
    assert b"writes" not in server.requests[0].body


def conversation(*trials, turns=("Hi", "The fee?", "Thanks"), more=()):
    with ChatServer(AgentModel(in_steps(*trials))) as server:
        outcome = run_on(server, cases_file([{"turns": turns}]), "repeats=4", *more)
    assert driftlab.verify([outcome.bundle])["ok"]
    return outcome, server.requests


def test_each_trial_has_its_own_history_and_an_earlier_turn_is_not_hidden():
    outcome, requests = conversation(["Hello", "It is $5.", "Bye"], ["Hello", "It is $9.", "Bye"])
    said = [message["content"] for message in requests[5].json["messages"]]
    assert said == ["Hi", "Hello", "The fee?", "It is $9.", "Thanks"]
    metrics = outcome.summary["metrics"]
    assert metrics["agreement"] == metrics["answer_agreement"] == THIRD
    assert "Trials first differ at turn 2" in (outcome.bundle / "report.html").read_text()


def test_a_write_before_consent_is_not_one_after_it():
    early, late = [pay(5), "Shall I?", "Done."], ["Shall I?", pay(5), "Done."]
    outcome, _ = conversation(
        early, late, turns=("Refund?", "Yes"), more=("task=agent", tools_file())
    )
    assert levels(outcome) == (THIRD, 1, THIRD) and outcome.summary["metrics"]["agreement"] == THIRD


def test_a_write_that_timed_out_may_have_been_made():
    assert levels(run_agent(in_steps([pay(40), "Ok"], [pay(408), pay(40), "Ok"])))[0] == THIRD


def test_a_result_that_cannot_be_sent_stops_the_run_and_invites_no_second_write():
    outcome = run_agent(in_steps([pay(13), pay(13), "Ok"]))
    assert "Cannot send what the tool pay returned" in outcome.error and ledger_lines() == ["13"]


def test_a_decision_in_a_call_hides_the_arguments_of_no_other():
    trials = ([pay(amount), pay(1, note="approve"), ""] for amount in (10, 500))
    assert levels(run_agent(in_steps(*trials), "task.decision_field=note"))[0] == THIRD


def test_a_conversation_that_falls_silent_ends_there_as_empty():
    outcome, requests = conversation(["Hello", "It is $5.", "Bye"], ["Hello", ""])
    assert outcome.summary["trials"]["empty"] == 2 and len(requests) == 10


def test_other_later_turns_are_not_the_same_requests():
    baseline = conversation(["A", "B", "C"])[0].bundle
    Path("cases.jsonl").unlink()
    turns = {"id": trace(baseline)[0]["case_id"], "turns": ["Hi", "The rate?", "Thanks"]}
    outcome = run_with(AgentModel(in_steps("ABC")), cases_file([turns]), f"baseline={baseline}")
    assert outcome.verdict != "identical" and "`turns`" in outcome.summary["comparison"]["inputs"]


def test_pass_hat_has_its_value_its_gate_and_its_place_in_a_comparison():
    cases = cases_file([{"id": f"c{i}", "prompt": f"q{i}", "expected": "yes"} for i in range(20)])
    baseline = run_with(lambda request: "yes", cases, "repeats=4", "gate.min_pass_hat_4=0.8")
    assert baseline.verdict == "pass"
    settings = (
        "repeats=4",
        "order=grouped",
        "gate.min_pass_hat_4=0.8",
        f"baseline={baseline.bundle}",
    )
    outcome = run_with(lambda request: "yes" if request.number % 4 else "no", cases, *settings)
    metrics = outcome.summary["metrics"]
    assert [metrics.get(f"pass_hat_{k}") for k in (2, 3, 4, 5)] == [0.5, 0.25, 0, None]
    assert outcome.verdict == "fail" and driftlab.verify([outcome.bundle])["ok"]
    assert outcome.summary["comparison"]["pass_hats"]["pass_hat_4"]["difference"] == -1
    with pytest.raises(DriftlabError, match="needs repeats=5"):
        run_with(lambda request: "yes", "repeats=4", "gate.min_pass_hat_5=0.5")


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ({"name": "a"}, "must hold a list"),
        ([{"name": "a"}], "Give it a fixed 'result'"),
        ([{"name": "a", "result": 1, "write": True}], "tool 1: 'write' is unknown"),
        ([{"name": "a", "result": 1, "writes": "no"}], "Write true or false"),
        ([{"name": "a", "result": 1, "function": "m:f"}], "Keep one"),
        ([{"name": "a", "function": "no_such_module:f"}], "Cannot import no_such_module:f"),
        ([{"name": "a", "result": 1}] * 2, "tool 2: another is named a"),
        ([TOOLS[2] | {"ignore_arguments": ["memo"]}], "no argument 'memo'"),
        ([TOOLS[2] | {"parameters": AMOUNT}], "describe no object"),
    ],
)
def test_a_bad_tools_file_is_refused_before_any_call(tools, message):
    with ChatServer() as server, pytest.raises(DriftlabError, match=message):
        run_on(server, "task=agent", "task.prompt=Hi", tools_file(tools))
    assert not server.requests


def test_the_vendors_wrappers_and_yaml_give_the_same_tools():
    from driftlab.files.tools import read_tools

    schema = TOOLS[2]["parameters"]
    Path("a.json").write_text(json.dumps([{"name": "pay", "parameters": schema, "writes": True}]))
    wrapped = {
        "type": "function",
        "function": {"name": "pay", "parameters": schema},
        "writes": True,
    }
    Path("b.json").write_text(json.dumps({"tools": [wrapped]}))
    Path("c.yaml").write_text(f"- name: pay\n  writes: true\n  input_schema: {json.dumps(schema)}")
    assert read_tools(Path("a.json")) == read_tools(Path("b.json")) == read_tools(Path("c.yaml"))


def test_in_a_file_that_marks_no_tool_every_call_is_part_of_the_decision():
    script = in_steps([LOOK, "Hi"], [LOOK, LOOK, "Hi"])
    assert levels(run_agent(script, tools_file_without_writes()))[0] == THIRD


def test_where_neither_trial_wrote_the_closing_text_decides():
    assert levels(run_agent(in_steps([LOOK, "All is well."], ["All is well!"])))[0] == 1
    closings = [LOOK, "Ihr Kredit ist genehmigt."], [LOOK, "Ihr Kredit ist abgelehnt."]
    outcome = run_agent(in_steps(*closings), "gate.min_decision_agreement=0.9")
    metrics = outcome.summary["metrics"]
    assert (metrics["decision_agreement"], metrics["decision_undecided"]) == (
        THIRD,
        pytest.approx(2 / 3),
    )
    assert outcome.verdict == "inconclusive"
    declared = run_agent(in_steps(*closings), "task.answer=writes").summary["metrics"]
    assert declared["decision_agreement"] == declared["answer_agreement"] == 1


def test_an_earlier_turn_in_other_words_is_undecided():
    outcome, _ = conversation(["Hi", "Take ibuprofen.", "Bye"], ["Hi", "Take warfarin.", "Bye"])
    metrics = outcome.summary["metrics"]
    assert (metrics["answer_agreement"], metrics["answer_undecided"]) == (
        THIRD,
        pytest.approx(2 / 3),
    )
