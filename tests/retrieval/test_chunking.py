import re
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from driftlab.retrieval.chunking import chunk, max_chars

PIECES = ["net", "Loss.", "1,234", "|", " ", " ", " ", "\n", "\n\n", "é", "x" * 150, " " * 90]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=400).map("".join) | st.text()
SIZES = st.integers(1, 40).flatmap(lambda size: st.tuples(st.just(size), st.integers(0, size - 1)))


def pieces(text, size, overlap):
    return [text[start:end] for start, end in chunk(text, size, overlap)]


@given(TEXTS, SIZES)
def test_no_chunk_is_blank_or_exceeds_the_size_or_the_length_cap(text, sizes):
    for piece in pieces(text, *sizes):
        assert 1 <= len(piece.split()) <= sizes[0]
        assert len(piece) <= max_chars(sizes[0])


@given(TEXTS, SIZES)
def test_every_character_but_white_space_is_in_a_chunk(text, sizes):
    covered = {n for start, end in chunk(text, *sizes) for n in range(start, end)}

    assert covered >= {match.start() for match in re.finditer(r"\S", text)}


@given(TEXTS, SIZES)
def test_chunks_advance_and_share_no_more_than_the_overlap(text, sizes):
    for (start, end), (next_start, next_end) in pairwise(chunk(text, *sizes)):
        assert start < next_start and end < next_end
        assert len(text[next_start:end].split()) <= sizes[1]


@given(st.integers(1, 300), SIZES)
def test_text_without_breaks_gets_exactly_the_size_and_overlap_asked_for(count, sizes):
    size, overlap = sizes
    words = [f"w{n}" for n in range(count)]

    found = [piece.split() for piece in pieces(" ".join(words), size, overlap)]

    starts = range(0, max(count - overlap, 1), size - overlap)
    assert found == [words[start : start + size] for start in starts]


def test_chunks_hold_whole_sentences_and_whole_rows():
    prose = " ".join(f"Sentence {n} has seven words in all." for n in range(60))
    table = "\n".join(f"Row {n} | 1,200 | 1,100" for n in range(60))

    assert all(re.fullmatch(r"Sentence.*all\.", piece) for piece in pieces(prose, 60, 15))
    assert all(re.fullmatch(r"(?s)Row.*1,100", piece) for piece in pieces(table, 62, 15))
