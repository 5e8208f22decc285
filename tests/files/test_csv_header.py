import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import driftlab
from driftlab.core.errors import DriftlabError
from driftlab.files.cases import read_cases
from driftlab.files.rows import read_rows
from tests.support import UNTRACKED, trace

TABLE = "As CSV:\nmodel,input,output,note\nm,a,1,x\nm,a,1,y"
TITLES = ["", "Prompt\n", "Prompt,v3\n\n", '"Q4" 5" screens\n', '"Notes\nid,prompt,expected\n"\n']
PIECES = [
    "\n",
    '"',
    " ",
    "x",
    *(mark.join(["", "id", "prompt", "expected", ""]) for mark in ",;\t|"),
]


def cases_in(text):
    Path("a.csv").write_text(text)
    return [(case.prompt, case.expected) for case in read_cases(Path("a.csv")).cases]


def test_a_table_inside_a_logged_reply_is_a_reply():
    Path("log.csv").write_text(f'prompt,response\nq,No\nq,Yes\nq,"{TABLE}"\n')
    (outcome,) = driftlab.analyze(["log.csv"], [UNTRACKED])
    assert len(trace(outcome.bundle)) == 3
    assert outcome.verdict == "drift"


@given(
    st.sampled_from(TITLES),
    st.sampled_from(",;\t|"),
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=1, max_size=4),
)
def test_no_cell_is_taken_for_the_header(title, delimiter, cells):
    with Path("a.csv").open("w", newline="") as file:
        file.write(title)
        rows = [("note", "prompt"), *(("n", cell) for cell in cells)]
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    found = read_rows(Path("a.csv"), ["prompt"], ["id", "expected", "note"])
    assert [row.fields["prompt"] for row in found] == cells


def test_a_one_column_case_file_keeps_a_table_in_its_prompt():
    table = "Fix this:\nid,prompt,expected\n1,a,b"
    assert cases_in(f'prompt\nHi\n"{table}"\n') == [("Hi", None), (table, None)]


def test_a_column_name_may_be_wrapped_over_two_lines():
    assert cases_in('prompt,"Expected\nanswer"\nHi,5\n') == [("Hi", "5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('n,text\n1,"See:\nid,prompt\n2,b"\n', "no column is named prompt"),
        ('n,prompt\n1,"See:\nid,prompt,expected\n2,b,c\n', "line 2: broken quoting"),
        ('n,prompt\n1,"See "this":\nid,prompt,expected\n2,b,c"\n', "line 2: broken quoting"),
    ],
)
def test_a_line_inside_a_cell_does_not_rescue_a_broken_file(text, message):
    with pytest.raises(DriftlabError, match=message):
        cases_in(text)
