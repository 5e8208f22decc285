"""A real LangGraph pipeline, with drift planted in each step in turn."""

import json
import os
import subprocess
import sys

import pytest

import driftlab
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, trace

STEPS = ["planner", "retriever", "generator"]
# Autolog patches libraries for good, so the application gets a process of its own.
SCRIPT = """
import json, sys, driftlab, mlflow
from tests.standins.graph_app import build
mlflow.set_tracking_uri("sqlite:///app.db")
found = {}
for step in ("none", "planner", "retriever", "generator"):
    mlflow.set_experiment(step)
    outcome = driftlab.measure(
        build(sys.argv[1], step), ["fees", "limits"], repeats=6, order="grouped",
        concurrency=6 if step == "none" else 1, tracking={"enabled": False},
    )
    found[step] = str(outcome.bundle)
mlflow.flush_trace_async_logging()
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("graph")


@pytest.fixture(scope="module")
def runs(folder):
    with ChatServer(lambda request: f"So: {request.prompt}") as server:
        output = subprocess.check_output(
            [sys.executable, "-c", SCRIPT, server.url],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
    return {step: folder / path for step, path in json.loads(output.splitlines()[-1]).items()}


def summary_of(bundle):
    assert driftlab.verify([bundle])["ok"]
    return json.loads((bundle / "summary.json").read_text())


def by_name(summary):
    return {step["name"]: step for step in summary["steps"]}


@pytest.mark.parametrize("source", STEPS)
def test_the_planted_step_differs_first_and_the_later_ones_only_pass_it_on(runs, source):
    steps = by_name(summary_of(runs[source]))
    assert {name for name, step in steps.items() if step["first_to_differ"]} == {source}
    assert steps[source]["first_to_differ"] == 1
    assert steps[source]["agreement_given_input"] == pytest.approx(0.4)
    for name in STEPS:
        is_before = STEPS.index(name) < STEPS.index(source)
        assert steps[name]["agreement"] == pytest.approx(1 if is_before else 0.4)
        assert name == source or steps[name]["agreement_given_input"] == 1
    page = (runs[source] / "report.html").read_text()
    assert f"The step {source} differs first in 100% of differing pairs" in page


def test_concurrent_trials_keep_their_own_spans_and_vendors_ids_are_no_drift(runs):
    assert {step["agreement"] for step in summary_of(runs["none"])["steps"]} == {1}
    lines = trace(runs["none"])
    assert max(line["in_flight"] for line in lines) > 1
    assert len({len(line["spans"]) for line in lines}) == 1
    for line in lines:
        other = "limits" if "fees" in line["response"] else "fees"
        assert other not in json.dumps(line["spans"])


def test_the_inner_calls_tokens_and_cost_are_added_up(runs):
    metrics = summary_of(runs["none"])["metrics"]
    assert metrics["input_tokens"] == 12 * 2 * 10
    price = (0.15 * metrics["input_tokens"] + 0.6 * metrics["output_tokens"]) / 1e6
    assert metrics["cost_usd"] == pytest.approx(price)


def test_the_same_traces_read_from_mlflow_name_the_same_source(runs, folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/app.db")
    (outcome,) = driftlab.analyze(["mlflow:retriever"], ["tracking.enabled=false"])
    live, imported = by_name(summary_of(runs["retriever"])), by_name(summary_of(outcome.bundle))
    assert [imported[name] for name in STEPS] == [live[name] for name in STEPS]
