"""What reaches a real MLflow store."""

import json
import signal
import socket
import subprocess
import threading
from collections import Counter
from datetime import datetime

import pytest

import driftlab
from driftlab.reports.results.summary import summarize
from driftlab.tracking.traces import run_traces
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.mlflow_server import real_mlflow
from tests.standins.planted import Planted
from tests.support import (
    COMMAND,
    NEEDS_MLFLOW_TRACES,
    bundles,
    cases_file,
    cli,
    endpoint,
    free_port,
    in_turn,
    run_of,
    run_on,
    trace,
    wait_until,
)

TRACKED = "tracking.enabled=true"


@NEEDS_MLFLOW_TRACES
def test_a_run_logs_params_hashes_metrics_tables_traces_and_its_bundle(store):
    with ChatServer(in_turn("It was $5 [x].", *["It was \ud800 $6 [x]."] * 4)) as server:
        outcome = run_on(server, TRACKED, "task=rag", "task.limit=1", "provider.model=org/m:7b@1?")
    (run,) = store.runs()
    params, first = run.data.params, trace(outcome.bundle)[0]

    assert (run.info.run_id, run.info.status) == (outcome.mlflow_run_id, "FINISHED")
    assert run.info.run_name == "rag · T=0 · c=1 · openai · m:7b@1?"
    assert (params["model"], params["top_p"]) == ("org/m:7b@1?", "provider default")
    assert params["request_hash"] == first["request_hash"]
    assert params["corpus_hash"].startswith("sha256:") and params["dataset_hash"].startswith(
        "sha256:"
    )
    known = {name: value for name, value in outcome.summary["metrics"].items() if value is not None}
    assert known.items() <= run.data.metrics.items()
    assert run.data.tags["verdict"] == "drift"

    table = json.loads(store.artifact(run, "trials.json").read_text())
    assert [row[table["columns"].index("response_hash")] for row in table["data"]] == [
        line["response_hash"] for line in trace(outcome.bundle)
    ]
    traces = {found.info.tags["variant"]: found for found in store.traces(run)}
    spans = {span.name: span for span in traces["B"].data.spans}
    assert len(traces) == 2 and spans.keys() >= {"retrieval", "generation", "validation"}
    generation = spans["generation"]
    assert generation.start_time_ns / 1e9 == pytest.approx(
        datetime.fromisoformat(first["timestamp"]).timestamp(), abs=1e-3
    )
    assert (generation.end_time_ns - generation.start_time_ns) / 1e6 == pytest.approx(
        first["execution_time_ms"], abs=1e-3
    )
    own_times = sum(
        spans[name].end_time_ns - spans[name].start_time_ns
        for name in ("retrieval", "generation", "validation")
    )
    assert traces["B"].info.execution_duration == pytest.approx(own_times / 1e6, abs=2)
    assert generation.attributes["tokens"]["input_tokens"] == 10
    assert driftlab.verify([run.info.run_id, "mlruns"])["ok"]


def test_wrong_figures_get_their_traces_before_any_rewording():
    def replies(wrong):
        reworded = [f"In {'my ' * n}view it was $5." for n in range(6) for _ in range(2)]
        return [*reworded, *(f"It was ${6 + n}." for n in range(wrong))]

    run = run_of({f"c{i:02}": replies(wrong) for i, wrong in enumerate([0] * 9 + [1, 1, 1, 7])})
    traces = run_traces(run, summarize(run), 20)
    assert len(traces) == 20
    assert sum("$5" not in found.root.outputs["response"] for found in traces) == 10


def test_a_sweep_fills_the_opened_run_and_survives_a_failing_job(store):
    opened = store.client.create_run("0").info.run_id

    def respond(request):
        unknown = (request.json["model"], request.json["seed"]) == ("b", 1)
        return error(404, "no such model", code="model_not_found") if unknown else "A"

    with ChatServer(respond) as server:
        arguments = [
            *endpoint(server, "a,b"),
            "seed=1,2",
            cases_file(1),
            "repeats=2",
            "hydra.job.chdir=true",
        ]
        done = cli("run", "-m", *arguments, env={"MLFLOW_RUN_ID": opened})
    (parent,), children = store.runs("sweep"), store.runs("run")

    assert done.returncode == 2, done.stderr
    assert parent.info.run_id == opened
    assert {child.data.tags["mlflow.parentRunId"] for child in children} == {opened}
    assert Counter(child.info.status for child in children) == {"FINISHED": 3, "FAILED": 1}
    assert len({child.info.run_name for child in children}) == 4
    assert len(json.loads(store.artifact(parent, "jobs.json").read_text())["data"]) == 4


def test_eight_processes_share_one_new_store(store):
    with ChatServer() as server:
        command = [*COMMAND, "run", *endpoint(server), "task.prompt=Hi", "repeats=2"]
        processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(8)]
        assert [process.wait() for process in processes] == [0] * 8
    runs = store.runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * 8
    assert len({run.info.experiment_id for run in runs}) == 1


def test_long_prompts_that_differ_at_the_end_stay_distinguishable(store):
    long = "word " * 1400
    with ChatServer() as server:
        driftlab.run(
            [*endpoint(server), f"task.prompt='{long}A','{long}B'", "repeats=2"], sweep=True
        )
    first, second = store.runs("run")
    assert first.data.params["task.prompt"] != second.data.params["task.prompt"]
    assert f"{long}B" in store.artifact(second, "bundle/cases.jsonl").read_text()


