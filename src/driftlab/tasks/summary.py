"""The summary task: each reply must be JSON that is valid against a schema."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from driftlab.answers.expected import WRONG, with_correctness, with_mark
from driftlab.answers.question import question_of
from driftlab.answers.reading import read_json
from driftlab.core.hashing import hash_json
from driftlab.core.records import DEFAULT_READING, Answer, Case, ReaderSettings
from driftlab.core.resources import DATA
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import Workload
from driftlab.tasks.case_task import CaseTask

_INSTRUCTIONS = "Reply with JSON only, following this JSON Schema."
_EXAMPLE_NOTE = "Client: Ada Moss. She moved $40,000 from cash into bond funds to lower her risk."
_EXAMPLE_REPLY = {
    "client_name": "Ada Moss",
    "summary": "She moved $40,000 from cash into bond funds.",
}


@dataclass(kw_only=True)
class SummaryTask(CaseTask):
    name: str = "summary"
    schema: Path | None = None

    @classmethod
    def with_schema(cls, schema_text: str) -> Self:
        """Build a task that can `check` replies without reading a schema file."""
        task = cls()
        task.schema_text = schema_text
        return task

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        from driftlab.tasks.json_schema import load_schema

        cases = self._read_cases("summary", custom_setting="schema" if self.schema else None)
        self.schema_text = load_schema(Path(self.schema or DATA / "schemas" / "summary.json"))
        schema = json.loads(self.schema_text)
        examples = []
        if self.schema is None:
            disclaimer = schema["properties"]["compliance_disclaimer"]["const"]
            reply = {**_EXAMPLE_REPLY, "compliance_disclaimer": disclaimer}
            examples = [(_EXAMPLE_NOTE, json.dumps(reply))]
        prompt_parts = self._prompt_parts(_INSTRUCTIONS, self.schema_text, examples)
        return Workload(
            tuple(map(prompt_parts.add_to, cases)),
            {"schema_hash": hash_json(schema), **prompt_parts.inputs},
        )

    def check(
        self,
        case: Case,
        text: str,
        tolerance_pct: float,
        settings: ReaderSettings = DEFAULT_READING,
    ) -> Answer:
        from driftlab.tasks.json_schema import schema_errors

        answer, value = read_json(text)
        is_json = "schema_errors" not in answer.details
        if is_json and (errors := schema_errors(self.schema_text, value)):
            details = {**answer.details, "schema_errors": errors}
            answer = replace(answer, schema_valid=False, details=details)
        if case.expected is None:
            return answer
        if not is_json:
            return with_mark(answer, WRONG, exact=False)
        return with_correctness(
            answer, text, case.expected, tolerance_pct, question_of(case, settings)
        )
