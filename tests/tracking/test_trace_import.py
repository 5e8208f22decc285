"""`analyze` on the traces that MLflow's own tracing records."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab.logs.reader import LogFields, read_logs
from driftlab.tracking import trace_search
from tests.logs.test_log_formats import BOTH, QUESTION, REFUND, outputs
from tests.support import ROOT, UNTRACKED

# In a process of its own, since autolog patches the SDK for good.
RECORD = """
import mlflow
from tests.logs.samples.write import QUESTION, REFUND, agent, model, refund

mlflow.openai.autolog()
with model() as server:
    mlflow.set_experiment("calls")
    for prompt in [QUESTION, REFUND] * 3:
        agent(prompt, server.url)

    @mlflow.trace
    def app(question):
        mlflow.update_current_trace(tags={"desk": question[:6]})
        return agent(question, server.url, mlflow.trace(refund, span_type="TOOL"))

    mlflow.set_experiment("app")
    for prompt in [QUESTION, REFUND] * 3:
        app(prompt)
traces = mlflow.search_traces(order_by=["timestamp_ms"])
traces.to_csv("traces.csv")
traces[["request", "response"]].to_csv("pairs.csv")
with open("traces.jsonl", "w") as file:
    file.writelines(f"{trace}\\n" for trace in traces["trace"])

mlflow.set_experiment("many")
for number in range(5):
    with mlflow.start_span("answer") as span:
        span.set_inputs({"question": "q"})
        span.set_outputs({"answer": "B" if number == 3 else "A", "request_id": number})
        span.set_status("ERROR" if number > 3 else "OK")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src")]),
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
    }
    subprocess.run([sys.executable, "-c", RECORD], cwd=folder, env=env, check=True)
    return folder


def test_traces_are_read_from_a_store_and_from_files(recorded, monkeypatch):
    monkeypatch.chdir(recorded)
    for name in ("traces.csv", "traces.jsonl"):
        (group,) = read_logs([name])
        assert (outputs(group), group.labels) == (BOTH, {"model": "m", "temperature": 0})
    assert outputs(*read_logs(["pairs.csv"]))[QUESTION] == BOTH[QUESTION]
    by_tag = read_logs(["traces.csv"], LogFields(case="tags.desk"), group_by=["desk"])
    assert [(g.labels["desk"], g.cases[0].prompt) for g in by_tag] == [
        ("Approv", QUESTION),
        ("Refund", REFUND),
    ]

    # The store and the file hold the same six traces. Autolog made one of each call.
    (both,) = driftlab.analyze(["mlflow:app", "traces.csv", "mlflow:calls"], [UNTRACKED])
    assert both.summary["trials"]["ok"] == 6 + 9 and len(both.summary["cases"]) == 2 + 4
    assert driftlab.verify([both.bundle])["ok"]

    (many,) = driftlab.analyze(["mlflow:many"], [UNTRACKED], response_field="response.answer")
    trials = many.summary["trials"]
    assert (trials["ok"], trials["failed"]) == (4, 1)
    assert many.summary["metrics"]["agreement"] == 0.5


def test_every_page_is_read(recorded, monkeypatch):
    monkeypatch.setattr(trace_search, "_PAGE_SIZE", 2)
    client = MlflowClient(f"sqlite:///{recorded}/mlflow.db")
    assert len(set(trace_search.traces_of(client, lambda: None, "calls"))) == 9
    with pytest.raises(driftlab.DriftlabError, match=r"no experiment named 'nope', only .*many"):
        trace_search.traces_of(client, lambda: None, "nope")


def test_no_store_is_made_to_read_from():
    with pytest.raises(driftlab.DriftlabError, match="no MLflow store"):
        driftlab.analyze(["mlflow:app"], [UNTRACKED])
    assert not Path("mlflow.db").exists()
