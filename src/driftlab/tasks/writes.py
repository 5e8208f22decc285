"""Which of a trial's actions may have changed something."""

from collections.abc import Sequence

from driftlab.answers.decisions import without_fields
from driftlab.answers.json_text import parse_json
from driftlab.hashing import canonical_json
from driftlab.records import Action, Output, ReaderSettings


def find_writes(output: Output, settings: ReaderSettings) -> tuple[Action, ...]:
    """In order, less the ignored arguments. A tool that no tools file lists may write.

    A write that failed is left out once a later call of its tool succeeds. Until then it is
    what the trial meant to do, so two trials that fail at different payments still differ.
    """
    tools = {tool.name: tool for tool in settings.tools}
    failed = set(output.failed)
    succeeded = {a.name: place for place, a in enumerate(output.actions) if place not in failed}
    writes: list[Action] = []
    for place, (name, arguments) in enumerate(output.actions):
        tool = tools.get(name)
        ignored = (
            *(settings.decisions.ignore_fields or ()),
            *(tool.ignore_arguments if tool else ()),
        )
        if place not in failed:
            if tool is None or tool.writes:
                writes.append(Action(name, _less(arguments, ignored)))
        elif (tool.writes if tool else not tools) and succeeded.get(name, -1) < place:
            attempt = Action(f"{name} (failed)", _less(arguments, ignored))
            writes += [attempt] if attempt not in writes[-1:] else []
    return tuple(writes)


def _less(arguments: str, ignored: Sequence[str]) -> str:
    parsed = parse_json(arguments) if ignored else None
    return canonical_json(without_fields(parsed.value, ignored)) if parsed else arguments
