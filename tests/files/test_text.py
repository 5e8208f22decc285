import codecs
import json
import os
import random
from pathlib import Path

import bs4.dammit
import pytest

import driftlab
from driftlab.core.credentials import load_environment
from driftlab.core.errors import DriftlabError
from driftlab.files.text import MAX_FILE_BYTES, decode, encoding_notes, open_text, read_text
from driftlab.retrieval.retriever import create_retriever_from_files
from tests.support import UNTRACKED, run_with

TEXT = "CAFÉ’S “naïve” fee: 5 €\r\nnext line\n"


@pytest.mark.parametrize(
    ("data", "used"),
    [
        (TEXT.encode(), None),
        (TEXT.encode("utf-8-sig"), None),
        (codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"), "UTF-16LE"),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), "UTF-16BE"),
        (TEXT.encode("cp1252"), "Windows-1252"),
    ],
)
def test_common_encodings_give_the_same_text_and_a_note_unless_utf8(data, used):
    (path := Path("a.txt")).write_bytes(data)
    with encoding_notes() as notes, open_text(path) as file:
        assert file.read() == read_text(path) == TEXT
    assert notes == ({"a.txt": f"a.txt is not UTF-8, and was read as {used}."} if used else {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_empty_text_and_logs_nothing(encoding, caplog):
    assert decode("".encode(encoding), "a") == ""
    assert not caplog.records


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (random.Random(0).randbytes(2000), "binary|not text"),
        (b"PK\x03\x04abc", "zip archive"),
        (bytes(100), "binary"),
        (TEXT.encode("utf-16-le"), "no byte-order mark"),
        (TEXT.encode("utf-16-be"), "no byte-order mark"),
        (b"line\n" * 50_000 + "appended".encode("utf-16"), "no byte-order mark"),
        (codecs.BOM_UTF16_LE + b"a\0b", "cut short"),
        (codecs.BOM_UTF8 + b"it\x92s", "mixes encodings"),
        ("é ü €".encode() + b" \x92", "one encoding"),
        ("Какова выручка банка?".encode("cp1251"), "one encoding"),
    ],
    ids=range(10),
)
def test_what_would_be_misread_is_refused_with_its_name_and_the_cause(data, cause):
    with pytest.raises(DriftlabError, match=rf"odd\.bin.*({cause})"):
        decode(data, "odd.bin")


def test_neither_a_declaration_nor_a_detector_chooses_the_encoding(monkeypatch):
    monkeypatch.setattr(bs4.dammit, "_chardet_dammit", lambda _: pytest.fail("a detector ran"))
    declared = b'<?xml version="1.0" encoding="cp437"?>'
    assert decode(declared + b"caf\xe9", "a").endswith("café")
    for start in (declared, b""):
        with pytest.raises(DriftlabError, match="one encoding"):
            decode(start + b"\x81", "a")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DriftlabError, match=r"gone\.txt: No such file"):
        read_text(tmp_path / "gone.txt")


@pytest.mark.parametrize("read", [read_text, open_text, create_retriever_from_files])
def test_a_file_over_the_limit_is_refused_unread(read, monkeypatch):
    (path := Path("big.txt")).touch()
    os.truncate(path, MAX_FILE_BYTES + 1)
    with monkeypatch.context() as patch, pytest.raises(DriftlabError, match=r"big\.txt.*512 MB"):
        patch.setattr(Path, "open", lambda *_, **__: pytest.fail("it was opened"))
        read(path)


def warnings_about_encoding(outcome):
    warnings = json.loads((outcome.bundle / "summary.json").read_text())["warnings"]
    return [Path(warning).name for warning in warnings if "UTF-8" in warning]


def test_a_run_warns_of_each_input_that_was_not_utf8():
    Path("cases.csv").write_text("prompt\nCafé?", "cp1252")
    Path("context.txt").write_text(TEXT, "cp1252")
    Path("schema.json").write_text('{"type": "object"}', "utf-16")
    inputs = "task.cases=cases.csv", "task.context=context.txt", "task.schema=schema.json"
    assert sorted(warnings_about_encoding(run_with(lambda _: "{}", "task=summary", *inputs))) == [
        "cases.csv is not UTF-8, and was read as Windows-1252.",
        "context.txt is not UTF-8, and was read as Windows-1252.",
        "schema.json is not UTF-8, and was read as UTF-16LE.",
    ]


def test_a_document_is_noted_once_whether_or_not_its_index_is_cached():
    Path("filing.txt").write_text(TEXT, "cp1252")
    note = "filing.txt is not UTF-8, and was read as Windows-1252."
    for _ in range(2):
        outcome = run_with(lambda _: "5", "task=rag", "task.corpus=filing.txt", "task.prompt=Fee?")
        assert warnings_about_encoding(outcome) == [note]
    assert create_retriever_from_files("filing.txt").warnings == (note,)


def test_an_imported_group_is_told_only_of_its_own_files():
    for model, encoding in (("a", "cp1252"), ("b", "utf-8")):
        Path(f"{model}.csv").write_text("model,prompt,response\n" + f"{model},q,é\n" * 2, encoding)
    outcomes = driftlab.analyze(["a.csv", "b.csv"], [UNTRACKED])
    assert [warnings_about_encoding(outcome) for outcome in outcomes] == [
        ["a.csv is not UTF-8, and was read as Windows-1252."],
        [],
    ]


def test_a_dotenv_file_in_unmarked_utf16_is_refused():
    Path(".env").write_text("SOME_KEY=value\n", "utf-16-le")
    with pytest.raises(DriftlabError, match=r"\.env.*no byte-order mark"):
        load_environment()
