"""`provider.api=responses`, against a stand-in that holds both sides to the SDK's types."""

import json

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.core.errors import FatalProviderError
from driftlab.core.records import Usage
from tests.providers.support import ask, question, run_at
from tests.providers.test_tools import HISTORY
from tests.runner.agent_support import LOOK, in_steps, pay, tools_file
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import Response, error
from tests.standins.vendors import responses_body
from tests.support import cases_file, trace

API = "provider.api=responses"
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}


@pytest.fixture
def endpoint(stand_in):
    return stand_in("openai", "responses")


def run_agent(endpoint, script, *overrides):
    endpoint.answer = AgentModel(script, "responses")
    return run_at(endpoint, API, "task=agent", tools_file(), *overrides)


@pytest.mark.parametrize(
    ("name", "path"),
    [("openai", "/v1/responses"), ("azure", "/openai/responses?api-version=2025-04-01-preview")],
)
def test_a_call_stores_nothing_and_is_recorded_byte_for_byte(stand_in, name, path):
    endpoint = stand_in(name, "responses")
    endpoint.answer = lambda request: Response(responses_body("A"))
    outcome = run_at(endpoint, API)

    sent = endpoint.calls[0]
    assert sent.path == path and sent.json["store"] is False
    assert sent.json["input"] == [{"role": "user", "content": "Hi"}]
    assert json.dumps(sent.body.decode()) in "".join(
        p.read_text() for p in outcome.bundle.glob("*.json*")
    )
    assert outcome.verdict == "no_drift_observed" and driftlab.verify([outcome.bundle])["ok"]


def test_a_reply_has_its_usage_and_log_probabilities(endpoint):
    reply = ask(endpoint.opened(api="responses"), question(logprobs=2))

    assert (reply.text, reply.served_model, reply.truncated) == ("A", "served", False)
    assert reply.usage == Usage(7, 3, cached_tokens=2, reasoning_tokens=1)
    assert [(token.text, token.logprob, len(token.top)) for token in reply.tokens] == [
        ("A", -0.25, 2)
    ]
    assert "message.output_text.logprobs" in endpoint.calls[0].json["include"]


def test_settings_written_for_chat_completions_are_recast(endpoint):
    schema = {"name": "loan", "schema": {"type": "object"}, "strict": True}
    params = {"response_format": {"type": "json_schema", "json_schema": schema}}
    ask(
        endpoint.opened(
            api="responses", params=params | {"reasoning_effort": "low", "verbosity": "low"}
        )
    )

    sent = endpoint.calls[0].json
    assert sent["text"] == {"format": {"type": "json_schema", **schema}, "verbosity": "low"}
    assert sent["reasoning"] == {"effort": "low"} and sent["max_output_tokens"] == 16


def test_the_stand_in_refuses_what_the_sdks_types_rule_out(endpoint):
    for params in (
        {"reasoning": {"effort": "vast"}},
        {"tools": [{"type": "function"}]},
        {"stop": "."},
    ):
        with pytest.raises(DriftlabError):
            ask(endpoint.opened(api="responses", params=params))
    assert len(endpoint.broken_rules) == 3
    endpoint.broken_rules.clear()


def test_a_cases_history_becomes_items(endpoint):
    run_at(endpoint, API, cases_file([{"messages": HISTORY}]), "task.prompt=null")
    assert endpoint.calls[0].json["input"][1:] == [
        {"role": "user", "content": [{"type": "input_text", "text": "Balance?"}]},
        {"type": "function_call", "call_id": "c1", "name": "balance", "arguments": '{"n": 1}'},
        {"type": "function_call_output", "call_id": "c1", "output": "90"},
    ]


def test_tools_and_turns_send_the_reasoning_back_as_it_came(endpoint):
    def script(heard):
        if len(heard.said) == 2:
            return " | ".join(heard.results)
        return {0: pay(5) + LOOK, 2: "Paid."}[len(heard.results)]

    cases = cases_file([{"turns": ["Pay", "And?"]}])
    outcome = run_agent(endpoint, script, cases, "task.prompt=null")

    assert outcome.verdict == "no_drift_observed" and len(endpoint.calls) == 6
    assert trace(outcome.bundle)[0]["response"] == '{"paid": 5} | {"balance": 90}'
    assert [item.get("type") for item in endpoint.calls[2].json["input"]].count("reasoning") == 2
    assert driftlab.verify([outcome.bundle])["ok"]


