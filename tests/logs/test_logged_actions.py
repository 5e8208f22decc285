"""What a log holds beside a reply's text counts, and the ids around it do not."""

import csv
import json
from itertools import count
from pathlib import Path

import pytest
from google.genai import types

import driftlab
from driftlab.logs.reader import read_logs
from tests.logs.test_log_formats import BOTH, QUESTION, REFUND, loaded, read, write
from tests.standins.chat_server import completion
from tests.support import UNTRACKED

IDS = (f"id{n}" for n in count())
ASKED = {"role": "user", "content": "Pay"}


def said(content="On it", **fields):
    return {"role": "assistant", "content": content, "id": next(IDS), **fields}


def pay(amount):
    return {"id": next(IDS), "function": {"name": "pay", "arguments": f'{{"amount": {amount}}}'}}


def chat(amount):
    return [ASKED, said(None, tool_calls=[pay(amount)]), {"role": "tool", "content": "ok"}, said()]


def block(**fields):
    return {"output": said([{"type": "text", "text": "On it"}, fields])}


def gemini(amount):
    parts = [
        types.Part(text="On it"),
        types.Part.from_function_call(name="pay", args={"amount": amount}),
    ]
    candidate = types.Candidate(content=types.Content(role="model", parts=parts))
    return types.GenerateContentResponse(candidates=[candidate], response_id=next(IDS))


def shown(fields):
    rows = [{"prompt": "Pay", **fields(amount)} for amount in (10, 10, 900)]
    (found,) = read(write("a.jsonl", *rows)).values()
    return found


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {"output": [said()], "tool_calls": [pay(n)]},
        lambda n: {"output": completion("On it"), "tool_calls": [pay(n)]},
        lambda n: {"output": said(tool_calls=[pay(n)]), "tool_calls": [pay(n)]},
        lambda n: {"output": "On it", "tool_calls": [pay(n)], "messages": chat(n)},
        lambda n: {"output": "On it", "messages": chat(n)},
        lambda n: {"output": "On it", "messages": chat(n)[:-1]},
        lambda n: {"output": "On it", "messages": json.dumps(chat(n)), "prompt": None},
        lambda n: {"output": "On it", "actions": [{"tool": "pay", "args": {"amount": n}}]},
        lambda n: {
            "output": "On it",
            "intermediate_steps": [
                [{"tool": "pay", "tool_input": {"amount": n}, "log": next(IDS)}, "ok"]
            ],
        },
        lambda n: {
            "output": "On it",
            "tools_called": [{"name": "pay", "input_parameters": {"amount": n}}],
        },
        lambda n: {"output": "On it", "toolCalls": [{"toolName": "pay", "args": {"amount": n}}]},
        lambda n: {"output": said(toolCalls=[{"name": "pay", "arguments": {"amount": n}}])},
        lambda n: {"output": said(additional_kwargs={"function_call": pay(n)["function"]})},
        lambda n: {"output": said(tool_calls=[pay(n)], additional_kwargs={"tool_calls": [pay(n)]})},
        lambda n: {"output": said(invalid_tool_calls=[{"name": "pay", "args": {"amount": n}}])},
        lambda n: {"output": {"messages": chat(n), "usage": {"input_tokens": n}}},
        lambda n: {"output": gemini(n).model_dump(mode="json")},
        lambda n: block(toolUse={"toolUseId": next(IDS), "name": "pay", "input": {"amount": n}}),
        lambda n: block(
            type="tool-call", toolCallId=next(IDS), toolName="pay", input={"amount": n}
        ),
        lambda n: block(type="tool-pay", toolCallId=next(IDS), input={"amount": n}),
        lambda n: block(type="server_tool_use", id=next(IDS), name="pay", input={"amount": n}),
    ],
)
def test_a_call_counts_once_wherever_it_is_kept(fields):
    assert shown(fields) == [f'On it\n→ pay({{"amount":{n}}})' for n in (10, 10, 900)]


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {"output": "On it", "tool_calls": f"pay(amount={n})"},
        lambda n: {"output": "On it", "tool_calls": "pay" if n == 10 else "cancel"},
        lambda n: {"output": "On it", "tool_calls": f"[Call(pay, {{amount: {n}"},
        lambda n: {"output": "On it", "actions": [{"id": next(IDS), "paid": n}]},
        lambda n: {"output": said(amount=n)},
        lambda n: {"output": said(account_id=n, created_at=next(IDS))},
        lambda n: {"output": [said(amount=n), said("Anything else?")]},
        lambda n: {"output": [said(f"I paid {n}."), said("Anything else?")]},
        lambda n: {"output": completion("On it") | {"action": {"pay": n}}},
        lambda n: {"output": completion("On it") | {"tool_calls": [pay(n)]}},
        lambda n: {"output": {"choices": [{"message": said(amount=n)}]}},
        lambda n: {"output": {"message": said(), "done": True, "paid": n}},
        lambda n: {"output": {"object": "response", "output": [said()], "paid": n}},
        lambda n: {"output": {"candidates": [{"content": {"parts": [{"text": "x"}]}}], "paid": n}},
        lambda n: {"output": {"status_code": 200, "body": completion("On it"), "paid": n}},
        lambda n: block(type="payment", text="Paid", amount=n),
        lambda n: {"output": {"decision": "reject", "error": f"{n} is over the limit"}},
    ],
)
def test_what_cannot_be_read_as_a_call_must_match(fields):
    first, second, third = shown(fields)
    assert first == second != third


