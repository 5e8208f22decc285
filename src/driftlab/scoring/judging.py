"""Scores a run whose outputs have been read: each reply's checks, and each case's pairs."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations

from driftlab.core.human_labels import with_labels
from driftlab.core.pair_sums import EXACT_UP_TO, class_sizes
from driftlab.core.records import (
    Answer,
    CaseResult,
    Judgement,
    Ruling,
    Run,
    RunInfo,
    Variant,
    Verdict,
)
from driftlab.core.records.scores import VariantCounts
from driftlab.scoring.fields import field_layout, judge_fields
from driftlab.scoring.forms import with_form_judgements
from driftlab.scoring.judges import verdict_of
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import FACTS, LEVELS, NORMALIZED
from driftlab.scoring.pairs import judge_pairs
from driftlab.scoring.scorers import RULES_ONLY, Scorers

BUILT_IN = "driftlab"  # the source of a level that is not the user's
_WORDS = {True: "same", False: "different", None: "unsure"}


def score_pairs_and_checks(run: Run, scorers: Scorers = RULES_ONLY) -> Run:
    """Score a run's variants by today's rules, and by the user's `scorers`.

    Its own levels and checks that `scorers` lacks stay as recorded, since the code that a bundle
    names is never imported.
    """
    context, layout = scorers.context(run), field_layout(run)
    recorded = recorded_levels(run.info).keys() - scorers.own_levels.keys()
    # In format 2 a model judged `meaning` without rulings, so only its classes can be kept.
    recorded |= set() if context.rulings else {"meaning"}

    def judge_case(read: CaseResult) -> CaseResult:
        result = with_checks(read, scorers, context, run.info.checks)
        here = context.for_case(result.case, result.variants.values())
        found = {name: result.judgements[name] for name in recorded & result.judgements.keys()}
        rulings = [ruling for ruling in result.rulings if ruling.question in found]
        for level in (*context.levels, FACTS, NORMALIZED):
            if level.name not in recorded and level.applies(result.variants.values(), here):
                found[level.name] = _judgement(level, result, here, bool(run.info.stopping))
                rulings += _own_rulings(level, result, here)
        rulings += context.rulings.used_in(result.case) if context.rulings else ()
        fields = judge_fields(result, layout, here) if layout else {}
        judged = replace(result, judgements=found, rulings=tuple(rulings), fields=fields)
        return with_labels(judged, here.labelled)

    run = run.with_results(scorers.for_each(judge_case, run.cases_and_forms))
    run = with_form_judgements(run, scorers, context, keep=recorded)
    return replace(run, info=with_declared_scorers(run.info, scorers))


def with_declared_scorers(info: RunInfo, scorers: Scorers) -> RunInfo:
    """Record in `info` the name and source of each level and check that scores the run."""
    levels = {level.name: BUILT_IN for level in LEVELS} | recorded_levels(info)
    levels |= {name: function.source for name, function in scorers.own_levels.items()}
    checks = {**info.checks, **{name: check.source for name, check in scorers.checks.items()}}
    return replace(info, levels=levels, checks=checks)


def recorded_levels(info: RunInfo) -> dict[str, str]:
    """The user's own levels that a run declares, each with its function's name."""
    return {name: source for name, source in info.levels.items() if source != BUILT_IN}


def with_checks(
    result: CaseResult, scorers: Scorers, context: Context, recorded: Collection[str] = ()
) -> CaseResult:
    """Run the user's checks on a case's variants, and ask the judge where `correct` is unproven.

    The `recorded` checks stand as they are, unless `scorers` has their functions.
    """
    if not (scorers.checks or context.rulings or recorded):
        return result
    case = result.case
    if "correct" in scorers.checks:  # it outranks the marks of an imported log
        result = replace(result, trials=tuple(replace(t, correct=None) for t in result.trials))
    premarked = {trial.output for trial in result.trials if trial.correct is not None}

    def check(variant: Variant) -> Variant:
        own = {name: function.verdict(case, variant) for name, function in scorers.checks.items()}
        kept = {name: found for name, found in (variant.checks or {}).items() if name in recorded}
        checks, answer = kept | own, variant.answer
        if (mark := checks.get("correct")) is not None:
            answer = replace(answer, correct=mark.value, exact=None, unproven=mark.value is None)
        elif answer.unproven and context.rulings and variant.output not in premarked:
            answer = _marked_by_judge(answer, context.rulings.on_reply(case, variant))
        return replace(variant, answer=answer, checks=checks or None)

    return replace(result, variants={o: check(v) for o, v in result.variants.items()})


def consecutive_pair_verdicts(
    level: Level, result: CaseResult, context: Context
) -> tuple[bool | None, ...]:
    """Compare trials 0 and 1, then 2 and 3, and so on. Early stopping counts these pairs."""
    variants = list(map(result.variant_of, result.trials))
    return tuple(
        level.verdict(a, b, context, ask=True).value if a and b else False
        for a, b in zip(variants[::2], variants[1::2], strict=False)
    )


def ranked_classes(judgement: Judgement, counted: VariantCounts) -> list[tuple[Variant, int]]:
    """Each class, as its commonest variant and its size, the largest first."""
    sizes = class_sizes(judgement.classes, counted)
    return [(counted[number][0], size) for number, size in sizes.most_common()]


def verdicts_against_commonest(result: CaseResult, name: str) -> list[Verdict] | None:
    """Return each variant's recorded verdict against the first. None if pairs were sampled."""
    if (judgement := result.judgements.get(name)) is None or judgement.samples:
        return None
    first, *others = judgement.classes
    same, undecided, unread = map(
        set, (judgement.exceptions, judgement.undecided, judgement.unread)
    )
    reasons = {frozenset(r.outputs): r.reason for r in result.rulings if r.question == name}

    labelled = {i + j: is_same for i, j, is_same in judgement.labelled if not (i and j)}

    def verdict(position: int, number: int | None) -> Verdict:
        if position in labelled:
            return Verdict(labelled[position])
        value: bool | None = False
        if first is not None and (number == first or (first, number) in same):
            value = True
        elif (first, number) in undecided:
            value = None
        elif unread and (0 in unread or first is not None):
            value = None if position in unread or (0 in unread and number is not None) else False
        outputs = (result.ranked[at][0].output.hash for at in (0, position))
        return Verdict(value, reasons.get(frozenset(outputs), "") if reasons else "")

    return [verdict(position, number) for position, number in enumerate(others, 1)]


