"""Serves calls of the user's function in its own interpreter, over standard input and output.

Each message is a line of JSON. The first describes the function. After that, each call names its
number, and so does its result, since several calls may be in flight.
"""

from __future__ import annotations

import json
import os
import pkgutil
import queue
import signal
import sys
import threading
from functools import partial
from typing import Any

from .application import Application, CallResult, failure_of
from .results import plain_value


def serve(name: str) -> None:
    """Import the function `name`, and call it as asked until standard input is closed."""
    requests, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the application prints must not land among the results
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # driftlab gets Ctrl-C too, and ends this process
    writing, main_thread_is_free = threading.Lock(), threading.Semaphore()

    def send(message: Any) -> None:
        with writing:
            results.write(json.dumps(message).encode() + b"\n")
            results.flush()

    try:
        function = pkgutil.resolve_name(name)
        if not callable(function):
            raise TypeError(f"{name} is no function")
    except Exception as error:
        return send({"failure": failure_of(error)})
    application = Application(
        function, partial(json.dumps, ensure_ascii=False, default=plain_value)
    )
    send({"description": application.describe(), "python": sys.version.split()[0]})

    def result_of(call: dict[str, Any]) -> tuple[int, CallResult]:
        try:
            return call["id"], application.call(
                call["named"], call["positional"], call["timeout_s"]
            )
        except BaseException as error:  # such as SystemExit
            return call["id"], CallResult(failure=failure_of(error))

    def read_calls() -> None:
        for call in map(json.loads, requests):
            # What the application made when it was imported may work only in the main thread.
            if main_thread_is_free.acquire(blocking=False):
                for_main_thread.put(call)
            else:
                threading.Thread(
                    target=lambda c: send(result_of(c)), args=(call,), daemon=True
                ).start()
        for_main_thread.put(None)
        if not main_thread_is_free.acquire(blocking=False):
            os._exit(0)  # nobody waits for the call that is in flight

    for_main_thread: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
    threading.Thread(target=read_calls, daemon=True).start()
    for call in iter(for_main_thread.get, None):
        result = result_of(call)
        main_thread_is_free.release()
        send(result)
    return None
