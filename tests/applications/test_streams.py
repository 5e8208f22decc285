"""Services and functions that stream."""

import json
import time

import openai
import pytest

from tests.applications.support import event, measure, replies, run_service
from tests.standins.chat_server import ChatServer, Response

FEE = "The fee is $35."
JSON_LINES = {"content-type": "application/x-ndjson"}


def parts(request):
    """The reply, cut in another place each time."""
    return FEE[: 4 + request.number], FEE[4 + request.number :]


def chunk(request, text=None, finish=None):
    choice = {"delta": {"content": text}, "finish_reason": finish}
    return event({"id": f"chatcmpl-{request.number}", "choices": [choice]})


def as_openai(request):
    said = [chunk(request, text) for text in parts(request)]
    return Response(chunks=[*said, chunk(request, finish="stop"), event("[DONE]")])


def as_plain_events(request):
    return Response(
        chunks=[": ping\r\n\r\n", *(f"data: {text}\r\n\r\n" for text in parts(request))]
    )


def as_own_events(request):
    said = [event({"token": {"text": text}, "at": time.time()}) for text in parts(request)]
    return Response(chunks=[event({"id": request.number}, "start"), *said, event("{}", "done")])


def as_json_lines(request):
    rows = [*({"response": text, "done": False} for text in parts(request)), {"done": True}]
    return Response(chunks=[json.dumps(row) + "\n" for row in rows], headers=JSON_LINES)


def as_anthropic(request):
    arguments = json.dumps({"amount": request.number})
    call = {"type": "tool_use", "id": "t", "name": "refund", "input": {}}
    events = [
        {"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 3}}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": FEE}},
        {"type": "content_block_start", "index": 1, "content_block": call},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": arguments}},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 2},
        },
        {"type": "message_stop"},
    ]
    return Response(chunks=[event(each, each["type"]) for each in events])


def as_ollama(request):
    call = {"function": {"name": "refund", "arguments": {"amount": request.number}}}
    messages = [{"content": FEE}, {"content": "", "tool_calls": [call]}, {"content": ""}]
    rows = ({"message": each, "done": each is messages[-1]} for each in messages)
    return Response(chunks=[json.dumps(row) + "\n" for row in rows], headers=JSON_LINES)


def with_an_answer_at_the_end(request):
    return Response(chunks=[event(FEE, "status"), event(f"Refund {request.number}", "done")])


def with_metadata(request):
    return Response(
        chunks=[event({"run": request.number}, "metadata"), *map(event, parts(request))]
    )


def as_responses_api(request):
    deltas = [{"type": "response.output_text.delta", "delta": text} for text in parts(request)]
    return Response(chunks=list(map(event, [*deltas, {"type": "response.completed"}])))


@pytest.mark.parametrize("respond", [as_anthropic, as_ollama, with_an_answer_at_the_end])
def test_what_a_stream_holds_beside_its_first_text_counts(respond):
    with ChatServer(respond) as server:
        outcome = run_service(server)
    assert outcome.summary["metrics"]["agreement"] == 0 and FEE in replies(outcome).pop()


@pytest.mark.parametrize(
    ("respond", "field"),
    [
        (as_openai, "null"),
        (as_plain_events, "null"),
        (as_own_events, "token.text"),
        (as_json_lines, "null"),
        (as_responses_api, "null"),
        (with_metadata, "message"),
        (as_json_lines, "response"),
    ],
)
def test_a_stream_is_its_text_wherever_it_is_cut(respond, field):
    with ChatServer(respond) as server:
        outcome = run_service(server, f"provider.stream_field={field}")
    assert replies(outcome) == {FEE} and outcome.verdict == "no_drift_observed"


def test_the_first_token_is_the_first_event_with_text():
    events = [event({"type": "start"}), event({"text": "A"}), event({"text": "B"})]
    with ChatServer(lambda request: Response(chunks=events, pause_s=0.05)) as server:
        metrics = run_service(server, "provider.stream_field=text").summary["metrics"]
    assert 100 <= metrics["time_to_first_token_p50_ms"] < metrics["latency_p50_ms"]


