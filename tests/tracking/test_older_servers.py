"""Servers that are older than our MLflow, and file stores."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import driftlab
from driftlab.core.errors import TrackingError
from driftlab.tracking.messages import Entry, RunRef
from driftlab.tracking.store import Store
from tests.standins.chat_server import ChatServer
from tests.standins.mlflow_server import older_python, real_mlflow
from tests.support import cases_file, in_turn, run_on

# What the user's own MLflow makes of our run.
READ_BACK = """
import json, sys, mlflow
client = mlflow.MlflowClient()
run = client.get_run(sys.argv[1])
traces = client.search_traces([run.info.experiment_id])
print(json.dumps({
    "status": run.info.status,
    "values": [run.data.params["model"], run.data.metrics["accuracy"]],
    "artifacts": [file.path for file in client.list_artifacts(run.info.run_id, "bundle")],
    "datasets": [found.dataset.name for found in run.inputs.dataset_inputs],
    "tags": run.data.tags,
    "spans": [len(trace.data.spans) for trace in traces],
}))
"""


def log_and_read_back(python):
    cases = cases_file([{"prompt": "Total?", "expected": "5"}])
    with ChatServer(in_turn("5", "6")) as server:
        outcome = run_on(server, "tracking.enabled=true", cases, "repeats=2")
    command = [python, "-c", READ_BACK, outcome.mlflow_run_id]
    seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    assert (seen["status"], seen["values"]) == ("FINISHED", ["m", 0.5])
    assert sorted(seen["artifacts"]) == sorted(f"bundle/{f.name}" for f in outcome.bundle.iterdir())
    assert seen["datasets"] == ["cases.jsonl"]
    seen["not_logged"] = [tag for tag in seen["tags"] if tag.startswith("not_logged.")]
    return outcome, seen


@pytest.fixture(scope="module", params=["2.22", "3.1"])
def older(request, tmp_path_factory):
    """An older server's address, and the interpreter that runs it."""
    python = older_python(request.param)
    with real_mlflow(tmp_path_factory.mktemp("server"), python=python) as (url, _):
        yield url, python


@pytest.mark.server
def test_an_older_server_gets_all_but_feedback(older, monkeypatch):
    url, python = older
    monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
    outcome, seen = log_and_read_back(python)
    store = Store(url, lambda: None)

    assert (seen["spans"], seen["not_logged"]) == ([3, 3], ["not_logged.feedback"])
    assert driftlab.verify(
        store.ask("bundles:fetch", outcome.mlflow_run_id, Path("fetched"), False)
    )["ok"]
    assert re.match(r"/#/experiments/\d+\?", store.runs_page(None))


@pytest.mark.server
def test_databricks_needs_a_path_as_the_experiments_name(older, monkeypatch, store_at):
    """MLflow's client for Databricks is real here. A plain server stands in for the workspace."""
    url, _ = older
    monkeypatch.setenv("DATABRICKS_HOST", url)
    monkeypatch.setenv("DATABRICKS_TOKEN", "made-up")
    monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
    store, ref = Store("databricks", lambda: None), RunRef("run_1", "job", "run", "drift")
    with pytest.raises(TrackingError, match="/Users/YOU/drift"):
        store.log(ref, Entry("FINISHED"))
    logged = store.log(replace(ref, experiment="/Users/me/drift"), Entry("FINISHED"))
    assert store_at(url).client.get_run(logged.run_id).info.status == "FINISHED"


def test_a_file_store_in_the_launch_folder_is_used_and_stays_readable():
    python = older_python("2.22")
    Path("mlruns/0").mkdir(parents=True)
    Path("mlruns/0/meta.yaml").write_text(
        "{experiment_id: '0', name: Default, lifecycle_stage: active, artifact_location: mlruns/0}"
    )
    _, seen = log_and_read_back(python)

    assert (seen["spans"], seen["not_logged"]) == ([], ["not_logged.traces"])
    assert "traces" not in seen["tags"] and not Path("mlflow.db").exists()