@NEEDS_MLFLOW_TRACES
def test_with_the_server_down_trials_are_kept_and_sync_logs_them_once(store):
    down = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
    with ChatServer() as server:
        done = cli("run", "-m", *endpoint(server), "task.prompt=Hi", "seed=1,2", env=down)
    assert done.returncode == 0
    command = next(line for line in done.stderr.splitlines() if "driftlab sync" in line)
    arguments = command.partition("driftlab ")[2].split()

    assert cli(*arguments, env=down).returncode == 2
    assert [cli(*arguments).returncode for _ in range(2)] == [0, 0]
    (parent,), children = store.runs("sweep"), store.runs("run")
    assert [child.data.tags["mlflow.parentRunId"] for child in children] == [parent.info.run_id] * 2
    assert {run.info.status for run in store.runs()} == {"FINISHED"}
    assert len(store.traces(children[0])) == 1
    assert len(store.client.get_metric_history(children[0].info.run_id, "agreement")) == 1


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent, ChatServer() as server:
        env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        done = cli("run", *endpoint(server), "task.prompt=Hi", env=env)
    assert done.returncode == 0 and "driftlab sync" in done.stderr


@NEEDS_MLFLOW_TRACES
def test_a_server_that_dies_mid_run_costs_no_trial(tmp_path, store_at):
    with real_mlflow(tmp_path) as (url, mlflow), ChatServer() as server:
        env, remote = {"MLFLOW_TRACKING_URI": url}, store_at(url)
        assert "Not logged" not in cli("run", *endpoint(server), "task.prompt=Hi", env=env).stderr
        (logged,) = remote.runs()
        assert len(remote.traces(logged)[0].data.spans) == 3
        assert cli("verify", logged.info.run_id, env=env).returncode == 0

        def respond(request):
            if mlflow.poll() is None:
                wait_until(lambda: len(remote.runs()) == 2, "the run to open")
                mlflow.terminate()
                mlflow.wait()
            return "A"

        server.respond = respond
        done = cli("run", *endpoint(server), "task.prompt=Hi", env=env)
    assert done.returncode == 0 and "driftlab sync" in done.stderr
    assert len(trace(bundles()[1])) == 16


def test_a_killed_run_is_marked_so_and_resumes_into_the_same_mlflow_run(store):
    store.runs()  # creates the store, so that polling it cannot race with that
    released = threading.Event()

    def respond(request):
        return (
            "A"
            if request.number < 3 or released.is_set()
            else Response(completion("A"), delay_s=300)
        )

    with ChatServer(respond) as server:
        with subprocess.Popen([*COMMAND, "run", *endpoint(server), "task.prompt=Hi"]) as process:
            wait_until(
                lambda: (
                    len(server.requests) > 3
                    and any("driftlab.writer" in r.data.tags for r in store.runs())
                ),
                "the run",
            )
            process.send_signal(signal.SIGKILL)
        wait_until(lambda: store.runs()[0].info.status == "KILLED", "the run to be marked")
        released.set()
        assert cli("resume", store.runs()[0].info.run_id).returncode == 0
    (run,) = store.runs()
    assert (run.info.status, run.data.metrics["trials_ok"]) == ("FINISHED", 16)


def test_baselines_comparisons_and_imports_are_logged_with_their_verdicts(store):
    with ChatServer(lambda request: str(request.json["seed"])) as server:
        first = run_on(server, TRACKED, "tracking.experiment=switch")
        changed = ["seed=1", f"baseline={first.mlflow_run_id}"]
        second = run_on(server, TRACKED, "tracking.experiment=switch", *changed)
    ids = [first.mlflow_run_id, second.mlflow_run_id]
    assert driftlab.compare(ids)["verdict"] == "changed"
    driftlab.analyze([first.bundle / "trace.jsonl"])
    _, checked, imported = store.runs("run")
    (comparison,) = store.runs("comparison")

    assert (checked.data.tags["verdict"], checked.data.metrics["changed"]) == ("changed", 1)
    assert (comparison.data.tags["verdict"], comparison.data.tags["linked_runs"]) == (
        "changed",
        ",".join(ids),
    )
    assert (
        comparison.info.experiment_id == checked.info.experiment_id != imported.info.experiment_id
    )
    for run in (checked, comparison):
        assert "42 to 1" in run.data.tags["mlflow.note.content"]
    assert imported.data.tags["imported"] == "true"


def test_a_diagnosis_is_one_parent_that_holds_the_findings(store):
    with ChatServer(Planted(["backend"]).respond) as server:
        result = driftlab.diagnose([*endpoint(server), cases_file(2), "diagnose.budget=100"])
    (parent,), children = store.runs("diagnosis"), store.runs("run")
    assert parent.data.tags["causes"] == "backend"
    assert [c.data.tags["mlflow.parentRunId"] for c in children] == [parent.info.run_id] * len(
        result["experiments"]
    )
    assert json.loads(store.artifact(parent, "diagnosis.json").read_text())["findings"]


def test_a_large_run_is_scored_without_mlflows_process_and_still_logged(store, monkeypatch):
    monkeypatch.setattr("driftlab.workflows.run.execute._LARGE_RUN", 1)
    with ChatServer() as server:
        (outcome,) = driftlab.run([*endpoint(server), "task.prompt=Hi", "repeats=3"])
    (run,) = store.runs()
    assert (run.info.run_id, run.info.status) == (outcome.mlflow_run_id, "FINISHED")
    assert run.data.metrics["agreement"] == outcome.summary["metrics"]["agreement"] == 1
