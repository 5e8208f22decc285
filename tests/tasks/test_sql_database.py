import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.tasks import sql_database
from driftlab.tasks.sql_engine import Limits, QueryError
from tests.support import cases_file, run_with

QUERY = "SELECT COUNT(*) FROM loans"
PATH = Path("large.db")


def write(script):
    with closing(sqlite3.connect(PATH)) as connection:
        connection.executescript(script)


@pytest.fixture(autouse=True)
def _large_database(_isolated, monkeypatch):
    monkeypatch.setattr(sql_database, "MAX_IN_MEMORY_BYTES", 0)
    write("CREATE TABLE loans (id); INSERT INTO loans VALUES (1)")


@pytest.mark.parametrize(
    "change",
    [lambda: write("INSERT INTO loans VALUES (2)"), lambda: write("DROP TABLE loans"), PATH.unlink],
    ids=["insert", "drop", "delete"],
)
def test_a_run_whose_database_changes_stops_unsealed(change):
    def respond(request):
        if request.number == 2:
            change()
        return QUERY

    cases = cases_file([{"prompt": "How many?", "expected": QUERY}])
    outcome = run_with(respond, "task=sql", f"task.database={PATH}", cases)
    assert (outcome.verdict, outcome.exit_code, outcome.summary) == ("error", 2, None)
    assert "changed during the run" in outcome.error
    assert not (outcome.bundle / "summary.json").exists()


def test_a_writer_s_lock_is_not_the_query_s_fault():
    database = sql_database.open_database(PATH, Limits(0.3, 10, 64))
    with closing(sqlite3.connect(PATH, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(DriftlabError, match="locked by a writer"):
            database.run(QUERY)


def test_a_wrong_query_on_an_untouched_database_is_the_query_s_fault():
    with pytest.raises(QueryError, match="no such table"):
        sql_database.open_database(PATH, Limits(10, 10, 64)).run("SELECT * FROM leases")


def test_a_database_locked_from_the_start_is_named_as_locked(monkeypatch):
    monkeypatch.setattr(sql_database, "MAX_IN_MEMORY_BYTES", 2**20)
    monkeypatch.setattr(sql_database, "_LOCK_WAIT_S", 0)
    # Another process, since closing any handle on a file drops the locks of one's own.
    script = f"import sqlite3; c = sqlite3.connect('{PATH}'); c.execute('BEGIN EXCLUSIVE')"
    command = [sys.executable, "-c", f"{script}; input('locked\\n')"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(DriftlabError, match="is locked by a program that is writing"):
            sql_database.open_database(PATH, Limits(10, 10, 64))
        writer.communicate(b"\n")