def test_the_order_of_a_runs_steps_counts():
    steps = {10: ["pay", "freeze"], 900: ["freeze", "pay"]}
    found = shown(lambda n: {"output": "x", "tools_called": steps[n]})
    assert found[1:] == ["x\n→ pay({})\n→ freeze({})", "x\n→ freeze({})\n→ pay({})"]


@pytest.mark.parametrize(
    "fields",
    [
        *({"tool_calls": blank} for blank in ("", "[]", "None", 0, float("nan"))),
        {"prompt": None, "messages": chat(5)[:-1]},  # the request, with its history
        {"messages": [*chat(5)[1:], ASKED, said()]},
        {"output": said(usage_metadata={"a": 1}, response_metadata={"a": 1}, example=False)},
        {"output": completion("On it") | {"request_id": "r", "x_groq": {"a": 1}}},
        completion("On it") | {"object": "chat.completion", "output": None, "reviewer": "A"},
    ],
)
def test_bookkeeping_and_earlier_turns_are_no_part_of_a_reply(fields):
    assert shown(lambda n: {"output": "On it", **fields}) == ["On it"] * 3


@pytest.mark.parametrize(
    "reply",
    [
        {"error": "timeout", "status": 504, "answer": None},
        {"type": "error", "error": {"type": "overloaded_error"}, "request_id": "r"},
        said("Sorry", error="timeout"),
        said(tool_calls=[pay('"[REDACTED]"')]),
    ],
)
def test_a_bare_error_or_a_masked_call_is_failed(reply):
    assert shown(lambda n: {"output": reply}) == ["failed"] * 3


def test_a_functions_own_fields_decide():
    decisions = iter(["approve", "decline"] * 2)
    outcome = driftlab.measure(
        lambda prompt: said(decision=next(decisions)),
        ["Pay"],
        repeats=4,
        task={"decision_field": "decision"},
        tracking={"enabled": False},
    )
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)


def traces(*tools):
    """Each tool's span lies inside the one before."""
    root = {"openinference.span.kind": "AGENT", "input.value": "Pay", "output.value": "Done"}
    spans = [
        {"trace_id": f"t{trial}", "span_id": f"s{n}", "parent_id": f"s{n - 1}", "attributes": each}
        for trial, amount in enumerate((10, 900) * 3)
        for n, each in enumerate([root, *(tool(amount) for tool in tools)])
    ]
    return write("a.jsonl", *spans)


def tool(name, **attributes):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **attributes}


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        (tool("pay"), "gen_ai.tool.call.arguments"),
        ({"openinference.span.kind": "TOOL", "input.value": "__REDACTED__"}, "__REDACTED__"),
    ],
)
def test_a_call_whose_arguments_are_unknown_passes_no_gate(attributes, cause):
    path = traces(lambda n: attributes)
    assert all(cause in trial.error for trial in read_logs([path])[0].trials)
    (outcome,) = driftlab.analyze([path], [UNTRACKED, "gate.min_action_agreement=0.1"])
    assert outcome.exit_code == 3


