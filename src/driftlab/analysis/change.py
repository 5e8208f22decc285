"""Did the distribution of outputs change? A permutation test on maximum mean discrepancy."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import comb, exp, log

import numpy as np
from scipy.sparse import csr_array

from driftlab.analysis.permutation import (
    ALPHA,
    SEED,
    Floats,
    adjusted,
    benjamini_hochberg,
    p_values,
)
from driftlab.analysis.variants import answer_groups, answer_identity
from driftlab.records import Answer, CaseResult

SHUFFLES = 9999
MOST_REPLIES = 200  # per case and side; beyond it, a seeded sample
_OPENING_WORDS = 12
_NO_ANSWER = Answer(None)


@dataclass(frozen=True)
class CaseChange:
    id: str
    # Half the unbiased squared MMD: 0 for one distribution, 1 for replies with nothing in common.
    text_effect: float
    answer_effect: float
    p_value: float
    q_value: float
    significant: bool  # survives false-discovery control
    flipped: bool  # one run always gave one reply or answer, and the other never did


@dataclass(frozen=True)
class TestResult:
    effect_size: float
    p_value: float  # corrected for all the tests
    significant: bool


@dataclass(frozen=True)
class Change:
    text: TestResult
    answers: TestResult
    p_value: float
    smallest_possible_p: float
    cases: tuple[CaseChange, ...]  # those whose replies differ, worst first
    sampled: bool
    alpha: float = ALPHA
    shuffles: int = SHUFFLES
    seed: int = SEED


def detect_change(pairs: Sequence[tuple[CaseResult, CaseResult]]) -> Change:
    """Shuffle the run labels within each case. Every case needs two replies on each side."""
    rng = np.random.default_rng(SEED)
    # For text and for answers: the sum over cases finds a broad shift, and the smallest
    # per-case p finds one case that changed among many noisy ones.
    sums, sharpest = np.zeros((2, SHUFFLES + 1)), np.ones((2, SHUFFLES + 1))
    varied: list[tuple[CaseChange, bool]] = []
    movable = []  # a case with one reply throughout adds nothing to the power
    for before, after in pairs:
        if tested := _test_case(before, after, rng):
            statistics, differs, flipped = tested
            movable.append((before, after))
            sums += statistics
            sharpest = np.minimum(sharpest, [p_values(row) for row in statistics])
            text, answer = (max(0.0, float(row[0])) for row in statistics)
            p = min(adjusted(list(statistics)))
            varied.append((CaseChange(before.case.id, text, answer, p, p, False, flipped), differs))

    corrected = adjusted([sums[0], -sharpest[0], sums[1], -sharpest[1]])
    text_test, answer_test = (
        TestResult(max(0.0, float(sums[i][0])) / len(pairs), p, p <= ALPHA)
        for i, p in enumerate((min(corrected[:2]), min(corrected[2:])))
    )
    # A case with one reply throughout could never be a discovery, so it is not counted as a test.
    q_values = benjamini_hochberg([case.p_value for case, _ in varied])
    cases = [
        replace(case, q_value=q, significant=q <= ALPHA)
        for (case, differs), q in zip(varied, q_values, strict=True)
        if differs
    ]
    cases.sort(key=lambda c: (not c.significant, -c.answer_effect, -c.text_effect, c.p_value))
    return Change(
        text=text_test,
        answers=answer_test,
        p_value=min(corrected),
        smallest_possible_p=_smallest_possible_p(movable or pairs),
        cases=tuple(cases),
        sampled=any(len(side.texts) > MOST_REPLIES for pair in pairs for side in pair),
    )


def _test_case(
    before: CaseResult, after: CaseResult, rng: np.random.Generator
) -> tuple[Floats, bool, bool] | None:
    """Text and answer statistics, whether the sides differ, and whether the case flipped."""
    # One query text can give two results on two databases, so a reply is its text and its answer.
    answers: dict[tuple[str, Hashable], Answer] = {}
    sides: list[Counter[tuple[str, Hashable]]] = []
    for result in (before, after):
        texts = sorted(text or "" for text in result.texts)
        if len(texts) > MOST_REPLIES:
            texts = [texts[i] for i in rng.choice(len(texts), MOST_REPLIES, replace=False)]
        sides.append(Counter())
        for text, count in Counter(texts).items():
            answer = result.variants[text].answer if text else _NO_ANSWER
            key = (text, answer_identity(answer) if answer.result else None)
            answers.setdefault(key, answer)
            sides[-1][key] += count
    if len(answers) == 1:
        return None

    keys = sorted(answers, key=lambda key: key[0])
    first, second = (np.array([side[key] for key in keys]) for side in sides)
    pooled = first + second
    shuffled = rng.multivariate_hypergeometric(pooled, first.sum(), SHUFFLES, method="count")
    counts = np.vstack([first, shuffled]).astype(float)
    groups = np.array(answer_groups(answers[key] for key in keys))
    kernels = _text_kernel([text for text, _ in keys]), np.equal.outer(groups, groups).astype(float)
    statistics = np.array([_half_mmd(counts, pooled - counts, kernel) for kernel in kernels])
    differs = bool(np.any(first * second.sum() != second * first.sum()))
    old, new = set(groups[first > 0]), set(groups[second > 0])
    flipped = len(sides[0]) == len(sides[1]) == 1 or (1 in (len(old), len(new)) and not old & new)
    return statistics, differs, flipped


def _half_mmd(first: Floats, second: Floats, kernel: Floats) -> Floats:
    """One value for each row of counts. The kernel's diagonal is 1."""
    m, n = first[0].sum(), second[0].sum()
    weighted = first @ kernel
    within_first = ((weighted * first).sum(axis=1) - m) / (m * (m - 1))
    within_second = (((second @ kernel) * second).sum(axis=1) - n) / (n * (n - 1))
    between = (weighted * second).sum(axis=1) / (m * n)
    result: Floats = (within_first + within_second) / 2 - between
    return result


def _text_kernel(texts: Sequence[str]) -> Floats:
    """The mean of three kernels: the same text, the same words, and the same opening."""
    words = [text.split() for text in texts]
    openings = [[tuple(w[: i + 1]) for i in range(min(len(w), _OPENING_WORDS))] for w in words]
    return (_cosines([[text] for text in texts]) + _cosines(words) + _cosines(openings)) / 3


def _cosines(features: Sequence[Sequence[Hashable]]) -> Floats:
    columns: dict[Hashable, int] = {}
    cells = [
        (row, columns.setdefault(feature, len(columns)))
        for row, found in enumerate(features)
        for feature in dict.fromkeys(found or [None])
    ]
    matrix = csr_array((np.ones(len(cells)), tuple(zip(*cells, strict=True))))
    shared = (matrix @ matrix.T).toarray()
    lengths = np.sqrt(np.diag(shared))
    result: Floats = shared / np.outer(lengths, lengths)
    return result


def _smallest_possible_p(pairs: Sequence[tuple[CaseResult, CaseResult]]) -> float:
    """The p-value that samples of these sizes would give if all these cases had flipped."""
    sizes = [[min(len(side.texts), MOST_REPLIES) for side in pair] for pair in pairs]
    logs = [log(2 if m == n else 1) - log(comb(m + n, m)) for m, n in sizes]
    return max(exp(sum(logs)), 1 / (SHUFFLES + 1))
