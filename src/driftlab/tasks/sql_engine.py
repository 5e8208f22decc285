"""Run read-only queries in a worker process, with limits on time, rows and memory."""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.core.records import SqlResult

_WORKER = Path(__file__).with_name("sql_worker.py")


class Limits(NamedTuple):
    timeout_s: float
    max_rows: int
    max_memory_mb: int


class QueryError(Exception):
    """A query failed, was refused or exceeded a limit."""


class Engine:
    """Queries one database, given as its bytes or as a read-only URI. It is thread-safe."""

    def __init__(self, source: bytes | str, limits: Limits) -> None:
        self._source, self._limits = source, limits
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self._source, self._limits)

    def run(self, query: str) -> SqlResult:
        with self._lock:
            # The worker is kept only after a full round trip, so no half-read one is reused.
            worker, self._worker = self._worker, None
            if worker is None or not worker.usable:
                worker = self._start()
            outcome = worker.ask(query)
            self._worker = worker
        if isinstance(outcome, str):
            raise QueryError(outcome)
        return SqlResult(*outcome)

    def _start(self) -> "_Worker":
        timeout_s, max_rows, max_memory_mb = self._limits
        worker = _Worker(timeout_s)
        if problem := worker.ask((self._source, timeout_s, max_rows, max_memory_mb * 2**20)):
            raise QueryError(problem)
        return worker


class _Worker:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._owner_pid = timeout_s, os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(_WORKER)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "TZ": "UTC"},  # 'localtime' must mean the same on every machine
            start_new_session=True,  # survive Ctrl-C, since the run still has replies to check
        )
        weakref.finalize(self, _stop, self._process, self._owner_pid)

    @property
    def usable(self) -> bool:
        return self._owner_pid == os.getpid() and self._process.poll() is None

    def ask(self, message: Any) -> Any:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            pickle.dump(message, stdin)
            stdin.flush()
            return pickle.load(stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            if (status := self._process.wait()) != 1:  # the worker exits with 1 on a time-out
                raise QueryError(f"Stopped: SQLite's process ended with {status}.") from error
            raise QueryError(
                f"Stopped: the query ran for more than {self._timeout_s:g} s (task.timeout_s)."
            ) from error


def _stop(process: "subprocess.Popen[bytes]", owner_pid: int) -> None:
    if owner_pid == os.getpid():  # a forked child must leave its parent's worker alone
        process.kill()
        with suppress(OSError), process:
            pass
