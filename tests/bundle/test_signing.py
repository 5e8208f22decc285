import json
from pathlib import Path

import pytest

import driftlab
from driftlab.bundle.signing import generate_keys, load_signing_key, statement_in
from tests.support import in_turn, run_with

FORGED = {"sig": "A" * 86 + "=="}


@pytest.mark.parametrize("hint", [{}, {"keyid": ""}, {"keyid": "another tool's name for it"}])
def test_a_signature_is_judged_by_the_key_and_not_by_its_optional_keyid(hint):
    generate_keys(Path("key"))
    bundle = run_with(in_turn("A"), "sign_key=key").bundle
    envelope = json.loads((bundle / "signature.json").read_text())
    real = {"sig": envelope["signatures"][0]["sig"]}

    def verifies(*signatures):
        named = [signature | hint for signature in signatures]
        (bundle / "signature.json").write_text(json.dumps(envelope | {"signatures": named}))
        return driftlab.verify([bundle], key="key.pub")["ok"]

    assert verifies(real)
    assert verifies(FORGED, real)
    assert not verifies(FORGED)
    assert not verifies()


def test_an_envelope_in_url_safe_base64_verifies():
    public, statement = generate_keys(Path("key")), {"note": "???>>>"}
    envelope = load_signing_key(Path("key")).sign(statement)
    url_safe = json.loads(json.dumps(envelope).replace("+", "-").replace("/", "_"))
    url_safe["payloadType"] = envelope["payloadType"]

    assert url_safe["payload"] != envelope["payload"]
    public.check(url_safe)
    assert statement_in(url_safe) == statement
