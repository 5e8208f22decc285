"""Free prompts."""

from dataclasses import dataclass

from driftlab.answers.expected import marked
from driftlab.answers.prose import read_prose
from driftlab.answers.question import question_of
from driftlab.records import Answer, Case
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask


@dataclass(kw_only=True)
class PromptTask(CaseTask):
    name: str = "prompt"

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        cases, framing = self._read_cases("prompt"), self._framing()
        return Workload(tuple(map(framing.around, cases)), framing.inputs)

    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        return marked(read_prose(text, question=question_of(case)), case, text, tolerance_pct)
