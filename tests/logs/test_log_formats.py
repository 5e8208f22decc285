"""Other tools' logs. tests/logs/samples/write.py says what each of them was asked."""

import json
import shutil
from pathlib import Path

import pytest
from openai import OpenAI

import driftlab
from driftlab.core.errors import DriftlabError
from driftlab.logs.reader import LogFields, read_logs
from tests.logs.samples.write import QUESTION, REFUND, model
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import UNTRACKED, lines, run_on

LOGS = Path(__file__).parent / "samples"
PAID, REFUSED = 'Done.\n→ refund({"amount":5})', 'Done.\n→ refund({"amount":6}) failed'
BOTH = {QUESTION: ["Yes", "Yes", "No"], REFUND: [PAID, PAID, REFUSED]}


def outputs(group):
    prompts = {case.id: case.prompt or case.id for case in group.cases}
    found = {}
    for trial in group.trials:
        shown = trial.output.shown if trial.output else trial.status
        found.setdefault(prompts[trial.case_id], []).append(shown)
    return found


def read(*paths, **named):
    (group,) = read_logs(paths, LogFields(**named))
    return outputs(group)


def write(name, *records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def loaded(name):
    return json.loads((LOGS / name).read_text())


@pytest.mark.parametrize(
    "name",
    [
        *("otel-genai.json", "otel-openllmetry.json", "otel-openinference.json"),
        *("inspect.eval", "inspect.json"),
    ],
)
def test_a_tools_log_gives_its_replies_and_actions_once_though_it_is_copied(name):
    (group,) = read_logs([LOGS / name, shutil.copy(LOGS / name, f"copy-{name}")])
    assert outputs(group) == BOTH
    assert group.labels["model"].endswith("m") and group.labels["temperature"] == 0
    assert group.recorded.startswith("2026-12-25T18:4")


@pytest.mark.parametrize("name", ["inspect.eval", "promptfoo.json"])
def test_the_tools_own_marks_give_accuracy_and_a_failed_assertion_is_still_a_reply(name):
    (outcome,) = driftlab.analyze([LOGS / name], [UNTRACKED])
    metrics = outcome.summary["metrics"]
    found = [metrics[name] for name in ("agreement", "path_agreement", "accuracy")]
    assert found == pytest.approx([1 / 3, 1, 5 / 6])
    assert driftlab.verify([outcome.bundle])["ok"]


@pytest.mark.parametrize(
    ("name", "fresh"), [("inspect-cached.eval", 2), ("promptfoo-cached.jsonl", 0)]
)
def test_cached_rows_are_no_repeats(name, fresh):
    (outcome,) = driftlab.analyze([LOGS / name], [UNTRACKED, "gate.min_agreement=0.01"])
    summary = outcome.summary
    assert (summary["trials"]["ok"], summary["metrics"]["agreement"]) == (fresh, None)
    assert outcome.exit_code == 3 and f"{6 - fresh} rows that the log marks as cached" in str(
        summary
    )


def test_promptfoos_providers_are_told_apart_and_its_errors_are_failures():
    log = loaded("promptfoo.json")
    results = log["results"]["results"]
    results += [result | {"promptIdx": 1, "id": None} for result in results[:2]]
    results[0] |= {"response": {"error": "API error: 500"}, "failureReason": 2}
    first, second = read_logs([write("a.json", log)])
    assert outputs(first)[QUESTION] == ["failed", "Yes", "No"]
    assert (second.labels["column"], outputs(second)) == ("1", {QUESTION: ["Yes", "Yes"]})


def test_the_samples_that_inspect_never_reached_are_missing_evidence():
    log = loaded("inspect.json")
    log |= {"status": "cancelled", "samples": [s for s in log["samples"] if s["epoch"] < 3]}
    assert read(write("a.json", log))[QUESTION] == ["Yes", "Yes", "failed"]
    Path("cut.eval").write_bytes((LOGS / "inspect.eval").read_bytes()[:9000])
    with pytest.raises(DriftlabError, match="not a whole Inspect log"):
        read("cut.eval")


def test_the_actions_of_an_agent_that_inspect_only_watched_are_kept():
    log = loaded("inspect.json")
    for sample in log["samples"]:
        sample["messages"][1:] = [m | {"source": None} for m in sample["messages"][1:]]
    assert read(write("a.json", log)) == BOTH


def spans_of(name):
    (resource,) = loaded(name)["resourceSpans"]
    return [span for scope in resource["scopeSpans"] for span in scope["spans"]]


def as_jaeger(span):
    return {
        "traceID": span["traceId"],
        "spanID": span["spanId"],
        "operationName": span["name"],
        "references": [{"refType": "CHILD_OF", "spanID": span.get("parentSpanId")}],
        "startTime": int(span["startTimeUnixNano"]) // 1000,
        "tags": [
            {"key": a["key"], "value": a["value"].popitem()[1]} for a in span.get("attributes", ())
        ],
    }


@pytest.mark.parametrize(
    "wrap",
    [
        lambda spans: [{"batches": [{"instrumentationLibrarySpans": [{"spans": spans}]}]}],
        lambda spans: [{"trace": {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}}],
        lambda spans: [{"resourceSpans": [{"scopeSpans": [{"spans": [s]}]}]} for s in spans[::-1]],
        lambda spans: [{"data": [{"traceID": "t", "spans": list(map(as_jaeger, spans))}]}],
        lambda spans: [spans],
        lambda spans: [span | {"traceId": "one"} for span in spans],
    ],
)
def test_spans_are_read_in_any_wrapper_and_from_one_long_trace(wrap):
    found = read(write("a.json", *wrap(spans_of("otel-openllmetry.json"))))
    assert {prompt: sorted(said) for prompt, said in found.items()} == {
        prompt: sorted(said) for prompt, said in BOTH.items()
    }


def test_spans_without_content_are_refused_with_the_switch_and_a_span_in_error_is_failed():
    spans = spans_of("otel-genai.json")
    spans[0]["status"] = {"code": 2, "message": "429"}
    assert read(write("a.json", spans))[QUESTION] == ["failed", "Yes", "No"]
    for span in spans:
        span["attributes"] = [a for a in span.get("attributes", ()) if "messages" not in a["key"]]
    with pytest.raises(DriftlabError, match="CAPTURE_MESSAGE_CONTENT"):
        read(write("a.json", spans))
    with pytest.raises(DriftlabError, match="logs or metrics"):
        read(write("a.json", {"resourceLogs": []}))


def batch_line(id_, body, status=200):
    response = {"status_code": status, "request_id": f"req_{id_}", "body": body}
    return {"id": f"batch_req_{id_}", "custom_id": id_, "response": response, "error": None}


def batch_request(id_, prompt=QUESTION):
    body = {"model": "m", "temperature": 0, "messages": [{"role": "user", "content": prompt}]}
    return {"custom_id": id_, "method": "POST", "url": "/v1/chat/completions", "body": body}


def test_a_batchs_output_is_joined_to_its_input():
    three = completion("Yes") | {"choices": [completion(t)["choices"][0] for t in "ABB"]}
    results = [batch_line(f"r{n}", completion("Yes")) for n in range(4)]
    results += [batch_line("bad", {"error": {"message": "no"}}, 400), batch_line("n", three)]
    requests = [batch_request(id_) for id_ in ("r0", "r1", "r2", "r3", "bad", "lost")]
    write("in.jsonl", *requests, batch_request("n", "Pick"))
    assert read(write("out.jsonl", *results), "in.jsonl") == {
        QUESTION: [*["Yes"] * 4, "failed", "failed"],
        "Pick": ["A", "B", "B"],
    }
    with pytest.raises(DriftlabError, match="Give its output file"):
        read("in.jsonl")
    with pytest.raises(DriftlabError, match="input file too"):
        read(write("out.jsonl", *results[:4]))
    with pytest.raises(DriftlabError, match="has another request"):
        read("out.jsonl", "in.jsonl", write("other.jsonl", batch_request("r0", "Other")))


def test_one_batch_that_was_run_twice_needs_no_input():
    runs = [write(f"{text}.jsonl", batch_line("a", completion(text))) for text in ("Yes", "No")]
    assert read(*runs) == {"a": ["Yes", "No"]}


def test_anthropics_batches_are_joined_too():
    message = {"role": "assistant", "content": [{"type": "text", "text": "Yes"}]}
    results = {"a": {"type": "succeeded", "message": message}, "b": {"type": "expired"}}
    write("in.jsonl", *({"custom_id": i, "params": batch_request(i)["body"]} for i in results))
    write("out.jsonl", *({"custom_id": id_, "result": r} for id_, r in results.items()))
    assert read("in.jsonl", "out.jsonl") == {QUESTION: ["Yes", "failed"]}


def test_the_responses_api_is_read_as_its_sdk_saves_it():
    def respond(request):
        n = request.number
        said = {"type": "output_text", "text": "On it", "annotations": []}
        call = {"name": "pay", "arguments": json.dumps({"amount": 5 + n // 2}), "call_id": f"c{n}"}
        output = [
            {"type": "reasoning", "id": f"rs_{n}", "summary": []},
            {"type": "message", "id": f"msg_{n}", "role": "assistant", "content": [said]},
            {"type": "function_call", "id": f"fc_{n}", **call},
        ]
        ending = {"status": "completed" if n < 3 else "incomplete", "created_at": 1767225600}
        reason = {"incomplete_details": {"reason": "content_filter"}} if n == 3 else {}
        return Response(
            {"id": f"resp_{n}", "object": "response", "output": output, **ending, **reason}
        )

    with ChatServer(respond) as server, OpenAI(base_url=server.url, api_key="none") as client:
        saved = [client.responses.create(model="m", input="q").model_dump() for _ in range(4)]
    paid = [f'On it\n→ pay({{"amount":{amount}}})' for amount in (5, 5, 6)]
    for row in (
        lambda body: body | {"input": "q"},
        lambda body: {"prompt": "q", "response": body},
        lambda body: {"prompt": "q", "response": json.dumps(body)},
    ):
        (group,) = read_logs([write("a.jsonl", *map(row, saved))])
        assert outputs(group) == {"q": [*paid, "empty"]}
        assert group.recorded.startswith("2026-01-01T00:00:00")
    items = [{"prompt": "q", "output": body["output"]} for body in saved[:3]]
    assert read(write("a.jsonl", *items)) == {"q": paid}


def test_the_harness_traces_are_grouped_by_their_conditions():
    row = {"task": "rag", "provider": "ollama", "model": "m", "prompt_id": "q1", "prompt": "q"}
    names = [
        write(
            f"trace_ollama_m_t{temp}_tp1.0_s42_strFalse_c{conc}.jsonl",
            *(
                row | {"ts": 1767225600000, "temp": temp, "conc": conc, "output": text}
                for text in texts
            ),
        )
        for temp, conc, texts in [(0.0, 1, "AA"), (0.0, 4, "AB"), (0.2, 1, "BC")]
    ]
    found = driftlab.analyze(names, [UNTRACKED])
    shown = [
        (
            *map(o.summary["labels"].get, ("temperature", "concurrency", "seed")),
            o.summary["metrics"]["agreement"],
        )
        for o in found
    ]
    assert shown == [(0, 1, 42, 1), (0, 4, 42, 0), (0.2, 1, 42, 0)]
    assert {line["case_id"] for line in lines(found[0].bundle / "trace.jsonl")} == {"q1"}
    assert json.loads((found[0].bundle / "run.json").read_text())["recorded"][:10] == "2026-01-01"


@pytest.mark.parametrize(
    "extra",
    [{"span_id": "s", "tags": ["a"]}, {"custom_id": "c"}, {"trace_id": "t", "trace": "x"}],
)
def test_a_plain_log_may_have_fields_named_like_a_tools(extra):
    rows = [{"input": "q", "output": text, "id": 1, "_id": 2, **extra} for text in "AB"]
    assert read(write("a.json", {"eval": "nightly", "rows": rows})) == {"q": ["A", "B"]}
    assert read(write("a.jsonl", *rows)) == {"q": ["A", "B"]}


def test_tools_and_segments_apply_to_a_log():
    Path("tools.json").write_text(
        json.dumps([{"name": "refund", "writes": True, "ignore_arguments": ["amount"]}])
    )
    settings = [UNTRACKED, "task.tools=tools.json", "segment_by=ask"]
    (outcome,) = driftlab.analyze([LOGS / "promptfoo.json"], settings)
    found = {s["labels"]["ask"]: s["metrics"] for s in outcome.summary["segments"]}
    assert found[QUESTION]["agreement"] == found[REFUND]["agreement"] == pytest.approx(1 / 3)
    assert found[REFUND]["decision_agreement"] == 1 and driftlab.verify([outcome.bundle])["ok"]
    for name, cause in (("testIdx", "has another testIdx"), ("desk", "'desk'.*Check segment_by")):
        with pytest.raises(DriftlabError, match=cause):
            driftlab.analyze([LOGS / "promptfoo.json"], [UNTRACKED, f"segment_by={name}"])


@pytest.mark.parametrize(("max_steps", "code"), [(1, 3), (2, 0)])
def test_an_agents_own_trace_ends_as_its_run_did(max_steps, code):
    Path("tools.json").write_text(json.dumps([{"name": "refund", "result": "paid"}]))
    gate = "gate.min_path_agreement=0.01"
    agent = ["task=agent", "task.tools=tools.json", f"task.prompt={REFUND}", "repeats=6", gate]
    with model() as server:
        original = run_on(server, *agent, f"task.max_steps={max_steps}")
    (imported,) = driftlab.analyze([original.bundle], [UNTRACKED, "task.tools=tools.json", gate])
    assert imported.summary["trials"] == original.summary["trials"]
    assert imported.summary["metrics"]["agreement"] == original.summary["metrics"]["agreement"]
    assert imported.exit_code == original.exit_code == code
    assert driftlab.verify(["runs"])["ok"]


def test_a_tool_that_the_program_called_counts_though_its_answer_leaves_it_out():
    def span(trace, id_, parent, kind, given, made):
        attributes = {"openinference.span.kind": kind, "input.value": given, "output.value": made}
        context = {"trace_id": trace, "span_id": id_}
        return {"name": "pay", "context": context, "parent_id": parent, "attributes": attributes}

    chat = json.dumps([{"role": "user", "content": "q"}, {"role": "assistant", "content": "Paid"}])
    spans = [span(n, "root", None, "AGENT", "q", chat) for n in "56"]
    spans += [span(n, "tool", "root", "TOOL", f'{{"amount": {n}}}', "ok") for n in "56"]
    first, second = read(write("a.jsonl", *spans))["q"]
    assert first.endswith('Paid\n→ pay({"amount":5})') and second.endswith('pay({"amount":6})')
