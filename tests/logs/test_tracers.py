"""Logs of Langfuse, LangSmith, DeepEval and Ragas, and logs that lack a part of the input."""

import json
import shutil
import uuid
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from driftlab.logs.reader import read_logs
from driftlab.protocols.span_conventions import stated_usage
from tests.logs.test_log_formats import LOGS, PAID, REFUSED, outputs, read, write
from tests.standins.chat_server import completion
from tests.standins.vendors import responses_body
from tests.support import UNTRACKED

PAID_MORE = REFUSED.removesuffix(" failed")


@pytest.mark.parametrize(
    ("name", "refunds"),
    [
        ("langfuse.json", [PAID, PAID, REFUSED]),
        ("langsmith.jsonl", [PAID, PAID, REFUSED]),
        ("langsmith-graph.jsonl", [PAID, PAID, REFUSED]),
        ("deepeval.json", [PAID, PAID, PAID_MORE]),
        ("ragas-turns.jsonl", [PAID, PAID, PAID_MORE]),
        ("ragas.csv", ["Done."] * 3),
    ],
)
def test_a_librarys_own_log_gives_its_replies_and_actions(name, refunds):
    assert list(read(LOGS / name).values()) == [["Yes", "Yes", "No"], refunds]


@pytest.mark.parametrize("name", ["langfuse.json", "langsmith.jsonl"])
def test_a_trace_that_is_exported_twice_counts_once(name):
    (group,) = read_logs([LOGS / name, shutil.copy(LOGS / name, name)])
    assert list(map(len, outputs(group).values())) == [3, 3]


@pytest.mark.parametrize("name", ["deepeval.json", "ragas.csv", "ragas-turns.jsonl"])
def test_an_evaluations_expected_answers_give_accuracy(name):
    (outcome,) = driftlab.analyze([LOGS / name], [UNTRACKED])
    assert outcome.summary["metrics"]["accuracy"] == pytest.approx(5 / 6)


def test_langfuses_traces_and_its_flat_observations_read_alike():
    def observations(number, amount):
        shared = {"traceId": f"t{number}", "startTime": f"2026-12-01T10:00:0{number}Z"}
        root = {"id": f"a{number}", "type": "SPAN", "name": "ask", "parentObservationId": None}
        tool = {
            "id": f"b{number}",
            "type": "TOOL",
            "name": "pay",
            "parentObservationId": root["id"],
        }
        return [
            shared | root | {"input": "Pay", "output": "Done."},
            shared | tool | {"input": json.dumps({"amount": amount}), "output": "paid"},
        ]

    both = [observations(0, 10), observations(1, 99)]
    traces = ({"id": each[0]["traceId"], "observations": each} for each in both)
    paid = {"Pay": ['Done.\n→ pay({"amount":10})', 'Done.\n→ pay({"amount":99})']}
    assert read(write("flat.jsonl", *both[0], *both[1])) == paid
    assert read(write("traces.jsonl", *traces)) == paid


def test_a_langsmith_experiments_table_has_a_trial_a_row():
    shared = {
        "id": "e1",
        "inputs": {"question": "Approve?"},
        "reference_outputs": {"output": "Yes"},
    }
    rows = (shared | {"outputs": {"output": reply}} for reply in ("Yes", "Yes", "No"))
    assert list(read(write("table.jsonl", *rows)).values()) == [["Yes", "Yes", "No"]]


