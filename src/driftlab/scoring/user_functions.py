"""The user's own levels and checks: plain functions, whose parameters are filled by name."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import deepcopy
from enum import Enum
from types import NoneType
from typing import Any

from driftlab.answers.json_text import parse_json
from driftlab.answers.text import unwrap
from driftlab.core.credentials import redact
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import clipped, some_of
from driftlab.core.reasoning import final_text
from driftlab.core.records import Case, Variant, Verdict
from driftlab.core.standalone.waiting import await_result, describe_error

_Getter = Callable[[Case, Sequence[Variant]], Any]
_LONGEST_REASON = 500


def _output(variant: Variant) -> Any:
    """A reply's text, or its value if it is a JSON object or list."""
    text = final_text(variant.text)
    body = unwrap(text)
    parsed = parse_json(body) if body[:1] in "{[" else None
    return parsed.value if parsed else text


def _actions(variant: Variant) -> list[dict[str, Any]]:
    return [
        {"name": name, "arguments": parsed.value if (parsed := parse_json(given)) else given}
        for name, given in variant.output.actions
    ]


def _earlier(variant: Variant) -> list[str]:
    return list(map(final_text, variant.output.earlier))


def case_columns(case: Case) -> dict[str, Any]:
    return {**case.fields, **case.details.get("columns", {})}


def _expectations(case: Case) -> dict[str, Any]:
    fields = case.expected if isinstance(case.expected, dict) else {}
    return {} if case.expected is None else {"expected_response": case.expected, **fields}


_OF_THE_CASE: dict[str, _Getter] = {
    "prompt": lambda case, _: case.prompt,
    "expected": lambda case, _: deepcopy(case.expected),
    "id": lambda case, _: case.id,
}
_OF_ONE: dict[str, _Getter] = {
    "output": lambda _, replies: _output(replies[0]),
    "actions": lambda _, replies: _actions(replies[0]),
    "earlier": lambda _, replies: _earlier(replies[0]),
    **_OF_THE_CASE,
}
_OF_A_PAIR: dict[str, _Getter] = {
    "a": lambda _, replies: _output(replies[0]),
    "b": lambda _, replies: _output(replies[1]),
    "actions": lambda _, replies: tuple(map(_actions, replies)),
    "earlier": lambda _, replies: tuple(map(_earlier, replies)),
    **_OF_THE_CASE,
}
_OF_A_SCORER: dict[str, _Getter] = {
    "outputs": _OF_ONE["output"],
    "inputs": lambda case, _: deepcopy({"prompt": case.prompt, **case_columns(case)}),
    "expectations": lambda case, _: deepcopy(_expectations(case)),
}


class UserFunction:
    """A level or a check. It is called once for each distinct reply, or pair of them."""

    def __init__(self, section: str, name: str, source: str, function: Callable[..., Any]) -> None:
        """`section` is "levels" or "checks", and `source` names the function for the record."""
        self.section, self.name, self.source, self._function = section, name, source, function
        self.setting = setting = f"{section}.{name}"
        self.first_failure: str | None = None  # with its traceback
        self.failures = 0
        self._results: dict[Hashable, Any] = {}
        self._parameters = _parameters(setting, function)
        is_check = section == "checks"
        self.by_pairs = not is_check and not self._parameters.keys().isdisjoint(("a", "b"))
        self._is_scorer = is_check and _is_from_mlflow(function)
        self._getters = (
            _OF_A_SCORER if self._is_scorer else _OF_A_PAIR if self.by_pairs else _OF_ONE
        )

    def require_fillable(self, columns: Collection[str]) -> None:
        """Refuse a parameter that nothing fills, and a function that is given no reply."""
        known = [*self._getters, *(() if self._is_scorer else columns)]
        for name, is_required in self._parameters.items():
            if is_required and name not in known:
                raise DriftlabError(
                    f"{self.setting} takes the parameter '{name}', which nothing fills. Parameters "
                    f"are filled by name: {some_of(known, 20)}, or a column of the cases. "
                    "(A stored run keeps only the columns that it used.) Rename it, or give it a "
                    "default."
                )
        if self.by_pairs and not {"a", "b"} <= self._parameters.keys():
            raise DriftlabError(f"{self.setting} compares a pair, so it needs both `a` and `b`.")
        if self._parameters.keys().isdisjoint(("a", "output", "outputs", "actions", "earlier")):
            raise DriftlabError(
                f"{self.setting} would never see a reply. Give it the parameter "
                f"`{'outputs' if self._is_scorer else 'output'}`, or `a` and `b` for a pair."
            )

    @property
    def columns(self) -> list[str]:
        """The columns of the cases that it takes. "*" is all, for a scorer's `inputs`."""
        if self._is_scorer:
            return ["*"] if "inputs" in self._parameters else []
        return [name for name in self._parameters if name not in self._getters]

    def verdict(self, case: Case, *replies: Variant) -> Verdict:
        """Call a check, or a level by pairs. If it raises, the verdict is undecided."""
        found: Verdict | BaseException = self._result(_as_verdict, case, replies)
        return found if isinstance(found, Verdict) else Verdict(None, _raised(found))

    def key(self, case: Case, reply: Variant) -> Hashable:
        """Call a level by key. Return None if it has no key for this reply, or raises."""
        found = self._result(_key_or_none, case, (reply,))
        return None if isinstance(found, BaseException) else found

    def _result(self, read: Callable[[Any], Any], case: Case, replies: Sequence[Variant]) -> Any:
        asked = (
            case.id,
            case.prompt,
            repr((case.expected, case_columns(case))),
            *(r.output for r in replies),
        )
        if asked not in self._results:
            try:
                self._results[asked] = read(
                    await_result(self._function(**self._arguments(case, replies)))
                )
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                self.failures += 1
                if self.first_failure is None:
                    frames = error.__traceback__ and error.__traceback__.tb_next
                    lines = traceback.format_exception(type(error), error, frames)
                    self.first_failure = redact("".join(lines).strip())
                self._results[asked] = error.with_traceback(None)
        return self._results[asked]

    def _arguments(self, case: Case, replies: Sequence[Variant]) -> dict[str, Any]:
        found = {}
        for name, is_required in self._parameters.items():
            if getter := self._getters.get(name):
                found[name] = getter(case, replies)
            elif not self._is_scorer and (name in case_columns(case) or is_required):
                found[name] = deepcopy(case_columns(case).get(name))
        return found


