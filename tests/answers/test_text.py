import random

import pytest
from rapidfuzz.distance import Levenshtein

from driftlab.answers.grounding import unsupported_figures
from driftlab.answers.text import normalize
from driftlab.stats.counting.similarity import similarity


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        (" cafe\u0301 \r\n\tbar ", "café bar"),
        ("<think>x</think>\n```sql\nSELECT  1\n```\n", "SELECT 1"),
        ("hmm\n</think>\n\nYes", "Yes"),
        ("```\na\n```\nor\n```\nb\n```", "``` a ``` or ``` b ```"),
        ("<think>only this</think>", "<think>only this</think>"),
        ("Use <think>a</think> tags", "Use <think>a</think> tags"),
    ],
)
def test_normalizing_removes_only_the_wrapping(text, normal):
    assert normalize(text) == normal


@pytest.mark.parametrize(
    ("reply", "missing"),
    [
        ("Revenue was $8,638 million in 2024 [a#p12].", []),
        ("Revenue was $8.6 billion, up 12%.", []),
        ("Revenue was $6.8 billion in 2022.", ["$6.8 billion", "2022"]),
        ("Revenue was $8,638 billion.", ["$8,638 billion"]),
        ("Other items were a loss of $4.1 million.", []),
        ("Other items were $4.1 million.", []),
        ("The fee is $12.", ["$12"]),
    ],
)
def test_figures_that_no_passage_gives_are_reported(reply, missing):
    table = "(in millions) December 31, 2024\nRevenue | 8,638 | 12%\nOther | (4.1)"
    assert unsupported_figures(reply, [table], ["a"]) == missing


def test_long_texts_are_as_similar_as_their_exact_distance_says():
    draw = random.Random(0)
    tokens = [f"w{draw.randrange(500)}" for _ in range(6000)]
    edited = [token for token in tokens if draw.random() > 0.02]
    a, b = " ".join(tokens), " ".join(["new " * 500, *edited])
    exact = Levenshtein.normalized_similarity(a, b)
    assert exact - 0.01 <= similarity(a, b) == similarity(b, a) <= exact
    assert similarity(a, a) == 1
