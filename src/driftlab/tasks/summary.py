"""Replies that must be JSON and fit a schema."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.answers.expected import json_meets, structured
from driftlab.answers.json_text import field_of
from driftlab.answers.prose import read_json
from driftlab.errors import DriftlabError
from driftlab.hashing import hash_json
from driftlab.records import Answer, Case
from driftlab.resources import DATA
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
    decision_field: str | None = None

    def prepare(self, retriever: RetrieverSettings) -> Workload:
        from driftlab.tasks.json_schema import load_schema

        cases = self._read_cases("summary", own_input="schema" if self.schema else None)
        self._schema_text = load_schema(Path(self.schema or DATA / "schemas" / "summary.json"))
        schema = json.loads(self._schema_text)
        self._check_decision_field(schema)
        examples = []
        if self.schema is None:
            disclaimer = schema["properties"]["compliance_disclaimer"]["const"]
            reply = {**_EXAMPLE_REPLY, "compliance_disclaimer": disclaimer}
            examples = [(_EXAMPLE_NOTE, json.dumps(reply))]
        framing = self._framing(_INSTRUCTIONS, self._schema_text, examples)
        return Workload(
            tuple(replace(case, messages=framing.messages(case.prompt)) for case in cases),
            {"schema_hash": hash_json(schema), **framing.inputs},
        )

    def check(self, case: Case, text: str, tolerance_pct: float) -> Answer:
        from driftlab.tasks.json_schema import schema_errors

        answer, value = read_json(text, self.decision_field)
        is_json = "schema_errors" not in answer.details
        if is_json and (errors := schema_errors(self._schema_text, value)):
            details = {**answer.details, "schema_errors": errors}
            answer = replace(answer, schema_valid=False, details=details)
        if case.expected is None:
            return answer
        expected = structured(case.expected)
        if self.decision_field is not None and not isinstance(expected, dict):
            value = field_of(value, self.decision_field)
        correct = is_json and json_meets(value, expected, tolerance_pct)
        return replace(answer, correct=correct)

    def _check_decision_field(self, schema: object) -> None:
        """A misspelt field would count every pair of replies as a flipped decision."""
        if self.decision_field is None or not isinstance(schema, dict):
            return
        names = list(schema.get("properties", ()))
        first = self.decision_field.partition(".")[0]
        mentioned = (json.dumps(name, ensure_ascii=False) for name in (first, self.decision_field))
        if names and not any(name in self._schema_text for name in mentioned):
            raise DriftlabError(
                f"task.decision_field is '{self.decision_field}', which the schema does not have. "
                f"Choose one of: {', '.join(names)}."
            )
