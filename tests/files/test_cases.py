import json

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.files import cases as case_files
from driftlab.files.cases import read_cases

CLEAN = [("007", 'Café, or "tea"?\nPick; one', "no"), ("NA", "1.10", None)]
RECORDS = [dict(zip(("id", "prompt", "expected"), case, strict=True)) for case in CLEAN]
CELL = '"Café, or ""tea""?\nPick; one"'
FILES = {
    "plain.csv": f"id,prompt,expected\n007,{CELL},no\nNA,1.10,\n",
    "titled.csv": f"Prompt\nQ4, draft\n\n ID ;Prompt; Expected Answer;\n"
    f";;;\n007;{CELL};no;\n\nNA;1.10\n",
    "excel.csv": f"sep=\t\nCase ID\tQuestion\texpected\n007\t{CELL}\tno\nNA\t1.10\t\n",
    "padded.txt": f"id, prompt, expected\n007, {CELL}, no\nNA, 1.10,\n",
    "spaced.csv": f'id,prompt,expected\n"007" ,{CELL}  ,"no" \nNA,1.10,\n',
    "ragas.csv": f"id,user_input,reference\n007,{CELL},no\nNA,1.10,\n",
    "lines.jsonl": f'# a note\n{json.dumps(RECORDS[0])}\n\n{{"ID": "NA", "prompt": 1.10}}',
    "array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "wrapped.json": json.dumps({"tags": ["x"], "cases": RECORDS}),
    "list.yaml": '- id: 007\n  prompt: |-\n    Café, or "tea"?\n    Pick; one\n  expected: no\n'
    "- {id: NA, prompt: 1.10, expected: }\n",
}


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return [(case.id, case.prompt, case.expected) for case in read_cases(tmp_path / name).cases]


@pytest.mark.parametrize("name", FILES)
def test_every_way_of_saving_gives_the_same_cases(tmp_path, name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for ending in ("\n", "\r\n", "\r"):
            assert read(tmp_path, name, FILES[name].replace("\n", ending), encoding) == CLEAN


def test_a_very_long_cell_is_read_whole(tmp_path):
    assert read(tmp_path, "a.csv", f"id,prompt\na,{'x' * 500_000}")[0][1] == "x" * 500_000


def test_commas_in_a_one_column_file_are_text(tmp_path):
    cases = read(tmp_path, "a.csv", 'prompt\nYes, or no?\n"A, B"\n')
    assert [prompt for _, prompt, _ in cases] == ["Yes, or no?", "A, B"]


def test_default_ids_do_not_depend_on_file_order(tmp_path):
    assert (
        read(tmp_path, "a.yaml", "- one\n- two\n")
        == read(tmp_path, "b.json", '["two", "one"]')[::-1]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,prompt\nx,a\nx,b", "line 3: the id 'x' is also on line 2"),
        ("a.csv", "prompt\nhi\nhi", "line 3: this prompt is also on line 2"),
        ("a.csv", 'id,prompt\nx,"a\nb"\ny,c,d', "line 4: 3 cells under 2 column names"),
        ("a.csv", 'id,prompt\nx,"a\ny,b\n', "line 2: broken quoting"),
        ("a.csv", "id,text\nx,a", "line 1: no column is named prompt"),
        ("a.csv", "Prompt,prompt\na,b", "line 2: two fields are named 'prompt'"),
        ("a.csv", "prompt,ordered\na,maybe", "line 2: 'ordered' is 'maybe'"),
        ("a.csv", "id,prompt\n", "holds no cases"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b', "line 2: not valid JSON"),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "line 1: an object has two values"),
        ("a.json", '{"cases": [\n{"prompt": "a"},\n{"id": "b"}]}', "line 3: the case has no"),
        ("a.json", "[\n5]", "line 2: expected an object"),
        ("a.json", " \n", "is empty"),
        ("a.json", '[{"prompt": "a"},\n]', "comma before"),
        ("a.jsonl", '```json\n{"prompt": "a"}\n```\n', "Markdown fence"),
        ("a.csv", "Here it is:\n\n```\nprompt\na\n```\n", "Markdown fence"),
        ("a.yaml", "- id:\xa0a\n  prompt: b\n", "line 2: .*no-break space"),
        ("a.yaml", "- prompt: a\n- prompt: {name}\n", "line 2: 'prompt' must be text"),
        ("a.yaml", "- prompt: a\n  prompt: b\n", "line 2: 'prompt' is set twice"),
        ("a.yaml", "- prompt: a\n- prompt: b: c\n", "line 2: not valid YAML"),
    ],
)
def test_a_broken_file_is_named_with_the_line_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(DriftlabError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_too_many_cases_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(case_files, "MAX_CASES", 2)
    with pytest.raises(DriftlabError, match="at most 2 cases"):
        read(tmp_path, "a.csv", "prompt\na\nb\nc")


def test_choices_that_are_objects_are_read_by_their_text(tmp_path):
    choices = [{"label": "A", "text": "Rome"}, {"label": "B", "text": "Oslo"}]
    (tmp_path / "a.jsonl").write_text(json.dumps({"prompt": "Where?", "choices": choices}))
    assert read_cases(tmp_path / "a.jsonl").cases[0].details["choices"] == ["Rome", "Oslo"]
