"""Runs the user's function in another Python interpreter, as `provider.python` asks."""

import json
import os
import shutil
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from driftlab.core import standalone
from driftlab.core.errors import DriftlabError, FatalProviderError
from driftlab.core.standalone.application import CallResult, Description, Failure

# The folder is loaded under a name of its own, so that none of the application's modules is hidden.
_START = """
import importlib, importlib.util, sys
folder, function = sys.argv[1:]
if sys.version_info < (3, 9):
    sys.exit("driftlab needs Python 3.9 or later in provider.python.")
spec = importlib.util.spec_from_file_location(
    "_driftlab", folder + "/__init__.py", submodule_search_locations=[folder]
)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
del sys.argv[1:]
importlib.import_module("_driftlab.worker").serve(function)
"""
_EXIT_WAIT_S = 10  # for the application's own clean-up, such as sending its traces


class Interpreter:
    """One worker process. Its calls may overlap, as they would in driftlab's own process."""

    def __init__(self, python: str, function: str) -> None:
        if not (program := shutil.which(os.path.expanduser(python))):  # noqa: PTH111  keeps "./"
            raise DriftlabError(
                f"provider.python={python} is no program. Give the path of the application's "
                "interpreter, such as .venv/bin/python."
            )
        self._python, self._lock, self._numbers = python, threading.Lock(), count()
        self._in_flight: dict[int, Future[Any]] | None = {}  # None once the worker has ended
        command = [program, "-c", _START, str(Path(standalone.__file__).parent), function]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise DriftlabError(f"Cannot start provider.python={python}: {error}.") from None
        try:
            greeting = self._greeting(function)
        except BaseException:
            self.close()
            raise
        self.version: str = greeting["python"]
        self._description = Description(*greeting["description"])
        threading.Thread(target=self._read_results, daemon=True).start()

    def describe(self) -> Description:
        return self._description

    def call(
        self, named: dict[str, Any], positional: Sequence[str], timeout_s: float | None
    ) -> CallResult:
        assert self._process.stdin
        number, answer = next(self._numbers), Future[Any]()
        call = {"id": number, "named": named, "positional": positional, "timeout_s": timeout_s}
        with self._lock, suppress(OSError, ValueError):  # the reader notices a worker that ended
            if self._in_flight is None:
                raise self._ended()
            self._in_flight[number] = answer
            self._process.stdin.write(json.dumps(call).encode() + b"\n")
            self._process.stdin.flush()
        result = CallResult(*answer.result())
        return result._replace(failure=result.failure and Failure(*result.failure))

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _greeting(self, function: str) -> Any:
        assert self._process.stdout
        # Whatever the interpreter's start-up prints comes first.
        line = next((line for line in self._process.stdout if line.startswith(b'{"')), None)
        if line is None:
            raise DriftlabError(
                f"provider.python={self._python} ended before it had imported {function}. Check "
                "that it is a Python interpreter, and read what it printed."
            )
        if failure := (greeting := json.loads(line)).get("failure"):
            raise DriftlabError(
                f"Cannot import {function} in {self._python}: {Failure(*failure).message}. Its "
                "module must be in the launch folder, installed there, or on PYTHONPATH."
            )
        return greeting

    def _read_results(self) -> None:
        assert self._process.stdout and self._in_flight is not None
        with self._process.stdout as lines, suppress(ValueError):  # its last line may be cut short
            for number, result in map(json.loads, lines):
                self._in_flight.pop(number).set_result(result)
        with self._lock:
            waiting, self._in_flight = self._in_flight, None
        for answer in waiting.values():
            answer.set_exception(self._ended())

    def _ended(self) -> FatalProviderError:
        return FatalProviderError(
            f"The process of provider.python={self._python} ended during a call. Read what it "
            "printed for the cause."
        )
