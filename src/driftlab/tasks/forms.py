"""Makes the perturbed forms of a run's cases, each from a copy of its case's row."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.core.functions import as_json_value
from driftlab.core.hashing import canonical_json
from driftlab.core.phrases import some_of
from driftlab.core.records import Case, Form
from driftlab.core.standalone.waiting import await_result, describe_error
from driftlab.files.case_messages import list_field
from driftlab.files.cases import PROMPT_FIELDS, CaseBuilder, Cases, Columns, cases_from
from driftlab.files.json_rows import with_plain_floats
from driftlab.files.row import Row, as_text, field_key
from driftlab.tasks.rewrites import BUILT_IN, Rewrite

_ORIGINAL, _PERTURBATION = "original", "perturbation"  # the columns of a reworded row
_UNNAMED = "rewording"
# What the user's functions have returned, so that the jobs of a sweep get the same forms.
Rewordings = dict[tuple[str, str], Any]


@dataclass(frozen=True)
class Perturbations:
    """What `perturb` and `swap` ask for."""

    built_in: Sequence[str] = ()
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by name
    swaps: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # by column
    rewordings: Rewordings = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.built_in, *self.functions, *self.swaps]


def cases_and_forms(
    rows: Sequence[Row], source: str, columns: Columns, asked: Perturbations, limit: int | None
) -> Cases:
    """Read the first `limit` cases, followed by their forms. Some forms may equal their case."""
    originals, reworded = _split(rows, columns)
    references = {column: values[0] for column, values in asked.swaps.items()}
    _require_no_swapped_cells(reworded, originals, references)
    originals = [_with_cells(row, references) for row in originals] if references else originals
    found = cases_from(originals, source, columns)
    known = {case.id: (row, case) for row, case in zip(originals, found.cases, strict=True)}
    kept = dict(list(known.items())[:limit])
    planned = [
        (row, form, rewrite)
        for row, case in kept.values()
        for form, rewrite in _asked_forms(row, case, asked)
    ]
    planned += _reworded_forms(reworded, known, kept, asked)
    build = CaseBuilder(columns).case
    forms = (
        replace(rewrite.edit(build(_with_cells(row, rewrite.cells))), id=form.case_id, form=form)
        for row, form, rewrite in planned
    )
    return Cases([*found.cases[:limit], *forms], found.notes)


def _split(rows: Sequence[Row], columns: Columns) -> tuple[list[Row], list[Row]]:
    """Part the cases from the rows that reword one, unless `original` is an ordinary column."""
    taken = map(field_key, (*columns.slots, *columns.inputs, *columns.optional))
    ids = {id_.casefold() for row in rows if (id_ := row.label("id", "case_id"))}
    reworded = [
        row for row in rows if row.label(_ORIGINAL) not in (None, row.label("id", "case_id"))
    ]
    if _ORIGINAL in taken or not any(
        str(row.label(_ORIGINAL)).casefold() in ids or row.label(_PERTURBATION) for row in reworded
    ):
        return list(rows), []
    others = set(map(id, reworded))
    return [
        _without(row, _ORIGINAL, _PERTURBATION) for row in rows if id(row) not in others
    ], reworded


def _require_no_swapped_cells(
    reworded: Sequence[Row], originals: Sequence[Row], references: Mapping[str, Any]
) -> None:
    by_id = {row.label("id", "case_id"): row for row in originals} if references else {}
    for row in reworded:
        original = by_id.get(row.label(_ORIGINAL), row)
        for column, first in references.items():
            if row.text(column) not in (None, original.text(column), as_text(first)):
                raise row.error(
                    f"this rewording changes '{column}', which `swap` sets. Leave the cell blank, "
                    f"or add its value to swap.{column}."
                )


def _asked_forms(row: Row, case: Case, asked: Perturbations) -> Iterator[tuple[Form, Rewrite]]:
    for name in asked.built_in:
        if rewrite := BUILT_IN[name](row, case, random_for(case.id, name)):
            yield Form(case.id, name, name), rewrite
    for name, function in asked.functions.items():
        for number, cells in enumerate(_call(name, function, row, case, asked.rewordings), 1):
            yield Form(case.id, name, _numbered(name, number)), Rewrite(cells)
    for column, (first, *others) in asked.swaps.items():
        for value in others:
            form = Form(case.id, column, as_text(value), as_text(first), column)
            yield form, Rewrite({column: value})


def random_for(case_id: str, perturbation: str) -> Random:
    """Return the generator for one form, which depends on no other case and on no setting."""
    return Random(f"{perturbation} {case_id}".encode(errors="replace"))


def _reworded_forms(
    rows: Sequence[Row],
    known: Mapping[str, tuple[Row, Case]],
    kept: Mapping[str, tuple[Row, Case]],
    asked: Perturbations,
) -> Iterator[tuple[Row, Form, Rewrite]]:
    """A reworded row takes from its original every cell that it leaves blank."""
    numbers, swapped = Counter[tuple[str, str]](), set(map(field_key, asked.swaps))
    for row in rows:
        original, name = str(row.label(_ORIGINAL)), row.label(_PERTURBATION) or _UNNAMED
        if original not in known:
            raise row.error(
                f"'{_ORIGINAL}' is {original}, and no case that is itself an original has that id. "
                f"Give one of: {some_of(known, 10)}."
            )
        if name in asked.names:
            raise row.error(f"{name} is also in `perturb` or `swap`. Give the rows another name.")
        if original in kept:
            numbers[original, name] += 1
            own = _without(row, _ORIGINAL, _PERTURBATION, "id", "case_id", *swapped).as_written()
            cells = {column: value for column, value in own.items() if row.text(column)}
            base = replace(kept[original][0], line=row.line)
            yield (
                base,
                Form(original, name, _numbered(name, numbers[original, name])),
                Rewrite(cells),
            )


def _call(
    name: str, function: Callable[..., Any], row: Row, case: Case, earlier: Rewordings
) -> list[Mapping[str, Any]]:
    """Call the user's function for one case, and return the cells that each form replaces."""
    cells, arguments = with_plain_floats(row.as_written()), dict[str, Any]()
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments = cells | arguments
        elif row.find([parameter.name])[0]:
            arguments[parameter.name] = with_plain_floats(row.find([parameter.name])[1])
        elif parameter.name in ("case", "row"):
            arguments[parameter.name] = {"id": case.id, **cells}
        elif not place:
            arguments[parameter.name] = row.text(*PROMPT_FIELDS) or case.prompt
    if (key := (name, canonical_json([case.id, arguments]))) not in earlier:
        try:
            made = await_result(function(**arguments))
            earlier[key] = as_json_value(list(made) if isinstance(made, Iterator) else made)
        except Exception as error:
            raise DriftlabError(
                f"perturb: {name} failed on case {case.id} ({describe_error(error)}). Nothing was "
                "sent. It takes the prompt, columns by their names, or the whole row as `case`."
            ) from error
    forms = earlier[key] if isinstance(earlier[key], list) else [earlier[key]]
    if not all(isinstance(form, str | dict | None) for form in forms):
        raise DriftlabError(
            f"perturb: {name} must return a prompt, a dict of columns, a list of those, or None."
        )
    return [{"prompt": form} if isinstance(form, str) else form for form in forms if form]


