"""Run an agent's tools. An invalid or failed call is returned to the model as an error."""

import inspect
import json
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from driftlab.core.credentials import redact, redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.core.functions import as_json_value, find_function
from driftlab.core.records import Span, Tool, ToolResult
from driftlab.core.standalone.waiting import await_result, call_within, describe_error
from driftlab.protocols.dialects import ToolCall


class Toolbox:
    def __init__(self, tools: Sequence[Tool] = (), folder: str | None = None) -> None:
        """`folder` holds the tools file, and is searched for the modules of tool functions."""
        for tool in tools:
            if tool.result is None and tool.function is None:
                raise DriftlabError(
                    f"task=agent cannot run the tool {tool.name}. Give it a fixed 'result', or a "
                    "'function' as module:name."
                )
        self._tools = {tool.name: tool for tool in tools}
        self._functions = {
            tool.name: find_function(tool.function, f"the tool {tool.name}", folder)
            for tool in tools
            if tool.function
        }
        # Repeats mostly make the same calls.
        self._call_error = lru_cache(maxsize=4096)(self._find_call_error)

    def would_write(self, call: ToolCall) -> bool:
        name = call.action.name
        runs = name in self._functions and not self._call_error(name, _arguments_text(call))
        return runs and self._tools[name].may_write

    def run(self, call: ToolCall) -> ToolResult:
        name, text = call.action.name, _arguments_text(call)
        started, clock = time.time(), time.perf_counter()
        problem = self._call_error(name, text)
        result = "" if problem else self._tools[name].result or ""
        if not problem and name in self._functions:
            try:
                function, limit = self._functions[name], self._tools[name].timeout_s
                value = call_within(
                    limit, lambda: await_result(function(**json.loads(text)), limit)
                )
            except Exception as error:
                problem = redact_urls(describe_error(error))
            else:
                result = _result_text(name, value)
        span = Span(round(started, 6), round(1000 * (time.perf_counter() - clock), 3))
        content = f"Error: {problem}" if problem else result
        return ToolResult(name, redact(content), call.action.arguments, bool(problem), span)

    def _find_call_error(self, name: str, text: str) -> str | None:
        """Return why the call is invalid, or None.

        `ToolResult.never_ran` recognises these messages by their first words.
        """
        if name not in self._tools:
            return f"unknown tool {name}. The tools are: {', '.join(self._tools)}."
        try:
            arguments = json.loads(text)
        except (ValueError, RecursionError):
            return "the arguments are not valid JSON."
        if not isinstance(arguments, dict):
            return "the arguments must be a JSON object."
        function = self._functions.get(name)
        return _schema_error(self._tools[name], arguments) or (
            function and _signature_error(function, arguments)
        )


def _result_text(name: str, value: Any) -> str:
    """Serialise a tool's result for the model, or stop the run if that is impossible.

    The tool has already acted, so the model must not be told that it failed.
    """
    try:
        plain = as_json_value(value)
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise DriftlabError(
            f"Cannot send what the tool {name} returned: {error}. It must return text or JSON."
        ) from error


def _arguments_text(call: ToolCall) -> str:
    if isinstance(call.given, str):
        return call.given.strip() or "{}"
    return json.dumps(call.given or {})


def _signature_error(function: Callable[..., Any], arguments: dict[str, Any]) -> str | None:
    try:
        inspect.signature(function, follow_wrapped=False).bind(**arguments)
    except TypeError as error:
        return f"invalid arguments, {error}."
    except ValueError:  # a built-in function may have no signature
        pass
    return None


def _schema_error(tool: Tool, arguments: Any) -> str | None:
    if not (schema := tool.parameters):
        return None
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:  # an empty registry stops any `$ref` being fetched
        error = best_match(
            validator_for(schema)(schema, registry=Registry()).iter_errors(arguments)
        )
    except Unresolvable as missing:
        raise DriftlabError(
            f"The parameters of {tool.name} refer to {missing.ref}. A $ref must point inside them."
        ) from None
    return error and f"invalid arguments, at {error.json_path}: {error.message[:300]}."
