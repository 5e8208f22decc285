import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

import driftlab
from driftlab.bundle.schemas import schemas
from driftlab.bundle.signing import generate_keys, load_signing_key
from driftlab.core.hashing import hash_file, hash_text
from tests.support import ROOT, cli, in_turn, lines, run_with

GOLDEN = ROOT / "tests/bundle/golden/format2"


@pytest.fixture
def bundle():
    """A copy of the golden bundle, which was sealed and signed in the current format."""
    return Path(shutil.copytree(GOLDEN / "signed", "run_copy"))


def problems(bundle, key=None):
    (checked,) = driftlab.verify([bundle], key=key)["bundles"]
    return {
        name: " | ".join(c["problems"]) for name, c in checked["checks"].items() if c["problems"]
    }


def edit_lines(path, change):
    rows = lines(path)
    change(rows)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def rehash(bundle):
    """What a forger without the key can do."""

    def update(manifest):
        manifest["files"] = {name: hash_file(bundle / name) for name in manifest["files"]}

    edit_json(bundle / "manifest.json", update)


def test_the_golden_bundle_verifies_and_opens_in_every_command(bundle):
    (checked,) = driftlab.verify([bundle], key=GOLDEN / "signed.pub")["bundles"]
    assert {check["status"] for check in checked["checks"].values()} == {"ok"}
    before = {path.name: path.read_bytes() for path in bundle.iterdir()}

    assert "differs in" in driftlab.report([bundle])[0].read_text()
    compared = driftlab.compare([bundle, bundle], ["tracking.enabled=false"])
    assert compared["comparisons"][0]["shared_cases"] == 2
    assert {path.name: path.read_bytes() for path in bundle.iterdir()} == before


def test_bundles_fit_the_published_schemas():
    assert {
        p.name: json.loads(p.read_text()) for p in (ROOT / "docs/schemas").iterdir()
    } == schemas()
    validators = {
        name.partition(".")[0]: jsonschema.Draft202012Validator(schema)
        for name, schema in schemas().items()
    }
    for validator in validators.values():
        validator.check_schema(validator.schema)
    goldens = [path.parent for path in GOLDEN.glob("*/manifest.json")]
    for folder in (*goldens, run_with(in_turn("A", "")).bundle):
        for path in folder.glob("*.json*"):
            if path.name in ("config.json", "signature.json"):
                continue
            validator = validators["trace" if path.stem == "warmup" else path.stem]
            for value in lines(path) if path.suffix == ".jsonl" else [json.loads(path.read_text())]:
                validator.validate(value)


def test_the_signature_can_be_checked_from_the_format_page_alone(bundle):
    envelope = json.loads((bundle / "signature.json").read_text())
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    key = load_pem_public_key((GOLDEN / "signed.pub").read_bytes())
    key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    digest = hashlib.sha256((bundle / "manifest.json").read_bytes()).hexdigest()
    assert json.loads(payload)["subject"] == [
        {"name": "manifest.json", "digest": {"sha256": digest}}
    ]


def reword(rows):
    rows[1].update(response="SELECT 1", response_hash=hash_text("SELECT 1"))


def fail(rows):
    rows[1].update(status="failed", response=None, response_hash=None)


