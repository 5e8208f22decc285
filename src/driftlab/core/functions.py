"""Finds and calls the user's own Python functions, plain or `async`."""

import asyncio
import inspect
import os
import pkgutil
import sys
import threading
from collections.abc import AsyncIterable, Awaitable, Callable
from copy import deepcopy
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from driftlab.core.errors import DriftlabError

_LOOP_LOCK = threading.Lock()


def find_function(name: str, where: str, folder: str | None = None) -> Callable[..., Any]:
    """Import the function `name`, written as module:function.

    `where` names the setting, for error messages. The working directory and then `folder` are added
    to the import path.
    """
    module, colon, _ = name.partition(":")
    if not colon or module.endswith(".py") or "/" in module:
        raise DriftlabError(f"{where} is '{name}'. Write it as module:name, such as myapp:answer.")
    # The paths stay on sys.path, because the function may import sibling modules when called.
    sys.path += [path for path in (os.getcwd(), folder) if path and path not in sys.path]  # noqa: PTH109
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise DriftlabError(
            f"Cannot import {name}, for {where}: {describe_error(error)}. Its module must be in "
            "the launch folder, installed, or on PYTHONPATH."
        ) from error
    if not callable(found):
        raise DriftlabError(f"{name}, for {where}, is no function. Name one.")
    return found


def await_result(result: Any) -> Any:
    """Wait for an awaitable or drain an async generator. Return any other value unchanged."""
    if inspect.isasyncgen(result):
        return iter(await_result(_collect(result)))
    if not inspect.isawaitable(result):
        return result
    with _LOOP_LOCK:
        loop = _shared_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_result_or_error(result), loop)
    try:
        value, error = future.result()
    finally:
        future.cancel()  # stops the coroutine if Ctrl-C interrupted the wait
    if error:
        raise error
    return value


def as_json_value(value: Any) -> Any:
    """Convert a value to JSON types, including dataclasses, pydantic models, dates and arrays.

    Raises ValueError if the value has no JSON form.
    """

    def unknown(item: Any) -> Any:
        # Falling back to `repr` could include a memory address, which would look like drift.
        if not hasattr(item, "tolist"):
            raise ValueError(f"a value of type {type(item).__name__} has no JSON form")
        # A pandas Series keeps its index labels.
        return list(item.items()) if hasattr(item, "items") else item.tolist()

    if type(value) is str:
        return value
    # Without polymorphic serialization, a field typed as a base class loses its subclass's fields.
    return to_jsonable_python(value, fallback=unknown, polymorphic_serialization=True)


def snapshot(part: Any) -> Any:
    """Copy a yielded value, because the generator may mutate it later."""
    return part if type(part) is str else deepcopy(part)


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


async def _collect(stream: AsyncIterable[Any]) -> list[Any]:
    return [snapshot(part) async for part in stream]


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
