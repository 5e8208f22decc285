import pytest

from driftlab.core.errors import DriftlabError
from driftlab.retrieval.retriever import create_retriever_from_files

PROSE = "Café’s net loss was €1,234.\n\nIt rose in “2024”.\n"


def pdf(*pages):
    """A PDF with one line of text on each page."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, text in enumerate(pages):
        stream = f"BT /F 12 Tf 50 700 Td ({text}) Tj ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]"
            f"/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{item}\nendobj\n" for n, item in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def submission(company, body):
    documents = [
        ("10-K", body),
        ("EX-21", "Subsidiaries of the registrant"),
        ("GRAPHIC", "begin 644 logo.jpg\nM_]C_X  02D9)1@ ! 0$ 8\nend"),
        ("EX-99", "<PDF>\nbegin 644 copy.pdf\nM)5!$1BTQ\nend\n</PDF>"),
        ("EX-101.LAB", "<XBRL><label>Machine label</label></XBRL>"),
    ]
    return f"<SEC-HEADER>\nCOMPANY CONFORMED NAME:\t{company}\n</SEC-HEADER>\n" + "".join(
        f"<DOCUMENT>\n<TYPE>{kind}\n<TEXT>\n{text}\n</TEXT>\n</DOCUMENT>\n"
        for kind, text in documents
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encoding_and_line_endings_change_nothing(corpus, encoding, newline):
    plain = create_retriever_from_files(corpus({"a.txt": PROSE}))
    saved = corpus({"a.txt": PROSE.replace("\n", newline).encode(encoding)})
    other = create_retriever_from_files(saved)

    assert other.corpus_hash == plain.corpus_hash
    assert other.retrieve("loss") == plain.retrieve("loss")
    assert other.retrieve("loss")[0].text == PROSE.strip()


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<ix:header><p>dei</p></ix:header>Loss <ix:nonFraction>1,234</ix:nonFraction>",
            "Loss 1,234",
        ),
        ("<?xml version='1.0' encoding='ASCII'?><html><p>It’s&nbsp;R&amp;D</p></html>", "It’s R&D"),
        ("<p>One</p><div style='display: none'>no<br>no</div><script>no</script>Two", "One\nTwo"),
        ("<p><b>Li</b><i>quid</i>ity\nrisk<!-- no --></p>", "Liquidity risk"),
        ("<p>Loss of 25<sup>1</sup></p>", "Loss of 25 1"),
        ("<pre>Cash   5\nDebt   7</pre>", "Cash 5\nDebt 7"),
        ("<html><body>One</body></html><p>Two</p>", "One\nTwo"),
        ("<font>" * 5000 + "Deep" + "<p>After</p>", "Deep\nAfter"),
        (
            "<table><tr><td><p>Net</p><p>loss</p><td>$<td>(4.1<td>)<td><td>12<td>%</table>",
            "Net loss | $(4.1) | 12%",
        ),
        (
            "<table><tr><th>Year<th>2024<th>2023<tr><td>Fine<td><td>9</table>",
            "Year | 2024 | 2023\nFine | | 9",
        ),
        ("<table><tr><td>Cash<td>5", "Cash | 5"),
    ],
    ids=lambda value: value[:30],
)
def test_html_reads_as_a_browser_shows_it(read, html, text):
    assert [snippet.text for snippet in read({"a.htm": html})] == [text]


def test_html_is_recognised_under_a_text_name(read):
    assert read({"a.txt": "<!-- made by a tool -->\n<HTML><P>Loss</P></HTML>"})[0].text == "Loss"


def test_typeset_rows_lose_their_spacers_and_markdown_rows_keep_their_gaps(read):
    markdown = "| Fine | | 9 |\n| Fee | 3 | 4 |"

    typeset, plain = read({"a.txt": "Loss |  | $ | (12) |  | 3 | % |", "b.md": markdown})

    assert typeset.text == "Loss | $(12) | 3%"
    assert plain.text == markdown


def test_a_snippet_from_the_middle_of_a_table_carries_its_title_and_columns(read):
    head = "Loans by state\n(in millions) | 2024 | 2023"
    rows = "\n".join(f"State{n} | {n + 1},100 | {n + 1},000" for n in range(40))

    first, *later = read({"a.txt": f"{head}\n{rows}"}, chunk_size=60, overlap=10)

    assert first.metadata["table_head"] is None
    assert {snippet.metadata["table_head"] for snippet in later} == {head}


@pytest.mark.parametrize("gap", ["", " ", "\n"])
def test_xbrl_residue_is_dropped_and_the_prose_around_it_is_kept(read, gap):
    residue = gap.join(["us-gaap:CreditLossMember", "0000012345", "2024-12-31", ""]) * 6000

    snippets = read({"a.txt": f"Annual report\n{residue}Credit losses rose this year."})

    assert [s.text.split() for s in snippets] == [
        ["Annual", "report", "Credit", "losses", "rose", "this", "year."]
    ]


def test_a_huge_line_of_unknown_residue_is_capped_and_does_not_outrank_prose(corpus):
    folder = corpus({"a.txt": "CreditLossesRoseMember" * 13_000 + "\nCredit losses rose."})

    snippets = create_retriever_from_files(folder).retrieve("credit losses", k=1000)

    assert "Credit losses rose." in snippets[0].text
    assert max(len(snippet.text) for snippet in snippets) <= 2400


def test_submissions_get_distinct_sources_and_lose_only_their_encoded_parts(read):
    snippets = read(
        {
            "AAA/10-K/01/full-submission.txt": submission("AAA INC", "<PAGE>\nSales rose."),
            "BBB/10-K/02/full-submission.txt": submission("BBB INC", "<html><p>Sales fell.</html>"),
        }
    )

    assert [(snippet.id, snippet.text.split("\n")[-1]) for snippet in snippets] == [
        ("01/full-submission#p0", "Sales rose."),
        ("01/full-submission#p1", "Subsidiaries of the registrant"),
        ("02/full-submission#p0", "Sales fell."),
        ("02/full-submission#p1", "Subsidiaries of the registrant"),
    ]


@pytest.mark.parametrize(
    ("names", "sources"),
    [
        (["x/a.txt", "y/b.txt"], {"a", "b"}),
        (["x/a.txt", "y/A.txt", "y/b.txt"], {"x/a", "y/A", "b"}),
        (["a.txt", "x/a.txt"], {"a", "x/a"}),
        (["p/x/a.txt", "q/x/a.txt"], {"p/x/a", "q/x/a"}),
        (["x/a.txt", "x/a.md"], {"a.txt", "a.md"}),
        (["a.txt", "a.md", "a.txt.md"], {"a.txt", "a.md", "a.txt.md"}),
    ],
)
def test_a_source_is_the_stem_extended_only_to_tell_files_apart(read, names, sources):
    assert {s.metadata["source"] for s in read(dict.fromkeys(names, "Text."))} == sources


def test_pdf_snippets_know_their_page_and_a_page_without_text_is_named(corpus):
    folder = corpus({"a.pdf": pdf("Sales rose.", "", "Deposits fell.")})

    retriever = create_retriever_from_files(folder)

    best = retriever.retrieve("deposits")[0]
    assert (best.text, best.metadata["page"]) == ("Deposits fell.", 3)
    assert "a.pdf has no text on page 2" in retriever.warnings[0]


def test_every_unreadable_file_is_named_in_one_error(corpus):
    bad = {"scan.pdf": pdf(""), "cut.pdf": b"%PDF-1.4", "x/memo.docx": b"PK\x03\x04\x00"}

    with pytest.raises(DriftlabError) as error:
        create_retriever_from_files(corpus({"good.txt": "Text.", **bad}))

    assert all(name in str(error.value) for name in bad)
    assert "\n" not in str(error.value)


def test_images_and_empty_files_are_named_each_time_even_from_the_cache(corpus, caplog):
    folder = corpus({"a.txt": "Text.", "logo.png": b"\x89PNG", "b.htm": "", ".DS_Store": b"\0\1"})

    for _ in range(2):
        assert len(create_retriever_from_files(folder).warnings) == 2

    assert caplog.text.count("logo.png") == caplog.text.count("b.htm") == 2


def test_linked_folders_are_read_once_and_a_broken_link_is_named(corpus):
    folder = corpus({"a.txt": "One."})
    (folder / "more").symlink_to(corpus({"b.txt": "Two."}))
    (folder / "loop").symlink_to(folder)
    assert [s.id for s in create_retriever_from_files(folder).retrieve("")] == ["a#p0", "b#p0"]

    (folder / "gone.txt").symlink_to(folder / "nowhere")
    with pytest.raises(DriftlabError, match=r"gone\.txt"):
        create_retriever_from_files(folder)


def test_a_missing_or_empty_corpus_is_an_error(corpus):
    with pytest.raises(DriftlabError, match="does not exist"):
        create_retriever_from_files("nowhere")
    with pytest.raises(DriftlabError, match="holds no text"):
        create_retriever_from_files(corpus({"a.txt": " \n"}))
