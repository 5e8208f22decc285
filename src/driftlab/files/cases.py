"""Reads cases, from a file or from rows in memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import canonical_json, hash_text
from driftlab.core.phrases import some_of
from driftlab.core.records import Case, Message, as_openai_message
from driftlab.core.templates import fill_template, placeholders
from driftlab.files.case_files import case_file
from driftlab.files.case_messages import list_field, message_text, read_messages, read_turns
from driftlab.files.json_rows import with_plain_floats
from driftlab.files.row import Row, as_text, field_key, outer_field
from driftlab.files.rows import read_rows

MAX_CASES = 100_000
PROMPT_FIELDS = ("prompt", "question", "input")
MESSAGE_COLUMNS = ("system", "context", "choices")
ID_FIELDS = ("id", "case_id")
EXPECTED_FIELDS = ("expected", "expected_answer", "expected_output", "expected_sql")
_FALLBACK_EXPECTED_FIELDS = ("target", "answer")
RAGAS_PROMPT, _RAGAS_EXPECTED = "user_input", "reference"
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# As promptfoo writes a check in its column `__expected`, such as "icontains:madrid".
_ASSERTION = re.compile(r"\s*(?:[a-z][a-z-]*(?:\([\d.]+\))?:|(?:not-)?(?:is|contains)-\w+\s*\Z)")


@dataclass(frozen=True)
class Columns:
    """Which columns to read from each row, besides its prompt, id and expected answer."""

    template: str | None = None
    send: tuple[str, ...] | None = None  # from SENDABLE. None: all that have no other use
    # The user's function or service requires `inputs`, and gets `optional` where present.
    inputs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    every: bool = False  # whether it gets all columns
    for_prompt: str | None = None  # an optional column that is sent only if it is the prompt
    files: tuple[str, ...] = ()  # the columns that name files
    segments: tuple[str, ...] = ()
    scored: tuple[str, ...] = ()  # for the user's levels and checks. "*" means all
    loose_expected: bool = True  # whether `target` and `answer` are the expected answer

    @property
    def slots(self) -> tuple[str, ...]:
        return placeholders(self.template or "")

    @property
    def sent(self) -> tuple[str, ...]:
        """The columns that are added to the case's messages."""
        if self.send is not None:
            return self.send
        names = (*self.slots, *self.inputs, *self.optional)
        taken = {field_key(outer_field(name)) for name in names}
        return () if self.every else tuple(name for name in MESSAGE_COLUMNS if name not in taken)


class Cases(NamedTuple):
    """The cases of a file, before a task adds its instructions, and warnings about the file."""

    cases: list[Case]
    notes: list[str]


def scored_columns(row: Row, names: Sequence[str]) -> dict[str, Any]:
    """Return the columns for the user's levels and checks. They are stored, and never sent."""
    wanted = (*(row.names if "*" in names else ()), *(name for name in names if name != "*"))
    return {name: with_plain_floats(found[1]) for name in wanted if (found := row.find([name]))[0]}


def default_case_id(prompt: str) -> str:
    """Return a readable id that depends only on the prompt, and not on its place in a file."""
    start = "-".join(re.findall("[a-z0-9]+", prompt[:60].lower())[:3])[:20].rstrip("-")
    return f"{start or 'case'}-{hash_text(prompt).removeprefix('sha256:')[:12]}"


def read_cases(path: Path, columns: Columns | None = None) -> Cases:
    columns = columns or Columns()
    return cases_from(case_rows(path, columns), str(path), columns)


def case_rows(path: Path, columns: Columns) -> Iterable[Row]:
    required = (
        *PROMPT_FIELDS,
        "messages",
        "turns",
        RAGAS_PROMPT,
        *columns.slots,
        *columns.inputs,
        *columns.files,
    )
    optional = (
        *ID_FIELDS,
        *EXPECTED_FIELDS,
        *_FALLBACK_EXPECTED_FIELDS,
        "ordered",
        *MESSAGE_COLUMNS,
    )
    return read_rows(
        path, (*required, *columns.optional), optional, bare_text=True, max_cases=MAX_CASES
    )


def cases_from(given: Iterable[Row], source: str, columns: Columns) -> Cases:
    rows = list(islice(given, MAX_CASES + 1))
    if not rows:
        raise DriftlabError(f"{source} holds no cases. Add one with a 'prompt'.")
    if len(rows) > MAX_CASES:
        raise rows[-1].error(f"a run takes at most {MAX_CASES:,} cases. Split the file.")
    for setting, names in (
        ("segment_by", columns.segments),
        ("task.send", columns.send or ()),
        ("task.files", columns.files),
    ):
        for name in (name for name in names if not any(row.text(name) for row in rows)):
            raise DriftlabError(
                f"{setting} names '{name}', which no case in {source} has. "
                f"The first has: {some_of(rows[0].names, 12)}."
            )
    reader = CaseBuilder(columns)
    cases: dict[str, tuple[int, Case]] = {}
    for row in rows:
        case = reader.case(row)
        if case.id in cases:
            what = f"the id '{case.id}'" if row.label(*ID_FIELDS) else "this prompt"
            first = f"{row.unit} {cases[case.id][0]}"
            raise row.error(f"{what} is also on {first}. Give each its own id.")
        cases[case.id] = row.line, case
    return Cases([case for _, case in cases.values()], list(reader.notes()))


