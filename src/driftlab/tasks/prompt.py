"""The prompt task: free-form prompts, with no required reply format."""

from dataclasses import dataclass
from typing import Literal

from driftlab.answers.expected import with_correctness
from driftlab.answers.question import question_of
from driftlab.answers.reading import read_answer
from driftlab.core.records import DEFAULT_READING, Answer, Case, ReaderSettings
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask


@dataclass(kw_only=True)
class PromptTask(CaseTask):
    name: str = "prompt"
    sample: Literal["prompt", "choices"] = "prompt"  # the built-in cases, if no others are given

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        cases, prompt_parts = self._read_cases(self.sample), self._prompt_parts()
        return Workload(tuple(map(prompt_parts.add_to, cases)), prompt_parts.inputs)

    def check(
        self,
        case: Case,
        text: str,
        tolerance_pct: float,
        settings: ReaderSettings = DEFAULT_READING,
    ) -> Answer:
        question = question_of(case, settings)
        answer = read_answer(text, question=question)
        return with_correctness(answer, text, case.expected, tolerance_pct, question)