@pytest.mark.parametrize(
    "broken",
    [
        lambda request: Response(chunks=[chunk(request, FEE)], drop=True),
        lambda request: Response(chunks=[chunk(request, FEE)]),
        lambda request: Response(chunks=as_anthropic(request).chunks[:-1]),
        lambda request: Response(chunks=[event({"type": "response.failed", "response": {}})]),
        lambda request: Response(chunks=[event("A"), event({"event": "error", "message": "late"})]),
        lambda request: Response(chunks=[chunk(request, FEE), 'data: {"choi']),
        lambda request: Response(chunks=[chunk(request, FEE), event({"error": "overloaded"})]),
        lambda request: Response(chunks=['{"response": "A", "done": false}\n'], headers=JSON_LINES),
    ],
)
def test_a_stream_that_breaks_off_is_a_failed_trial(broken):
    with ChatServer(broken) as server:
        outcome = run_service(server)
    assert outcome.summary["trials"]["failed"] == len(server.requests) == 3


def test_a_stream_that_lacks_the_services_usual_last_event_broke_off():
    def respond(request):
        return Response(chunks=as_own_events(request).chunks[: 2 if request.number == 1 else None])

    with ChatServer(respond) as server:
        outcome = run_service(server, "provider.stream_field=token.text")
    assert outcome.summary["trials"]["failed"] == 1 and replies(outcome) == {FEE}


@pytest.mark.parametrize("field", ["null", "text"])
def test_a_stream_whose_text_is_elsewhere_stops_the_run_and_names_its_fields(field):
    with ChatServer(as_own_events) as server:
        outcome = run_service(server, f"provider.stream_field={field}")
    assert "token.text" in outcome.error and "provider.stream_field" in outcome.error
    assert len(server.requests) == 1


def test_a_function_that_yields_has_a_time_to_first_token():
    def answer(prompt):
        yield "The fee"
        time.sleep(0.02)
        yield " is $35."

    outcome = measure(answer)
    metrics = outcome.summary["metrics"]
    assert replies(outcome) == {FEE}
    assert metrics["time_to_first_token_p50_ms"] < metrics["latency_p50_ms"] - 19


def test_a_function_may_yield_an_sdks_chunks_and_fails_if_it_ends_with_an_error():
    def streamed(prompt):
        client = openai.OpenAI(base_url=server.url, api_key="none")
        yield from client.chat.completions.create(model="m", messages=[], stream=True)

    with ChatServer(as_openai) as server:
        assert replies(measure(streamed)) == {FEE}
    failing = measure(lambda prompt: iter([{"token": "The"}, {"error": "overloaded"}]))
    assert failing.summary["trials"]["failed"] == 4


def paying(request):
    return json.dumps({"amount": request.number})


def responses_events(*items, last="response.completed"):
    response = {"id": "r", "status": last.removeprefix("response."), "output": list(items)}
    return [event({"type": "response.created"}), event({"type": last, "response": response})]


def call_item(request):
    return {"type": "function_call", "call_id": "c", "name": "refund", "arguments": paying(request)}


