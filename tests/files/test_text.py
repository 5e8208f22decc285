import codecs
import random

import pytest

from driftlab.errors import DriftlabError
from driftlab.files.text import decode, open_text, read_text

TEXT = "CAFÉ’S “naïve” fee: 5 €\r\nnext line\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_common_encodings_give_the_same_text(tmp_path, encoding):
    path = tmp_path / "a.txt"
    path.write_bytes(TEXT.encode(encoding))
    with open_text(path) as file:
        assert file.read() == read_text(path) == TEXT


def test_one_windows_byte_does_not_garble_a_utf8_file():
    assert decode("é ü €".encode() + b" \x92", "a") == "é ü € ’"


@pytest.mark.parametrize(
    "data",
    [
        random.Random(0).randbytes(2000),
        b"PK\x03\x04abc",
        bytes(100),
        codecs.BOM_UTF16_LE + b"a\0b",
        "Какова выручка банка?".encode("cp1251"),
    ],
)
def test_what_is_not_text_is_refused_by_name(data):
    with pytest.raises(DriftlabError, match=r"odd\.bin"):
        decode(data, "odd.bin")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DriftlabError, match=r"gone\.txt: No such file"):
        read_text(tmp_path / "gone.txt")
