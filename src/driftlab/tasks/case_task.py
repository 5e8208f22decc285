"""The settings and steps that the built-in tasks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_text
from driftlab.core.records import Case, Message
from driftlab.core.resources import DATA
from driftlab.core.templates import placeholders
from driftlab.files.case_messages import message_text
from driftlab.files.cases import SENDABLE, cases_from, read_cases
from driftlab.files.row import Row
from driftlab.files.text import read_text
from driftlab.files.tools import read_tools, tool_inputs
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import CaseSource, Task, Workload

REGISTERED = "prompts:/"


@dataclass(frozen=True)
class Framing:
    """What surrounds each question: instructions, worked examples, and the context file."""

    system: str | None
    examples: Sequence[tuple[str, str]]
    context: str | None
    inputs: dict[str, str]

    def around(self, case: Case, ask: Callable[[str], str] = str) -> Case:
        """`case`, with these around its own messages. `ask` may add to its question."""
        own = list(case.messages)
        messages = [Message("system", self.system)] if self.system else []
        if messages and own[0].role == "system":  # many chat templates take only one
            messages = [Message("system", f"{self.system}\n\n{message_text(own.pop(0))}")]
        elif own[0].role == "system":
            messages = [own.pop(0)]
        for asked, answered in self.examples:
            messages += [Message("user", asked), Message("assistant", answered)]
        for at in [at for at, message in enumerate(own) if message.role == "user"][-1:]:
            said = message_text(own[at])
            question = ask(said) if self.context is None else f"{self.context}\n\n{ask(said)}"
            if question != said:
                own[at] = replace(own[at], content=_with_text(own[at], question))
        return replace(case, messages=(*messages, *own))


@dataclass(kw_only=True)
class CaseTask(Task):
    """A task that asks one free prompt, a file of cases, or the shipped sample."""

    prompt: str | None = None
    system_prompt: str | None = None
    system_prompt_file: Path | None = None
    template: str | None = None
    context: Path | None = None
    cases: Path | None = None
    send: tuple[str, ...] | str | None = None
    examples: bool = True
    tools: Path | None = None
    limit: int | None = None

    reads_given_cases: ClassVar[bool] = True
    _source: CaseSource = field(default=CaseSource(), init=False, repr=False)
    notes: list[str] = field(default_factory=list, init=False, repr=False)
    _inputs: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def load_workload(self, source: CaseSource, retriever: RetrieverSettings) -> Workload:
        tools = read_tools(self.tools_file) if self.tools_file else ()
        self._source = source
        workload = self.prepare(retriever)
        self._source = CaseSource()  # the task is pickled, for its `check`
        return replace(
            workload,
            inputs={**workload.inputs, **tool_inputs(tools)},
            warnings=(*self.notes, *workload.warnings),
            tools=tools,
            template_file=self.template_file,
        )

    @property
    def tools_file(self) -> Path | None:
        return self.tools

    @property
    def template_file(self) -> Path | None:
        given = self.template
        is_file = given and not given.startswith(REGISTERED) and not placeholders(given)
        return Path(given).expanduser().absolute() if given and is_file else None

    def _read_cases(self, sample: str, *, own_input: str | None = None) -> Sequence[Case]:
        """The cases to ask. The sample is refused when `own_input` names a setting it ignores."""
        if self.limit is not None and self.limit < 1:
            raise DriftlabError(f"task.limit is {self.limit}. Set it to 1 or more, or to null.")
        columns = replace(
            self._source.columns,
            template=self._template(),
            send=self._sent(),
            loose_expected=sample != "sql",  # there it would be run as a query
        )
        rows = self._source.rows
        if self.prompt is not None:
            if self.cases is not None:
                raise DriftlabError("task.prompt and task.cases are both set. Choose one.")
            if not self.prompt.strip():
                raise DriftlabError("task.prompt is blank. Give it some text.")
            rows = [Row.of(Path("task.prompt"), 1, [("prompt", self.prompt)])]
        if rows is not None:
            found = cases_from(rows, "the list given", columns)
        elif self.cases is None and own_input:
            raise DriftlabError(
                f"The sample cases do not fit your task.{own_input}. Set task.cases or task.prompt."
            )
        else:
            found = read_cases(Path(self.cases or DATA / "cases" / f"{sample}.jsonl"), columns)
        self.notes += found.notes
        return found.cases[: self.limit]

    def _framing(
        self,
        instructions: str | None = None,
        material: str | None = None,
        examples: Sequence[tuple[str, str]] = (),
    ) -> Framing:
        """`system_prompt` replaces the instructions, never the material, such as a schema."""
        context = None
        if self.context is not None:
            context = _filled_file(Path(self.context), "context")
            self._inputs["context_hash"] = hash_text(context)
        chosen = instructions if (own := self._system_prompt()) is None else own
        system = "\n\n".join(filter(None, (chosen, material)))
        return Framing(system, examples if self.examples else (), context, self._inputs)

    def _sent(self) -> tuple[str, ...] | None:
        send = (self.send,) if isinstance(self.send, str) else self.send
        if unknown := [name for name in send or () if name not in SENDABLE]:
            raise DriftlabError(
                f"task.send takes {', '.join(SENDABLE)}, and not '{unknown[0]}'. "
                "For other columns, use task.template."
            )
        return send

    def _system_prompt(self) -> str | None:
        given = self.system_prompt
        if self.system_prompt_file is not None:
            if given is not None:
                raise DriftlabError(
                    "task.system_prompt and task.system_prompt_file are both set. Choose one."
                )
            return self._text("system_prompt_file", str(self.system_prompt_file))
        if given and given.startswith(REGISTERED):
            return self._text("system_prompt", given)
        if given and _names_a_file(given):
            self.notes.append(
                f"task.system_prompt is sent as the text '{given}'. To send that file's content, "
                f"use task.system_prompt_file={given}"
            )
        return given

    def _template(self) -> str | None:
        if (given := self.template) is None:
            return None
        template = given if placeholders(given) else self._text("template", given)
        if not placeholders(template):
            raise DriftlabError(
                f"{given} has no placeholder, so every case would send the same text. "
                "Write a column's name in double braces, as in {{question}}."
            )
        return template

    def _text(self, setting: str, source: str) -> str:
        name = setting.removesuffix("_file")
        if source.startswith(REGISTERED):
            assert self._source.registry
            text, self._inputs[f"{name}_uri"] = self._source.registry(source)
        else:
            text = "\n".join(_filled_file(Path(source).expanduser(), setting).split("\r\n"))
        self._inputs[f"{name}_hash"] = hash_text(text)
        return text


def _filled_file(path: Path, setting: str) -> str:
    if not (text := read_text(path)).strip():
        raise DriftlabError(f"{path} is empty. Fill it, or leave out task.{setting}.")
    return text


def _names_a_file(text: str) -> bool:
    if len(text) > 200 or not text.isprintable():
        return False
    return Path(text).is_file() or (" " not in text and text.endswith((".txt", ".md")))


def _with_text(message: Message, text: str) -> object:
    if not isinstance(message.content, list):
        return text
    others = [part for part in message.content if "text" not in part]
    return [{"type": "text", "text": text}, *others]
