import pytest

from driftlab.retrieval.sections import find_sections

FILLER = "The company lends money. It also takes deposits. " * 10


def item_at(text, words):
    position = text.index(words)
    return next(s.item for s in find_sections(text) if s.start <= position < s.end)


@pytest.mark.parametrize(
    "contents",
    [
        "Item 1A. Risk Factors 12",
        "Item 1. Business 3\nItem 1A. Risk Factors 12\nItem 7. Management's Discussion 30",
        "Item 1. | Business. | 1\nItem 1A. | Risk Factors. | 9-31",
        "Item 1.\nBusiness\n3\nItem 1A.\nRisk Factors\n12",
        "Item 1. Business\nItem 1A. Risk Factors\nItem 7. Management's Discussion",
    ],
)
def test_the_section_is_the_real_heading_and_not_the_contents(contents):
    text = (
        f"{contents}\nPreface. {FILLER}\nItem 1. Business\nBranches. {FILLER}\n"
        f"Item 1A. Risk Factors\nRates may rise. {FILLER}"
    )

    assert item_at(text, "Preface") is None
    assert item_at(text, "Branches") == "Item 1"
    assert item_at(text, "Rates may rise") == "Item 1A"


@pytest.mark.parametrize(
    "heading",
    [
        "\nITEM 1A: RISK FACTORS\n",
        "\n## Item 1A — Risk Factors\n",
        "\n**Item 1a. Risk Factors**\n",
        "\nItem 1A. | Risk Factors\n",
        "\nPart I, Item 1A Risk Factors\n",
        "Part IItem 1A. Risk FactorsThe discussion below is long. ",
    ],
)
def test_headings_are_found_however_they_are_set(heading):
    assert item_at(f"Cover.{heading}Rates may rise.", "Rates") == "Item 1A"


@pytest.mark.parametrize(
    "citation",
    [
        "For more, see Item 7. Management's Discussion and Analysis.",
        "See Part II,\nItem 7 of this report.",
        "See\nItem 7. Management's Discussion and Analysis of this report.",
    ],
)
def test_a_citation_of_an_item_starts_no_section(citation):
    text = f"Item 1. Business\n{FILLER}{citation} Branches. {FILLER}"

    assert item_at(text, "Branches") == "Item 1"


@pytest.mark.parametrize(
    "pointer",
    [
        "The discussion appears on pages 46-160.",
        "See the Annual Report.",
        "This information is incorporated herein by reference.",
    ],
)
def test_text_after_an_item_that_points_elsewhere_is_indexed_with_no_section(read, pointer):
    text = f"Item 1. Business\n{FILLER}\nItem 7. Management's Discussion\n{pointer}\nSales rose."

    last = read({"a.txt": text})[-1]

    assert last.text.endswith("Sales rose.")
    assert last.metadata["section"] is None


def test_a_markdown_heading_keeps_its_marks(read):
    snippets = read({"a.md": "Cover\n## Item 2. Properties"})

    assert [snippet.text for snippet in snippets] == ["Cover", "## Item 2. Properties"]


def test_pages_bound_in_after_the_signatures_belong_to_no_item():
    text = "Item 15. Exhibits\nA list.\nSIGNATURES\nPursuant to the requirements.\nSales rose."

    assert (item_at(text, "A list"), item_at(text, "Sales rose")) == ("Item 15", None)


def test_a_heading_repeated_on_each_page_continues_its_item():
    text = "".join(f"Item 1A. Risk Factors\nPage{n}. {FILLER}\n" for n in range(3))

    assert [section.item for section in find_sections(text)] == ["Item 1A"]


def test_an_item_of_another_form_is_not_taken_for_a_10k_item():
    text = f"Item 1. Financial Statements\n{FILLER}\nItem 2. Management's Discussion\nSales rose."

    assert [section.item for section in find_sections(text)] == [None]


def test_text_without_headings_is_all_indexed_with_no_section(read):
    words = [f"w{n}" for n in range(900)]

    snippets = read({"a.txt": " ".join(words)})

    assert {word for snippet in snippets for word in snippet.text.split()} == set(words)
    assert {snippet.metadata["section"] for snippet in snippets} == {None}
