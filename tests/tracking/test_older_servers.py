"""Servers that are older than our MLflow, and file stores."""

import json
import subprocess
from pathlib import Path

import pytest

import driftlab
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
    seen["not_logged"] = [tag for tag in seen["tags"] if tag.startswith("not_logged.")]
    return outcome, seen


@pytest.mark.server
@pytest.mark.parametrize("version", ["2.22", "3.1"])
def test_an_older_server_gets_all_but_feedback(version, tmp_path, monkeypatch):
    python = older_python(version)
    with real_mlflow(tmp_path, python=python) as (url, _):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        outcome, seen = log_and_read_back(python)
        assert driftlab.verify([outcome.mlflow_run_id])["ok"]
    assert (seen["spans"], seen["not_logged"]) == ([3, 3], ["not_logged.feedback"])


def test_a_file_store_in_the_launch_folder_is_used_and_stays_readable():
    python = older_python("2.22")
    Path("mlruns/0").mkdir(parents=True)
    Path("mlruns/0/meta.yaml").write_text(
        "{experiment_id: '0', name: Default, lifecycle_stage: active, artifact_location: mlruns/0}"
    )
    _, seen = log_and_read_back(python)

    assert (seen["spans"], seen["not_logged"]) == ([], ["not_logged.traces"])
    assert "traces" not in seen["tags"] and not Path("mlflow.db").exists()