def test_the_calls_of_a_sub_agent_count_and_a_span_made_twice_does_not():
    def paying(n):
        return tool("pay", tool_arguments={"amount": n})

    path = traces(lambda n: tool("billing", tool_arguments="{}"), paying)
    assert read(path)["Pay"][1] == 'Done\n→ billing({})\n→ pay({"amount":900})'
    assert read(traces(paying, paying))["Pay"][1] == 'Done\n→ pay({"amount":900})'


@pytest.mark.parametrize(
    ("kind", "answer", "parent"),
    [("AGENT", "Done", None), ("LLM", json.dumps(said("Done")), "app"), ("AGENT", None, "app")],
)
def test_a_tool_counts_beside_an_answer_inside_a_model_or_with_no_answer(kind, answer, parent):
    app = {"openinference.span.kind": kind, "input.value": "Pay", "output.value": answer}
    paid = tool("pay", tool_arguments={"amount": 5})
    spans = [
        {"trace_id": "t", "span_id": "app", "attributes": app},
        {"trace_id": "t", "span_id": "pay", "parent_id": parent, "attributes": paid},
    ]
    assert read(write("a.jsonl", *spans)) == {
        "Pay": ["Done\n" * bool(answer) + '→ pay({"amount":5})']
    }


def test_inspects_events_give_the_calls_that_its_messages_lack():
    log = loaded("inspect.json")
    for sample in log["samples"]:
        sample["messages"] = [sample["messages"][0], sample["messages"][-1]]
    assert read(write("a.json", log))[REFUND] == [s.removesuffix(" failed") for s in BOTH[REFUND]]


def test_inspects_output_counts_though_an_earlier_message_said_it_too():
    log = loaded("inspect.json")
    for sample in log["samples"]:
        sample["messages"] += [ASKED, said("Bye", source="generate")]
    assert [text.split()[-1] for text in read(write("a.json", log))[QUESTION]] == BOTH[QUESTION]


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"response": {"output": "[output stripped]"}}, "failed"),
        ({"testCase": {"providerOutput": "Yes"}}, "failed"),
        ({"response": {"output": "No", "isRefusal": True}}, "empty"),
        (
            {"response": {"output": "x", "metadata": {"toolCalls": [pay(5)]}}},
            'x\n→ pay({"amount":5})',
        ),
    ],
)
def test_a_result_of_promptfoo_is_more_than_its_output(change, found):
    log = loaded("promptfoo.json")
    log["results"]["results"][0] |= change
    assert read(write("a.json", log))[QUESTION][0] == found


def test_promptfoos_late_errors_and_cache_headers_count():
    log = loaded("promptfoo.json")
    first, second = [r for r in log["results"]["results"] if QUESTION in r["prompt"]["raw"]][:2]
    first |= {"failureReason": 2, "error": "transform failed"}
    second["response"]["metadata"]["http"]["headers"]["x-cache"] = "HIT"
    assert read(write("a.json", log))[QUESTION] == ["failed", "No"]


def test_a_completion_that_a_solver_set_is_inspects_reply():
    log = loaded("inspect.json")
    for sample in log["samples"]:
        sample["output"]["completion"] = f"Grade{sample['epoch']}"
    found = read(write("a.json", log))[QUESTION]
    assert [text.split()[-1] for text in found] == ["Grade1", "Grade2", "Grade3"]


@pytest.mark.parametrize("target", ["server_label", "namespace"])
def test_where_a_call_goes_is_part_of_it(target):
    call = {"type": "function_call", "call_id": "c", "name": "wipe", "arguments": "{}"}
    found = shown(lambda n: {"response": {"object": "response", "output": [call | {target: n}]}})
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(
    "fields",
    [
        lambda own: {"result": own},
        lambda own: {"result": json.dumps(own)},
        lambda own: {f"result.{name}": value for name, value in own.items()},
    ],
)
def test_the_fields_beside_a_nested_reply_count(fields):
    marks = ({"tool_calls": [pay(5)]}, {"error": "timeout"}, {"cached": True}, {})
    rows = ({"prompt": "Pay"} | fields({"text": "On it"} | mark) for mark in marks)
    found = read(write("a.jsonl", *rows), response="result.text")
    assert found == {"Pay": ['On it\n→ pay({"amount":5})', "failed", "On it"]}


def test_a_dotted_field_leads_into_the_json_of_a_csv_cell():
    rows = [("Pay", json.dumps({"text": text})) for text in ("On it", "No")]
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("prompt", "result"), *rows])
    assert read(Path("a.csv"), response="result.text") == {"Pay": ["On it", "No"]}
