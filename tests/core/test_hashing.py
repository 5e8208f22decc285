import hashlib
import json

import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from driftlab.core.hashing import canonical_json, hash_json, hash_text
from driftlab.core.records import WireRequest

SAFE_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.text()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
)


def test_canonical_json_passes_the_rfc_8785_vectors(reference_data):
    inputs = sorted((reference_data / "jcs/input").glob("*.json"))
    assert len(inputs) == 6
    for path in inputs:
        expected = (reference_data / "jcs/output" / path.name).read_bytes()
        assert canonical_json(json.loads(path.read_bytes())).encode() == expected


@given(SAFE_JSON)
def test_canonical_json_equals_the_reference_library_wherever_that_works(value):
    assert canonical_json(value).encode() == rfc8785.dumps(value)


def test_a_reply_is_hashed_as_its_utf8_bytes_unnormalised():
    assert hash_text("é ") == "sha256:" + hashlib.sha256("é ".encode()).hexdigest()
    assert hash_text("e\u0301") != hash_text("é")


def test_spelling_of_a_request_does_not_change_its_hash():
    assert (
        WireRequest("/a", '{"t": 0, "m": "é"}').hash
        == WireRequest("/b", '{"m":"\\u00e9","t":0.0}').hash
    )


def test_the_path_counts_where_it_carries_the_model():
    assert WireRequest("/a", "{}", True).hash != WireRequest("/b", "{}", True).hash


def test_odd_values_hash_and_stay_distinct():
    odd = [
        2**63,
        2**63 + 1,
        float("-inf"),
        float("nan"),
        "\ud800",
        "\ud801",
        "$driftlab:float:-inf",
    ]
    assert len({hash_json({"value": value}) for value in odd}) == len(odd)
