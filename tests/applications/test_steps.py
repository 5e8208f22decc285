"""Which step drifts: the counting, spans of other threads and interpreters, and imported traces."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import driftlab
from driftlab.core.records import AppSpan
from driftlab.protocols.app_spans import read_spans
from driftlab.stats.counting.app_steps import MOST_STEPS, count_steps
from tests.applications.support import run_in_worker
from tests.support import (
    NEEDS_MLFLOW_TRACES,
    UNTRACKED,
    case_result,
    cases_file,
    run_from,
    run_of,
    trace,
)


def steps_of(*trials):
    """The table for one case. Each trial is a list of (name, input, output)."""
    made = run_of({"c": ["reply"] * len(trials)}).cases[0].trials
    traced = [
        replace(trial, steps=(replace(trial.exchange, spans=spans_of(spans)),))
        for trial, spans in zip(made, trials, strict=True)
    ]
    return {step["name"]: step for step in count_steps(run_from([case_result("c", traced)]))}


def spans_of(spans):
    return tuple(AppSpan((name,), given, output) for name, given, output in spans)


def numbers(step):
    return step["agreement"], step["agreement_given_input"], step["first_to_differ"]


def test_each_differing_pair_goes_to_its_first_step_that_differs():
    steps = steps_of(
        [("plan", "q", "a"), ("write", "a", "x")],
        [("plan", "q", "a"), ("write", "a", "y")],
        [("plan", "q", "b"), ("write", "b", "y")],
    )
    assert numbers(steps["plan"]) == pytest.approx((1 / 3, 1 / 3, 2 / 3))
    assert numbers(steps["write"]) == pytest.approx((1 / 3, 0, 1 / 3))


def test_a_step_that_never_gets_one_input_twice_is_not_called_steady():
    steps = steps_of(*([("plan", "q", plan), ("write", plan, plan)] for plan in "abc"))
    assert numbers(steps["write"]) == (0, None, 0)


def test_a_step_that_only_some_trials_take_differs():
    steps = steps_of([("plan", "q", "a"), ("check", "a", "ok")], [("plan", "q", "a")])
    assert numbers(steps["check"]) == (0, None, 1)


def test_a_later_round_of_a_loop_counts_against_its_step():
    steps = steps_of(*([("ask", "q", "a"), ("ask", "a", last)] for last in "xy"))
    assert numbers(steps["ask"]) == (0, 0, 1)


def test_names_that_are_data_give_a_table_of_limited_size():
    trial = [(f"order {number}", "q", "a") for number in range(3 * MOST_STEPS)]
    assert len(steps_of(trial, trial)) == MOST_STEPS


TRACED_APP = """
    import itertools, time
    from concurrent.futures import ThreadPoolExecutor
    import mlflow

    mlflow.set_tracking_uri("sqlite:///app.db")
    turns = itertools.count()

    @mlflow.trace
    def search(query):
        time.sleep(0.01)
        return f"{query} {next(turns)}" if query == "drifting" else query

    @mlflow.trace
    def write(found):
        return found.upper()

    @mlflow.trace
    def answer(prompt, trial_id):
        return write(search(prompt))
"""


@NEEDS_MLFLOW_TRACES
def test_a_traced_function_in_its_own_interpreter_keeps_each_trials_spans_apart():
    cases = cases_file([{"id": name, "prompt": name} for name in ("steady", "drifting")])
    outcome = run_in_worker(TRACED_APP, cases, "repeats=8", "concurrency=8")
    for line in trace(outcome.bundle):
        assert [span["path"][-1] for span in line["spans"]] == ["search", "write", "answer"]
        assert line["spans"][1]["output"] == line["response"]
    steps = {step["name"]: step for step in outcome.summary["steps"]}
    assert numbers(steps["search"]) == (0.5, 0.5, 1)
    assert numbers(steps["write"]) == (0.5, 1, 0)
    assert steps["answer"]["agreement_given_input"] == 0.5  # the trial's id is no other input

    driftlab.report([outcome.bundle], "review")
    assert "answer > search" in Path("review/steps.csv").read_text()
    summary = json.loads((outcome.bundle / "summary.json").read_text())
    summary["steps"][0]["first_to_differ"] = 0
    (outcome.bundle / "summary.json").write_text(json.dumps(summary))
    assert "steps[0]" in str(driftlab.verify([outcome.bundle]))


def test_opentelemetry_spans_from_a_file_give_the_same_table():
    def span(trial, place, name, given, output):
        attributes = {"openinference.span.kind": "CHAIN", "input.value": given}
        return {
            "name": name,
            "context": {"trace_id": f"t{trial}", "span_id": f"{trial}-{name}"},
            "parent_id": None if name == "app" else f"{trial}-app",
            "start_time": f"2026-01-01T00:0{trial}:0{0 if name == 'app' else place}Z",
            "end_time": f"2026-01-01T00:0{trial}:0{place}.5Z",
            "attributes": attributes | {"output.value": output},
        }

    spans = [
        span(trial, place, *step)
        for trial, plan in enumerate("aab")
        for place, step in enumerate(
            [("plan", "q", plan), ("write", plan, plan), ("app", "q", plan)]
        )
    ]
    Path("spans.jsonl").write_text("".join(json.dumps(each) + "\n" for each in spans))
    (outcome,) = driftlab.analyze(["spans.jsonl"], [UNTRACKED])
    plan, write, _ = outcome.summary["steps"]
    assert numbers(plan) == pytest.approx((1 / 3, 1 / 3, 1))
    assert numbers(write) == pytest.approx((1 / 3, 1, 0))
    assert driftlab.verify([outcome.bundle])["ok"]


def test_credentials_and_addresses_are_left_out_of_spans(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "search-0123456789")
    given = {"headers": {"Authorization": "Bearer abc"}, "note": "with search-0123456789"}
    attributes = {
        "mlflow.spanInputs": json.dumps(given),
        "mlflow.spanOutputs": json.dumps(repr(object())),
    }
    (span,) = read_spans([{"name": "search", "attributes": attributes}], None)
    assert span.input.count("[REDACTED]") == 2 and span.output == "<object object>"


def test_the_ids_in_the_private_state_of_pydantic_ais_result_are_no_drift():
    def output(run_id):
        result = {"output": "Yes", "_new_message_index": 0, "_state": {"run_id": run_id}}
        span = {"name": "Agent.run", "attributes": {"mlflow.spanOutputs": json.dumps(result)}}
        return read_spans([span], None)[0].output

    assert output("a") == output("b") == '{"output": "Yes"}'
