"""Score how similar each reply is to the other replies to its case, using embeddings."""

from dataclasses import replace

from driftlab.core.records import CaseResult, Run


def with_semantic_similarity(run: Run, model: str) -> Run:
    return replace(run, cases=tuple(_score_case(result, model) for result in run.cases))


def _score_case(result: CaseResult, model: str) -> CaseResult:
    """Set each variant's mean cosine similarity to the other replies. Empty replies count as 0."""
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
