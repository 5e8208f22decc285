import pytest

from driftlab.retrieval.retriever import create_retriever_from_files


@pytest.fixture(scope="module")
def retriever(reference_data):
    return create_retriever_from_files(reference_data / "filings")


@pytest.fixture(scope="module")
def snippets(retriever):
    return retriever.retrieve("", k=100_000)


def test_snippets_are_within_their_limits_and_free_of_markup_and_residue(snippets):
    assert max(len(snippet.text.split()) for snippet in snippets) <= 200
    assert max(len(snippet.text) for snippet in snippets) <= 2400
    for mark in ("us-gaap:", "<TABLE>", "</", "&#"):
        assert not [snippet.id for snippet in snippets if mark in snippet.text]


@pytest.mark.parametrize(
    ("source", "words", "section"),
    [
        ("aapl_2024_10k", "Vendor non-trade receivables | 32,833", "Item 8"),
        ("aapl_2000_submission", "3,160 temporary", "Item 1"),
        ("bac_2024_10k", "Rating agencies could adjust", "Item 1A"),
        ("bac_2024_10k", "Table 25 | Credit Card", "Item 7"),
        ("cigf5_2015_10k", "competes with leasing companies", "Item 1"),
        ("jpm_2025_10k", "personal information is mishandled", "Item 1A"),
        ("jpm_2025_10k", "EXECUTIVE OVERVIEW", None),
    ],
)
def test_passages_lie_in_the_right_item(snippets, source, words, section):
    found = [s for s in snippets if s.metadata["source"] == source and words in s.text]

    assert {snippet.metadata["section"] for snippet in found} == {section}


@pytest.mark.parametrize(
    ("question", "source"),
    [
        ("What were JPMorgan's net charge-offs?", "jpm_2025_10k"),
        ("What were JP Morgan Chase's net charge-offs in 2024?", "jpm_2025_10k"),
        ("what were bank of america's net charge-offs?", "bac_2024_10k"),
        ("BAC net charge-offs", "bac_2024_10k"),
        ("What were Apple's net sales in 2000?", "aapl_2000_submission"),
        ("What were Apple's net sales in FY24?", "aapl_2024_10k"),
    ],
)
def test_a_question_is_answered_from_the_filing_that_it_names(retriever, question, source):
    assert {snippet.metadata["source"] for snippet in retriever.retrieve(question)} == {source}
