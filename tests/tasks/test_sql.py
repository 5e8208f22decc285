import json
import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks import sql_database
from driftlab.tasks.sql import SqlTask
from tests.support import same_answer

ENDLESS = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT {} FROM c"


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "data" / "my #1 ?.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE loans (id INTEGER PRIMARY KEY, name, amount, created_at, last_update);
            INSERT INTO loans VALUES (100, 'Ann', 100.0, 1, 2), (101, 'Bo', 300.0, 3, 4);
            CREATE VIEW big AS SELECT * FROM loans WHERE amount > 200;
            CREATE VIRTUAL TABLE notes USING fts5(body);
            INSERT INTO notes VALUES ('late payment');
        """)
    return path


def prepared(database, case=None, **settings):
    cases = database.parent.parent / "cases.jsonl"
    cases.write_text(json.dumps({"id": "q", "prompt": "Which?", **(case or {})}))
    task = SqlTask(database=database, cases=cases, **settings)
    return task, task.prepare(RetrieverSettings()).cases[0]


def test_reads_run_whatever_words_they_hold(database):
    task, case = prepared(database)
    for query, rows in {
        "SELECT created_at, last_update FROM big": ((3, 4),),
        "SELECT replace(name, 'A', 'drop') FROM loans WHERE name = \"Ann\"": (("dropnn",),),
        "WITH a AS (SELECT id FROM loans) SELECT COUNT(*) OVER () FROM a": ((2,), (2,)),
        "SELECT value FROM json_each('[7]')": ((7,),),
        "SELECT body FROM notes WHERE notes MATCH 'late'": (("late payment",),),
        "SELECT x'00ff', 1e999, CAST(x'ff' AS TEXT)": (("x'00ff'", "inf", "\\xff"),),
    }.items():
        answer = task.check(case, query, 5)
        assert answer.result and answer.result.rows == rows, answer.details


def test_anything_else_is_refused_or_stopped_and_the_run_goes_on(database, tmp_path):
    before = database.read_bytes()
    task, case = prepared(
        database, {"expected": "SELECT 1"}, timeout_s=1, max_rows=50, max_memory_mb=16
    )
    for query, cause in {
        "DROP TABLE loans": "Refused",
        "WITH a AS (SELECT 1) DELETE FROM loans": "Refused",
        "ATTACH 'other.db' AS other": "Refused",
        "VACUUM INTO 'other.db'": "Refused",
        "PRAGMA query_only = OFF": "Refused",
        "PRAGMA data_version": "Refused",
        "SELECT 1; SELECT 2": "one statement",
        "SELECT name FROM loans ORDER BY RANDOM()": "cannot be repeated",
        "SELECT zeroblob(500000000)": "max_memory_mb",
        "SELECT zeroblob(3000000)": "max_memory_mb",
        ENDLESS.format("x"): "more than 50 rows",
        ENDLESS.format("COUNT(*)"): "more than 1 s",
        "SELECT missing FROM loans": "no such column",
        "SELECT '\ud800'": "surrogates",
        "I do not know.": "no SQL",
    }.items():
        answer = task.check(case, query, 5)
        assert cause in answer.details["error"], query
        assert (answer.value, answer.result, answer.correct) == (None, None, False)
    assert task.check(case, "SELECT COUNT(*) - 1 FROM loans", 5).correct
    assert database.read_bytes() == before
    assert list(database.parent.iterdir()) == [database]
    assert not (tmp_path / "other.db").exists()
    with closing(sqlite3.connect(":memory:")) as ours:
        assert ours.execute("PRAGMA hard_heap_limit").fetchone() == (0,)


@pytest.mark.parametrize(
    ("case", "reply", "correct"),
    [
        ({"expected": "SELECT SUM(amount) FROM loans;"}, "SELECT SUM(amount) + 9 FROM loans", True),
        ({"expected": "SELECT SUM(amount) FROM loans"}, "SELECT MAX(amount) FROM loans", False),
        ({"expected": "SELECT MIN(id) FROM loans"}, "SELECT MAX(id) FROM loans", False),
        (
            {"expected": "SELECT id, name FROM loans"},
            "SELECT name n, id FROM loans ORDER BY 2 DESC",
            True,
        ),
        ({"expected": "SELECT id FROM loans ORDER BY id DESC"}, "SELECT id FROM loans", False),
        (
            {"expected": "SELECT id FROM loans ORDER BY id DESC", "ordered": False},
            "SELECT id FROM loans",
            True,
        ),
        (
            {"expected": "SELECT * FROM (SELECT id FROM loans ORDER BY id DESC)"},
            "SELECT id FROM loans",
            True,
        ),
        ({}, "SELECT 1", None),
    ],
)
def test_a_reply_is_checked_against_the_reference_query(database, case, reply, correct):
    task, case = prepared(database, case)
    assert task.check(case, reply, 5).correct is correct


def test_every_query_sees_the_same_now(database):
    task, case = prepared(database, now="2020-02-03")
    query = "SELECT date('now', '-1 day'), CURRENT_DATE, strftime('%Y'), datetime(), 'now'"
    assert task.check(case, query, 5).result.rows == (
        ("2020-02-02", "2020-02-03", "2020", "2020-02-03 00:00:00", "now"),
    )


def test_a_users_database_is_described_without_the_sample(database):
    shown = "\n".join(message.content for message in prepared(database)[1].messages)
    assert "CREATE TABLE loans" in shown and "CREATE VIEW big" in shown
    assert "transactions" not in shown and "notes_idx" not in shown
    with pytest.raises(DriftlabError, match="sample cases do not fit"):
        SqlTask(database=database).prepare(RetrieverSettings())


def test_bad_input_is_an_error_before_any_call(database, tmp_path):
    (tmp_path / "data" / "text.db").write_text("CREATE TABLE t (a);")
    (tmp_path / "data" / "cut.db").write_bytes(database.read_bytes()[:200])
    for path, case, settings, message in [
        (database, {"expected": "SELECT nope FROM loans"}, {}, "case 'q'.*no such column"),
        (database, {"expected": "SELECT id FROM loans"}, {"max_rows": 1}, "max_rows"),
        (database, {}, {"timeout_s": 0}, "timeout_s"),
        (database, {}, {"now": "soon"}, "task.now"),
        (database.with_name("text.db"), {}, {}, "not a SQLite database"),
        (database.with_name("cut.db"), {}, {}, "Cannot read the database"),
        (database.with_name("gone.db"), {}, {}, "No such file"),
    ]:
        with pytest.raises(DriftlabError, match=message):
            prepared(path, case, **settings)


def test_rows_still_in_the_write_ahead_log_are_seen(database):
    with closing(sqlite3.connect(database, isolation_level=None)) as writer:
        writer.execute("INSERT INTO loans (id) VALUES (5)")
        task, case = prepared(database)
    assert task.check(case, "SELECT COUNT(*) FROM loans", 5).result.rows == ((3,),)


def test_a_pickled_task_carries_its_database(database):
    task, case = prepared(database, {"expected": "SELECT 2"})
    shipped = pickle.dumps(task)
    database.unlink()
    assert pickle.loads(shipped).check(case, "SELECT COUNT(*) FROM loans", 5).correct


def test_a_database_too_large_to_carry_must_stay_as_it_was(database, monkeypatch):
    monkeypatch.setattr(sql_database, "MAX_IN_MEMORY_BYTES", 0)
    task, case = prepared(database, {"expected": "SELECT 2"})
    shipped = pickle.dumps(task)
    assert pickle.loads(shipped).check(case, "SELECT COUNT(*) FROM loans", 5).correct
    with closing(sqlite3.connect(database, isolation_level=None)) as writer:
        writer.execute("DELETE FROM loans")
    with pytest.raises(DriftlabError, match="changed during the run"):
        task.check(case, "SELECT 2", 5)
    with pytest.raises(DriftlabError, match="missing or different"):
        pickle.loads(shipped)


def test_threads_each_get_their_own_result(database):
    task, case = prepared(database)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: task.check(case, f"SELECT {n}", 5), range(100)))
    assert [answer.result.rows for answer in answers] == [((n,),) for n in range(100)]


def test_each_sample_reference_has_its_own_non_empty_result():
    task = SqlTask()
    cases = task.prepare(RetrieverSettings()).cases
    answers = [task.check(case, case.expected, 5) for case in cases]
    assert all(answer.correct and answer.result.rows[0][0] for answer in answers)
    assert sum(same_answer(a, b) for a in answers for b in answers) == len(answers)


@pytest.mark.parametrize(
    ("reference", "warning"),
    [
        ("SELECT name FROM loans ORDER BY amount > 0 DESC LIMIT 1", "rows that tie, in: q"),
        ("SELECT name FROM loans -- any\nLIMIT 1", "rows that tie, in: q"),
        ("SELECT name FROM loans WHERE amount < 0", "returns no rows, in: q"),
        ("SELECT name FROM loans ORDER BY amount DESC LIMIT 1", None),
        ("SELECT amount > 0 FROM loans ORDER BY 1 LIMIT 1", None),
    ],
)
def test_a_reference_that_cannot_tell_right_from_wrong_is_warned_of(database, reference, warning):
    task, _ = prepared(database, {"expected": reference})
    warnings = task.prepare(RetrieverSettings()).warnings
    assert [warning in given for given in warnings] == ([True] if warning else [])


def test_a_result_that_needs_the_tolerance_is_not_exact(database):
    task, case = prepared(database, {"expected": "SELECT SUM(amount) FROM loans"})
    answers = [task.check(case, f"SELECT SUM(amount) + {n} FROM loans", 5) for n in (0, 4, 99)]
    assert [(a.correct, a.exact) for a in answers] == [(True, True), (True, False), (False, False)]
