"""The SQL task's database: the user's file or the sample, as it was when the run began."""

import sqlite3
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file, hash_json, hash_text
from driftlab.core.records import SqlResult
from driftlab.core.resources import DATA
from driftlab.files.text import read_text, unreadable
from driftlab.tasks.sql_engine import Engine, Limits, QueryError

MAX_IN_MEMORY_BYTES = 64 * 2**20
_MAGIC = b"SQLite format 3\x00"
_LOCKED = "database is locked"
_LOCK_WAIT_S = 5.0
_JOURNAL_MODE = slice(18, 20)
_WRITE_AHEAD, _ROLLBACK = b"\2\2", b"\1\1"
_DEFINITIONS_QUERY = r"""
    SELECT name, sql FROM sqlite_master AS t
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
      AND NOT EXISTS (SELECT 1 FROM sqlite_master AS v WHERE v.sql LIKE 'CREATE VIRTUAL%'
                      AND t.sql LIKE 'CREATE TABLE ''' || v.name || '\_%' ESCAPE '\')
    ORDER BY type, name"""

_FileStats = tuple[tuple[int, ...], ...]  # the size, modification time and inode of each file


class Database:
    """A small database is copied into memory. A large one stays on disk and must not change."""

    def __init__(self, source: bytes | Path, digest: str, limits: Limits) -> None:
        self.digest = digest
        self._path = source if isinstance(source, Path) else None
        self._file_stats = _file_stats(self._path) if self._path else ()
        self._source = _uri(source) if isinstance(source, Path) else source
        self._engine = Engine(self._source, limits)
        self._references: dict[str, SqlResult] = {}
        # The user's limits apply to replies only: a low `max_rows` must not hide the schema.
        reader = Engine(self._source, Limits(60, 10**5, 256))
        self.definitions = {
            str(name): str(sql) for name, sql in reader.run(_DEFINITIONS_QUERY).rows
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._path is None or _unchanged(self._path, self._file_stats):
            return
        if not self._path.is_file() or _digest(self._path) != self.digest:
            raise DriftlabError(
                f"{self._path} is missing or different on this machine. A database over "
                f"{MAX_IN_MEMORY_BYTES >> 20} MB must be at the same path on every worker."
            )
        self._file_stats = _file_stats(self._path)

    def run(self, query: str) -> SqlResult:
        """Run a query. Raise `QueryError` if the query is at fault.

        If another program locked or changed the file, raise `DriftlabError` to stop the run.
        """
        try:
            return self._engine.run(query)
        except QueryError as error:
            # Waiting for a lock can also end as a time-out, so the message alone does not tell.
            if isinstance(self._source, str) and (str(error) == _LOCKED or _locked(self._source)):
                raise _interference_error(self._path, "was locked by a writer") from error
            raise
        finally:
            if self._path and not _unchanged(self._path, self._file_stats):
                raise _interference_error(self._path, "changed")

    def reference(self, query: str) -> SqlResult:
        """Like `run`, but cached, since every job of a sweep has the same reference queries."""
        if query not in self._references:
            self._references[query] = self.run(query)
        return self._references[query]


def open_database(path: Path | None, limits: Limits) -> Database:
    if path is None:
        return _sample(limits)
    try:
        path = path.resolve()
        return _open(path, _file_stats(path), limits)
    except OSError as error:
        raise unreadable(path, error) from error
    except (QueryError, sqlite3.Error) as error:
        if _locked(_uri(path)):
            raise DriftlabError(
                f"The database {path} is locked by a program that is writing to it. Close that "
                "program or commit its transaction, or measure against a copy."
            ) from error
        raise DriftlabError(f"Cannot read the database {path}: {error}.") from error


@lru_cache(maxsize=2)
def _sample(limits: Limits) -> Database:
    seed = read_text(DATA / "sql" / "transactions.sql").replace("\r\n", "\n")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(seed)
        # The built file's bytes vary with SQLite's version, and the seed's do not.
        return Database(connection.serialize(), hash_text(seed), limits)


@lru_cache(maxsize=2)
def _open(path: Path, stats: _FileStats, limits: Limits) -> Database:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise DriftlabError(
                f"{path} is not a SQLite database. To make one from SQL statements, "
                "run: sqlite3 my.db < my.sql"
            )
    source: bytes | Path = path
    if sum(size for size, *_ in stats) <= MAX_IN_MEMORY_BYTES:
        with closing(sqlite3.connect(_uri(path), uri=True, timeout=_LOCK_WAIT_S)) as connection:
            connection.execute("PRAGMA schema_version")  # `serialize` hides why it fails
            image = bytearray(connection.serialize())
        image[_JOURNAL_MODE] = _ROLLBACK  # a database in memory cannot have a write-ahead log
        source = bytes(image)
    database = Database(source, _digest(path), limits)
    if source is path and not _unchanged(path, stats):  # the digest may not match the contents
        raise _interference_error(path, "changed")
    if not database.definitions:
        raise DriftlabError(f"{path} has no tables. Check task.database.")
    return database


def _files(path: Path) -> list[Path]:
    """Return the database file, and its write-ahead log if that is not empty."""
    log = path.with_name(f"{path.name}-wal")
    return [path, log] if log.is_file() and log.stat().st_size else [path]


def _file_stats(path: Path) -> _FileStats:
    return tuple((s.st_size, s.st_mtime_ns, s.st_ino) for s in map(Path.stat, _files(path)))


def _unchanged(path: Path, stats: _FileStats) -> bool:
    try:
        return _file_stats(path) == stats
    except OSError:
        return False


def _locked(uri: str) -> bool:
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return str(error) == _LOCKED
    return False


def _interference_error(path: Path | None, how: str) -> DriftlabError:
    return DriftlabError(
        f"{path} {how} during the run, so no query can be scored. A database over "
        f"{MAX_IN_MEMORY_BYTES >> 20} MB is read in place: measure against a copy that nothing "
        "writes to."
    )


def _digest(path: Path) -> str:
    digests = [hash_file(file) for file in _files(path)]
    return digests[0] if len(digests) == 1 else hash_json(digests)


def _uri(path: Path) -> str:
    with path.open("rb") as file:
        write_ahead = file.read(_JOURNAL_MODE.stop)[_JOURNAL_MODE] == _WRITE_AHEAD
    # Without `immutable`, SQLite creates log files beside a WAL database, even when read-only.
    return f"{path.as_uri()}?mode=ro" + "&immutable=1" * (write_ahead and len(_files(path)) == 1)