EDITS = {
    "reply": (
        "trace.jsonl",
        lambda rows: rows[1].update(response="x"),
        "hashes",
        "trace.jsonl line 2",
    ),
    "reply and its hash": ("trace.jsonl", reword, "replies", "trace.jsonl line 2"),
    "reply hidden as a failure": ("trace.jsonl", fail, "replies", "trace.jsonl line 2"),
    "fingerprint": (
        "trace.jsonl",
        lambda rows: rows[0].update(system_fingerprint="x"),
        "replies",
        "line 1",
    ),
    "label": ("trace.jsonl", lambda rows: rows[0].update(model="x"), "hashes", "line 1: model"),
    "request": (
        "requests.jsonl",
        lambda rows: rows[0].update(body="{}"),
        "hashes",
        "requests.jsonl line 1",
    ),
    "prompt": ("cases.jsonl", lambda rows: rows[0].update(prompt="x"), "hashes", "prompt"),
    "removed trial": ("trace.jsonl", lambda rows: rows.pop(), "counts", "trace.jsonl has"),
    "added trial": ("trace.jsonl", lambda rows: rows.append(rows[0]), "counts", "doubled"),
    "reordered trials": (
        "trace.jsonl",
        lambda rows: rows.reverse(),
        "counts",
        "was sealed as line",
    ),
    "judgement": (
        "trace.jsonl",
        lambda rows: rows[0]["compliance_metrics"].update(decision_flip=True),
        "metrics",
        "line 1",
    ),
    "answer": (
        "answers.jsonl",
        lambda rows: rows[0]["answer"].update(correct=False),
        "metrics",
        "accuracy",
    ),
    "metric": (
        "summary.json",
        lambda s: s["metrics"].update(agreement=1.0),
        "metrics",
        "metrics.agreement",
    ),
    "verdict": ("summary.json", lambda s: s.update(verdict="pass"), "metrics", "verdict"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_caught_by_its_hash_and_then_by_its_content(bundle, edit):
    name, change, check, message = EDITS[edit]
    (edit_lines if name.endswith("l") else edit_json)(bundle / name, change)
    assert f"{name} differs" in problems(bundle)["files"]
    rehash(bundle)
    assert "files" not in problems(bundle)
    assert message in problems(bundle)[check]


@pytest.mark.parametrize("name", sorted(path.name for path in (GOLDEN / "signed").glob("*")))
@pytest.mark.parametrize("content", [None, b"", b"[]\n", b"{}\n", b"\xff\x00"])
def test_any_missing_or_broken_file_is_named(bundle, name, content):
    (bundle / name).unlink() if content is None else (bundle / name).write_bytes(content)
    assert name in " ".join(problems(bundle).values())


def test_an_extra_file_is_named_and_exits_1(bundle):
    (bundle / "notes.txt").touch()
    done = cli("verify", bundle)
    assert done.returncode == 1
    assert "notes.txt is an extra file" in done.stdout


def test_no_path_leads_out_of_the_bundle(bundle):
    shutil.move(bundle / "report.html", "outside.html")
    (bundle / "report.html").symlink_to(Path("outside.html").absolute())
    digest = hash_file(Path("outside.html"))
    edit_json(bundle / "manifest.json", lambda m: m["files"].update({"../outside.html": digest}))
    found = problems(bundle)["files"]
    assert "report.html is not a plain file" in found
    assert "'../outside.html', which is no bundle file" in found


def test_only_the_key_catches_a_thorough_forger(bundle):
    key = GOLDEN / "signed.pub"
    (bundle / "report.html").write_text("All is well.")
    rehash(bundle)
    assert "is not the one that signature.json signs" in problems(bundle, key)["signature"]

    def sign_as(signer):
        edit_json(bundle / "manifest.json", lambda manifest: manifest.update(signer=signer))
        run_id = json.loads((bundle / "run.json").read_text())["id"]
        envelope = load_signing_key(Path("forger")).attest(
            run_id, hash_file(bundle / "manifest.json")
        )
        envelope["signatures"][0]["keyid"] = signer
        (bundle / "signature.json").write_text(json.dumps(envelope))

    real_signer = json.loads((bundle / "manifest.json").read_text())["signer"]
    sign_as(generate_keys(Path("forger")).id)
    assert not problems(bundle)
    assert "signed by another key" in problems(bundle, key)["signature"]
    sign_as(real_signer)
    assert "no valid signature" in problems(bundle, key)["signature"]

    (bundle / "signature.json").unlink()
    edit_json(bundle / "manifest.json", lambda manifest: manifest.update(signer=None))
    assert not problems(bundle)
    assert "not signed" in problems(bundle, key)["signature"]


def test_keygen_sign_and_verify_by_glob_as_a_user_would():
    assert cli("keygen", "team.key").returncode == 0
    assert Path("team.key").stat().st_mode & 0o077 == 0
    assert cli("keygen", "team.key").returncode == 2
    run_with(in_turn("A"), "sign_key=team.key")

    assert "the signer was not checked" in cli("verify", "runs").stdout
    done = cli("verify", "runs/run_*", "--key", "team.key.pub", "--json")
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (0, True)
    assert cli("verify", "runs", "--key", "team.key").returncode == 2
    assert cli("verify", "absent").returncode == 2


def test_verify_imports_no_mlflow_provider_or_task(bundle):
    script = (
        f"import sys, driftlab; assert driftlab.verify(['{bundle}'])['ok']; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    banned = ("mlflow", "openai", "hydra", "driftlab.providers", "driftlab.tasks")
    assert "driftlab.bundle.verify" in loaded
    assert not [name for name in loaded if name.startswith(banned)]


def test_a_later_format_asks_for_an_upgrade(bundle):
    for name in ("run.json", "manifest.json"):
        edit_json(bundle / name, lambda value: value.update(format_version=99))
    with pytest.raises(driftlab.DriftlabError, match="Upgrade driftlab"):
        driftlab.verify([bundle])
