"""The user's function: its parameters, and one call of it with its spans and any exception."""

from __future__ import annotations

import inspect
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from .results import joined_parts, without_framework_wrapper
from .spans import SpanCollector
from .waiting import await_result, call_within, collect, describe_error, snapshot

_LONGEST_TRACEBACK = 8000


class Failure(NamedTuple):
    """An exception, as plain values."""

    message: str
    types: Sequence[str]  # its class and that class's bases, each with its module
    traceback: str


class CallResult(NamedTuple):
    body: str | None = None  # what it returned, as JSON
    failure: Failure | None = None
    unrecordable: str | None = None  # why what it returned has no JSON form
    first_token_ms: float | None = None  # if it streamed
    spans: Sequence[Mapping[str, Any]] = ()


class Description(NamedTuple):
    # Each one's name and kind, and whether its default is true, or None if it has no default.
    parameters: Sequence[tuple[str, int, bool | None]] | None  # None if it has no signature
    is_cached: bool


class Application:
    def __init__(
        self,
        function: Callable[..., Any],
        to_json: Callable[[Any], str],
        passed_on: tuple[type[BaseException], ...] = (),
    ) -> None:
        """Exceptions of the types `passed_on` are raised by `call`, and not described."""
        self._function, self._to_json, self._passed_on = function, to_json, passed_on
        try:
            self._parameters = dict(inspect.signature(function).parameters)
            self._has_signature = True
        except (TypeError, ValueError):  # as with some built-in callables
            self._parameters, self._has_signature = {}, False

    def describe(self) -> Description:
        function = self._function.func if isinstance(self._function, partial) else self._function
        parameters = [
            (name, int(p.kind), None if p.default is p.empty else _is_true(p.default))
            for name, p in self._parameters.items()
        ]
        is_cached = _is_cached(inspect.unwrap(function, stop=_is_cached))
        return Description(parameters if self._has_signature else None, is_cached)

    def call(
        self, named: dict[str, Any], positional: Sequence[str], timeout_s: float | None
    ) -> CallResult:
        """Call it once. The arguments that are `positional` are passed by their position."""
        args = [named.pop(n) if n in named else self._parameters[n].default for n in positional]
        failure, value, first_token_ms = None, None, None
        with SpanCollector() as collector:
            try:
                work = partial(self._finished_value, args, named, timeout_s)
                value, first_token_ms = call_within(timeout_s, work)
            except self._passed_on:
                raise
            except Exception as error:
                failure = failure_of(error)
        result = CallResult(None, failure, None, first_token_ms, collector.as_dicts())
        if failure:
            return result
        try:
            return result._replace(body=self._to_json(without_framework_wrapper(value)))
        except (ValueError, TypeError, RecursionError) as error:
            return result._replace(unrecordable=str(error))

    def _finished_value(
        self, args: Sequence[Any], named: Mapping[str, Any], timeout_s: float | None
    ) -> tuple[Any, float | None]:
        """Return the value and, if it was streamed, the time until its first part, in ms."""
        started = time.perf_counter()
        arrivals: list[float] = []

        def keep(part: Any) -> Any:
            if not arrivals and not (isinstance(part, str) and not part):
                arrivals.append(round(1000 * (time.perf_counter() - started), 3))
            return snapshot(part)

        value = self._function(*args, **named)
        value = value if inspect.isasyncgen(value) else await_result(value, timeout_s)
        if inspect.isasyncgen(value):
            parts = await_result(collect(value, keep), timeout_s)
        elif isinstance(value, Iterator):
            parts = list(map(keep, value))
        else:
            return value, None
        return joined_parts(parts), arrivals[0] if arrivals else None


def failure_of(error: BaseException) -> Failure:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    types = [f"{kind.__module__}.{kind.__qualname__}" for kind in type(error).__mro__]
    return Failure(describe_error(error), types, "".join(lines).strip()[-_LONGEST_TRACEBACK:])


def _is_cached(function: Callable[..., Any]) -> bool:
    return inspect.isroutine(getattr(function, "cache_info", None))


def _is_true(default: Any) -> bool:
    return default is not None and not (
        isinstance(default, (str, int, list, dict, tuple)) and not default
    )
