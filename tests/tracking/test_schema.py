"""No command changes the schema of a store that exists."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy

import driftlab
from driftlab.core.errors import TrackingError
from tests.standins.chat_server import ChatServer
from tests.standins.mlflow_server import older_python, real_postgres
from tests.support import bundles, cli, endpoint, free_port, run_with

RUN_ID = "a" * 32


def make_store(uri, folder=None):
    script = f"import mlflow; mlflow.MlflowClient({uri!r}).create_experiment('theirs')"
    subprocess.run([older_python("3.1"), "-c", script], check=True, cwd=folder)


@pytest.fixture(scope="module")
def older_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("older")
    make_store("sqlite:///mlflow.db", folder)
    return folder / "mlflow.db"


@pytest.fixture
def older_store(older_file):
    """In the launch folder. The test fails if it changes by a byte."""
    shutil.copy(older_file, "mlflow.db")
    yield
    assert Path("mlflow.db").read_bytes() == older_file.read_bytes()


def test_a_run_leaves_an_older_store_alone_and_says_what_to_run(older_file, store):
    shutil.copy(older_file, "mlflow.db")
    with ChatServer() as server:
        done = cli("run", *endpoint(server), "task.prompt=Hi", "repeats=2")

    assert done.returncode == 0 and driftlab.verify(bundles())["ok"]
    assert Path("mlflow.db").read_bytes() == older_file.read_bytes()
    assert "driftlab sync runs/run_" in done.stderr

    subprocess.run(re.search("`([^`]* db upgrade .*?)`", done.stderr)[1], shell=True, check=True)
    driftlab.sync(bundles())
    assert [run.info.status for run in store.runs()] == ["FINISHED"]


def test_the_ui_is_not_served_from_an_older_store(older_store):
    done = cli("ui", "--no-browser", "--port", free_port())
    assert done.returncode == 2 and "mlflow db upgrade" in done.stderr


def test_no_run_is_fetched_from_an_older_store_however_it_is_addressed(older_store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite+pysqlite:///mlflow.db?timeout=5")
    with pytest.raises(TrackingError, match="mlflow db upgrade"):
        driftlab.verify([RUN_ID])


def test_a_newer_store_asks_for_a_newer_mlflow():
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.executescript("CREATE TABLE alembic_version AS SELECT 'unknown' AS version_num")
    before = Path("mlflow.db").read_bytes()
    with pytest.raises(TrackingError, match=r"a newer MLflow.*pip install --upgrade mlflow"):
        driftlab.verify([RUN_ID])
    assert Path("mlflow.db").read_bytes() == before


@pytest.mark.server
def test_sync_leaves_an_older_postgresql_store_alone(tmp_path, monkeypatch):
    def schema():
        with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect() as database:
            revision = database.scalar(sqlalchemy.text("SELECT * FROM alembic_version"))
            return revision, sorted(sqlalchemy.inspect(database).get_table_names())

    bundle = run_with(lambda request: "A").bundle
    with real_postgres(tmp_path / "pg") as uri:
        make_store(uri)
        before = schema()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        with pytest.raises(TrackingError, match="mlflow db upgrade") as refusal:
            driftlab.sync([bundle])
        assert schema() == before
    assert "hunter2" not in str(refusal.value)
