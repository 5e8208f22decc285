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

_starting = threading.Lock()


def find_function(name: str, where: str, folder: str | None = None) -> Callable[..., Any]:
    """`name` is module:function. `folder` is searched too, after the launch folder."""
    module, colon, _ = name.partition(":")
    if not colon or module.endswith(".py") or "/" in module:
        raise DriftlabError(f"{where} is '{name}'. Write it as module:name, such as myapp:answer.")
    # They stay, since the function may import its neighbours when it is called.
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
    """What a function returned, once it is awaited."""
    if inspect.isasyncgen(result):
        return iter(await_result(_collected(result)))
    if not inspect.isawaitable(result):
        return result
    with _starting:
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_outcome(result), loop)
    try:
        value, error = future.result()
    finally:
        future.cancel()  # after Ctrl-C
    if error:
        raise error
    return value


def as_json_value(value: Any) -> Any:
    """Also of dataclasses, pydantic models, dates and arrays. Raises ValueError for the rest."""

    def unknown(item: Any) -> Any:
        if not hasattr(item, "tolist"):  # its `repr` may hold an address, and would always differ
            raise ValueError(f"a value of type {type(item).__name__} has no JSON form")
        # The labels of a pandas Series are part of it.
        return list(item.items()) if hasattr(item, "items") else item.tolist()

    if type(value) is str:
        return value
    # Polymorphic, or a field that is typed as a base class would lose its subclass's fields.
    return to_jsonable_python(value, fallback=unknown, polymorphic_serialization=True)


def snapshot(part: Any) -> Any:
    """A generator may go on to change what it has yielded."""
    return part if type(part) is str else deepcopy(part)


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


async def _collected(stream: AsyncIterable[Any]) -> list[Any]:
    return [snapshot(part) async for part in stream]


async def _outcome(pending: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await pending, None
    except BaseException as error:  # `sys.exit` would end the loop, and leave its caller waiting
        return None, error


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all calls, since clients and locks bind to the loop that first uses them.

    It has a thread of its own, so it also works where the caller's loop is running already.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="driftlab-async", daemon=True).start()
    return loop
