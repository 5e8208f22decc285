"""Each vendor gets its tools, its own turns and the results back in the form that it demands."""

import json

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.providers._message_formats import anthropic_messages, gemini_contents
from driftlab.providers.local._tool_calls import split_calls
from tests.providers.support import run_at
from tests.runner.agent_support import LOOK, pay, tools_file
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer, Response
from tests.standins.vendors import VENDORS, anthropic_mcp_body
from tests.support import UNTRACKED, cases_file, trace

CALL = {"id": "c1", "type": "function", "function": {"name": "balance", "arguments": '{"n": 1}'}}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Balance?"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "90"},
]
RECAST = {
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "balance", "input": {"n": 1}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "90"}],
        },
    ],
    "gemini": [
        {
            "role": "model",
            "parts": [
                {
                    "functionCall": {"id": "c1", "name": "balance", "args": {"n": 1}},
                    "thoughtSignature": "skip_thought_signature_validator",
                }
            ],
        },
        {
            "role": "user",
            "parts": [
                {"functionResponse": {"id": "c1", "name": "balance", "response": {"output": "90"}}}
            ],
        },
    ],
    "ollama": [
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "c1", "function": {"name": "balance", "arguments": {"n": 1}}}],
        },
        {"role": "tool", "tool_name": "balance", "tool_call_id": "c1", "content": "90"},
    ],
}


@pytest.mark.parametrize("name", VENDORS)
def test_the_loop_and_a_second_turn_work_on_every_vendor(stand_in, name):
    def script(heard):
        if len(heard.said) == 2:
            return " | ".join(heard.results)
        return {0: pay(5) + LOOK, 2: [("wire", {})], 3: "Paid."}[len(heard.results)]

    endpoint = stand_in(name)
    endpoint.answer = AgentModel(script, name)
    cases = cases_file([{"turns": ["Pay", "And?"]}])
    outcome = run_at(endpoint, "task=agent", tools_file(), cases, "task.prompt=null")

    assert outcome.verdict == "no_drift_observed" and len(endpoint.calls) == 8
    assert trace(outcome.bundle)[0]["response"].startswith('{"paid": 5} | {"balance": 90} | Error')
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize("name", VENDORS)
def test_a_cases_messages_go_as_they_are_or_in_the_vendors_form(stand_in, name):
    endpoint = stand_in(name)
    outcome = run_at(endpoint, cases_file([{"messages": HISTORY}]), "task.prompt=null")
    body = endpoint.calls[0].json
    sent = body.get("messages") or body["contents"]
    assert sent[-2:] == RECAST[name] if name in RECAST else sent == HISTORY
    assert "Be brief." in json.dumps(body) and driftlab.verify([outcome.bundle])["ok"]


def test_tools_given_twice_and_a_plug_in_that_cannot_call_them_are_refused(stand_in):
    with pytest.raises(DriftlabError, match="both set"):
        run_at(stand_in("openai"), tools_file(), "provider.params.tools=[]")
    plug_in = (
        "provider=custom",
        "provider._target_=tests.standins.plugins.Shouter",
        "provider.model=m",
    )
    with pytest.raises(DriftlabError, match="cannot call tools"):
        driftlab.run([*plug_in, "task=agent", "tracking.enabled=false"])


def test_a_local_models_broken_call_stays_a_call():
    text = 'Hm.\n<tool_call>\n{"name": "a", "arguments": {"x": 1}}\n</tool_call>'
    text += '<tool_call>{"name": "b", "arguments": {"x'
    assert split_calls(text) == (
        "Hm.",
        [{"name": "a", "arguments": {"x": 1}}, {"name": "b", "arguments": '{"x'}],
    )


def test_messages_as_openais_sdk_writes_them_are_recast_for_anthropic_or_refused(stand_in):
    endpoint, url = stand_in("anthropic"), "https://example.com/cheque.png"
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "", "refusal": "No.", "tool_calls": None},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
    ]
    run_at(endpoint, cases_file([{"messages": messages}]), "task.prompt=null")
    assert endpoint.calls[0].json["messages"][1:] == [
        {"role": "assistant", "content": "No."},
        {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": url}}]},
    ]
    named = cases_file([{"messages": [{"role": "user", "name": "ann", "content": "Hi"}]}])
    with pytest.raises(DriftlabError, match="have no 'name'"):
        run_at(endpoint, named, "task.prompt=null")
    assert len(endpoint.calls) == 2


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_schema_gets_its_type_and_a_name_that_the_vendor_refuses_is_never_sent(stand_in, name):
    endpoint = stand_in(name)
    tool = {"name": "bank.pay", "parameters": {"properties": {}}, "result": "paid"}
    with pytest.raises(DriftlabError, match=r"refuses a tool named bank\.pay"):
        run_at(endpoint, "task=agent", tools_file([tool]))
    assert not endpoint.calls

    run_at(endpoint, "task=agent", tools_file([tool | {"name": "pay"}]))
    assert '{"type": "object", "properties": {}}' in json.dumps(endpoint.calls[0].json["tools"])


def test_images_keep_their_place_for_gemini_and_anthropic_refuses_a_part_that_it_lacks():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [{"type": "text", "text": "Before:"}, image, {"type": "text", "text": "After:"}]
    (content,) = gemini_contents([{"role": "user", "content": parts}])
    assert [next(iter(part)) for part in content["parts"]] == ["text", "inlineData", "text"]
    with pytest.raises(DriftlabError, match="no such input_audio part"):
        anthropic_messages([{"role": "user", "content": [{"type": "input_audio"}]}])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([("pay", {"amount": 10})], [("pay", {"amount": 99})]),
        ([("pay", {}), ("close", {})], [("close", {}), ("pay", {})]),
    ],
)
@pytest.mark.parametrize("turns", [["Pay"], ["Pay", "And?"]])
def test_the_calls_that_anthropic_makes_to_an_mcp_server_count(first, second, turns):
    def respond(request):
        trial = (request.number - (len(request.json["messages"]) > 1)) // len(turns)
        return Response(anthropic_mcp_body(*(first if trial % 2 else second)))

    with ChatServer(respond) as server:
        given = (
            "provider=anthropic",
            f"provider.base_url={server.url}",
            cases_file([{"turns": turns}]),
        )
        (outcome,) = driftlab.run([*given, "repeats=4", UNTRACKED])
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)
    assert driftlab.verify([outcome.bundle])["ok"]
