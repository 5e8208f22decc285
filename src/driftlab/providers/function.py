"""Calls the user's own Python function."""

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

_HASH_KEY = secrets.token_bytes()
_Parameter = inspect.Parameter
_PROMPT = _Parameter("prompt", _Parameter.POSITIONAL_ONLY)


def _is_cached(function: Callable[..., Any]) -> bool:
    return inspect.isroutine(getattr(function, "cache_info", None))


def _to_json(value: Any) -> str:
    """Serialize a result. Pydantic masks all secrets alike, so different ones would agree."""
    text = json.dumps(as_json_value(value), ensure_ascii=False)
    if str(SecretStr("x")) not in text:
        return text
    plain = TypeAdapter(Any).dump_python(value, polymorphic_serialization=True)
    return json.dumps(as_json_value(_with_secrets_hashed(plain)), ensure_ascii=False)


def _with_secrets_hashed(value: Any) -> Any:
    """Replace each secret with a keyed hash. The key is never stored, so nothing leaks."""
    if isinstance(value, SecretStr | SecretBytes | Secret):
        secret = repr(value.get_secret_value()).encode(errors="backslashreplace")
        return f"[secret {hmac.digest(_HASH_KEY, secret, 'sha256').hex()[:12]}]"
    if isinstance(value, dict):
        return {name: _with_secrets_hashed(item) for name, item in value.items()}
    return list(map(_with_secrets_hashed, value)) if isinstance(value, list | tuple) else value


@dataclass(kw_only=True)
class Function(Provider):
    function: str | None  # module:name. None where `driftlab.measure` was given the object
    given: Callable[..., Any] | None = field(default=None, init=False, repr=False)
    unsupported: tuple[Parameter, ...] = get_args(Parameter)

    subject_kind: ClassVar[str] = "function"

    def case_columns(self) -> Columns:
        named = [p for p in self._parameters if p.kind is not p.VAR_KEYWORD]
        needed = [p.name for p in named if p.default is p.empty and p is not self._prompt_parameter]
        columns = columns_for(needed, (p.name for p in named if p.name not in needed))
        if self._prompt_parameter:
            return replace(columns, for_prompt=self._prompt_parameter.name)
        return replace(columns, every=len(named) < len(self._parameters))

    def recorded_format(self, decisions: DecisionSettings) -> str:
        return str(ReturnedFormat.of(None, decisions))

    def receives_history(self) -> bool:
        return any(p.name in ("messages", "system") for p in self._parameters)

    def request_for_case(
        self, case: Case, sampling: Mapping[str, Any], tools: tuple[Tool, ...]
    ) -> WireRequest:
        refuse_turns(case, self.subject_kind)
        # As pairs, so that an argument named `temperature` or `model` does not label the run.
        arguments: dict[str, Any] = {}
        for parameter in self._parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments = ({} if self._prompt_parameter else dict(case.fields)) | arguments
            elif parameter is self._prompt_parameter and parameter.name != "messages":
                prompt, column = value_of(case, "prompt"), case.fields.get(parameter.name)
                arguments[parameter.name] = column if as_text(column) == prompt else prompt
            elif has_value(case, parameter.name):
                arguments[parameter.name] = value_of(case, parameter.name)
        return WireRequest("", json.dumps({"arguments": list(arguments.items())}))

    def send(self, request: WireRequest) -> RawResponse:
        named = dict(json.loads(request.body)["arguments"])  # a copy, which it may modify
        first = self._prompt_parameter if self._parameters[:1] == [self._prompt_parameter] else None
        positional = (p for p in self._parameters if p.kind is p.POSITIONAL_ONLY or p is first)
        args = [named.pop(parameter.name, parameter.default) for parameter in positional]
        try:
            value = await_result(self._callable(*args, **named))
            if isinstance(value, Iterator):  # a stream, whose chunk boundaries do not count
                parts = list(map(snapshot, value))
                value = "".join(parts) if all(isinstance(p, str) for p in parts) else parts
        except ProviderError:
            raise
        except Exception as error:
            raise ProviderError(f"{self.model} raised {describe_error(error)}") from error
        try:
            return RawResponse(_to_json(value))
        except (ValueError, TypeError, RecursionError) as error:
            raise FatalProviderError(
                f"Cannot record what {self.model} returned: {error}. Have it return text, a JSON "
                "value or a list of messages."
            ) from error

    @cached_property
    def _callable(self) -> Callable[..., Any]:
        if self.params:
            raise DriftlabError("A function takes no provider.params. Use a column of the cases.")
        if self.given is None and self.function is None:
            raise DriftlabError(
                "provider=python needs provider.function=module:name. A function that was given "
                "to driftlab.measure cannot be found again: measure it again."
            )
        app = self.given or find_function(str(self.function), "provider.function")
        if _is_cached(
            inspect.unwrap(app.func if isinstance(app, partial) else app, stop=_is_cached)
        ):
            raise DriftlabError(
                f"{self.model} caches its results, so it would always agree with itself. "
                "Measure its __wrapped__ function."
            )
        return app

    @cached_property
    def _parameters(self) -> list[_Parameter]:
        try:
            found = list(inspect.signature(self._callable).parameters.values())
        except (TypeError, ValueError):  # some built-in callables do not say
            return [_PROMPT]
        named = [p for p in found if p.kind is not p.VAR_POSITIONAL]
        only_stars = len(named) < len(found) and all(p.kind is p.VAR_KEYWORD for p in named)
        return [_PROMPT] if only_stars else named

    @cached_property
    def _prompt_parameter(self) -> _Parameter | None:
        """The parameter that gets the prompt whatever its name, if no other is required."""
        if not self._parameters:
            return None
        first, *others = self._parameters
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
