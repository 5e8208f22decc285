"""How near in meaning each reply is to its case's others, by a sentence-embedding model."""

from dataclasses import replace

from driftlab.core.records import CaseResult, Run


def with_cosines(run: Run, model: str) -> Run:
    return replace(run, cases=tuple(_with_cosines(result, model) for result in run.cases))


def _with_cosines(result: CaseResult, model: str) -> CaseResult:
    """Each variant's mean cosine with the case's other replies. An empty one counts 0."""
    if not result.ranked or (others := len(result.replies) - 1) < 1:
        return result
    from driftlab.core.embedding import embed

    vectors = embed([variant.output.shown for variant, _ in result.ranked], model).astype(float)
    totals = vectors @ ([count for _, count in result.ranked] @ vectors) - (vectors**2).sum(axis=1)
    variants = {
        variant.output: replace(
            variant, semantic_similarity=min(1.0, round(float(total) / others, 6))
        )
        for (variant, _), total in zip(result.ranked, totals, strict=True)
    }
    return replace(result, variants=variants)