def _marked_by_judge(answer: Answer, ruling: Ruling | None) -> Answer:
    if ruling is None:
        return answer
    correct, reason = verdict_of(ruling, ("correct",))
    return replace(answer, correct=correct, details={**answer.details, "judged": reason})


def _judgement(level: Level, result: CaseResult, context: Context, stopping: bool) -> Judgement:
    found = judge_pairs(level, result.ranked, context)
    judge = level.source or (context.rulings.name if level.accepts and context.rulings else "")
    is_gated = stopping and level not in (FACTS, NORMALIZED)
    return replace(
        found,
        judge=judge,
        in_pairs=consecutive_pair_verdicts(level, result, context) if is_gated else (),
    )


def _own_rulings(level: Level, result: CaseResult, context: Context) -> Iterator[Ruling]:
    """Record what a user's level said of each pair, or of very many only against the commonest."""
    if not (level.source and level.compare):
        return
    variants = [variant for variant, _ in result.ranked]
    few = len(variants) <= EXACT_UP_TO
    others = variants[1 : EXACT_UP_TO + 1]
    for a, b in combinations(variants, 2) if few else ((variants[0], each) for each in others):
        value, reason = level.compare(a, b, context)
        yield Ruling(
            level.name, (a.output.hash, b.output.hash), _WORDS[value], reason, level.source
        )
