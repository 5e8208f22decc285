"""Finds a path in the settings that no reply has. Only the replies can show such a mistake."""

from collections.abc import Iterator, Sequence

from driftlab.answers.decisions import find_field
from driftlab.core.dotted_names import is_within
from driftlab.core.phrases import some_of
from driftlab.core.records import Run

_PATHS_LISTED = 40


def unknown_path_error(run: Run) -> str | None:
    """Return the error for the first setting that names a path that no reply has, if any does."""
    if not any(result.ranked for result in run.cases):
        return None
    present = {
        path: judgement
        for result in run.cases
        for path, judgement in result.fields.items()
        if judgement.is_present
    }
    arguments = [path.partition(".")[2] for path, found in present.items() if found.is_argument]
    if (problem := next(_problems(run, list(present), arguments), None)) is None:
        return None
    if not present:
        return f"{problem}. No reply is a JSON object or list. Ask for JSON, or remove the setting."
    return f"{problem}. The replies have: {some_of(sorted(present), _PATHS_LISTED)}. Name one."


def _problems(run: Run, paths: Sequence[str], arguments: Sequence[str]) -> Iterator[str]:
    settings = run.info.reader.decisions

    def is_ignored(name: str) -> bool:
        return any(is_within(name, ignored) for ignored in settings.ignore_fields or ())

    gated = run.info.config.get("gate", {}).get("min_field_agreement")
    if gated is not None and not paths:
        yield "gate.min_field_agreement has no field to gate"
    for name in gated if isinstance(gated, dict) else ():
        if not any(is_within(path, name) for path in paths):
            why = "task.ignore_fields leaves out" if is_ignored(name) else "no reply has"
            yield f"gate.min_field_agreement names {name}, which {why}"
    for name in settings.unordered or ():
        if name not in (*paths, *arguments) and not is_ignored(name):
            yield f"task.unordered names {name}, which no reply has as a list"
    outputs = (output for result in run.cases for output in result.variants)
    if (name := settings.score_field) and all(find_field(o, name) is None for o in outputs):
        if name not in paths:
            yield f"task.score_field names {name}, which no reply has"
        elif "." in name:
            yield (
                f"task.score_field names {name}, which holds no single number. It may not lead "
                "through a list, and a tool's argument goes without the tool's name"
            )