class CaseBuilder:
    """Builds a case from each row, and notes the columns that nothing uses."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._slots, self._sent = columns, columns.slots, columns.sent
        optional = (name for name in columns.optional if name != columns.for_prompt)
        taken = (*self._slots, *columns.inputs, *optional, *self._sent, *columns.files)
        self._taken = {field_key(outer_field(name)) for name in taken}
        inputs = (*self._taken, columns.for_prompt)
        loose = (name for name in _FALLBACK_EXPECTED_FIELDS if name not in inputs)
        self._expected_fields = (*EXPECTED_FIELDS, *(loose if columns.loose_expected else ()))
        self._used: set[str] = set()
        self._unused: dict[str, str] = {}

    def case(self, row: Row) -> Case:
        columns = self._columns
        self._used = {*self._taken, *(field_key(outer_field(n)) for n in columns.segments)}
        fields = self._fields(row)
        messages, turns = self._conversation(row, fields)
        asked = [message for message in messages if message.role == "user"]
        prompt = message_text(asked[-1]) if asked else ""
        case_id = row.label(self._first(row, ID_FIELDS)) or self._default_id(row, prompt, messages)
        details = self._details(row)
        if "choices" in self._sent and (choices := details.get("choices")):
            prompt += _lettered_choices(row, choices)
            messages[-1] = _with_text(row, "choices", messages[-1], prompt)
        if "context" in self._sent and (context := row.text("context")):
            passages = list_field(row, "context") or [context]
            said = "\n\n".join([*map(as_text, passages), prompt])
            messages[-1] = _with_text(row, "context", messages[-1], said)
        if "system" in self._sent and (system := row.text("system")):
            messages.insert(0, Message("system", system))
        expected = self._expected(row)
        if scored := scored_columns(row, columns.scored):
            details["columns"] = scored
            self._used.update(field_key(name) for name in scored if name in columns.scored)
        for name in () if columns.every else row.names:
            if (key := field_key(name)) not in self._used and row.fields[key] not in (None, ""):
                self._unused.setdefault(key, name)
        return Case(
            case_id,
            prompt,
            tuple(messages),
            expected,
            details=details,
            turns=tuple(turns),
            fields=fields,
            files={name: file for name in columns.files if (file := case_file(row, name))},
        )

    def notes(self) -> Iterator[str]:
        if not self._unused:
            return
        names = some_of(self._unused.values(), 30)
        note = f"These columns of the cases are not sent or used: {names}."
        if sendable := [name for name in MESSAGE_COLUMNS if name in self._unused]:
            note += f" To send {some_of(sendable)}, add that to task.send."
        if len(sendable) < len(self._unused):
            note += " A right answer goes in `expected`, and task.template can use any column."
        yield note

    def _first(self, row: Row, names: Iterable[str]) -> str:
        """Return the first of `names` that the row has, and mark that column as used."""
        name = row.find(names)[0] or next(iter(names))
        self._used.add(field_key(name))
        return name

    def _fields(self, row: Row) -> dict[str, Any]:
        columns, fields = self._columns, dict[str, Any]()
        expected = field_key(row.find(self._expected_fields)[0] or "")
        every = (name for name in row.names if columns.every and field_key(name) != expected)
        for name in (*columns.inputs, *columns.optional, *columns.files, *every):
            if (found := row.find([name]))[0]:
                fields[name] = with_plain_floats(found[1])
            elif name in columns.inputs:
                raise _missing_column(row, name, "your function or service")
        return {name: row.label(name) for name in columns.segments} | fields

    def _conversation(self, row: Row, fields: dict[str, Any]) -> tuple[list[Message], list[str]]:
        """Return the messages of the first call, and the user's later turns."""
        name = self._first(
            row,
            PROMPT_FIELDS
            if fields.keys() - set(self._columns.segments)
            else (*PROMPT_FIELDS, RAGAS_PROMPT),
        )
        listed = "messages" if list_field(row, "messages") else name
        given = list_field(row, listed) if listed != name else row.find([name])[1]
        messages = []
        # Beside a prompt, a list of anything else is just another column.
        if isinstance(given, list) and given and (isinstance(given[0], dict) or not row.text(name)):
            self._used.add(field_key(listed))
            messages = read_messages(row, listed, given)
        if self._columns.template is not None:
            said = [fill_template(self._columns.template, lambda slot: _template_value(row, slot))]
        elif messages and (listed == name or messages[-1].role in ("user", "tool")):
            said = []
            if listed != name and row.text(name) not in [message_text(m) for m in messages]:
                self._used.discard(field_key(name))
        elif isinstance(row.find([name])[1], dict | list):
            raise row.error(f"'{name}' must be text. Put it in quotes.")
        else:
            said = list(filter(None, [row.text(name)]))
        if turns := list_field(row, "turns"):
            self._used.add("turns")
            if not said and (opening := self._columns.for_prompt) and not messages:
                said = list(filter(None, [row.text(self._first(row, [opening]))]))
            said += read_turns(row, turns)
        if messages and messages[-1].role in ("user", "tool") and self._columns.template is None:
            return messages, said
        if not said and not messages:
            said = self._from_inputs(row, fields)
        return [*messages, *(Message("user", text) for text in said[:1])], said[1:]

    def _from_inputs(self, row: Row, fields: dict[str, Any]) -> list[str]:
        """Build a prompt for a row that has none, from the columns that a function takes."""
        given = {k: as_text(v) for k, v in fields.items() if k not in self._columns.segments}
        self._used.update(map(field_key, given))
        if len(given) == 1:
            return list(given.values())
        if given:
            return ["\n".join(f"{name}: {text}" for name, text in given.items())]
        for name in filter(row.text, ("messages", "turns")):
            raise row.error(f"'{name}' must be a list. In a cell, write it as JSON.")
        raise row.error("the case has no 'prompt'. Add one, or remove the row.")

    def _default_id(self, row: Row, prompt: str, messages: list[Message]) -> str:
        """Derive an id from the row's own values, so that it survives a change of template."""
        if self._columns.template is not None:
            left_out = set(map(field_key, (*self._expected_fields, *self._columns.segments)))
            cells = (key for key in sorted(row.fields) if key not in left_out - self._taken)
            return default_case_id("\n".join(filter(None, map(row.text, cells))))
        history = (
            [canonical_json(list(map(as_openai_message, messages)))] if len(messages) > 1 else []
        )
        names = (
            "turns",
            *self._sent,
            *self._columns.inputs,
            *self._columns.optional,
            *self._columns.files,
        )
        others = (row.text(name) for name in names if field_key(name) in self._used)
        parts = filter(None, [prompt, *history, *others])
        return default_case_id("\n".join(dict.fromkeys(parts)))

    def _details(self, row: Row) -> dict[str, Any]:
        details: dict[str, Any] = {}
        if choices := list_field(row, "choices"):
            texts = (c["text"] if isinstance(c, dict) and "text" in c else c for c in choices)
            details["choices"] = with_plain_floats(list(texts))
        elif "choices" in self._sent and row.text("choices"):
            raise row.error(
                """'choices' must be a list. In a cell, write ["first", "second"]. """
                "If the column holds no options, set task.send=[]."
            )
        if (ordered := row.label(self._first(row, ["ordered"]))) is not None:
            if ordered.lower() not in _BOOLEANS:
                raise row.error(f"'ordered' is {ordered!r}. Write true or false.")
            details["ordered"] = _BOOLEANS[ordered.lower()]
        return details

    def _expected(self, row: Row) -> Any:
        """Return the expected answer. A scalar is text, so 5 is the same in JSON and CSV."""
        name, value = row.find(self._expected_fields)
        if name is None and row.find([RAGAS_PROMPT])[0] and _RAGAS_EXPECTED not in self._taken:
            name, value = row.find([_RAGAS_EXPECTED] if self._columns.loose_expected else [])
        if name is None or ("__expected" in row.names and _ASSERTION.match(as_text(value))):
            return None
        self._used.add(field_key(name))
        return expected_value(row, name, value)


