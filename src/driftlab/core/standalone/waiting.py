"""Waits for what a user's function returns, plain or `async`, within any time limit."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from copy import deepcopy
from functools import cache
from typing import Any

_LOOP_LOCK = threading.Lock()


class TimeLimitError(TimeoutError):
    """A function did not return within the time that the user gave it."""

    def __init__(self, seconds: float | None) -> None:
        super().__init__(f"it did not return within {seconds:g} s")


def call_within(timeout_s: float | None, work: Callable[[], Any]) -> Any:
    """Return what `work` returns, or raise `TimeLimitError`.

    Python cannot end a thread, so work that is late runs on unheard, and may still act.
    """
    if timeout_s is None:
        return work()
    future: concurrent.futures.Future[tuple[Any, BaseException | None]]
    future = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result((work(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return _result(future, timeout_s)


def await_result(result: Any, timeout_s: float | None = None) -> Any:
    """Wait for an awaitable or drain an async generator. Return any other value unchanged."""
    if inspect.isasyncgen(result):
        return iter(await_result(collect(result), timeout_s))
    if not inspect.isawaitable(result):
        return result
    with _LOOP_LOCK:
        loop = _shared_loop(os.getpid())
    return _result(asyncio.run_coroutine_threadsafe(_result_or_error(result), loop), timeout_s)


def snapshot(part: Any) -> Any:
    """Copy a yielded value, because the generator may mutate it later."""
    return part if type(part) is str else deepcopy(part)


async def collect(stream: AsyncIterable[Any], keep: Callable[[Any], Any] = snapshot) -> list[Any]:
    return [keep(part) async for part in stream]


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _result(
    future: concurrent.futures.Future[tuple[Any, BaseException | None]], timeout_s: float | None
) -> Any:
    try:
        value, error = future.result(timeout_s)
    except concurrent.futures.TimeoutError:
        raise TimeLimitError(timeout_s) from None
    finally:
        future.cancel()  # stops a coroutine that is late, or that Ctrl-C interrupted
    if error:
        raise error
    return value


async def _result_or_error(pending: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await pending, None
    except BaseException as error:  # `sys.exit` would otherwise stop the loop and hang the caller
        return None, error


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """Return the event loop that all calls in this process share.

    Clients and locks bind to the first loop that uses them, so there must be only one. It runs in
    its own thread, so it also works when the caller is already inside an event loop.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="driftlab-async", daemon=True).start()
    return loop
