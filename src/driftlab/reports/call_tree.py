"""A case's trials as a tree of the calls that they made, with the differing arguments marked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from driftlab.answers.json_text import parse_json
from driftlab.core.hashing import canonical_json
from driftlab.core.phrases import clipped
from driftlab.core.records import CaseResult, Exchange, Run, Trial, UserTurn
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.variants import variant_labels

_CASES, _ROWS, _BRANCHES = 20, 60, 6
_LONGEST_VALUE = 120


class _Move(NamedTuple):
    """A call, or with no arguments a note, such as the start of a turn."""

    name: str
    arguments: str | None = None
    failed: bool = False


class PathRow(NamedTuple):
    depth: int
    opens: bool  # it is the first of a branch
    count: int  # type: ignore[assignment]
    move: _Move | None  # None: the trials end here
    arguments: Sequence[tuple[str, bool]] = ()  # each, and whether a sibling's differs
    ends: Sequence[tuple[str, int]] = ()  # the outputs that they end with


_Walk = tuple[list[_Move], str]


def path_cases(run: Run, summary: Summary) -> list[dict[str, Any]]:
    """Return the cases whose trials call tools or diverge, worst first."""
    rank = {case_id: place for place, case_id in enumerate(summary["varying_cases"])}
    pairs = sorted(
        (pair for pair in zip(run.cases, summary["cases"], strict=True) if _has_paths(*pair)),
        key=lambda pair: (rank.get(pair[1]["id"], len(rank)), not pair[1]["partings"]),
    )
    shown = []
    for result, case in pairs[:_CASES]:
        rows = list(islice(_rows(_walks(result), 0, 0), _ROWS + 1))
        shown.append({"summary": case, "rows": rows[:_ROWS], "cut": len(rows) > _ROWS})
    return shown


def _has_paths(result: CaseResult, case: CaseSummary) -> bool:
    return bool(case["partings"]) or any(r.actions for t in result.replies for r in t.responses)


def _walks(result: CaseResult) -> list[_Walk]:
    labels = variant_labels(result)
    return [
        (list(_moves(t)), labels.get(t.output) or (t.reply and t.reply.empty_reason) or "")
        for t in result.replies
    ]


def _moves(trial: Trial) -> Iterator[_Move]:
    failed, place, turn = trial.output.failed if trial.output else (), 0, 1
    # A log's users take as many turns as they like, which would hide the calls that trials share.
    scripted = bool(trial.exchange.wire)
    for step in trial.steps:
        if isinstance(step, UserTurn) and scripted:
            turn += 1
            yield _Move(f"turn {turn}")
        elif isinstance(step, Exchange) and step.reply:
            for action in step.reply.actions:
                yield _Move(*action, place in failed)
                place += 1


def _rows(walks: Sequence[_Walk], at: int, depth: int) -> Iterator[PathRow]:
    """Rows are indented only where trials diverge."""
    branches: dict[_Move | None, list[_Walk]] = defaultdict(list)
    for walk in walks:
        branches[walk[0][at] if at < len(walk[0]) else None].append(walk)
    ranked = sorted(branches.items(), key=lambda item: (-len(item[1]), item[0] or ()))
    forks = len(ranked) > 1
    for move, group in ranked[:_BRANCHES]:
        if move is None:
            ends = Counter(end for _, end in group).most_common(_BRANCHES)
            yield PathRow(depth + forks, forks, len(group), None, ends=ends)
            continue
        rivals = [m.arguments for m, _ in ranked[:_BRANCHES] if m and m.name == move.name]
        yield PathRow(depth + forks, forks, len(group), move, _marked(move.arguments, rivals))
        yield from _rows(group, at + 1, depth + forks)
    if rest := ranked[_BRANCHES:]:
        others = _Move(f"{len(rest):,} other paths")
        yield PathRow(depth + 1, True, sum(len(group) for _, group in rest), others)


def _marked(arguments: str | None, rivals: Sequence[str | None]) -> list[tuple[str, bool]]:
    others = [_named(rival) for rival in rivals]
    return [
        (f"{name}{clipped(value, _LONGEST_VALUE)}", any(o.get(name) != value for o in others))
        for name, value in _named(arguments).items()
    ]


def _named(arguments: str | None) -> dict[str, str]:
    parsed = parse_json(arguments or "{}")
    if not parsed or not isinstance(parsed.value, dict):
        return {"": arguments or ""}
    return {f"{name}=": canonical_json(value) for name, value in parsed.value.items()}