def _numbered(name: str, number: int) -> str:
    return f"{name} {number}" if number > 1 else name


def _with_cells(row: Row, cells: Mapping[str, Any]) -> Row:
    """Return the row with these cells. A prompt goes where the row has its own."""
    named: dict[str, Any] = {}
    for name, value in cells.items():
        is_prompt = name == "prompt" or (field_key(name) in PROMPT_FIELDS and not row.text(name))
        named |= (is_prompt and _prompt_cell(row, value)) or {name: value}
    rest = _without(row, *named)
    fields = {**rest.fields, **{field_key(name): value for name, value in named.items()}}
    return replace(row, fields=fields, names=(*rest.names, *named))


def _prompt_cell(row: Row, prompt: Any) -> dict[str, Any]:
    """Replace the user's last fixed message, or else the prompt's column, or the first turn."""
    match list_field(row, "messages"):
        case [*earlier, {"role": "user"} as last]:
            return {"messages": [*earlier, {**last, "content": prompt}]}
    if column := next(filter(row.text, PROMPT_FIELDS), None):
        return {row.find([column])[0] or column: prompt}
    turns = list_field(row, "turns")
    return {"turns": [prompt, *turns[1:]]} if turns else {}


def _without(row: Row, *names: str) -> Row:
    keys = set(map(field_key, names))
    fields = {key: value for key, value in row.fields.items() if key not in keys}
    return replace(
        row, fields=fields, names=tuple(n for n in row.names if field_key(n) not in keys)
    )
