import base64
import json
import shutil
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

import driftlab
from driftlab.bundle.signing import generate_keys
from driftlab.core.errors import BundleError, DriftlabError, UnfinishedError
from driftlab.core.hashing import hash_file
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED, endpoint, run_on

GOLDEN = ROOT / "tests/bundle/golden"
HELD = "baseline_key=ours.pub"


@pytest.fixture
def server():
    for name in ("ours", "theirs"):
        generate_keys(Path(name))
    with ChatServer(lambda request: "Yes") as started:
        yield started


def approve(run, key="ours", **options):
    return driftlab.approve(run, [UNTRACKED], key=key, **options)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_an_approval_is_a_dsse_envelope_beside_an_untouched_bundle(server):
    bundle, note = run_on(server).bundle, "Read it.\n${oc.env:HOME} <b> é"
    before = contents(bundle)

    file = Path(approve(bundle, note=note)["file"])

    assert (file.parent, contents(bundle)) == (bundle.parent, before)
    envelope = json.loads(file.read_text())
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    load_pem_public_key(Path("ours.pub").read_bytes()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]),
        b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload),
    )
    said = json.loads(payload)
    assert f"sha256:{said['subject'][0]['digest']['sha256']}" == hash_file(bundle / "manifest.json")
    assert said["predicate"]["note"] == note
    everything = list(Path("runs").iterdir())  # as a shell expands runs/*
    (verified,) = driftlab.verify(everything, key="ours.pub")["bundles"]
    assert (verified["ok"], verified["approvals"][0]["note"]) == (True, note)
    assert not driftlab.verify(["runs"], key="theirs.pub")["ok"]


def test_a_damaged_or_open_bundle_is_refused(server):
    bundle = run_on(server).bundle
    (bundle / "report.html").write_text("All is well")
    shutil.copytree(GOLDEN / "format2/open-prompt", "open")

    with pytest.raises(BundleError, match=r"report\.html"):
        approve(bundle)
    with pytest.raises(UnfinishedError):
        approve("open")
    assert not list(Path().rglob("approval_*"))


def test_an_approved_baseline_may_be_renamed_and_of_the_first_format(server):
    shutil.copytree(GOLDEN / "format1/prompt", "old")
    approve("old")
    Path("old").rename("renamed")

    assert driftlab.compare(["renamed", "renamed"], [HELD, UNTRACKED])["verdict"] == "identical"


def _edited_note(bundle, server):
    file = Path(approve(bundle, note="No")["file"])
    envelope = json.loads(file.read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b'"No"', b'"Yes"')
    file.write_text(json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}))


def _of_another_run(bundle, server):
    file = Path(approve(run_on(server).bundle)["file"])
    file.rename(file.with_name(f"approval_{bundle.name}_0.json"))


def _its_signature(bundle, server):
    shutil.copy(bundle / "signature.json", bundle.with_name(f"approval_{bundle.name}_0.json"))


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (lambda bundle, server: None, "lies beside it"),
        (lambda bundle, server: approve(bundle, "theirs"), "it was approved by sha256:"),
        (_edited_note, "no valid signature"),
        (_of_another_run, "approves another manifest"),
        (_its_signature, "is not an approval"),
    ],
)
def test_a_baseline_that_the_key_did_not_approve_stops_the_run_before_any_call(
    server, prepare, cause
):
    bundle = run_on(server, "sign_key=ours").bundle
    prepare(bundle, server)
    calls = len(server.requests)

    with pytest.raises(DriftlabError, match=cause) as refusal:
        run_on(server, f"baseline={bundle}", HELD)

    assert (refusal.value.exit_code, len(server.requests)) == (2, calls)
    approve(bundle)
    assert (
        run_on(server, f"baseline={bundle}", HELD).summary["comparison"]["verdict"] == "identical"
    )


def test_the_key_holds_for_every_command_that_takes_a_baseline(server):
    shutil.copytree(GOLDEN / "format2/open-prompt", "open")
    bundle = shutil.copytree(GOLDEN / "format2/prompt", "done")
    held = [f"baseline={bundle}", HELD, UNTRACKED]
    commands = [
        lambda: driftlab.run([*endpoint(server), "dry_run=true", *held]),
        lambda: driftlab.analyze([bundle], held),
        lambda: driftlab.compare([bundle, bundle], held[1:]),
        lambda: driftlab.resume("open", held),
    ]

    for command in commands:
        with pytest.raises(DriftlabError, match="has not approved it"):
            command()
    with pytest.raises(DriftlabError, match="there is no baseline"):
        run_on(server, HELD)
    assert not server.requests