@pytest.mark.parametrize(
    ("tool", "row"),
    [
        ("Braintrust", {"span_attributes": {"name": "ask"}, "root_span_id": "r"}),
        ("Weave", {"op_name": "ask", "trace_id": "t"}),
        ("Zipkin", {"localEndpoint": {"serviceName": "app"}, "traceId": "t"}),
    ],
)
def test_an_export_that_is_not_read_is_refused_by_its_name(tool, row):
    with pytest.raises(DriftlabError, match=f"an export of {tool}"):
        read(write("a.jsonl", row | {"input": "Q", "output": "A"}))


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"type": "image_url", "image_url": {"url": "__REDACTED__"}}, "was replaced"),
        ({"type": "image_url", "image_url": {"url": "mlflow-attachment://1"}}, "keeps its image"),
        ({"type": "text", "text": "The loan is for...[truncated]"}, "cut short"),
    ],
)
def test_inputs_that_a_tracer_lost_are_not_merged_unless_their_cases_are_named(part, cause):
    row = {"messages": [{"role": "user", "content": [part]}], "response": "A"}
    log = write("a.jsonl", row | {"loan": 1}, row | {"loan": 2})
    with pytest.raises(DriftlabError, match=f"{cause}.*--case-field"):
        read(log)
    assert len(driftlab.analyze([log], [UNTRACKED], case_field="loan")[0].summary["cases"]) == 2


def test_a_response_that_was_encoded_twice_and_an_error_of_zero_are_replies():
    bodies = completion("A"), completion("A"), responses_body("A")
    rows = ({"prompt": "Q", "response": json.dumps(json.dumps(b)), "error": 0.0} for b in bodies)
    assert read(write("a.jsonl", *rows)) == {"Q": ["A"] * 3}


def test_the_reference_traces_give_their_known_agreement_or_are_refused(reference_data):
    paths = sorted((reference_data / "traces").iterdir())
    for path in paths:
        if "images" in path.name:
            with pytest.raises(DriftlabError, match="cases cannot be told apart"):
                read(path)
            continue
        (outcome,) = driftlab.analyze([path], [UNTRACKED])
        found = sorted(case["metrics"]["agreement"] for case in outcome.summary["cases"])
        assert found == pytest.approx([1 / 3, 1]), path.name
    assert len(paths) >= 8


def traced(amount, output="Done.", **root):
    """A Langfuse trace with its observations, in which a tool was given `amount`."""
    shared = {"traceId": (id_ := uuid.uuid4().hex), "startTime": "2026-12-01T10:00:00Z"}
    outer = shared | {"id": "a", "type": "SPAN", "name": "ask", "input": "Pay", "output": output}
    tool = {"id": "b", "type": "TOOL", "name": "pay", "input": {"amount": amount}, "output": "ok"}
    observations = [outer | root, shared | tool | {"parentObservationId": "a"}]
    return {
        "id": id_,
        "name": "ask",
        "input": "Pay",
        "output": output,
        "observations": observations,
    }


@pytest.mark.parametrize(
    "trace",
    [
        traced("<Decimal>"),
        traced(5, {"term": "<timedelta>"}),
        traced(5, {"total": "<Decimal>"}),
        traced(5, {"answer": "[REDACTED]"}),
        traced(5, "<fully masked due to failed mask function>"),
        traced(5, level="ERROR"),
    ],
)
def test_a_value_that_the_tracer_lost_or_an_error_of_the_root_fails_the_trial(trace):
    assert read(write("a.jsonl", traced(5), trace))["Pay"][1] == "failed"


def test_a_traced_input_that_is_only_its_type_is_refused_and_a_logged_tag_is_not():
    trace = traced(5, input={"amount": "<Decimal>"}) | {"input": {"amount": "<Decimal>"}}
    with pytest.raises(DriftlabError, match=r"was replaced.*--case-field"):
        read(write("a.jsonl", trace))
    assert read(write("b.jsonl", {"prompt": "<Suspense>", "response": "A"}))


def test_a_first_trace_without_observations_does_not_hide_later_tool_calls():
    log = write("a.jsonl", traced(1) | {"observations": []}, traced(10), traced(99))
    assert len(set(read(log)["Pay"])) == 3


