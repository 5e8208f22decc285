"""Names the causes that a set of experiments supports."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftlab.core.records import Run
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.diagnosis.contrasts import Contrast, run_contrasts
from driftlab.stats.diagnosis.observations import (
    Condition,
    Observation,
    grouped,
    observe,
    usual_texts,
    varies,
)
from driftlab.stats.permutation import ALPHA, holm
from driftlab.stats.token_gaps import forking_tokens

_CLEARLY_NOT_TOP = 0.01  # in log-probability: more than rounding, so not a tie
_ENOUGH_TO_CALL_STEADY = 16  # replies
_POWER = 0.8


@dataclass(frozen=True)
class Finding:
    cause: str
    counts: Mapping[str, Any]
    # A finding with no contrast is a direct observation, which chance cannot explain.
    contrast: Contrast | None = None
    p_value: float = 0.0  # corrected for all the contrasts
    among_identical_calls: bool = False  # replies varied with every condition held equal
    nearest: Contrast | None = None  # for `unexplained`: one that was nearly significant


@dataclass(frozen=True)
class Causes:
    findings: list[Finding]
    hidden: list[Finding]  # effects on the log-probabilities that have not reached the text
    untested: list[str]  # the causes that these replies could not fully test
    # The smallest share of replies that a cause must change to be found four times in five.
    smallest_effect: dict[str, float]


def find_causes(experiments: Mapping[Condition, Run]) -> Causes:
    """Test each cause. The control, `alone`, is required, and has each case's first call."""
    alone = experiments["alone"]
    case_ids = {result.case.id for result in alone.cases}
    seen = [o for name, run in experiments.items() for o in observe(run, name, case_ids)]
    contrasts = run_contrasts(seen)
    findings, hidden = _significant(contrasts)
    findings += _replay(list(experiments.values()))
    findings += _residual(seen, alone.info.labels, {f.cause for f in findings}, contrasts)
    return Causes(findings, hidden, _untested(seen, contrasts, alone), _smallest_effects(seen))


def _significant(contrasts: list[Contrast]) -> tuple[list[Finding], list[Finding]]:
    tests = [contrast for contrast in contrasts if contrast.result.informative]
    corrected = holm([contrast.result.p_value for contrast in tests])
    best: dict[str, tuple[Contrast, float]] = {}
    ranked = sorted(
        zip(tests, corrected, strict=True), key=lambda t: (not t[0].result.shows_in_text, t[1])
    )
    for contrast, p in ranked:
        if p <= ALPHA:
            best.setdefault(contrast.cause, (contrast, p))
    findings: list[Finding] = []
    hidden: list[Finding] = []
    for contrast, p in best.values():
        finding = Finding(contrast.cause, contrast.result.counts, contrast, p)
        (findings if contrast.result.shows_in_text else hidden).append(finding)
    return findings, hidden


def _replay(runs: Sequence[Run]) -> list[Finding]:
    copies = sum(sum(replayed_trials(run).values()) for run in runs)
    replies = sum(trial.reply is not None for run in runs for trial in run.trials)
    return [Finding("response_cache", {"replayed": copies, "replies": replies})] if copies else []


def _residual(
    seen: list[Observation],
    labels: Mapping[str, Any],
    found: set[str],
    contrasts: list[Contrast],
) -> list[Finding]:
    """`sampling` or `unexplained`: variation among calls whose conditions were all the same."""
    later = [o for o in seen if o.condition == "alone" and not o.first]

    def level(o: Observation) -> Hashable:
        return "backend" in found and o.backend, "prompt_cache" in found and o.follows_itself

    def cells(observations: list[Observation]) -> list[list[Observation]]:
        return [g for g in grouped(observations, lambda o: (o.case_id, level(o))) if varies(g)]

    # If replies are steady on one backend or in one cache state, that cause covers the rest.
    levels = [g for g in grouped(later, level) if len(g) >= _ENOUGH_TO_CALL_STEADY]
    unsteady = cells(later) if all(map(cells, levels)) else []
    if not unsteady and (found or not cells(seen)):
        return []
    odd = sum(_off_usual(group) for group in unsteady or cells(seen))
    counts = {"replies": len(later if unsteady else seen), "differ": odd}
    if labels["temperature"] == 0 and (below_top := sum(map(_chose_below_top, unsteady))):
        counts["below_top"] = below_top
    if unsteady and (labels["temperature"] != 0 or "below_top" in counts):
        return [Finding("sampling", counts, among_identical_calls=True)]
    others = (c for c in contrasts if c.cause not in found and c.result.shows_in_text)
    close = (c for c in others if c.result.p_value <= 2 * ALPHA)
    nearest = min(close, key=lambda contrast: contrast.result.p_value, default=None)
    return [Finding("unexplained", counts, among_identical_calls=bool(unsteady), nearest=nearest)]


def _off_usual(group: list[Observation]) -> int:
    usual = usual_texts(group)
    return sum(o.output != usual[o.case_id] for o in group)


def _chose_below_top(group: list[Observation]) -> int:
    """Forks where a lesser token won. Away from a fork, a repetition penalty can do that too."""
    first, *others = {o.output: o.tokens for o in group}.values()
    return sum(
        any(
            t.top and t.top[0][1] - t.logprob > _CLEARLY_NOT_TOP
            for t in forking_tokens(first, other)
        )
        for other in others
    )


def _untested(seen: list[Observation], contrasts: list[Contrast], alone: Run) -> list[str]:
    replies = [trial.reply for trial in alone.trials if trial.reply]
    tested = {
        "sampling": alone.info.labels["temperature"] != 0
        or any(t.top for o in seen for t in o.tokens),
        "prompt_cache": any(o.condition == "cold" for o in seen),
        "concurrency": any(contrast.cause == "concurrency" for contrast in contrasts),
        "backend": any(reply.fingerprint or reply.upstream for reply in replies),
        "response_cache": any(reply.response_id or reply.created for reply in replies),
    }
    return [cause for cause, was_tested in tested.items() if not was_tested]


def _smallest_effects(seen: list[Observation]) -> dict[str, float]:
    """Against a control that never varies, so real endpoints may need a larger effect."""
    from scipy.special import gammaincinv

    control = sum(o.condition == "alone" and not o.first for o in seen)
    treated = {
        "concurrency": sum(o.condition == "load" and o.in_flight > 1 for o in seen),
        "prompt_cache": sum(o.first or o.condition == "cold" for o in seen),
    }
    effects = {"unexplained": -math.log(1 - _POWER) / len(seen)} if seen else {}
    for cause, calls in treated.items():
        if calls and control:
            # All k odd replies fall among the treated calls by chance with probability share^k.
            needed = math.ceil(math.log(ALPHA / 3) / math.log(calls / (calls + control)))
            effects[cause] = min(1.0, float(gammaincinv(needed, _POWER)) / calls)
    return effects
