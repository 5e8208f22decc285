import json

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.core.resources import DATA
from driftlab.retrieval.retriever import create_retriever_from_files

FILLER = "We describe our general business and its target markets at some length here. " * 40
CASES = [json.loads(line) for line in (DATA / "cases/rag.jsonl").read_text("utf-8").splitlines()]


def filing(name, body, year=2024):
    cover = f"FORM 10-K\nFor the fiscal year ended December 31, {year}\n{name}\n"
    return f"{cover}(Exact name of registrant as specified in its charter)\n\n{FILLER}\n\n{body}"


@pytest.fixture
def best(corpus):
    return lambda files, query: create_retriever_from_files(corpus(files)).retrieve(query)[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_each_sample_question_retrieves_its_answer_from_its_own_company(case):
    snippets = create_retriever_from_files(DATA / "sec").retrieve(case["prompt"], k=3)

    assert snippets[0].metadata["source"] == case["id"].split("-")[0] + "_10k"
    assert any(case["expected"] in snippet.text for snippet in snippets)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Bank of Arvenia's", "one"),
        ("BofA's", "one"),
        ("KPMorland's", "kpm_10k"),
        ("KP Morland", "kpm_10k"),
        ("kpm", "kpm_10k"),
        ("Target's", "three"),
    ],
)
def test_the_filing_of_the_company_that_a_question_names_comes_first(best, name, source):
    files = {
        "one.txt": filing("Bank of Arvenia Corporation", "Net charge-offs were $1."),
        "kpm_10k.txt": filing("KPMorland Trust & Co.", "Net charge-offs were $2."),
        "three.txt": filing("Target Inc.", "Net charge-offs were $3."),
        "four.txt": filing("Loud Bank, Inc.", "Net charge-offs, net charge-offs, net charge-offs."),
    }

    snippet = best(files, f"What were {name} net charge-offs?")

    assert snippet.metadata["source"] == source
    assert "charge-offs" in snippet.text


def test_an_ordinary_word_is_not_taken_for_a_company(best):
    files = {
        "a.txt": filing("Target Inc.", "Nothing here."),
        "b.txt": filing("Zorn Inc.", "The target leverage ratio is 3."),
    }

    assert best(files, "What is the target leverage ratio?").id.startswith("b#")


def test_a_document_without_a_cover_is_known_by_its_opening(best):
    body = f"annual review\n\n{FILLER * 2}\n\nNet charge-offs were $1."
    files = {"a.txt": f"Zorn {body}", "b.txt": f"Yelm {body}"}

    assert best(files, "Yelm net charge-offs").id.startswith("b#")


def test_a_filing_saved_page_by_page_is_not_reduced_to_its_cover(best):
    files = {
        "page_1.txt": filing("Zorn Inc.", ""),
        "page_2.txt": "Yelm Mills LLC is a supplier.",
        "page_3.txt": "For the year ended December 31, 2023, the backlog was $9.",
    }

    assert best(files, "What was Zorn's backlog in 2024?").id == "page_3#p0"


def test_a_file_with_no_known_filer_is_not_pushed_down(best):
    files = {
        "cover.txt": filing("Zorn Inc.", "The order backlog is discussed elsewhere."),
        "scan7f.txt": f"{FILLER}\n\nThe order backlog was $9, and the order backlog grew.",
    }

    assert best(files, "What was Zorn's order backlog?").metadata["source"] == "scan7f"


def test_file_names_tell_companies_apart_where_nothing_else_does(best):
    files = {"zorn.txt": f"the backlog was $1. {FILLER}", "yelm.txt": f"backlog, backlog. {FILLER}"}

    assert best(files, "What was Zorn's backlog?").metadata["source"] == "zorn"


