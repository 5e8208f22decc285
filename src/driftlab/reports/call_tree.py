"""A case's trials as a tree of the calls that they made, with the differing arguments marked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from driftlab.answers.json_text import parse_json
from driftlab.core.hashing import canonical_json
from driftlab.core.records import CaseResult, Exchange, Run, Trial, UserTurn
from driftlab.reports.run_parts import ranked_cases
from driftlab.reports.wording.run_names import shortened
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.variants import mark_of, variant_labels

_CASES, _ROWS, _BRANCHES = 50, 60, 6
_LONGEST_VALUE = 120


class _Move(NamedTuple):
    """A call, or with no arguments a note, such as the start of a turn."""

    name: str
    arguments: str | None = None
    failed: bool = False


class _End(NamedTuple):
    output: str  # its letter, or why there is none
    is_right: bool | None


class PathRow(NamedTuple):
    depth: int
    opens: bool  # it is the first of a branch
    count: int  # type: ignore[assignment]
    move: _Move | None  # None: the trials end here
    arguments: Sequence[tuple[str, bool]] = ()  # each, and whether a sibling's differs
    ends: Sequence[tuple[_End, int]] = ()


_Walk = tuple[list[_Move], _End]


def path_cases(run: Run, summary: Summary) -> tuple[list[dict[str, Any]], int]:
    """Return the worst cases whose trials call tools or diverge, and how many are left out."""
    pairs = [pair for pair in ranked_cases(run, summary) if _has_paths(*pair)]
    pairs.sort(key=lambda pair: not (pair[1]["divergence"] or pair[1]["partings"]))
    shown = []
    for result, case in pairs[:_CASES]:
        rows = list(islice(_rows(_walks(result), 0, 0), _ROWS + 1))
        shown.append({"summary": case, "rows": rows[:_ROWS], "cut": len(rows) > _ROWS})
    return shown, len(pairs) - len(shown)


def _has_paths(result: CaseResult, case: CaseSummary) -> bool:
    return bool(case["partings"]) or any(r.actions for t in result.replies for r in t.responses)


def _walks(result: CaseResult) -> list[_Walk]:
    labels = variant_labels(result)

    def end(trial: Trial) -> _End:
        output = labels.get(trial.output) or (trial.reply and trial.reply.empty_reason) or ""
        return _End(output, mark_of(result, trial))

    return [(list(_moves(trial)), end(trial)) for trial in result.replies]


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
    """Return each argument, cut to where it differs from a rival call's, and whether it does."""
    others, found = [_named(rival) for rival in rivals], []
    for name, value in _named(arguments).items():
        theirs = [other.get(name) for other in others]
        shown = shortened([value, *filter(None, theirs)], _LONGEST_VALUE)[0]
        found.append((name + shown, any(other != value for other in theirs)))
    return found


def _named(arguments: str | None) -> dict[str, str]:
    parsed = parse_json(arguments or "{}")
    if not parsed or not isinstance(parsed.value, dict):
        return {"": arguments or ""}
    return {f"{name}=": canonical_json(value) for name, value in parsed.value.items()}
