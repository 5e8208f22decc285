"""The settings and steps that the built-in tasks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_text
from driftlab.core.records import Case, Message
from driftlab.core.resources import DATA
from driftlab.core.templates import placeholders
from driftlab.files.case_messages import message_text
from driftlab.files.cases import MAX_CASES, MESSAGE_COLUMNS, case_rows
from driftlab.files.row import Row
from driftlab.files.text import read_text
from driftlab.files.tools import read_tools, tools_hash
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.base import CaseSource, Task, Workload
from driftlab.tasks.forms import cases_and_forms

_REGISTRY_PREFIX = "prompts:/"


@dataclass(frozen=True)
class PromptParts:
    """The system prompt, few-shot examples and context that are added to every case."""

    system: str | None
    examples: Sequence[tuple[str, str]]
    context: str | None
    inputs: dict[str, str]

    def add_to(self, case: Case, format_question: Callable[[str], str] = str) -> Case:
        """Return `case` with these added. `format_question` rewrites its last user message."""
        own = list(case.messages)
        messages = [Message("system", self.system)] if self.system else []
        if messages and own[0].role == "system":  # many chat templates allow one system message
            messages = [Message("system", f"{self.system}\n\n{message_text(own.pop(0))}")]
        elif own[0].role == "system":
            messages = [own.pop(0)]
        for example_question, example_answer in self.examples:
            messages += [Message("user", example_question), Message("assistant", example_answer)]
        for at in [at for at, message in enumerate(own) if message.role == "user"][-1:]:
            original = message_text(own[at])
            question = (
                format_question(original)
                if self.context is None
                else f"{self.context}\n\n{format_question(original)}"
            )
            if question != original:
                own[at] = replace(own[at], content=_content_with_text(own[at], question))
        return replace(case, messages=(*messages, *own))


@dataclass(kw_only=True)
class CaseTask(Task):
    """A task whose cases come from `task.prompt`, a cases file or the built-in sample."""

    prompt: str | None = None
    system_prompt: str | None = None
    system_prompt_file: Path | None = None
    template: str | None = None
    context: Path | None = None
    cases: Path | None = None
    send: tuple[str, ...] | str | None = None
    files: tuple[str, ...] | str | None = None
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
        self._source = CaseSource()  # the task gets pickled for `check`, so drop the source
        return replace(
            workload,
            inputs={**workload.inputs, **tools_hash(tools)},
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
        is_file = given and not given.startswith(_REGISTRY_PREFIX) and not placeholders(given)
        return Path(given).expanduser().absolute() if given and is_file else None

    def _read_cases(self, sample: str, *, custom_setting: str | None = None) -> Sequence[Case]:
        """Load the user's cases, or else the built-in ones named `sample`.

        `custom_setting` names a setting that the user changed and that the sample does not fit. If
        it is given, falling back to the sample is an error.
        """
        if self.limit is not None and self.limit < 1:
            raise DriftlabError(f"task.limit is {self.limit}. Set it to 1 or more, or to null.")
        columns = replace(
            self._source.columns,
            template=self._template(),
            send=self._columns_to_send(),
            files=(self.files,) if isinstance(self.files, str) else self.files or (),
            loose_expected=sample != "sql",  # the SQL task runs `expected` as a query
        )
        rows = self._source.rows
        if self.prompt is not None:
            if self.cases is not None:
                raise DriftlabError("task.prompt and task.cases are both set. Choose one.")
            if not self.prompt.strip():
                raise DriftlabError("task.prompt is blank. Give it some text.")
            rows = [Row.of(Path("task.prompt"), 1, [("prompt", self.prompt)])]
        if rows is not None:
            source = "the list given"
        elif self.cases is None and custom_setting:
            raise DriftlabError(
                f"The sample cases do not fit your task.{custom_setting}. "
                "Set task.cases or task.prompt."
            )
        else:
            source = str(self.cases or DATA / "cases" / f"{sample}.jsonl")
            rows = case_rows(Path(source), columns)
        read, asked = list(islice(rows, MAX_CASES + 1)), self._source.perturbations
        found = cases_and_forms(read, source, columns, asked, self.limit)
        self.notes += found.notes
        return found.cases

    def _prompt_parts(
        self,
        instructions: str | None = None,
        material: str | None = None,
        examples: Sequence[tuple[str, str]] = (),
    ) -> PromptParts:
        """Build the prompt parts. `system_prompt` replaces `instructions`, never `material`.

        `material` is text that the model always needs, such as a schema.
        """
        context = None
        if self.context is not None:
            context = _read_nonempty(Path(self.context), "context")
            self._inputs["context_hash"] = hash_text(context)
        chosen = instructions if (own := self._system_prompt()) is None else own
        system = "\n\n".join(filter(None, (chosen, material)))
        return PromptParts(system, examples if self.examples else (), context, self._inputs)

    def _columns_to_send(self) -> tuple[str, ...] | None:
        send = (self.send,) if isinstance(self.send, str) else self.send
        if unknown := [name for name in send or () if name not in MESSAGE_COLUMNS]:
            raise DriftlabError(
                f"task.send takes {', '.join(MESSAGE_COLUMNS)}, and not '{unknown[0]}'. "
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
            return self._load_prompt("system_prompt_file", str(self.system_prompt_file))
        if given and given.startswith(_REGISTRY_PREFIX):
            return self._load_prompt("system_prompt", given)
        if given and _looks_like_a_path(given):
            self.notes.append(
                f"task.system_prompt is sent as the text '{given}'. To send that file's content, "
                f"use task.system_prompt_file={given}"
            )
        return given

    def _template(self) -> str | None:
        if (given := self.template) is None:
            return None
        template = given if placeholders(given) else self._load_prompt("template", given)
        if not placeholders(template):
            raise DriftlabError(
                f"{given} has no placeholder, so every case would send the same text. "
                "Write a column's name in double braces, as in {{question}}."
            )
        return template

    def _load_prompt(self, setting: str, source: str) -> str:
        name = setting.removesuffix("_file")
        if source.startswith(_REGISTRY_PREFIX):
            assert self._source.registry
            text, self._inputs[f"{name}_uri"] = self._source.registry(source)
        else:
            text = "\n".join(_read_nonempty(Path(source).expanduser(), setting).split("\r\n"))
        self._inputs[f"{name}_hash"] = hash_text(text)
        return text


def _read_nonempty(path: Path, setting: str) -> str:
    if not (text := read_text(path)).strip():
        raise DriftlabError(f"{path} is empty. Fill it, or leave out task.{setting}.")
    return text


def _looks_like_a_path(text: str) -> bool:
    if len(text) > 200 or not text.isprintable():
        return False
    return Path(text).is_file() or (" " not in text and text.endswith((".txt", ".md")))


def _content_with_text(message: Message, text: str) -> object:
    if not isinstance(message.content, list):
        return text
    others = [part for part in message.content if "text" not in part]
    return [{"type": "text", "text": text}, *others]
