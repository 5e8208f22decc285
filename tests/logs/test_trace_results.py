"""What an application returned, or failed to, outranks what a model said inside it."""

import json

import pytest

from tests.logs.test_log_formats import read, write

ASKED = {"model": "m", "messages": [{"role": "user", "content": "Refund?"}]}
FAILED = {"status": {"code": 2, "message": "500"}}


def span(kind, inputs, outputs):
    values = {"mlflow.spanType": kind, "mlflow.spanInputs": inputs, "mlflow.spanOutputs": outputs}
    return {"attributes": {key: json.dumps(value) for key, value in values.items()}}


MODEL = span("LLM", ASKED, {"role": "assistant", "content": "Yes"})


def trials(*traces):
    """The first span of each trace holds the others."""
    spans = [
        {"trace_id": f"t{t}", "span_id": f"s{n}", "parent_id": "s0" * bool(n) or None}
        | {"name": "inner" if n else "root", "start_time": 1_760_000_000 + t, **each}
        for t, trace in enumerate(traces)
        for n, each in enumerate(trace)
    ]
    return read(write("a.jsonl", *spans))


@pytest.mark.parametrize(("kind", "inputs"), [("CHAIN", {}), ("GUARDRAIL", {"q": "Refund?"})])
def test_the_span_around_a_model_has_the_last_word(kind, inputs):
    traces = ([span(kind, inputs, reply), MODEL] for reply in ("Yes", "Blocked"))
    assert trials(*traces) == {"Refund?": ["Yes", "Blocked"]}


@pytest.mark.parametrize("inner", [MODEL, span("RETRIEVER", {"q": "x"}, ["a"])])
def test_returning_nothing_is_an_empty_reply_where_other_traces_return_one(inner):
    traces = ([span("CHAIN", {"q": "Refund?"}, reply), inner] for reply in ("Yes", None))
    assert trials(*traces) == {"Refund?": ["Yes", "empty"]}


def test_an_application_that_never_returns_anything_is_judged_by_its_model():
    assert trials(*[[span("CHAIN", {"q": "x"}, None), MODEL]] * 2) == {"Refund?": ["Yes", "Yes"]}


def test_a_request_that_crashed_is_failed_whether_or_not_a_model_had_answered():
    found = trials([{}, MODEL], [FAILED, MODEL], [FAILED], [FAILED | {"name": "health"}])
    assert found == {"Refund?": ["Yes", "failed"], "no-prompt": ["failed"]}


def test_a_streams_breaks_are_no_part_of_its_reply():
    events = {"events": [{"attributes": {"mlflow.chunk.value": '"s"'}}]}
    traces = ([span("CHAIN", {"q": "Go"}, parts) | events] for parts in (["Ye", "s"], ["Y", "es"]))
    assert trials(*traces) == {"Go": ["Yes", "Yes"]}