def test_an_export_without_its_inner_steps_gives_a_warning():
    run = {"run_type": "chain", "inputs": {"q": "Pay"}, "outputs": {"output": "Done."}}
    for row in (traced(1) | {"observations": ["b"]}, run | {"child_run_ids": ["b"]}):
        log = write("a.jsonl", row | {"id": "1"}, row | {"id": "2"})
        (outcome,) = driftlab.analyze([log], [UNTRACKED])
        assert "tool calls, as the export" in " ".join(outcome.summary["warnings"])


def test_json_that_a_length_limit_cut_fails_the_trial():
    cut = '{"note": "the same", "amount": '
    asked = {"openinference.span.kind": "CHAIN", "input.value": "Pay", "output.value": cut}
    spans = ({"trace_id": id_, "span_id": "s", "name": "ask", "attributes": asked} for id_ in "ab")
    assert read(write("a.jsonl", *spans)) == {"Pay": ["failed"] * 2}


def test_rows_with_deepevals_column_keep_their_calls_and_errors():
    row = {"input": "Pay", "actual_output": "Done."}
    log = write("a.jsonl", row | {"tool_calls": ["pay"]}, row | {"status": "error"}, row)
    assert read(log) == {"Pay": ["Done.\n→ pay({})", "failed", "Done."]}


def test_the_order_of_a_deepeval_cases_calls_counts():
    orders = (["check", "pay"], ["pay", "check"])
    calls = ([{"name": name} for name in order] for order in orders)
    cases = [{"input": "Pay", "actualOutput": "Done.", "toolsCalled": each} for each in calls]
    assert len(set(read(write("a.json", {"testCases": cases}))["Pay"])) == 2


def test_the_tool_spans_of_a_deepeval_trace_count():
    spans = ({"toolSpans": [{"name": "pay", "input": {"amount": n}}]} for n in (10, 99))
    shared = {"input": "Pay", "actualOutput": "Done.", "toolsCalled": [{"name": "pay"}]}
    cases = [shared | {"trace": each} for each in spans]
    assert len(set(read(write("a.json", {"testCases": cases}))["Pay"])) == 2


@pytest.mark.parametrize(("expected", "accuracy"), [("$5", 0), ("It is free of charge", 1)])
def test_a_deepeval_metric_passes_no_wrong_number_and_other_conflicts_are_told(expected, accuracy):
    case = {"input": "Fee?", "actualOutput": "$505", "expectedOutput": expected, "success": True}
    log = write("a.json", {"testCases": [case | {"metricsData": [{"name": "Polite"}]}] * 2})
    summary = driftlab.analyze([log], [UNTRACKED])[0].summary
    assert summary["metrics"]["accuracy"] == accuracy
    assert ("follows the log's own marks" in " ".join(summary["warnings"])) == bool(accuracy)


def test_deepeval_tool_spans_that_all_failed_raise_the_alert():
    trace = {"toolSpans": [{"name": "pay", "input": {"amount": 5}, "error": "Refused"}]}
    log = write(
        "a.json", {"testCases": [{"input": "Pay", "actualOutput": "Done.", "trace": trace}] * 2}
    )
    assert driftlab.analyze([log], [UNTRACKED])[0].summary["alerts"] == ["failed_tools"]


def test_a_langsmith_experiment_is_read_from_its_data_frame():
    header = "inputs.question,outputs.output,error,reference.answer,execution_time,example_id,id"
    rows = (f"Fee?,{fee},,$10,0.2,e1,r{n}" for n, fee in enumerate(("$10", "$10", "$99")))
    Path("frame.csv").write_text("\n".join((header, *rows)))
    metrics = driftlab.analyze(["frame.csv"], [UNTRACKED])[0].summary["metrics"]
    assert (metrics["agreement"], metrics["accuracy"]) == pytest.approx((1 / 3, 2 / 3))
    named = {"case_field": "example_id", "expected_field": "reference.answer"}
    (case,) = driftlab.analyze(["frame.csv"], [UNTRACKED], **named)[0].summary["cases"]
    assert (case["id"], case["metrics"]["accuracy"]) == ("e1", pytest.approx(2 / 3))