def expected_value(row: Row, name: str, value: Any) -> Any:
    return with_plain_floats(value) if isinstance(value, dict | list) else row.text(name)


def _with_text(row: Row, column: str, last: Message, text: str) -> Message:
    """Return the last message with `text`, which includes `column`, as its content."""
    if last.role != "user" or not isinstance(last.content, str):
        raise row.error(
            f"'{column}' can only be added to a last message that is the user's, and plain text. "
            "Put it in the messages, and leave it out of task.send."
        )
    return replace(last, content=text)


def _template_value(row: Row, slot: str) -> str:
    name, value = row.find(PROMPT_FIELDS if slot == "prompt" else [slot])
    if name is None:
        raise _missing_column(row, slot, "task.template")
    return "" if value is None else as_text(value)


def _missing_column(row: Row, name: str, needed_by: str) -> DriftlabError:
    has = some_of(row.names, 12)
    return row.error(f"the case has no '{name}', which {needed_by} takes. It has: {has}. Add it.")


def _lettered_choices(row: Row, choices: list[Any]) -> str:
    if len(choices) > len(ascii_uppercase):
        raise row.error(f"it has {len(choices)} choices, and there are 26 letters. Remove some.")
    options = zip(ascii_uppercase, map(as_text, choices), strict=False)
    return "\n\n" + "\n".join(f"{letter}) {choice}" for letter, choice in options)
