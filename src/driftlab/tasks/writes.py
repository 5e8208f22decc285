"""What counts of a trial's actions, and which of them may have changed something."""

from collections.abc import Sequence
from itertools import islice

from driftlab.answers.decisions import without_fields
from driftlab.answers.json_text import parse_json
from driftlab.hashing import canonical_json
from driftlab.records import Action, Output, ReaderSettings, Tool, Trial


def counted(output: Output, trial: Trial, settings: ReaderSettings) -> list[tuple[Action, bool]]:
    """Its actions less their ignored arguments, each with whether it failed."""
    ignored = {tool.name: tool.ignore_arguments for tool in settings.tools}
    everywhere, failed = settings.decisions.ignore_fields or (), set(output.failed)
    found = (
        (Action(name, _less(arguments, (*everywhere, *ignored.get(name, ())))), place in failed)
        for place, (name, arguments) in enumerate(output.actions)
    )
    # Sorted again, since an ignored argument may have decided the order within a message.
    return [each for reply in trial.responses for each in sorted(islice(found, len(reply.actions)))]


def find_writes(
    actions: Sequence[tuple[Action, bool]], tools: Sequence[Tool]
) -> tuple[Action, ...]:
    """In order. A tool that no tools file lists may write.

    A write that failed is left out once a later call of its tool succeeds. Until then it is
    what the trial meant to do, so two trials that fail at different payments still differ.
    """
    writing = {tool.name: tool.writes for tool in tools}
    succeeded = {a.name: place for place, (a, failed) in enumerate(actions) if not failed}
    writes: list[Action] = []
    for place, (action, failed) in enumerate(actions):
        if not failed:
            writes += [action] if writing.get(action.name, True) else []
        elif writing.get(action.name, not tools) and succeeded.get(action.name, -1) < place:
            attempt = action._replace(name=f"{action.name} (failed)")
            writes += [attempt] if attempt not in writes[-1:] else []
    return tuple(writes)


def _less(arguments: str, ignored: Sequence[str]) -> str:
    parsed = parse_json(arguments) if ignored else None
    return canonical_json(without_fields(parsed.value, ignored)) if parsed else arguments