@pytest.mark.parametrize(
    ("when", "source"), [("in 2022", "a"), ("in FY23", "b"), ("2022-2023", "b")]
)
def test_the_year_asked_about_picks_among_one_companys_filings(best, when, source):
    body = "The backlog was $9."
    files = {"a.txt": filing("Zorn Inc.", body, 2022), "b.txt": filing("Zorn Inc.", body, 2023)}

    assert best(files, f"Backlog {when}?").metadata["source"] == source


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What was capex?", "Purchases of property and equipment were $5."),
        ("What is the headcount?", "We had 900 employees."),
        ("What is the quick ratio?", "Total current liabilities | 40 | 38"),
        ("Which lease was renewed?", "Other MattersRenewed in May."),
        ("Any credit charge?", "Crédit charges rose."),
        ("営業利益", "当期の営業利益は増加した。"),
    ],
)
def test_a_passage_is_found_in_other_words_than_the_questions(best, question, answer):
    assert best({"a.txt": FILLER, "b.txt": answer}, question).text == answer


def test_an_abbreviation_that_the_corpus_defines_finds_its_long_form(best):
    files = {"a.txt": "We run Zinc Ore Mining (“ZOM”).", "b.txt": "Output fell."}
    files["c.txt"] = "Zinc ore mining output fell."

    assert best(files, "ZOM output").id == "c#p0"


def test_a_question_that_names_a_statement_gets_the_statement_and_not_talk_of_it(best):
    lines = (
        "Cash and cash equivalents, Accounts receivable, Inventories, Total current assets, "
        "Goodwill, Total assets, Accounts payable, Total current liabilities, Retained earnings"
    )
    table = "\n".join(f"{line} | 120 | 110" for line in lines.split(", "))
    files = {
        "a.txt": "Inventories on the balance sheet are stated at cost. Inventories turn quickly.",
        "b.txt": f"Consolidated Balance Sheets\n{table}",
    }

    assert best(files, "What are inventories? Use the balance sheet.").id == "b#p0"


def test_a_question_about_the_business_gets_the_opening_of_item_1(best):
    files = {"a.txt": f"{FILLER}\nItem 1. Business\nWe make pumps. {FILLER}"}

    assert "We make pumps." in best(files, "Which industry is it in?").text


def test_equal_scores_are_ordered_by_item_then_source_then_position(corpus):
    text = "Cover\nItem 2. Properties\nOffices.\nItem 10. Directors\nNames."
    retriever = create_retriever_from_files(corpus({"b.txt": text, "a.txt": text}))

    ids = [snippet.id for snippet in retriever.retrieve("unheard-of", k=99)]

    assert ids == ["a#p1", "b#p1", "a#p2", "b#p2", "a#p0", "b#p0"]


def test_a_smaller_k_gives_the_start_of_the_same_list_with_falling_scores():
    retriever = create_retriever_from_files(DATA / "sec")
    everything = retriever.retrieve("credit risk", k=99)
    scores = [snippet.metadata["score"] for snippet in everything]

    assert scores == sorted(scores, reverse=True)
    assert all(retriever.retrieve("credit risk", k) == everything[:k] for k in range(1, 20))
    assert json.loads(json.dumps(everything[0].metadata)) == everything[0].metadata


@pytest.mark.parametrize("text", ["the", "?!", "\ud800 ${x} [a] (", "x" * 10_000])
def test_odd_text_works_as_a_question_and_as_a_corpus(best, text):
    assert best({"a.txt": text.encode("utf-8", "replace")}, text).id == "a#p0"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"chunk_size": 0}, "chunk_size"),
        ({"chunk_size": 2.5}, "chunk_size"),
        ({"overlap": -1}, "overlap"),
        ({"overlap": 200}, "overlap"),
        ({"mode": "fuzzy"}, "mode"),
        ({"model": "some/model"}, "uses no model"),
    ],
)
def test_a_bad_setting_is_named(options, named):
    with pytest.raises(DriftlabError, match=named):
        create_retriever_from_files(DATA / "sec", **options)


def test_k_must_be_positive():
    with pytest.raises(DriftlabError, match="k is 0"):
        create_retriever_from_files(DATA / "sec").retrieve("loans", k=0)
