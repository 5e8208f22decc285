"""What the user's function and the user's service share: they take a case, and not a request."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, get_args

from driftlab.core.records import Case, WireRequest, as_sent
from driftlab.files.case_messages import text_of
from driftlab.files.cases import PROMPT_FIELDS, Columns
from driftlab.providers.base import Parameter, Provider

# Every case has these, whatever its columns.
_BUILT_IN = (*PROMPT_FIELDS, "messages", "system", "id", "case_id")


@dataclass(kw_only=True)
class OwnSystem(Provider):
    unsupported: tuple[Parameter, ...] = get_args(Parameter)

    kind: ClassVar[str]

    @property
    def reply_field(self) -> str | None:
        """Where the reply is in what it returns, if it is not the whole."""
        return None

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """Those that it takes from each case."""

    @property
    @abstractmethod
    def takes_history(self) -> bool:
        """Whether more of a case's messages reach it than the last."""

    @abstractmethod
    def request_for(self, case: Case) -> WireRequest: ...


def columns_for(needed: Iterable[str], optional: Iterable[str] = ()) -> Columns:
    needed = tuple(needed)
    either = (*(name for name in needed if name in _BUILT_IN), *optional)
    # The first name for the prompt gets it as the task framed it, and not the bare cell.
    framed = ("prompt", "messages", next((name for name in either if name in PROMPT_FIELDS), ""))
    return Columns(
        inputs=tuple(name for name in needed if name not in _BUILT_IN),
        optional=tuple(name for name in either if name not in framed),
    )


def has_value(case: Case, name: str) -> bool:
    if name == "system" and name not in case.fields:
        return bool(value_of(case, name))
    return name in case.fields or name in _BUILT_IN


def value_of(case: Case, name: str) -> Any:
    if name in case.fields and name not in ("prompt", "messages"):
        return case.fields[name]
    if name == "messages":
        return list(map(as_sent, case.messages))
    if name in ("id", "case_id"):
        return case.id
    role = "system" if name == "system" else "user"
    return next((text_of(m) for m in reversed(case.messages) if m.role == role), "")
