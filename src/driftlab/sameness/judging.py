"""Applies a rule to a case's variants, and records which of them it found the same."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from functools import cache, lru_cache
from itertools import combinations, islice

from driftlab.counting.agreement import Counted, class_sizes
from driftlab.counting.pairs import (
    EXACT_UP_TO,
    SAMPLED_PAIRS,
    sampled_pairs,
)
from driftlab.records import CaseResult, Judgement, Run, Sample, Variant
from driftlab.sameness.levels import BY_NAME, MEANING, RULES, Context, Key, Rule
from driftlab.sameness.meaning import Entails

MEANING_EXACT_UP_TO = 20  # distinct replies with equal figures
MEANING_PAIRS = 200


def judged(run: Run) -> Run:
    """`run`, with each case's judgements under today's rules. A model's stand as they are."""
    context = Context.of(run)

    def judge_case(result: CaseResult) -> CaseResult:
        rules = [rule for rule in RULES if rule.applies(result.variants.values(), context)]
        found = {rule.name: judge(rule, result.ranked, context) for rule in rules}
        for name in found.keys() & BY_NAME.keys() if run.info.stopping else ():
            pairs = in_pairs(BY_NAME[name], result, context.tolerance_pct)
            found[name] = replace(found[name], in_pairs=pairs)
        return replace(result, judgements=found | by_a_model(result))

    return replace(run, cases=tuple(map(judge_case, run.cases)))


def by_a_model(result: CaseResult) -> dict[str, Judgement]:
    """The judgements that cannot be made again from the replies alone."""
    return {name: found for name, found in result.judgements.items() if found.judge}


def with_meaning(run: Run, entails: Entails, model: str) -> Run:
    """`run`, with the meaning of each case's replies judged."""
    context = Context.of(run)._replace(entails=cache(entails))

    def judge_case(result: CaseResult) -> CaseResult:
        found = judge(MEANING, result.ranked, context, MEANING_EXACT_UP_TO, MEANING_PAIRS)
        if run.info.stopping:
            pairs = in_pairs(MEANING, result, context.tolerance_pct, context.entails)
            found = replace(found, in_pairs=pairs)
        return replace(
            result, judgements={**result.judgements, MEANING.name: replace(found, judge=model)}
        )

    return replace(run, cases=tuple(map(judge_case, run.cases)))


def in_pairs(
    rule: Rule, result: CaseResult, tolerance_pct: float, entails: Entails | None = None
) -> tuple[bool, ...]:
    """Whether its first two trials are the same, its next two, and so on, whatever follows."""
    context = Context(tolerance_pct, acts=True, entails=entails, acts_decide=True)
    variants = list(map(result.variant_of, result.trials))
    pairs = zip(variants[::2], variants[1::2], strict=False)
    return tuple(bool(a and b and rule.same(a, b, context)) for a, b in pairs)


def judge(
    rule: Rule,
    counted: Counted,
    context: Context,
    exact_up_to: float = EXACT_UP_TO,
    sample_size: int = SAMPLED_PAIRS,
) -> Judgement:
    """A class is numbered by the position of its first variant."""
    firsts: dict[Key, int] = {}
    keys = (rule.key(variant, context) for variant, _ in counted)
    numbered = zip(_positions(len(counted)), keys, strict=True)
    classes = [None if key is None else firsts.setdefault(key, i) for i, key in numbered]
    buckets: dict[Hashable, list[int]] = defaultdict(list)
    for key, first in firsts.items():
        buckets[key.bucket].append(first)
    sizes = class_sizes(classes, counted)

    def settle(i: int, j: int) -> bool:
        return rule.settle(counted[i][0], counted[j][0], context)

    merged: dict[int | None, int] = {}
    exceptions, samples = set[tuple[int, int]](), []
    for members in (members for members in buckets.values() if len(members) > 1):
        if len(members) > exact_up_to:
            places = islice(sampled_pairs([sizes[m] for m in members]), sample_size)
            drawn = [(members[i], members[j]) for i, j in places]
            samples.append(Sample(tuple(members), tuple((i, j, settle(i, j)) for i, j in drawn)))
            continue
        links = [pair for pair in combinations(members, 2) if settle(*pair)]
        matches = {member: {member} for member in members}
        for i, j in links:
            matches[i].add(j)
            matches[j].add(i)
        # Those that match exactly the same others are one class, so exceptions stay few.
        alike: dict[frozenset[int], int] = {}
        merged |= {m: alike.setdefault(frozenset(matches[m]), m) for m in members}
        ends = (sorted((merged[i], merged[j])) for i, j in links)
        exceptions |= {(i, j) for i, j in ends if i != j}
    return Judgement(
        tuple(merged.get(number, number) for number in classes),
        tuple(sorted(exceptions)),
        tuple(samples),
    )


def ranked_classes(judgement: Judgement, counted: Counted) -> list[tuple[Variant, int]]:
    """Each class, as its commonest variant and its size, the largest first."""
    sizes = class_sizes(judgement.classes, counted)
    return [(counted[number][0], size) for number, size in sizes.most_common()]


@lru_cache(maxsize=1)
def _positions(count: int) -> tuple[int, ...]:
    """One set of numbers for all the rules, since a large run keeps half a million of them."""
    return tuple(range(count))
