"""The agent task: the model calls tools and receives their results until it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case
from driftlab.core.resources import DATA
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.prompt import PromptTask

_MAX_STEPS_LIMIT = 1000
_SAMPLE_INSTRUCTIONS = (
    "You are the support agent of Alder Bank. Use the tools to look up accounts and to act. "
    "Then tell the customer the result in one sentence."
)


@dataclass(kw_only=True)
class AgentTask(PromptTask):
    name: str = "agent"
    max_steps: int = 8

    @property
    def tools_file(self) -> Path:
        return self.tools or DATA / "tools" / "bank.yaml"

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        if not 1 <= self.max_steps <= _MAX_STEPS_LIMIT:
            raise DriftlabError(
                f"task.max_steps is {self.max_steps}. Set it from 1 to {_MAX_STEPS_LIMIT:,}."
            )
        if self.tools is None and self.cases is not None:
            raise DriftlabError("task=agent needs the tools for your cases. Set task.tools=FILE.")
        cases = self._read_cases("agent", custom_setting="tools" if self.tools else None)
        self._require_enough_steps(cases)
        prompt_parts = self._prompt_parts(None if self.tools else _SAMPLE_INSTRUCTIONS)
        return Workload(
            tuple(map(prompt_parts.add_to, cases)), prompt_parts.inputs, max_steps=self.max_steps
        )

    def _require_enough_steps(self, cases: Sequence[Case]) -> None:
        longest = max(cases, key=lambda case: len(case.turns))
        if (turns := 1 + len(longest.turns)) > self.max_steps:
            raise DriftlabError(
                f"Case {longest.id} has {turns} turns, and task.max_steps={self.max_steps} counts "
                "every model call of a trial. Raise it."
            )
