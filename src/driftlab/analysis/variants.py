"""A case's distinct replies and answers, counted. No result here depends on the trials' order."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from driftlab.records import Answer, CaseResult, Variant
from driftlab.sameness.answers import answer_bucket, same_answer, same_decision, same_facts


def counted_variants(result: CaseResult) -> list[tuple[Variant, int]]:
    """Each variant with its count, the most common first. Ties go by text."""
    counts = Counter(text for text in result.texts if text is not None)
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [(result.variants[text], count) for text, count in ranked]


def variant_label(rank: int) -> str:
    """A, B, ... Z, AA, AB: a variant's name in every view."""
    return (variant_label(rank // 26 - 1) if rank >= 26 else "") + chr(ord("A") + rank % 26)


def answer_identity(answer: Answer) -> Hashable:
    """Equal for answers that no comparison can tell apart."""
    return (
        answer.value,
        answer.result,
        answer.figures,
        answer.citations,
        answer.stances,
        answer.decision,
        answer.result and answer.details.get("query"),  # it says which columns are measures
    )


def counted_answers(variants: Iterable[tuple[Variant, int]]) -> list[tuple[Answer, int]]:
    found: dict[Hashable, tuple[Answer, int]] = {}
    for variant, count in variants:
        identity = answer_identity(variant.answer)
        answer, so_far = found.get(identity, (variant.answer, 0))
        found[identity] = (answer, so_far + count)
    return list(found.values())


def answer_groups(answers: Iterable[Answer]) -> list[int]:
    """A group number for each answer. Replies with no usable answer share the number -1."""
    groups: dict[Hashable, list[tuple[int, dict[Hashable, Answer]]]] = defaultdict(list)
    numbers: list[int] = []
    for answer in answers:
        if answer.value is None:
            numbers.append(-1)
            continue
        bucket = groups[answer_bucket(answer)]
        # Sameness is not transitive: "$5" matches both "rose $5" and "fell $5". So an answer
        # joins a group only if it matches every member.
        group = next(
            (g for g in bucket if all(same_answer(answer, m) for m in g[1].values())), None
        )
        if group is None:
            bucket.append(group := (len(numbers), {}))
        group[1][answer_identity(answer)] = answer
        numbers.append(group[0])
    return numbers


def most_common_answer(result: CaseResult) -> Variant | None:
    """The commonest variant among those that give the case's commonest usable answer."""
    variants = counted_variants(result)
    groups = answer_groups(variant.answer for variant, _ in variants)
    sizes: Counter[int] = Counter()
    for group, (_, count) in zip(groups, variants, strict=True):
        sizes[group] += count if group >= 0 else 0
    return variants[groups.index(sizes.most_common(1)[0][0])][0] if variants else None


@dataclass(frozen=True, slots=True)
class Departure:
    """How one reply stands against a reference answer. None: there is nothing to judge."""

    decision_flip: bool | None
    factual_drift: bool | None


def departure(answer: Answer | None, reference: Answer | None, tolerance_pct: float) -> Departure:
    """`answer` is None for an empty reply, which departs from everything."""
    if reference is None:
        return Departure(None, None)
    flipped = answer is None or not same_decision(answer, reference, tolerance_pct)
    drifted = answer is None or not same_facts(answer, reference)
    return Departure(flipped if reference.decides else None, drifted)
