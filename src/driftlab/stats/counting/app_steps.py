"""Counts, from the spans of an application's traces, which of its steps repeats itself."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean

from driftlab.core.pair_sums import matching_pairs, pair_count
from driftlab.core.records import Run, Trial
from driftlab.core.records.steps import AppSpan
from driftlab.stats.counting.summary_types import AppStep

MOST_STEPS = 200  # the commonest are kept, since a span's name may be data

_Path = tuple[str, ...]
_Calls = dict[_Path, list[AppSpan]]  # one trial's calls of each step, in order


def count_steps(run: Run) -> list[AppStep]:
    """Return a row for each step, in the order in which they end. Untraced trials are left out."""
    traced = [[trial for trial in result.replies if trial.spans] for result in run.cases]
    trials = [trial for own in traced for trial in own]
    seen = Counter(span.path for trial in trials for span in trial.spans)
    kept = {path for path, _ in seen.most_common(MOST_STEPS)}
    paths = list(dict.fromkeys(path for path, number in _in_order(trials, kept) if not number))
    agreements, given_input = defaultdict(list), defaultdict(list)
    firsts, differing = Counter[_Path](), 0
    for own in (own for own in traced if len(own) > 1):
        calls = [_by_step(trial, kept) for trial in own]
        for path in {path for each in calls for path in each}:
            made = [each[path] for each in calls if path in each]
            # Two trials that both skip the step say nothing of it.
            pairs = pair_count(len(own)) - pair_count(len(own) - len(made))
            agreements[path].append(
                _equal(tuple(s.output for s in spans) for spans in made) / pairs
            )
            if (share := _agreement_given_input(made)) is not None:
                given_input[path].append(share)
        differing += _count_first_differences(own, calls, _in_order(own, kept), firsts)
    return [
        AppStep(
            name=_name(path, paths),
            path=list(path),
            agreement=fmean(agreements[path]) if agreements[path] else None,
            agreement_given_input=fmean(given_input[path]) if given_input[path] else None,
            first_to_differ=firsts[path] / differing if differing else 0.0,
            calls=seen[path],
        )
        for path in paths
    ]


def model_calls(trial: Trial) -> list[AppSpan]:
    """Return the spans in which the trial's application called a model."""
    return [span for span in trial.spans if span.usage]


def traced_cost(trials: Iterable[Trial]) -> float | None:
    """Return what the model calls in these trials' spans cost, if the cost of each is known."""
    costs = [span.cost_usd for trial in trials for span in model_calls(trial)]
    return round(sum(filter(None, costs)), 12) if costs and None not in costs else None


def _by_step(trial: Trial, kept: set[_Path]) -> _Calls:
    calls: _Calls = defaultdict(list)
    for span in (span for span in trial.spans if span.path in kept):
        calls[span.path].append(span)
    return dict(calls)


def _in_order(trials: Sequence[Trial], kept: set[_Path]) -> list[tuple[_Path, int]]:
    """Order each step's first call, second call and so on by how early it ends, on average."""
    places = defaultdict(list)
    for trial in trials:
        numbers = Counter[_Path]()
        for place, span in enumerate(span for span in trial.spans if span.path in kept):
            places[span.path, numbers[span.path]].append(place)
            numbers[span.path] += 1
    return sorted(places, key=lambda call: (fmean(places[call]), -len(call[0]), call))


def _agreement_given_input(made: Sequence[Sequence[AppSpan]]) -> float | None:
    """Of the pairs that gave the step one input, the share in which it was never the cause.

    A step in a loop is the cause if any call's output differs while all inputs so far were equal.
    """
    if not (pairs := _equal(spans[0].input for spans in made)):
        return None
    differing, groups = 0, [list(made)]
    for number in range(max(map(len, made))):
        alike = defaultdict(list)
        for at, group in enumerate(groups):
            called = [spans[number] for spans in group if number < len(spans)]
            same_input = _equal(s.input for s in called)
            differing += same_input - _equal((s.input, s.output) for s in called)
            for spans in (spans for spans in group if number < len(spans)):
                alike[at, spans[number].input, spans[number].output].append(spans)
        groups = [group for group in alike.values() if len(group) > 1]
    return 1 - differing / pairs


def _count_first_differences(
    trials: Sequence[Trial],
    calls: Sequence[_Calls],
    order: Sequence[tuple[_Path, int]],
    firsts: Counter[_Path],
) -> int:
    """Add each differing pair to its first step that differs. Return how many pairs differ.

    A pair whose replies differ although no span does belongs to no step.
    """
    groups = [list(range(len(trials)))]
    for path, number in order:
        parts = defaultdict(list)
        for at, group in enumerate(groups):
            for place in group:
                spans = calls[place].get(path, ())
                parts[at, spans[number].output if number < len(spans) else None].append(place)
        firsts[path] += matching_pairs(map(len, groups)) - matching_pairs(map(len, parts.values()))
        groups = [group for group in parts.values() if len(group) > 1]
    same = sum(_equal(trials[place].output for place in group) for group in groups)
    return pair_count(len(trials)) - same


def _equal(values: Iterable[Hashable]) -> int:
    """Count the pairs of equal values."""
    return matching_pairs(Counter(values).values())


def _name(path: _Path, paths: Sequence[_Path]) -> str:
    """Return the span's name. If other steps have it too, the spans around it tell them apart."""
    namesakes = [other for other in paths if other[-1] == path[-1]]
    around = (name for name in path[:-1] if not all(name in other[:-1] for other in namesakes))
    return "/".join([*around, path[-1]])
