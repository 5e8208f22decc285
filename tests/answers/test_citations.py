import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftlab.answers.citations import find_citations
from driftlab.answers.reading import read_answer


def cited(text, sources=("a", "b")):
    return [(found.value, found.known) for found in find_citations(text, sources)]


@pytest.mark.parametrize(
    "text",
    ["[a#p3]", "【a】", "[A.txt]", "[Source: a]", "[a, page 3]", "(a#p3)", "[[a]]", "【4†a】"],
)
def test_a_source_is_found_however_it_is_spelt(text):
    assert cited(f"It rose {text}.") == [("a", True)]


@pytest.mark.parametrize("text", ["[a, b]", "[a][b]", "[a#p1; b#p2]", "[a and b]", "[a#p1 b#p2]"])
def test_several_sources_are_each_found(text):
    assert cited(text) == [("a", True), ("b", True)]


@pytest.mark.parametrize(
    "text",
    [
        "[sic]",
        "[1.3-1.7]",
        "[a](https://example.com)",
        "[T]he",
        "row[i]",
        "[2024]",
        "[emphasis added]",
        "is [1, 2]",
        "[...]",
    ],
)
def test_other_brackets_are_not_citations(text):
    assert cited(text) == []


def test_an_unknown_source_is_named_and_lowers_accuracy():
    answer = read_answer("It rose [a] and [zz_10k], then [a#p2].", ["a#p1", "b#p1"])
    assert answer.citations == ("a", "zz_10k")
    assert answer.citation_accuracy == 0.5
    assert answer.details["unknown_citations"] == ["zz_10k"]


def test_no_citation_gives_no_accuracy():
    assert read_answer("It rose.", ["a"]).citation_accuracy is None


def test_a_source_may_hold_spaces_commas_and_folders():
    assert cited("[2024/Acme, Inc. 10-K#p2]", ["2024/Acme, Inc. 10-K"]) == [
        ("2024/Acme, Inc. 10-K", True)
    ]


@given(st.lists(st.from_regex(r"[a-z]{1,6}_[0-9]{1,4}", fullmatch=True), min_size=1), st.randoms())
def test_citations_do_not_depend_on_order_grouping_or_position(sources, random):
    shuffled = random.sample(sources, len(sources))
    together = read_answer(f"Up 5% [{', '.join(sources)}].", sources)
    apart = read_answer("Up 5% " + " ".join(f"[{s.upper()}#p7]" for s in shuffled), sources)
    assert together.citations == apart.citations == tuple(sorted(set(sources)))
    assert together.figures == apart.figures == ("5%",)
