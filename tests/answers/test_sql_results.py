from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.answers.sql_comparison import result_shape, rows_match
from driftlab.answers.sql_results import same_result
from driftlab.answers.tolerance import is_close
from driftlab.core.records import Answer, SqlResult
from tests.support import same_answer


def answer(rows, select=None, ordered=False):
    columns = tuple(select.split(", ")) if select else ("c",) * len(rows[0])
    result = SqlResult(columns, tuple(map(tuple, rows)), ordered)
    return Answer("rows", result, details={"query": f"SELECT {', '.join(columns)} FROM t"})


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ([(1,), (1,), (2,)], [(1,), (2,)], False),
        ([(1,), (1,), (2,)], [(1,), (2,), (2,)], False),
        ([(1, "a"), (2, "b")], [("b", 2), ("a", 1)], True),
        ([(1, 2), (3, 4)], [(2, 1), (3, 4)], False),
        ([(1, "a"), (2, "b")], [(2, "a"), (1, "b")], False),
        ([(0.1 + 0.2, 1), (0.3, 2)], [(0.3, 1), (0.1 + 0.2, 2)], True),
        ([(1,)], [(1.0,)], True),
        ([(1,)], [("1",)], False),
        ([(None,)], [(0,)], False),
        ([(1234567890.12,)], [(1234567890.13,)], False),
        ([(2**62,)], [(2**62 + 1,)], False),
        ([(1,)], [(1, 1)], False),
    ],
)
def test_results_are_bags_of_rows_under_one_column_permutation(a, b, same):
    assert same_answer(answer(a), answer(b)) is same


def test_row_order_counts_only_when_the_case_asks():
    assert not same_answer(answer([(1,), (2,)], ordered=True), answer([(2,), (1,)]))


def test_two_failed_queries_agree_on_nothing():
    failed = Answer(None, decides=True)
    assert not same_answer(failed, failed)


@pytest.mark.parametrize(
    ("select", "a", "b", "same"),
    [
        ("SUM(amount)", 100.0, 104.0, True),
        ("SUM(amount)", 100.0, 106.0, False),
        ("SUM(amount)", 0.001, -0.001, False),
        ("SUM(amount)", 0.0, 0.001, False),
        ("COUNT(id)", 2023, 2024, True),
        ("population", 1000, 1010, True),
        ("number_of_orders", 1000, 1010, True),
        ("Unit_Price", 9.9, 10.0, True),
        ("id", 1000, 1001, False),
        ("MAX(customerID)", 1000, 1001, False),
        ("id AS total", 1000, 1001, False),
        ("account_no", 1000.0, 1001.0, False),
        ("ReportsTo", 1000, 1001, False),
        ("year", 2023, 2024, False),
        ("AVG(year)", 2001.5, 2010.5, False),
        ("founded", 2023.0, 2024.0, False),
        ("julianday(d)", 2460000.5, 2460001.5, False),
        ("created_at", 1.7e9, 1.71e9, False),
    ],
)
def test_tolerance_covers_measures_and_not_identifiers_or_dates(select, a, b, same):
    a, b = answer([(a,)], select), answer([(b,)], select)
    assert rows_match(a, b, 5) is rows_match(b, a, 5) is same
    assert not same_answer(a, b)


def test_many_alike_columns_do_not_make_the_search_explode():
    rows = [[int(row == column) for column in range(40)] for row in range(40)]
    assert same_answer(answer(rows), answer([row[::-1] for row in rows]))


def tables(cells, width, height):
    return st.lists(st.tuples(*[cells] * width), min_size=height, max_size=height)


CELLS = st.none() | st.integers(-2, 2) | st.floats(-1e6, 1e6) | st.sampled_from("ab")


@given(tables(CELLS, 4, 6), st.randoms())
def test_shuffling_rows_and_columns_keeps_the_answer(rows, random):
    order = random.sample(range(4), 4)
    a, b = answer(rows), answer([[row[i] for i in order] for row in random.sample(rows, 6)])
    assert same_answer(a, b)
    assert result_shape(a) == result_shape(b)


NEAR = tables(st.sampled_from([100.0, 103.0, 106.0, 109.0]), 2, 4)


@settings(max_examples=300)
@given(NEAR, NEAR)
def test_matching_within_tolerance_equals_trying_every_pairing(a, b):
    truth = any(
        all(
            is_close(x[i], y[j], 5)
            for x, y in zip(a, rows, strict=True)
            for i, j in enumerate(order)
        )
        for rows in permutations(b)
        for order in permutations(range(2))
    )
    assert same_result(answer(a).result, answer(b).result, 5, ({0, 1}, {0, 1})) is truth
