from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftlab.answers.figures import find_figures
from driftlab.answers.reading import read_answer
from tests.support import same_answer


def values(text):
    return [figure.value for figure in find_figures(text)]


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        ("1200000000 USD", "$1.2B|$1.2 billion|$1,200 million|USD 1.2bn|1.2 billion dollars"),
        ("1200000000 USD", "US$1.20 bn|$1,200,000,000|**$1.2** billion|$1.2\xa0Billion|$1200MM"),
        ("-4.1", "(4.1)|-4.1|−4.1|–4.1|negative 4.1|( 4.1 )"),
        ("-4.1 USD", "$(4.1)|($4.1)|-$4.1|$-4.1|$ (4.1)"),
        ("-4100000 USD", "$(4.1) million|($4.1 million)|-$4.1M"),
        ("-4.1%", "(4.1)%|(4.1%)|-4.1 percent"),
        ("0.25%", "25 bps|25 basis points|.25%|0.250 per cent|25bp"),
        ("1234.56 EUR", "€1,234.56|1.234,56 €|EUR 1234.56|1,234.56 euros"),
        ("25", "25|twenty-five|25.0|25th"),
        ("200", "two hundred|200"),
        ("2024", "2024|FY2024|FY24|(2024)|mid-2024"),
        ("2024-12-31", "December 31, 2024|31 Dec 2024|2024-12-31|12/31/2024|Dec. 31st, 2024"),
        ("Q3", "Q3|3Q|third quarter|3rd quarter"),
    ],
)
def test_spellings_of_one_figure_share_a_value(value, spellings):
    for spelling in spellings.split("|"):
        assert values(f"It was {spelling} in all.") == [value], spelling


@pytest.mark.parametrize(
    "pair",
    [
        "$8.6 billion|$6.8 billion",
        "$5 million|$5 billion",
        "$5|€5",
        "$5|C$5",
        "5%|5",
        "5%|5 percentage points",
        "30 days|30 months",
        "5 mg|5 g",
        "Net (4.1) 3|Net 4.1 3",
        "007|7",
        "INV-1234|INV-1235",
        "version v1.2.3|version v1.2.4",
        "01/02/2024|02/01/2024",
        "Item 1A|Item 1B",
        "2½|2¼",
        "$5 per share|$5 per month",
        "<5%|>5%",
        "12345678901234567890123456789012|12345678901234567890123456789013",
    ],
)
def test_a_change_of_value_scale_unit_or_sign_is_another_figure(pair):
    assert not same_answer(*(read_answer(f"In 2024 it is {text}.") for text in pair.split("|")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. Cash 50\n2. Loans 60", ["50", "60"]),
        ("We (1) lend and (2) borrow", []),
        ("Other (1) 7", ["-1", "7"]),
        ("See [bank_2024#p3], [2] and https://example.com/7", []),
        ("The 10-K gives the CET1 ratio, one of many", []),
        ("$1.2-1.5 billion", ["1200000000 USD", "1500000000 USD"]),
        ("5-10% in 2023-2024", ["5%", "10%", "2023", "2024"]),
        ("from $900 to $1.2 million", ["900 USD", "1200000 USD"]),
        ("[1.3-1.7]", ["1.3", "1.7"]),
        ("- 5 loans", ["5"]),
        ("Deposits ($5 billion) grew", ["5000000000 USD"]),
        ("Revenue $ 1,234 $ 2,345 2024 $5", ["1234 USD", "2345 USD", "2024", "5 USD"]),
        ("25 bps 30 bps", ["0.25%", "0.3%"]),
        ("Q3'24 and 3Q24", ["Q3", "2024", "Q3", "2024"]),
    ],
)
def test_figures_are_read_in_their_context(text, expected):
    assert values(text) == expected


@given(st.decimals(min_value="0.01", max_value=10**6, places=2), st.booleans())
def test_an_amount_keeps_its_value_at_any_scale(millions, negative):
    sign = "-" if negative else ""
    spellings = (f"{millions:,} million", f"{millions / 1000:f}B", f"{millions * 10**6:,f}")
    found = {figure.number for text in spellings for figure in find_figures(f"{sign}${text}")}
    assert found == {Decimal(f"{sign}{millions}") * 10**6}


PIECES = ["1", "20", "2024", ",", ".", "(", ")", "$", "-", " ", "%", "m", "e9", "May ", "Q", "five"]


@given(st.lists(st.sampled_from([*PIECES, "İ", "٣", "²", "\n", "[", "]"])).map("".join))
def test_spans_lie_in_the_text_in_order(text):
    figures = find_figures(text)
    assert all(0 <= figure.start < figure.end <= len(text) for figure in figures)
    assert all(a.end <= b.start for a, b in pairwise(figures))
