"""The settings and steps that the four built-in tasks share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from driftlab.errors import DriftlabError
from driftlab.files.cases import default_case_id, read_cases
from driftlab.files.text import read_text
from driftlab.hashing import hash_text
from driftlab.records import Case, Message
from driftlab.resources import DATA
from driftlab.tasks.base import Task


@dataclass(frozen=True)
class Framing:
    """What surrounds each question: instructions, worked examples, and the context file."""

    system: str | None
    examples: Sequence[tuple[str, str]]
    context: str | None

    def messages(self, question: str) -> tuple[Message, ...]:
        messages = [Message("system", self.system)] if self.system else []
        for asked, answered in self.examples:
            messages += [Message("user", asked), Message("assistant", answered)]
        if self.context is not None:
            question = f"{self.context}\n\n{question}"
        return (*messages, Message("user", question))

    @property
    def inputs(self) -> dict[str, str]:
        return {} if self.context is None else {"context_hash": hash_text(self.context)}


@dataclass(kw_only=True)
class CaseTask(Task):
    """A task that asks one free prompt, a file of cases, or the shipped sample."""

    prompt: str | None = None
    system_prompt: str | None = None
    context: Path | None = None
    cases: Path | None = None
    limit: int | None = None

    def _read_cases(self, sample: str, *, own_input: str | None = None) -> Sequence[Case]:
        """The cases to ask. The sample is refused when `own_input` names a setting it ignores."""
        if self.limit is not None and self.limit < 1:
            raise DriftlabError(f"task.limit is {self.limit}. Set it to 1 or more, or to null.")
        if self.prompt is not None:
            if self.cases is not None:
                raise DriftlabError("task.prompt and task.cases are both set. Choose one.")
            if not self.prompt.strip():
                raise DriftlabError("task.prompt is blank. Give it some text.")
            return [Case(default_case_id(self.prompt), self.prompt)]
        if self.cases is None and own_input:
            raise DriftlabError(
                f"The sample cases do not fit your task.{own_input}. Set task.cases or task.prompt."
            )
        path = Path(self.cases or DATA / "cases" / f"{sample}.jsonl")
        return read_cases(path)[: self.limit]

    def _framing(
        self,
        instructions: str | None = None,
        material: str | None = None,
        examples: Sequence[tuple[str, str]] = (),
    ) -> Framing:
        """`system_prompt` replaces the instructions, never the material, such as a schema."""
        context = None if self.context is None else read_text(Path(self.context))
        if context is not None and not context.strip():
            raise DriftlabError(f"{self.context} is empty. Fill it, or leave out task.context.")
        chosen = instructions if self.system_prompt is None else self.system_prompt
        return Framing("\n\n".join(filter(None, (chosen, material))), examples, context)
