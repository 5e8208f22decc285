"""The user's own Python function."""

import hmac
import inspect
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, get_args

from pydantic import Secret, SecretBytes, SecretStr, TypeAdapter

from driftlab.core.errors import DriftlabError, FatalProviderError, ProviderError
from driftlab.core.functions import (
    as_json_value,
    await_result,
    describe_error,
    find_function,
    snapshot,
)
from driftlab.core.records import Case, DecisionSettings, RawResponse, Tool, WireRequest
from driftlab.files.cases import PROMPT_FIELDS, Columns
from driftlab.files.row import as_text
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.providers.base import Parameter, Provider
from driftlab.providers.case_values import columns_for, has_value, refuse_turns, value_of

_NAMING_KEY = secrets.token_bytes()
_Parameter = inspect.Parameter
_PROMPT = _Parameter("prompt", _Parameter.POSITIONAL_ONLY)


def _caches(function: Callable[..., Any]) -> bool:
    return inspect.isroutine(getattr(function, "cache_info", None))


def _recorded(value: Any) -> str:
    """As JSON. Pydantic would mask every secret alike, so that two different ones would agree."""
    text = json.dumps(as_json_value(value), ensure_ascii=False)
    if str(SecretStr("x")) not in text:
        return text
    plain = TypeAdapter(Any).dump_python(value, polymorphic_serialization=True)
    return json.dumps(as_json_value(_with_secrets_named(plain)), ensure_ascii=False)


def _with_secrets_named(value: Any) -> Any:
    """Each gets a name under a key that is never stored, so the name gives nothing away."""
    if isinstance(value, SecretStr | SecretBytes | Secret):
        secret = repr(value.get_secret_value()).encode(errors="backslashreplace")
        return f"[secret {hmac.digest(_NAMING_KEY, secret, 'sha256').hex()[:12]}]"
    if isinstance(value, dict):
        return {name: _with_secrets_named(item) for name, item in value.items()}
    return list(map(_with_secrets_named, value)) if isinstance(value, list | tuple) else value


@dataclass(kw_only=True)
class Function(Provider):
    function: str | None  # module:name. None where `driftlab.measure` was given the object
    given: Callable[..., Any] | None = field(default=None, init=False, repr=False)
    unsupported: tuple[Parameter, ...] = get_args(Parameter)

    subject_kind: ClassVar[str] = "function"

    def case_columns(self) -> Columns:
        named = [p for p in self._parameters if p.kind is not p.VAR_KEYWORD]
        needed = [p.name for p in named if p.default is p.empty and p is not self._sole]
        columns = columns_for(needed, (p.name for p in named if p.name not in needed))
        if self._sole:
            return replace(columns, for_prompt=self._sole.name)
        return replace(columns, every=len(named) < len(self._parameters))

    def recorded_format(self, decisions: DecisionSettings) -> str:
        return str(ReturnedFormat.of(None, decisions))

    def receives_history(self) -> bool:
        return any(p.name in ("messages", "system") for p in self._parameters)

    def request_for_case(
        self, case: Case, sampling: Mapping[str, Any], tools: tuple[Tool, ...]
    ) -> WireRequest:
        refuse_turns(case, self.subject_kind)
        # As pairs, since an argument named `temperature` or `model` is no label of the run.
        arguments: dict[str, Any] = {}
        for parameter in self._parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments = ({} if self._sole else dict(case.fields)) | arguments
            elif parameter is self._sole and parameter.name != "messages":
                said, column = value_of(case, "prompt"), case.fields.get(parameter.name)
                arguments[parameter.name] = column if as_text(column) == said else said
            elif has_value(case, parameter.name):
                arguments[parameter.name] = value_of(case, parameter.name)
        return WireRequest("", json.dumps({"arguments": list(arguments.items())}))

    def send(self, request: WireRequest) -> RawResponse:
        named = dict(json.loads(request.body)["arguments"])  # afresh, as it may change them
        first = self._sole if self._parameters[:1] == [self._sole] else None
        by_place = (p for p in self._parameters if p.kind is p.POSITIONAL_ONLY or p is first)
        placed = [named.pop(parameter.name, parameter.default) for parameter in by_place]
        try:
            value = await_result(self._app(*placed, **named))
            if isinstance(value, Iterator):  # a stream, whose breaks are no part of the reply
                parts = list(map(snapshot, value))
                value = "".join(parts) if all(isinstance(p, str) for p in parts) else parts
        except ProviderError:
            raise
        except Exception as error:
            raise ProviderError(f"{self.model} raised {describe_error(error)}") from error
        try:
            return RawResponse(_recorded(value))
        except (ValueError, TypeError, RecursionError) as error:
            raise FatalProviderError(
                f"Cannot record what {self.model} returned: {error}. Have it return text, a JSON "
                "value or a list of messages."
            ) from error

    @cached_property
    def _app(self) -> Callable[..., Any]:
        if self.params:
            raise DriftlabError("A function takes no provider.params. Use a column of the cases.")
        if self.given is None and self.function is None:
            raise DriftlabError(
                "provider=python needs provider.function=module:name. A function that was given "
                "to driftlab.measure cannot be found again: measure it again."
            )
        app = self.given or find_function(str(self.function), "provider.function")
        if _caches(inspect.unwrap(app.func if isinstance(app, partial) else app, stop=_caches)):
            raise DriftlabError(
                f"{self.model} caches its results, so it would always agree with itself. "
                "Measure its __wrapped__ function."
            )
        return app

    @cached_property
    def _parameters(self) -> list[_Parameter]:
        try:
            found = list(inspect.signature(self._app).parameters.values())
        except (TypeError, ValueError):  # some built-in callables do not say
            return [_PROMPT]
        named = [p for p in found if p.kind is not p.VAR_POSITIONAL]
        only_stars = len(named) < len(found) and all(p.kind is p.VAR_KEYWORD for p in named)
        return [_PROMPT] if only_stars else named

    @cached_property
    def _sole(self) -> _Parameter | None:
        """The parameter that gets the prompt whatever its name, if no other must be given."""
        if not self._parameters:
            return None
        first, *others = self._parameters
        alone = all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in others)
        by_place = first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
        if not (alone and by_place):
            return None
        optional = [p for p in others if p.kind is not p.VAR_KEYWORD]
        if first.default is first.empty or not optional:
            return first
        # Every parameter has a default, so its place says little.
        named = (p for p in (first, *optional) if p.name in (*PROMPT_FIELDS, "messages"))
        if sole := next(named, None if first.default else first):
            return sole
        raise DriftlabError(
            f"Every parameter of {self.model} has a default, so it is unclear which one takes the "
            "prompt. Name that one `prompt`, or put it first without a default."
        )
