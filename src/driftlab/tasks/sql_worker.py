"""The process that runs SQL queries. It starts as a script, with the standard library only.

SQLite's memory limit is per process, and one slow function call cannot be interrupted. In a
separate process the limit affects nothing else, and a query that times out can be killed.
"""

import faulthandler
import hashlib
import math
import os
import pickle
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_NOT_A_READ = "Refused: only a query that reads is allowed."
_UNREPEATABLE = ("random", "randomblob")
_UNSAFE = ("load_extension", "fts3_tokenizer")
_LONGEST_BLOB_SHOWN = 64
_CELL_BYTES = 16


class _Authorizer:
    """A SQLite authorizer that allows one statement to make only repeatable reads."""

    def __init__(self) -> None:
        self.selecting = False
        self.refusal: str | None = None

    def __call__(self, action: int, first: str | None, second: str | None, *_: object) -> int:
        self.selecting |= action == sqlite3.SQLITE_SELECT
        if action == sqlite3.SQLITE_FUNCTION and second in _UNREPEATABLE:
            self.refusal = f"Refused: {second}() gives a result that cannot be repeated."
        elif not (
            action in _READS
            or (action == sqlite3.SQLITE_FUNCTION and second not in _UNSAFE)
            # A full-text table issues this pragma while it is being read.
            or (action == sqlite3.SQLITE_PRAGMA and first == "data_version" and self.selecting)
        ):
            self.refusal = _NOT_A_READ
        return sqlite3.SQLITE_DENY if self.refusal else sqlite3.SQLITE_OK


def _connect(source: bytes | str, memory: int) -> sqlite3.Connection:
    uri = source if isinstance(source, str) else ":memory:"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, cached_statements=0)
    if isinstance(source, bytes):
        connection.deserialize(source)
        memory += len(source)
    if sys.version_info >= (3, 12):  # some builds of SQLite switch double-quoted strings off
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, True)
    connection.text_factory = lambda data: data.decode("utf-8", "backslashreplace")
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.execute(f"PRAGMA hard_heap_limit = {memory}")
    # The first use of a virtual table looks like a write to an authorizer, so do it now.
    listing = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL%'"
    for name in ("json_each", "json_tree", *(row[0] for row in connection.execute(listing))):
        with suppress(sqlite3.Error):
            connection.execute('SELECT * FROM "{}" LIMIT 0'.format(name.replace('"', '""')))
    connection.execute("PRAGMA query_only = ON")
    return connection


def _cell(value: Any) -> Any:
    if isinstance(value, bytes):
        if len(value) <= _LONGEST_BLOB_SHOWN:
            return f"x'{value.hex()}'"
        return f"blob sha256:{hashlib.sha256(value).hexdigest()}"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _fetch(cursor: sqlite3.Cursor, max_rows: int, max_bytes: int) -> Any:
    rows: list[tuple[Any, ...]] = []
    size = 0
    for row in cursor:
        size += sum(len(cell) if isinstance(cell, str | bytes) else _CELL_BYTES for cell in row)
        if len(rows) == max_rows:
            return f"Stopped: the result has more than {max_rows:,} rows (task.max_rows)."
        if size > max_bytes:
            return "Stopped: the result is too large (task.max_memory_mb)."
        rows.append(tuple(map(_cell, row)))
    return tuple(column[0] for column in cursor.description), tuple(rows)


def _run(connection: sqlite3.Connection, query: str, max_rows: int, memory: int) -> Any:
    """Return the columns and all the rows, or an error message. A result is never partial."""
    authorizer, cursor = _Authorizer(), connection.cursor()
    connection.set_authorizer(authorizer)
    try:
        cursor.execute(query)
        return _fetch(cursor, max_rows, memory // 8) if cursor.description else _NOT_A_READ
    except MemoryError:
        return "Stopped: the query needs too much memory (task.max_memory_mb)."
    except (sqlite3.Error, ValueError) as error:
        return authorizer.refusal or str(error)
    finally:
        cursor.close()


def _serve(receive: Callable[[], Any], send: Callable[[Any], None]) -> None:
    source, timeout_s, max_rows, memory = receive()
    try:
        connection = _connect(source, memory)
    except (sqlite3.Error, MemoryError) as error:
        send(str(error) or "out of memory")
        return
    del source
    send(None)
    with open(os.devnull, "w") as devnull:  # noqa: PTH123 (pathlib would slow the start)
        while True:
            query = receive()
            faulthandler.dump_traceback_later(timeout_s, exit=True, file=devnull)
            outcome = _run(connection, query, max_rows, memory)
            faulthandler.cancel_dump_traceback_later()
            send(outcome)


def _send(value: Any) -> None:
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve(lambda: pickle.load(sys.stdin.buffer), _send)
