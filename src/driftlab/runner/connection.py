"""A subject gives a case's trials, and says which labels and evidence really apply to them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from driftlab.core.errors import ProviderError
from driftlab.core.records import RawResponse, Step, SubjectInfo, WireRequest
from driftlab.runner.toolbox import Toolbox


@dataclass(frozen=True, kw_only=True)
class Subject:
    """By itself, one whose trials exist already."""

    info: SubjectInfo
    labels: Mapping[str, Any]
    reply_format: str
    requests: Mapping[str, WireRequest] = field(default_factory=dict)  # by case id
    not_sent: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


class Connection(ABC):
    """A subject that is ready for calls, from many threads."""

    facts: Mapping[str, Any]  # to record, such as `endpoint` and the server's version
    toolbox: Toolbox

    @property
    @abstractmethod
    def runs_in_place(self) -> bool:
        """Whether calls made one at a time belong in the caller's thread, as fixtures expect."""

    @abstractmethod
    def ready_thread(self) -> None:
        """A thread's own set-up, which is not timed."""

    @abstractmethod
    def ready_call(self) -> None:
        """Whatever must come before each attempt, and is not timed."""

    @abstractmethod
    def send(self, request: WireRequest) -> RawResponse | ProviderError:
        """One timed attempt. It raises nothing, so that each attempt reaches the record."""

    @abstractmethod
    def read(self, raw: RawResponse) -> tuple[Step, ...]:
        """Raises `ProviderError` if the response holds no reply."""


@dataclass(frozen=True, kw_only=True)
class LiveSubject(Subject, ABC):
    """One that driftlab calls. It is pickled to reach the workers of a cluster."""

    @abstractmethod
    def check(self) -> None:
        """Raise `DriftlabError` for what would stop it, such as a missing key. Uses no network."""

    @abstractmethod
    def connect(self) -> AbstractContextManager[Connection]: ...
