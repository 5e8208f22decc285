"""Finds a trial's writes: the tool calls that may have changed something."""

from bisect import bisect
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from driftlab.answers.json_edits import with_sorted_lists, without_fields
from driftlab.answers.json_text import parse_json
from driftlab.core.hashing import canonical_json
from driftlab.core.records import (
    Action,
    CaseResult,
    Output,
    ReaderSettings,
    Tool,
    ToolResult,
    Trial,
)


class CountedAction(NamedTuple):
    action: Action  # less its ignored arguments
    turn: int
    failed: bool
    may_have_acted: bool


def counted_actions(
    output: Output, trial: Trial, settings: ReaderSettings, by_turn: bool
) -> list[CountedAction]:
    """Return a trial's tool calls, without their ignored arguments.

    With `by_turn`, each call keeps its turn, since a refund before consent is not the same as one
    after it. That is only fair where every trial had the same turns.
    """
    ignored = {tool.name: tool.ignore_arguments for tool in settings.tools}
    everywhere, failed = settings.decisions.ignore_fields or (), set(output.failed)
    unordered = settings.decisions.unordered or ()
    results = (step for step in trial.steps if isinstance(step, ToolResult))
    refused = {(result.name, result.arguments) for result in results if result.never_ran}
    found = (
        CountedAction(
            Action(
                name,
                _counted(
                    arguments,
                    (*everywhere, *ignored.get(name, ())),
                    # The table of fields puts the tool's name before an argument's.
                    [*unordered, *(path.removeprefix(f"{name}.") for path in unordered)],
                ),
            ),
            1 + bisect(output.breaks, place) if by_turn and output.breaks else 0,
            place in failed,
            (name, arguments) not in refused,
        )
        for place, (name, arguments) in enumerate(output.actions)
    )
    counted: list[CountedAction] = []
    for calls in (exchange.reply.actions for exchange in trial.exchanges if exchange.reply):
        # Parallel calls are stored sorted, where an ignored argument may have decided their order.
        own = islice(found, len(calls))
        in_sequence = list(calls) != sorted(calls) or any(c.went_to_an_mcp_server for c in calls)
        counted += own if in_sequence else sorted(own)
    return counted


def labelled_action(call: CountedAction, *notes: str) -> Action:
    notes = (*notes, f"turn {call.turn}") if call.turn else notes
    return call.action._replace(name=" ".join([call.action.name, *(f"[{note}]" for note in notes)]))


def find_writes(calls: Sequence[CountedAction], tools: Sequence[Tool]) -> tuple[Action, ...]:
    """Return the writes in order. A tool that no tools file lists may write.

    A write that failed counts, since it may have acted first. One that never ran is left out once a
    later call of its tool succeeds. Until then it is what the trial meant to do, so two trials that
    fail at different payments still differ.
    """
    writing = {tool.name: tool.may_write for tool in tools}
    succeeded = {call.action.name: place for place, call in enumerate(calls) if not call.failed}
    writes: list[Action] = []
    for place, call in enumerate(calls):
        if not writing.get(name := call.action.name, not (call.failed and tools)):
            continue
        if not call.failed:
            writes.append(labelled_action(call))
        elif call.may_have_acted or (
            succeeded.get(name, -1) < place and labelled_action(call, "failed") not in writes[-1:]
        ):
            writes.append(labelled_action(call, "failed"))
    return tuple(writes)


def unjudged_writes(result: CaseResult, settings: ReaderSettings) -> frozenset[Action]:
    """Return the writes that only trials with no output made, which no level has compared."""

    def writes(trial: Trial) -> tuple[Action, ...]:
        return find_writes(
            counted_actions(trial.output_so_far, trial, settings, False), settings.tools
        )

    ended = [trial for trial in result.trials if len(trial.steps) > 1 and not trial.output]
    made = frozenset(write for trial in ended for write in writes(trial))
    return made and made.difference(*(writes(trial) for trial in result.trials if trial.output))


def _counted(arguments: str, ignored: Sequence[str], unordered: Sequence[str]) -> str:
    if arguments.strip() in ("", "null"):  # as servers write a call with no arguments
        return "{}"
    if not (parsed := parse_json(arguments) if ignored or unordered else None):
        return arguments
    return canonical_json(with_sorted_lists(without_fields(parsed.value, ignored), unordered))
