"""Shows where a case's replies fork, which is where one first differs from the most common."""

from collections.abc import Sequence
from math import log10

from rapidfuzz.distance import Prefix

from driftlab.answers.figures import find_figures
from driftlab.core.dotted_names import is_within, outermost
from driftlab.core.pair_sums import EXACT_UP_TO
from driftlab.core.phrases import some_of
from driftlab.core.records import CaseResult, Output, Token, Variant
from driftlab.reports.wording.excerpts import around, differing_fields, excerpts
from driftlab.reports.wording.fields import allow_order
from driftlab.scoring.judging import verdicts_against_commonest
from driftlab.scoring.kinds import KINDS, ClassifiedDifference, classify_difference
from driftlab.scoring.level import Context
from driftlab.stats.counting.summary_types import Divergence, FirstDivergence, Fork
from driftlab.stats.counting.tallies import LISTED, variant_label
from driftlab.stats.token_gaps import forking_tokens, narrowest_gap

_CONTEXT = 80  # characters kept on each side of a fork
_FORKS_KEPT = 5


def find_divergence(result: CaseResult, context: Context) -> Divergence | None:
    """Return the case's forks, worst first, or None if every reply has the same output."""
    variants = [variant for variant, _ in result.ranked]
    if not variants or len(variants) + bool(result.empty) < 2:
        return None
    common = variants[0]
    context = context.for_case(result.case)
    # The user's own levels cannot be called here, and a judge's classes are not in its rulings.
    recorded = {
        name: verdicts
        for name, judgement in result.judgements.items()
        if judgement.judge and (verdicts := verdicts_against_commonest(result, name))
    }
    found = [
        classify_difference(
            common, other, context, {name: each[i] for name, each in recorded.items()}
        )
        for i, other in enumerate(variants[1:])
    ]
    for place, paths in _only_reordered(result).items():
        if found[place - 1].kind in ("answer", "figure"):
            reason = f"Only the order of {some_of(paths)} differs. {allow_order(paths)}"
            found[place - 1] = ClassifiedDifference("order", reason)
    kinds = [each.kind for each in found]
    gaps = [_orders_apart(common, other) for other in variants[1 : EXACT_UP_TO + 1]]
    gaps += [0.0] * (len(kinds) - len(gaps))
    worst = sorted(range(len(kinds)), key=lambda i: (-KINDS.index(kinds[i]), -gaps[i]))[
        :_FORKS_KEPT
    ]
    forks = [_fork(result, common, variants[i + 1], i + 1, found[i]) for i in worst]
    if result.empty:
        kinds.append("empty")
    return Divergence(kind=max(kinds, key=KINDS.index), forks=forks)


def _orders_apart(a: Variant, b: Variant) -> float:
    """Return by how many powers of ten two amounts differ, if one is at least twice the other."""
    amounts = [find_figures(variant.answer.only_amount or "") for variant in (a, b)]
    sizes = [abs(found[0].number) for found in amounts if found and found[0].number]
    gap = abs(float((sizes[0] / sizes[1]).log10())) if len(sizes) == 2 else 0.0
    return gap if gap >= log10(2) else 0.0


def excerpted(divergence: FirstDivergence) -> FirstDivergence:
    """Cut the text of each side down to the place where it differs from the others."""
    sides = divergence["sides"]
    forks = (Prefix.similarity(sides[not at]["text"], s["text"]) for at, s in enumerate(sides))
    cut = [s | {"text": around(s["text"], [(at, at)])} for s, at in zip(sides, forks, strict=True)]
    return divergence | {"sides": cut}


def _only_reordered(result: CaseResult) -> dict[int, list[str]]:
    """Find the variants whose fields differ from the commonest's only in the order of lists."""
    if not any(judgement.unordered for judgement in result.fields.values()):
        return {}
    varying = {path: found for path, found in result.fields.items() if found.classes}
    reordered = {}
    for place in range(1, len(result.ranked)):
        moved = [
            path for path, found in varying.items() if found.classes[place] != found.classes[0]
        ]
        lists = [p for p in moved if (order := varying[p].unordered) and order[place] == order[0]]
        if lists and all(any(is_within(path, each) for each in lists) for path in moved):
            reordered[place] = outermost(lists)
    return reordered


def _fork(
    result: CaseResult, common: Variant, other: Variant, rank: int, found: ClassifiedDifference
) -> Fork:
    ours, theirs = common.output.shown, other.output.shown
    position = Prefix.similarity(ours, theirs)
    # Show the whole word that changed, so that "$8.6" and "$8.9" do not fork at "6" and "9".
    start = position
    while start > max(0, position - _CONTEXT // 4) and not ours[start - 1].isspace():
        start -= 1
    tokens = [_tokens_of(result, variant.output) for variant in (common, other)]
    return Fork(
        variant=variant_label(rank),
        kind=found.kind,
        reason=found.reason,
        position=position,
        shared=ours[max(0, start - _CONTEXT) : start],
        common_continues=ours[start : start + _CONTEXT],
        variant_continues=theirs[start : start + _CONTEXT],
        token_gap=narrowest_gap(forking_tokens(*tokens)) if all(tokens) else None,
        excerpts=excerpts(common, other),
        fields=[difference.path for difference in differing_fields(common, other)[:LISTED]],
    )


def _tokens_of(result: CaseResult, output: Output) -> Sequence[Token]:
    found = (
        t.reply.tokens for t in result.trials if t.reply and t.reply.tokens and t.output == output
    )
    return next(found, ())