SAID = {"type": "message", "content": [{"type": "output_text", "text": FEE}]}
CALLS_THEN_TEXT = {
    "two responses": lambda r: [*responses_events(call_item(r)), *responses_events(SAID)],
    "a trailer": lambda r: [*responses_events(call_item(r), SAID), event({"took_ms": 3})],
    "items alone": lambda r: [
        event({"type": "response.output_item.done", "item": call_item(r)}),
        *as_responses_api(r).chunks,
    ],
    "two messages": lambda r: [
        *as_anthropic(r).chunks,
        event({"type": "message_start", "message": {}}),
        event({"type": "content_block_start", "index": 1, "content_block": {"type": "text"}}),
        event({"type": "content_block_delta", "index": 1, "delta": {"text": FEE}}),
        event({"type": "message_stop"}),
    ],
    "vercel": lambda r: [
        event(
            {"type": "tool-input-available", "toolCallId": f"c{r.number}", "toolName": "refund"}
            | {"input": {"amount": r.number}}
        ),
        event({"type": "tool-output-available", "toolCallId": f"c{r.number}", "output": "ok"}),
        event({"type": "text-delta", "delta": FEE}),
        event({"type": "finish", "finishReason": "stop"}),
    ],
    "ag-ui": lambda r: [
        event({"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "refund"}),
        event({"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": paying(r)}),
        event({"type": "TEXT_MESSAGE_CONTENT", "delta": FEE}),
        event({"type": "RUN_FINISHED"}),
    ],
    "gemini": lambda r: [
        gemini({"functionCall": {"name": "refund", "args": {"amount": r.number}}}),
        gemini({"text": FEE}, finishReason="STOP"),
    ],
    "deltas alone": lambda r: [
        event({"type": "response.output_item.added", "item": call_item(r) | {"arguments": ""}}),
        event({"type": "response.function_call_arguments.delta", "delta": paying(r)}),
        *as_responses_api(r).chunks,
    ],
    "two completions": lambda r: [
        delta("a", tool_calls=[{"function": {"name": "refund", "arguments": paying(r)}}]),
        delta("a", "tool_calls"),
        *(delta("b", role="assistant", content=""), delta("b", "stop", content=FEE)),
    ],
    "among chunks": lambda r: [
        event({"name": "refund", "args": paying(r)}, "tool_call"),
        *as_openai(r).chunks,
    ],
    "own langchain": lambda r: [
        event({"event": "on_tool_start", "name": "refund", "data": {"input": paying(r)}}),
        own(FEE),
    ],
    "own in parts": lambda r: [
        own(FEE, tool_call_chunks=[{"name": "refund", "args": paying(r)[: 3 + r.number]}]),
        own("", tool_call_chunks=[{"args": paying(r)[3 + r.number :]}]),
    ],
    "own": lambda r: [event({"name": "refund", "args": paying(r)}, "tool_call"), own(FEE)],
}


def delta(id_, finish=None, **fields):
    return event({"id": id_, "choices": [{"delta": fields, "finish_reason": finish}]})


def gemini(part, **candidate):
    return event({"candidates": [{"content": {"parts": [part]}, **candidate}]})


def own(text, **more):
    return event({"token": text, **more})


def run_on_events(events, is_own=False):
    with ChatServer(lambda request: Response(chunks=events(request))) as server:
        return run_service(server, *["provider.stream_field=token"] * is_own)


@pytest.mark.parametrize("name", CALLS_THEN_TEXT)
def test_every_tool_call_of_a_stream_counts(name):
    (case,) = run_on_events(CALLS_THEN_TEXT[name], name.startswith("own")).summary["cases"]
    assert {d["text"] for d in case["decisions"]} == {
        f'→ refund({{"amount":{n}}})' for n in range(3)
    }
    assert all(FEE in variant["text"] for variant in case["variants"])


@pytest.mark.parametrize(
    ("events", "is_own"),
    [
        (lambda r: [*responses_events(call_item(r)), *as_responses_api(r).chunks[:-1]], False),
        (
            lambda r: [*as_openai(r).chunks, event({"choices": [{"delta": {"content": "A"}}]})],
            False,
        ),
        (lambda r: [*CALLS_THEN_TEXT["ag-ui"](r)[:-1], event({"type": "RUN_ERROR"})], False),
        (lambda r: [*CALLS_THEN_TEXT["vercel"](r)[:-1], event({"type": "abort"})], False),
        (lambda r: CALLS_THEN_TEXT["gemini"](r)[:-1], False),
        (lambda r: CALLS_THEN_TEXT["two completions"](r)[:-1], False),
        (lambda r: [*CALLS_THEN_TEXT["two completions"](r)[:-1], event("[DONE]")], False),
        (lambda r: [own("One."), event("{}", "done"), own("Tw")], True),
    ],
)
def test_a_stream_that_breaks_off_in_a_later_call_is_a_failed_trial(events, is_own):
    assert run_on_events(events, is_own).summary["trials"]["failed"] == 3


@pytest.mark.parametrize(
    ("events", "is_own"),
    [
        (lambda r: [own(FEE), own("", details={"finish_reason": "length"})], True),
        (lambda r: [gemini({"text": FEE}, finishReason="MAX_TOKENS")], False),
        (lambda r: responses_events(SAID, last="response.incomplete"), False),
    ],
)
def test_a_stream_that_met_the_token_limit_is_truncated(events, is_own):
    assert run_on_events(events, is_own).summary["alerts"] == ["truncated"]


@pytest.mark.parametrize("respond", [as_openai, as_plain_events, as_json_lines])
def test_a_stream_is_known_by_its_form_under_any_media_type(respond):
    plain = {"content-type": "text/plain"}
    with ChatServer(lambda r: Response(chunks=respond(r).chunks, headers=plain)) as server:
        assert replies(run_service(server)) == {FEE}


def test_text_that_only_starts_like_an_event_is_kept_whole():
    text = "data: none\n\nSo we decline."
    with ChatServer(lambda r: Response(chunks=[text], headers={"content-type": "text/plain"})) as s:
        assert replies(run_service(s)) == {text}


@pytest.mark.parametrize(
    "added",
    [
        lambda r: [event({"type": "data-loan", "data": r.number}), *VERCEL_TEXT],
        lambda r: [event({"type": "STATE_SNAPSHOT", "snapshot": r.number}), *AG_UI_TEXT],
        lambda r: [AG_UI_TEXT[0], event({"type": "RUN_FINISHED", "result": r.number})],
        lambda r: [event({"loan": r.number}, "outcome"), *as_openai(r).chunks],
    ],
)
def test_output_that_a_stream_holds_outside_its_messages_counts(added):
    assert run_on_events(added).summary["metrics"]["agreement"] == 0


VERCEL_TEXT = [event({"type": "text-delta", "delta": FEE}), event({"type": "finish"})]
AG_UI_TEXT = [
    event({"type": "TEXT_MESSAGE_CONTENT", "delta": FEE}),
    event({"type": "RUN_FINISHED"}),
]


def test_the_ids_and_passing_notices_of_a_stream_do_not_count():
    def events(request):
        notice = {"type": "data-progress", "data": request.number, "transient": True}
        finished = {"type": "RUN_FINISHED", "runId": request.number, "timestamp": request.number}
        return [event(notice), AG_UI_TEXT[0], event(finished)]

    assert replies(run_on_events(events)) == {FEE}


def test_a_declared_decision_is_read_from_any_event():
    def respond(request):
        return Response(chunks=[own(FEE), event({"loan": request.number % 2}, "done")])

    with ChatServer(respond) as server:
        outcome = run_service(server, "provider.stream_field=token", "task.decision_field=loan")
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)


def test_a_blank_reply_stays_blank_beside_an_event_that_never_varies():
    def events(request):
        return [event({"state": "working"}, "status"), chunk(request, "", "stop")]

    assert run_on_events(events).verdict == "not_measurable"


@pytest.mark.parametrize(
    ("tail", "failed"),
    [
        ("data: [ERROR] upstream died\n\n", 3),
        (event({"message": "upstream died"}, "exception"), 3),
        (event({"type": "run.failed"}) + event("[DONE]"), 3),
        ("Traceback (most recent call last):\n  File x\nKeyError: 1\n\n", 3),
        (event({"type": "tool_error"}) + event({"token": " $35."}), 0),
        ("data: [END]\n\n", 0),
        ("data: Error generating response: timeout\n\n", 3),
        ("a log line\nTraceback (most recent call last):\n\n" + event("[DONE]"), 3),
        (event({"message": "died"}, "llm_call_failed"), 3),
        (event({"error": "not found"}, "tool_result") + event({"token": " $35."}), 0),
        (event("Gateway Timeout", "title"), 0),
        ("data: RuntimeError: died\n\ndata: [END]\n\n", 3),
        (event({"message": "died"}, "exception") + event({"type": "done"}), 3),
        (event({"type": "tool_error"}) + event("[DONE]"), 0),
        (event({"type": "cache_error"}) + event({"token": " Error: none."}), 0),
    ],
)
def test_a_stream_that_ends_with_an_error_is_a_failed_trial(tail, failed):
    with ChatServer(lambda _: Response(chunks=[event({"token": "The fee is"}), tail])) as server:
        outcome = run_service(server, "provider.stream_field=token")
    assert outcome.summary["trials"]["failed"] == failed