def _parameters(setting: str, function: Callable[..., Any]) -> dict[str, bool]:
    """Each parameter's name, and whether it is required."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise DriftlabError(f"{setting} is no function with named parameters. Give one.") from None
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {p.name: p.default is p.empty for p in signature.parameters.values() if p.kind in named}


def _is_from_mlflow(value: Any) -> bool:
    """Whether a value's class is MLflow's. This avoids importing MLflow, which takes seconds."""
    return any(kind.__module__.startswith("mlflow.") for kind in type(value).__mro__)


def _as_verdict(returned: Any) -> Verdict:
    if isinstance(returned, list) and returned and all(map(_is_from_mlflow, returned)):
        parts = list(map(_as_verdict, returned))
        return min(parts, key=lambda part: (False, None, True).index(part.value))
    reason: Any = ""
    if _is_from_mlflow(returned):  # a Feedback
        if returned.error:
            raise RuntimeError(returned.error.error_message)
        returned, reason = returned.value, returned.rationale or ""
    elif isinstance(returned, tuple) and len(returned) == 2:
        returned, reason = returned
    if isinstance(returned, str):
        returned = {"yes": True, "no": False}.get(returned.lower(), returned)
    if returned is not None and (isinstance(returned, Collection) or returned not in (True, False)):
        raise TypeError(f"it returned {clipped(repr(returned), 80)}, and not True, False or None")
    value = None if returned is None else bool(returned)
    return Verdict(value, redact(clipped(str(reason or ""), _LONGEST_REASON)))


def _key_or_none(returned: Any) -> Hashable:
    """None for `(None, reason)`, which is how the other functions say "undecided"."""
    match returned:
        case tuple((None, str())):
            return None
    try:
        return _as_key(returned)
    except FloatingPointError:
        return None


def _as_key(returned: Any) -> Hashable:
    """Make a returned value hashable, so that lists, sets and dictionaries can be keys."""
    if hasattr(returned, "tolist"):
        returned = returned.tolist()
    if isinstance(returned, Mapping):
        return "mapping", frozenset((name, _as_key(item)) for name, item in returned.items())
    if isinstance(returned, list | tuple):
        return tuple(map(_as_key, returned))
    if isinstance(returned, set):
        return frozenset(returned)
    if inspect.getattr_static(type(returned), "__eq__") is vars(object)[
        "__eq__"
    ] and not isinstance(returned, Enum | NoneType):
        raise TypeError(f"it returned a {type(returned).__name__}, which equals nothing but itself")
    hash(returned)
    if returned != returned:
        raise FloatingPointError("NaN stands for a value that could not be read")
    key: Hashable = returned
    return key


def _raised(error: BaseException) -> str:
    return redact(clipped(f"It raised {describe_error(error)}", _LONGEST_REASON))