def test_an_agent_that_pays_10_or_99_does_not_agree(endpoint):
    outcome = run_agent(endpoint, in_steps([pay(10), "Paid."], [pay(99), "Paid."]))
    assert outcome.summary["metrics"]["decision_agreement"] == 0


@pytest.mark.parametrize(
    ("body", "truncated", "is_empty"),
    [
        (responses_body("Half", cut=True), True, False),
        (responses_body(None, cut=True, before=[THOUGHT]), True, True),
        (
            responses_body("So", cut=True, incomplete_details={"reason": "content_filter"}),
            False,
            True,
        ),
        (responses_body(None, before=[THOUGHT]), False, True),
    ],
)
def test_an_incomplete_response_is_never_a_whole_reply(endpoint, body, truncated, is_empty):
    endpoint.answer = Response(body)
    reply = ask(endpoint.opened(api="responses"))
    assert (reply.truncated, bool(reply.empty_reason)) == (truncated, is_empty)


def test_a_refusal_is_an_empty_trial_and_a_failed_response_a_failed_one(endpoint):
    refused = responses_body("")
    refused["output"][0]["content"] = [{"type": "refusal", "refusal": "I cannot."}]
    bodies = [refused, responses_body("A", status="cancelled")]
    endpoint.answer = lambda request: Response(bodies[request.number])
    assert [line["status"] for line in trace(run_at(endpoint, API).bundle)] == ["empty", "failed"]


@pytest.mark.parametrize("name", ["previous_response_id", "conversation", "store", "background"])
def test_a_setting_that_would_tie_trials_together_is_refused(endpoint, name):
    with pytest.raises(DriftlabError, match="each trial stands alone"):
        run_at(endpoint, API, f"provider.params.{name}=true")
    assert not endpoint.calls


@pytest.mark.parametrize(
    ("api", "status", "message", "other"),
    [
        ("chat", 400, "Function tools are not supported here. Use /v1/responses.", "responses"),
        ("chat", 404, "This is not a chat model, and is not supported here.", "responses"),
        ("responses", 400, "The model 'm' is not supported with the Responses API.", "chat"),
        ("responses", 404, "Not found", "chat"),
    ],
)
def test_a_model_that_needs_the_other_api_names_the_setting(stand_in, api, status, message, other):
    endpoint = stand_in("openai", api)
    endpoint.answer = error(status, message, param="tools")
    with pytest.raises(FatalProviderError, match=f"provider.api={other}"):
        ask(endpoint.opened(api=api))
    assert len(endpoint.calls) == 1


def test_a_request_for_approval_and_a_hosted_calls_failure_count(endpoint):
    def actions(item):
        endpoint.answer = Response(responses_body("Done.", before=[item]))
        return ask(endpoint.opened(api="responses")).actions

    asked = {"type": "mcp_approval_request", "id": "1", "name": "pay", "server_label": "bank"}
    assert actions(asked | {"arguments": "10"}) != actions(asked | {"arguments": "99"})
    search = {"type": "web_search_call", "action": {"type": "search", "query": "q"}}
    done = actions(search | {"id": "1", "status": "completed"})
    assert done == actions(search | {"id": "2", "status": "completed"})
    assert done != actions(search | {"id": "1", "status": "failed"})
    program = {"type": "program", "id": "1", "call_id": "c", "code": "pay(10)", "fingerprint": "a"}
    assert actions(program) == actions(program | {"fingerprint": "b"})
    assert actions(program) != actions(program | {"code": "pay(99)"})
    listed = {"type": "mcp_list_tools", "id": "1", "server_label": "bank", "tools": []}
    assert not actions(listed) and actions(listed | {"error": "401"})[0].failed_at_the_vendor


def test_the_order_of_hosted_calls_counts_and_that_of_parallel_functions_does_not(endpoint):
    def actions(kind, *names):
        shared = {"type": kind, "server_label": "bank", "arguments": "{}"}
        calls = [shared | {"id": name, "call_id": name, "name": name} for name in names]
        endpoint.answer = Response(responses_body("Done.", before=calls))
        return [action.name for action in ask(endpoint.opened(api="responses")).actions]

    assert actions("mcp_call", "move", "close") == ["move", "close"]
    assert actions("function_call", "move", "close") == ["close", "move"]


def test_the_users_include_adds_to_ours(endpoint):
    ask(endpoint.opened(api="responses", params={"include": ["file_search_call.results"]}))
    wanted = ["reasoning.encrypted_content", "file_search_call.results"]
    assert endpoint.calls[0].json["include"] == wanted
