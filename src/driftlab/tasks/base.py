"""What a task must do. Ours and a user's own plug in the same way, through `_target_`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from driftlab.core.records import Answer, Case
from driftlab.retrieval.settings import RetrieverSettings


@dataclass(frozen=True)
class Workload:
    """The cases to send, and the digests of the inputs that they came from."""

    cases: tuple[Case, ...]
    # corpus_hash, database_hash, schema_hash, context_hash: whichever apply.
    inputs: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # about the inputs, such as a page with no text


@dataclass(kw_only=True)
class Task(ABC):
    """A kind of work. Its fields are its config keys, and are validated by their types.

    A field typed `Path` is recorded as an absolute path. A prepared task is pickled to reach
    the workers of a cluster, which share no disk with the driver.
    """

    name: str

    @abstractmethod
    def prepare(self, retriever: RetrieverSettings) -> Workload:
        """Read the inputs and build each case's messages. Raises `DriftlabError` on bad input."""

    @abstractmethod
    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        """Read one reply that has text. Called once for each distinct reply; never raises."""
