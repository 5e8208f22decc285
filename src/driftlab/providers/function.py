"""Calls the user's own Python function."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, get_args

from pydantic import Field

from driftlab.core.errors import (
    DriftlabError,
    FatalProviderError,
    FunctionError,
    ProviderError,
    RateLimitError,
    TransientError,
)
from driftlab.core.functions import find_function, require_function_name, returned_json
from driftlab.core.phrases import clipped, some_of
from driftlab.core.records import Case, DecisionSettings, RawResponse, Tool, WireRequest
from driftlab.core.standalone.application import Application, Failure
from driftlab.core.standalone.waiting import TimeLimitError
from driftlab.files.cases import PROMPT_FIELDS, Columns
from driftlab.files.row import as_text
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.providers._interpreter import Interpreter
from driftlab.providers.base import Parameter, Provider
from driftlab.providers.case_values import columns_for, has_value, value_of, with_follow_up

_Parameter = inspect.Parameter
_PROMPT = _Parameter("prompt", _Parameter.POSITIONAL_ONLY)
_TIME_LIMIT = "timeout"  # in `retry_on`
# How the SDKs end the names of the errors that a second call may well get past.
_PASSING_FAULTS = ("Timeout", "TimeoutError", "TimeoutException", "RateLimitError")


@dataclass(kw_only=True)
class Function(Provider):
    function: str | None  # module:name. None where `driftlab.measure` was given the object
    given: Callable[..., Any] | None = field(default=None, init=False, repr=False)
    python: str | None = None
    # Neither has a default, since a call that was late or that raised may have acted.
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    retry_on: tuple[str, ...] | str = ()
    unsupported: tuple[Parameter, ...] = get_args(Parameter)

    subject_kind: ClassVar[str] = "function"

    def case_columns(self) -> Columns:
        parameters = [p for p in self._parameters if p.name not in self.params]
        named = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
        needed = [p.name for p in named if p.default is p.empty and p is not self._prompt_parameter]
        columns = columns_for(needed, (p.name for p in named if p.name not in needed))
        if self._prompt_parameter:
            return replace(columns, for_prompt=self._prompt_parameter.name)
        return replace(columns, every=len(named) < len(parameters))

    def recorded_format(self, decisions: DecisionSettings) -> str:
        return str(ReturnedFormat.of(None, decisions))

    def receives_history(self) -> bool:
        return any(p.name in ("messages", "system") for p in self._parameters)

    def request_for_case(
        self, case: Case, sampling: Mapping[str, Any], tools: tuple[Tool, ...]
    ) -> WireRequest:
        return with_follow_up(case, self._request, self.subject_kind)

    def open(self) -> Mapping[str, Any]:
        application, _ = self._application, self._positional  # so that no call is timed with this
        return {"python": application.version} if isinstance(application, Interpreter) else {}

    def send(self, request: WireRequest) -> RawResponse:
        named = dict(json.loads(request.body)["arguments"])  # a copy, which it may modify
        result = self._application.call(named, self._positional, self.timeout_s)
        if result.failure:
            error = self._error(result.failure)
            error.spans = result.spans
            raise error
        if result.body is None:
            raise FatalProviderError(
                f"Cannot record what {self.model} returned: {result.unrecordable}. Have it return "
                "text, a JSON value or a list of messages."
            )
        return RawResponse(result.body, first_token_ms=result.first_token_ms, spans=result.spans)

    def close(self) -> None:
        if isinstance(application := vars(self).pop("_application", None), Interpreter):
            application.close()

    def _request(self, case: Case) -> WireRequest:
        arguments: dict[str, Any] = {}
        for parameter in self._parameters:
            name = parameter.name
            if parameter.kind is parameter.VAR_KEYWORD:
                columns = () if self._prompt_parameter else case.fields
                arguments = {column: value_of(case, column) for column in columns} | arguments
            elif parameter is self._prompt_parameter and name not in ("messages", *case.files):
                prompt, column = value_of(case, "prompt"), case.fields.get(name)
                # With no prompt, a case's columns stand for one: a value, or a line for each.
                is_listed = f"\n{name}: {as_text(column)}\n" in f"\n{prompt}\n"
                is_own = as_text(column) == prompt or (is_listed and len(self._parameters) > 1)
                arguments[name] = column if is_own else prompt
                for file_column in (c for c in case.files if as_text(case.fields[c]) == prompt):
                    arguments[name] = value_of(case, file_column)
            elif has_value(case, name):
                arguments[name] = value_of(case, name)
        # As pairs, so that an argument named `temperature` or `model` does not label the run.
        return WireRequest("", json.dumps({"arguments": list((arguments | self.params).items())}))

    def _error(self, failure: Failure) -> ProviderError:
        """Decide what an exception means for its trial: another attempt, or a failure."""
        is_late = failure.types[0].endswith(f".{TimeLimitError.__name__}")
        message = f"{self.model} raised {failure.message}"
        if is_late:
            message = f"{self.model} did not return within provider.timeout_s={self.timeout_s:g}"
        names = (self.retry_on,) if isinstance(self.retry_on, str) else self.retry_on
        if (is_late and _TIME_LIMIT in names) or any(
            _is_named(kind, name)
            for kind in failure.types
            for name in (*names, "driftlab.TransientError")
        ):
            limited = any(kind.endswith("RateLimitError") for kind in failure.types)
            return (RateLimitError if limited else TransientError)(message, body=failure.traceback)
        if is_late or any(kind.endswith(_PASSING_FAULTS) for kind in failure.types):
            name = _TIME_LIMIT if is_late else failure.types[0].rpartition(".")[2]
            message = (
                f"{clipped(message, 160).removesuffix('.')}. It may have acted, so it was not "
                f"called again. If that is safe, set provider.retry_on=[{name}]."
            )
        return FunctionError(message, body=None if is_late else failure.traceback)

    @cached_property
    def _application(self) -> Application | Interpreter:
        if self.given is None and self.function is None:
            raise DriftlabError(
                "provider=python needs provider.function=module:name. To finish a run of "
                "driftlab.measure, call that again with resume=BUNDLE."
            )
        if self.python is None:
            function = self.given or find_function(str(self.function), "provider.function")
            return Application(function, returned_json, passed_on=(ProviderError,))
        if self.function is None:
            raise DriftlabError(
                "provider.python imports its function by name, so measure cannot use it. Call "
                "driftlab.run with provider=python and provider.function=module:name."
            )
        require_function_name(self.function, "provider.function")
        return Interpreter(self.python, self.function)

    @cached_property
    def _parameters(self) -> list[_Parameter]:
        is_open = "_application" in vars(self)
        described, is_cached = self._application.describe()
        if self.python and not is_open:  # a plan needs only to know its parameters
            self.close()
        if is_cached:
            raise DriftlabError(
                f"{self.model} caches its results, so it would always agree with itself. "
                "Measure its __wrapped__ function."
            )
        kinds = type(_PROMPT.kind)
        found = [
            _Parameter(name, kinds(kind), default=_Parameter.empty if default is None else default)
            for name, kind, default in described or ()
        ]
        named = [p for p in found if p.kind is not p.VAR_POSITIONAL]
        takes_any = described is None or any(p.kind is p.VAR_KEYWORD for p in named)
        for name in self.params.keys() - {p.name for p in named} if not takes_any else ():
            raise DriftlabError(
                f"provider.params.{name} is no parameter of {self.model}, which takes: "
                f"{some_of([p.name for p in named], 20) or 'none'}. Name one of those."
            )
        only_stars = len(named) < len(found) and all(p.kind is p.VAR_KEYWORD for p in named)
        return [_PROMPT] if only_stars or described is None else named

    @cached_property
    def _positional(self) -> list[str]:
        first = self._prompt_parameter if self._parameters[:1] == [self._prompt_parameter] else None
        return [p.name for p in self._parameters if p.kind is p.POSITIONAL_ONLY or p is first]

    @cached_property
    def _prompt_parameter(self) -> _Parameter | None:
        """The parameter that gets the prompt whatever its name, if no other needs a column."""
        unfilled = [p for p in self._parameters if p.name not in (*self.params, "trial_id")]
        if not unfilled:
            return None
        first, *others = unfilled
        alone = all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in others)
        positional = first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        if not (alone and positional):
            return None
        optional = [p for p in others if p.kind is not p.VAR_KEYWORD]
        if first.default is first.empty or not optional:
            return first
        # Every parameter has a default, so position says little.
        named = (p for p in (first, *optional) if p.name in (*PROMPT_FIELDS, "messages"))
        if chosen := next(named, None if first.default else first):
            return chosen
        raise DriftlabError(
            f"Every parameter of {self.model} has a default, so it is unclear which one takes the "
            "prompt. Name that one `prompt`, or put it first without a default."
        )


def _is_named(kind: str, name: str) -> bool:
    """Whether a class, given with its module, is the one meant by `Error` or `package.Error`."""
    package, _, own = name.rpartition(".")
    module, _, class_name = kind.rpartition(".")
    return own == class_name and (not package or f"{module}.".startswith(f"{package}."))
