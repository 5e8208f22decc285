"""The task interface. Built-in tasks and plug-ins are both selected by Hydra's `_target_`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Answer, Case, Tool
from driftlab.files.cases import Columns
from driftlab.files.row import Row
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.forms import Perturbations

# Takes a registered prompt's URI, and returns its text and the URI with an explicit version.
PromptRegistry = Callable[[str], tuple[str, str]]


@dataclass(frozen=True)
class Workload:
    """The cases that a task sends, and the hashes of the inputs that they were built from.

    Example:
        Workload((Case("greeting", "Hello", (Message("user", "Hello"),)),))
    """

    cases: tuple[Case, ...]
    # The digests of its inputs, such as corpus_hash, database_hash or schema_hash.
    inputs: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # about the inputs, such as a page with no text
    tools: tuple[Tool, ...] = ()  # offered to the model
    max_steps: int | None = None  # if set, tools are run, and a trial has this many calls at most
    template_file: Path | None = None


@dataclass(frozen=True)
class CaseSource:
    """What a job supplies to a task for loading its cases."""

    columns: Columns = field(default_factory=Columns)  # needed by the provider and the scorers
    rows: Iterable[Row] | None = None  # given to `driftlab.measure`, in place of task.cases
    registry: PromptRegistry | None = None
    perturbations: Perturbations = field(default_factory=Perturbations)


@dataclass(kw_only=True)
class Task(ABC):
    """Builds the messages for each case, and parses each reply into an answer.

    Subclass it as a keyword-only dataclass. Its fields are its settings under `task.`, and are
    validated by their types. A field typed `Path` is recorded as an absolute path. Only `check`
    must be written: the cases then come from `task.cases`, or from `driftlab.measure`. A prepared
    task is pickled to reach the workers of a cluster, which share no disk with the driver.

    Example:
        @dataclass(kw_only=True)
        class YesOrNo(Task):
            def check(self, case, text, tolerance_pct):
                word = text.strip(" .").lower()
                return Answer(word, decides=True, decision=word, correct=word == case.expected)
    """

    name: str

    # Whether `prepare` reads the user's cases itself. If not, they replace the task's cases.
    reads_given_cases: ClassVar[bool] = False

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        """Build the task's cases, with their messages. Raises `DriftlabError` on bad input."""
        raise DriftlabError(f"Task {self.name} has no cases of its own. Set task.cases=FILE.")

    @abstractmethod
    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        """Parse a non-empty reply. It is called once per distinct reply, and must not raise."""

    def load_workload(self, source: CaseSource, retriever: RetrieverSettings) -> Workload:
        """Call `prepare`, and check that its cases have the columns that the job needs."""
        workload = self.prepare(retriever)
        needed = (*source.columns.inputs, *source.columns.segments)
        for case, name in ((c, n) for c in workload.cases for n in needed if n not in c.fields):
            raise DriftlabError(
                f"Case {case.id} has no '{name}'. Have your task put it in `fields`."
            )
        return workload
