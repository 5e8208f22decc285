"""Where and when a run lands, and what happens if the store refuses a part of it.

These call the MLflow process's `Store` directly, which spares each an import of MLflow.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import mlflow
import pytest
from mlflow.exceptions import MlflowException

import driftlab
from driftlab.bundle.layout import new_id
from driftlab.core.errors import TrackingError
from driftlab.tracking.entries import run_entry
from driftlab.tracking.environment import tracking_uri
from driftlab.tracking.messages import Entry, RunRef
from driftlab.tracking.schema import prepare_database
from driftlab.tracking.store import Store
from driftlab.workflows.stored.sealed import load_sealed
from tests.support import ROOT, cases_file, in_turn, lines, run_with

DONE = Entry("FINISHED")


@pytest.fixture(scope="module")
def empty_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "mlflow.db"
    prepare_database(f"sqlite:///{path}")
    return path


@pytest.fixture(autouse=True)
def _empty_store(empty_file):
    shutil.copy(empty_file, "mlflow.db")


def log(ref, entry=DONE):
    """As a command of its own would."""
    return Store(tracking_uri(), lambda: None).log(ref, entry)


def new_ref(experiment=None, kind="run", **fields):
    return RunRef(new_id(kind), "name", kind, experiment, **fields)


def job(*replies, expected="5", model="m"):
    cases = cases_file([{"prompt": "Total?", "expected": expected}])
    bundle = run_with(in_turn(*replies), cases, "repeats=4", f"provider.model={model}").bundle
    run, summary = load_sealed(bundle)
    return RunRef(run.info.id, "job", "run", None, is_new=False), run_entry(bundle, run, summary)


def execute(script):
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.executescript(script)


def test_a_trace_has_its_checks_as_feedback_and_its_expected_answer(store):
    log(*job("5", "6"))
    (run,) = store.runs()
    assert {
        trace.info.response_preview: {a.name: a.value for a in trace.info.assessments}
        for trace in store.traces(run)
    } == {"5": {"correct": True, "expected": "5"}, "6": {"correct": False, "expected": "5"}}
    assert not [tag for tag in run.data.tags if tag.startswith("not_logged")]


def test_the_cases_are_the_runs_dataset(store):
    for expected in ("5", "5", "6"):
        log(*job("5", expected=expected))
    first, same, other = (run.inputs.dataset_inputs[0].dataset for run in store.runs())

    assert (first.name, json.loads(first.profile)) == ("cases.jsonl", {"num_rows": 1})
    assert f"sha256:{first.digest}" in store.runs()[0].data.params["dataset_hash"]
    assert first == same and first.digest != other.digest
    assert lines(mlflow.data.get_source(other).load())[0]["expected"] == "6"


def test_a_sweep_that_is_synced_later_is_dated_when_it_ran(store):
    folders = sorted((ROOT / "tests/bundle/golden/format1").glob("sweep-*"))
    driftlab.sync(folders)
    (parent,), children = store.runs("sweep"), store.runs("run")

    def recorded(folder, file, field):
        moment = datetime.fromisoformat(json.loads((folder / file).read_text())[field])
        return pytest.approx(moment.timestamp() * 1000, abs=50)

    assert [(child.info.start_time, child.info.end_time) for child in children] == [
        (recorded(folder, "run.json", "created"), recorded(folder, "manifest.json", "sealed"))
        for folder in folders
    ]
    assert parent.info.start_time <= children[0].info.start_time
    assert parent.info.end_time == children[-1].info.end_time


def test_mlflow_counts_and_prices_no_tokens_from_a_sample_of_the_calls(store):
    log(*job("5", model="gpt-4o"))
    (run,) = store.runs()
    (trace,) = store.traces(run)
    assert (trace.info.token_usage, trace.info.cost) == (None, None)
    assert run.data.metrics["input_tokens"] == 4 * 10


def test_refused_traces_are_tagged_and_a_later_sync_adds_them_once(store):
    execute("""
        CREATE TRIGGER no BEFORE INSERT ON trace_info WHEN EXISTS (SELECT * FROM trace_info)
        BEGIN SELECT json('the second trace fails'); END
    """)
    ref, entry = job("5", "6")
    log(ref, entry)
    (run,) = store.runs()
    assert run.info.status == "FINISHED" and run.data.tags["traces"] == "not all logged"
    assert "malformed JSON" in run.data.tags["not_logged.traces"]

    execute("DROP TRIGGER no")
    log(ref, entry)
    first = {trace.info.trace_id for trace in store.traces(run)}
    log(ref, entry)
    (run,) = store.runs()
    assert len(first) == 2 and {trace.info.trace_id for trace in store.traces(run)} == first
    assert run.data.tags["traces"] == "2 of 2 distinct replies"
    assert "not_logged.traces" not in run.data.tags


def test_a_run_whose_artifacts_are_refused_ends_and_is_not_left_out_of_its_sweep(store):
    Path("file").touch()
    store.client.create_experiment("x", artifact_location=str(Path("file/x").absolute()))
    ref, entry = job("5")
    parent = new_ref("x", "sweep")
    with pytest.raises(OSError):
        log(replace(ref, parent=parent), entry)
    (run,) = store.runs("run")

    assert run.info.status == "FINISHED" and "not_logged.artifacts" in run.data.tags
    with pytest.raises(TrackingError, match="has no finished bundle"):
        Store(tracking_uri(), lambda: None).ask(
            "bundles:fetch", log(parent).run_id, Path("fetched"), False
        )


def test_a_run_is_found_among_thousands_of_experiments(store):
    ref = new_ref("oldest")
    logged = log(ref)
    execute("""
        WITH RECURSIVE n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < 2100)
        INSERT INTO experiments (experiment_id, name, lifecycle_stage, creation_time)
        SELECT i, 'e' || i, 'active', 9000000000000 + i FROM n
    """)
    assert Store(tracking_uri(), lambda: None).runs_page(None).startswith("/#/experiments/1/")
    assert log(replace(ref, experiment="other", is_new=False)) == logged


def test_the_setting_then_the_environment_then_the_default_names_the_experiment(store, monkeypatch):
    def landed(ref):
        return store.client.get_experiment(log(ref).experiment_id).name

    assert landed(new_ref()) == "driftlab"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", store.client.create_experiment("by id"))
    assert landed(new_ref()) == "by id"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "by name")
    assert landed(new_ref()) == "by name"
    assert landed(new_ref("driftlab")) == "driftlab"
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "99")
    with pytest.raises(MlflowException, match="99"):
        landed(new_ref())


def test_the_run_that_mlflow_opened_is_filled_once_and_later_runs_go_beside_it(store):
    opened = store.client.create_run(store.client.create_experiment("x")).info
    first, second = (new_ref(mlflow_run_id=opened.run_id) for _ in range(2))
    logged = [log(ref, Entry("FINISHED", {"id": ref.id})) for ref in (first, second, first)]

    assert [found.run_id == opened.run_id for found in logged] == [True, False, True]
    assert {found.experiment_id for found in logged} == {opened.experiment_id}
    assert [run.data.params["id"] for run in store.runs()] == [first.id, second.id]


def test_an_mlflow_that_cannot_import_its_sqlalchemy_is_told_the_fix(monkeypatch):
    def as_in_mlflow_3_1():
        from sqlalchemy.pool import RemovedPool  # noqa: F401

    monkeypatch.setattr("driftlab.tracking.schema.schema_revisions", as_in_mlflow_3_1)
    with pytest.raises(TrackingError, match=r"cannot use SQLAlchemy .* 'sqlalchemy<2\.1'"):
        prepare_database("sqlite:///new.db")
