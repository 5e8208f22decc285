"""Names the causes that a set of experiments supports."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from driftlab.core.records import Run
from driftlab.reports.results.forks import forking_tokens
from driftlab.stats.counting.replay import replayed_trials
from driftlab.stats.diagnosis.association import SHUFFLES
from driftlab.stats.diagnosis.contrasts import Contrast, run_contrasts
from driftlab.stats.diagnosis.observations import (
    Condition,
    Observation,
    grouped,
    observe,
    usual_texts,
    varies,
)
from driftlab.stats.permutation import ALPHA, SEED, holm

_CONSISTENT_WITH = {
    "backend": "several backends answering differently",
    "prompt_cache": "a prompt cache changing the arithmetic",
    "concurrency": "load changing the arithmetic",
}
_CLEARLY_NOT_TOP = 0.01  # in log-probability: more than rounding, so not a tie
_ENOUGH_TO_CALL_STEADY = 16  # replies
_POWER = 0.8
_LEVELS_SHOWN = 6


@dataclass(frozen=True)
class Finding:
    cause: str
    evidence: str
    counts: Mapping[str, Any]
    test: Mapping[str, Any]


@dataclass(frozen=True)
class Causes:
    findings: list[Finding] = field(default_factory=list)
    # Effects on the log-probabilities that have not reached the text.
    hidden: list[Finding] = field(default_factory=list)
    untested: dict[str, str] = field(default_factory=dict)
    # The smallest share of replies that a cause must change to be found four times in five.
    smallest_effect: dict[str, float] = field(default_factory=dict)


def find_causes(experiments: Mapping[Condition, Run]) -> Causes:
    """`alone` is required: one call at a time, starting with each case's first call."""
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
        (findings if contrast.result.shows_in_text else hidden).append(_finding(contrast, p))
    return findings, hidden


def _finding(contrast: Contrast, p: float) -> Finding:
    result = contrast.result
    levels = list(result.counts.items())[-_LEVELS_SHOWN:]
    differ, moved = (
        "; ".join(f"{n[key]} of {n['replies']} ({level})" for level, n in levels)
        for key in ("differ", "moved")
    )
    if len(result.counts) > len(levels):
        differ, moved = (
            f"{t}; and {len(result.counts) - len(levels)} more" for t in (differ, moved)
        )
    tested = "" if moved == differ else ", in text or log-probabilities"
    seen = f"Replies unlike the case's usual one{tested}: {moved}; p = {p:.2g}."
    if not result.shows_in_text:
        seen += " The text held."
    elif tested:
        seen += f" In text alone: {differ}."
    test = {
        "name": f"permutation test on text and log-probabilities: {contrast.name}",
        "p_value": p,
        "correction": "Holm, over the whole diagnosis",
        "shuffles": SHUFFLES,
        "seed": SEED,
    }
    evidence = f"Consistent with {_CONSISTENT_WITH[contrast.cause]}. {seen}"
    return Finding(contrast.cause, evidence, result.counts, test)


def _refutes(null: str) -> dict[str, Any]:
    return {"name": f"direct observation, impossible if {null}", "p_value": 0.0}


def _replay(runs: Sequence[Run]) -> list[Finding]:
    copies = sum(sum(replayed_trials(run).values()) for run in runs)
    replies = sum(trial.reply is not None for run in runs for trial in run.trials)
    evidence = (
        f"Consistent with a cache replaying responses: {copies} of {replies} replies repeat an "
        "earlier response's id or time, or are marked as cache hits. The stability is not real."
    )
    test = _refutes("every call gets a response of its own")
    finding = Finding("response_cache", evidence, {"replayed": copies, "replies": replies}, test)
    return [finding] if copies else []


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
    pool, where = (later, "alone, all else equal") if unsteady else (seen, "in all")
    odd = sum(_off_usual(group) for group in unsteady or cells(seen))
    counts = {"replies": len(pool), "differ": odd}
    tally = f"{odd} of {len(pool)} replies differed from their case's usual one {where}"
    test = _refutes("identical calls give identical replies")

    temperature, seed = labels["temperature"], labels["seed"]
    if temperature != 0:
        setting = (
            "the provider's default temperature"
            if temperature is None
            else f"temperature {temperature:g}"
        )
        seeding = "no seed was sent" if seed is None else f"seed {seed} is not honoured"
        if unsteady:
            evidence = f"Consistent with sampling at {setting}: {seeding}, and {tally}."
            return [Finding("sampling", evidence, counts, test)]
    elif below_top := sum(map(_chose_below_top, unsteady)):
        evidence = (
            f"Consistent with sampling although temperature 0 was sent: {tally}, and at "
            f"{below_top} forks the log-probabilities show a token other than the top one chosen."
        )
        test = _refutes("decoding is greedy")
        return [Finding("sampling", evidence, counts | {"below_top": below_top}, test)]
    evidence = (
        "Consistent with something outside these experiments, such as other customers' load on a "
        f"hosted model: {tally}, and no tested cause accounts for it.{_leaning(contrasts, found)}"
    )
    return [Finding("unexplained", evidence, counts, test)]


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


def _leaning(contrasts: list[Contrast], found: set[str]) -> str:
    open_ = [c for c in contrasts if c.cause not in found and c.result.shows_in_text]
    nearest = min(open_, key=lambda contrast: contrast.result.p_value, default=None)
    if nearest is None or nearest.result.p_value > 2 * ALPHA:
        return ""
    return (
        f" The nearest is {nearest.cause} (uncorrected p = {nearest.result.p_value:.2g}); "
        "a larger diagnose.budget may settle it."
    )


def _untested(seen: list[Observation], contrasts: list[Contrast], alone: Run) -> dict[str, str]:
    untested = {}
    if alone.info.labels["temperature"] == 0 and not any(t.top for o in seen for t in o.tokens):
        untested["sampling"] = "no log-probabilities came back, so greedy decoding is unchecked"
    if not any(o.condition == "cold" for o in seen):
        untested["prompt_cache"] = (
            "tested by the order of calls only, which misses a cache that was already warm"
        )
    if not any(contrast.cause == "concurrency" for contrast in contrasts):
        untested["concurrency"] = "no overlapping calls could be compared with calls made alone"
    if not any(t.reply and (t.reply.fingerprint or t.reply.upstream) for t in alone.trials):
        untested["backend"] = "responses name no fingerprint or host, only the served model"
    if not any(t.reply and (t.reply.response_id or t.reply.created) for t in alone.trials):
        untested["response_cache"] = "responses carry no id or time"
    return untested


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
