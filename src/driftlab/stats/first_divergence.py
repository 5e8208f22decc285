"""Finds the first step at which trials differ, and whether the model, a tool or the user did."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from driftlab.core.pair_sums import unequal_pairs
from driftlab.core.records import CaseResult, Exchange, Output, ToolResult, Trial, UserTurn
from driftlab.stats.counting.summary_types import Cause, FirstDivergence, TextCount

_DIVERGENCES_KEPT, _SIDES_KEPT = 5, 4


class _Event(NamedTuple):
    cause: Cause
    step: int  # model calls so far, this one included
    turn: int
    tool: str | None
    shown: str


def find_first_divergences(result: CaseResult) -> tuple[list[FirstDivergence], dict[Cause, int]]:
    """Return a case's earliest divergences, and the number of pairs of trials for each cause.

    Call ids, and the order of the calls in one message, do not count as differences.
    """
    if all(len(trial.steps) == 1 for trial in result.replies):
        return [], {}
    found = sorted(_divergences(result.replies), key=lambda item: (item[0], -item[1]["pairs"]))
    pairs: Counter[Cause] = Counter()
    for _, divergence in found:
        pairs[divergence["cause"]] += divergence["pairs"]
    return [divergence for _, divergence in found[:_DIVERGENCES_KEPT]], dict(pairs)


def _divergences(trials: Sequence[Trial]) -> Iterator[tuple[int, FirstDivergence]]:
    together = [(0, [list(_events(trial)) for trial in trials])]
    while together:
        depth, histories = together.pop()
        branches: dict[_Event | None, list[list[_Event]]] = defaultdict(list)
        for history in histories:
            branches[history[depth] if depth < len(history) else None].append(history)
        together += [(depth + 1, b) for event, b in branches.items() if event and len(b) > 1]
        if len(branches) > 1:
            yield depth, _divergence(Counter({event: len(b) for event, b in branches.items()}))


def _divergence(sides: Counter[_Event | None]) -> FirstDivergence:
    ranked = sorted(sides.items(), key=lambda side: (-side[1], side[0].shown if side[0] else ""))
    events = [event for event, _ in ranked if event]
    # Only in a log can one trial go on where another ends, and then its user spoke.
    first = next((event for event in events if event.cause == "user"), events[0])
    texts = [event.shown if event else "(the end)" for event, _ in ranked[:_SIDES_KEPT]]
    return FirstDivergence(
        cause=first.cause,
        step=first.step,
        turn=first.turn,
        tool=first.tool,
        pairs=unequal_pairs(list(sides.values())),
        sides=[TextCount(text=t, count=n) for t, (_, n) in zip(texts, ranked, strict=False)],
    )


def _events(trial: Trial) -> Iterator[_Event]:
    step, turn = 0, 1
    for _, steps in groupby(trial.steps, type):
        results = []
        for each in steps:
            match each:
                case Exchange(reply=reply) if reply:
                    step += 1
                    shown = Output(reply.text, reply.actions).shown or f"({reply.empty_reason})"
                    yield _Event("model", step, turn, None, shown)
                case UserTurn(said):
                    turn += step > 0
                    yield _Event("user", step, turn, None, said)
                case ToolResult():
                    results.append(each)
        for result in sorted(results, key=lambda r: (r.name or "", r.arguments or "", r.result)):
            yield _Event("tool", step, turn, result.name, result.result)