def test_deepevals_listed_calls_count_beside_its_spans_and_overlapping_spans_have_no_order():
    def case(amount, *names):
        spans = [{"name": n, "startTime": f"T{at}", "endTime": "T9"} for at, n in enumerate(names)]
        paid = [{"name": "pay", "inputParameters": {"amount": amount}}]
        return {
            "input": "Pay",
            "actualOutput": "Done.",
            "toolsCalled": paid,
            "trace": {"toolSpans": spans},
        }

    cases = [case(10, "a", "b"), case(10, "b", "a"), case(99, "a", "b")]
    first, second, third = read(write("a.json", {"testCases": cases}))["Pay"]
    assert first == second != third


def test_an_item_that_is_incomplete_is_a_truncated_reply():
    items = responses_body("The", cut=True)["output"]
    (group,) = read_logs([write("a.jsonl", {"prompt": "Q", "response": items})])
    assert group.trials[0].truncated


@pytest.mark.parametrize(
    "row",
    [
        {"response": "We pay the sum of ...[truncated]"},
        {"response": "We pay ... (litellm_truncated skipped 4120 chars) ... today."},
        {"response": "We pay [REDACTED] today."},
        {"response": "We write to <EMAIL_ADDRESS>."},
        {"response": "Paid.", "tool_calls": [{"name": "pay", "args": {"to": "DE8 [truncated]"}}]},
        {"id": "t", "name": "ask", "input": "Pay", "output": "Paid.", "observations": ["a", "b"]},
        {"run_type": "chain", "inputs": {"q": "Pay"}, "outputs": {"output": "Paid."}}
        | {"child_run_ids": ["a"]},
        {"run_type": "chain", "inputs": {"q": "Pay"}, "outputs": {"output": "Paid."}}
        | {"total_tokens": 120},
    ],
)
def test_a_log_that_is_known_to_lack_a_part_passes_no_gate_unless_that_is_allowed(row):
    log = write("log.jsonl", *({"prompt": "Pay"} | row | {"id": f"t{n}"} for n in range(20)))
    gate = [UNTRACKED, "gate.min_agreement=0.5"]
    (outcome,) = driftlab.analyze([log], gate)
    assert (outcome.verdict, outcome.summary["alerts"]) == ("inconclusive", ["partial_log"])
    assert driftlab.analyze([log], [*gate, "gate.allow_alerts=[partial_log]"])[0].verdict == "pass"


@pytest.mark.parametrize(
    "reply", ['{"card_masked_number": 1}', "It is 3.14 (truncated to 2 places)"]
)
def test_a_reply_that_only_speaks_of_masking_or_cutting_is_whole(reply):
    log = write("log.jsonl", *[{"prompt": "Pay", "response": reply}] * 2)
    (outcome,) = driftlab.analyze([log], [UNTRACKED])
    assert outcome.summary["alerts"] == []


def test_an_openinference_retrievers_documents_are_its_output_and_cached_tokens_are_read():
    def spans(trace, document):
        def span(id_, kind, more):
            attributes = {"openinference.span.kind": kind, "input.value": "Fee?"} | more
            parent = {"parent_id": "app"} if id_ != "app" else {}
            return {
                "trace_id": trace,
                "span_id": id_,
                "name": id_,
                "attributes": attributes,
            } | parent

        yield span("app", "CHAIN", {"output.value": "$5"})
        yield span("search", "RETRIEVER", {"retrieval.documents.0.document.content": document})

    log = write("a.jsonl", *spans("t1", "A"), *spans("t2", "B"))
    steps = driftlab.analyze([log], [UNTRACKED])[0].summary["steps"]
    assert {step["name"]: step["agreement"] for step in steps} == {"search": 0, "app": 1}
    counts = {"llm.token_count.prompt": 9, "llm.token_count.prompt_details.cache_read": 4}
    assert stated_usage(counts).cached_tokens == 4
