import html
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import driftlab
from driftlab.bundle import packs
from driftlab.bundle.signing import generate_keys
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.hashing import hash_bytes
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED, run_on, run_with


@pytest.fixture
def packed():
    """An approved baseline, an approved run that changed, and its pack."""
    generate_keys(Path("approver"))
    baseline = run_with(lambda request: "Approve", "output_dir=first")
    run = run_with(lambda request: "Decline", f"baseline={baseline.bundle}")
    for outcome in (baseline, run):
        driftlab.approve(outcome.bundle, [UNTRACKED], key="approver", note="<b>Seen</b>")
    driftlab.pack(run.bundle, "audit.zip")
    return baseline, run


def files_of(path="audit.zip"):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, path="other.zip"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_a_pack_stands_for_its_run_in_every_command_once_the_originals_are_gone(packed):
    baseline, run = packed
    shutil.rmtree("runs"), shutil.rmtree("first")
    before = set(Path().rglob("*"))

    verified = driftlab.verify(["audit.zip"], key="approver.pub", baseline_key="approver.pub")

    assert verified["ok"]
    assert [Path(b["bundle"]).name for b in verified["bundles"]] == [run.run_id, baseline.run_id]
    assert set(Path().rglob("*")) == before
    assert driftlab.compare(["audit.zip"], [UNTRACKED])["verdict"] == "changed"
    assert run.run_id in driftlab.report(["audit.zip"])[0].read_text()
    assert [c["run_id"] for c in driftlab.history(["audit.zip"], [UNTRACKED])["checks"]] == [
        run.run_id
    ]
    again = run_with(lambda request: "Decline", "baseline=audit.zip", "baseline_key=approver.pub")
    assert again.summary["comparison"]["verdict"] == "identical"
    assert files_of(driftlab.pack("audit.zip", "again.zip")).keys() == files_of().keys()


def test_an_approval_of_a_zip_lies_beside_it_and_counts(packed):
    generate_keys(Path("auditor"))
    assert not driftlab.verify(["audit.zip"], key="auditor.pub")["ok"]

    approval = driftlab.approve("audit.zip", [UNTRACKED], key="auditor")

    assert Path(approval["file"]).parent == Path.cwd()
    assert driftlab.verify(["audit.zip"], key="auditor.pub")["ok"]


def test_any_changed_or_missing_file_fails_even_if_the_sums_are_written_again(packed):
    files = files_of()
    names = [name for name in files if not name.endswith(".jsonl") and "_2" not in name]
    names += [name for name in files if name.endswith("trace.jsonl") or "approval_" in name]

    def verifies(changed):
        found = driftlab.verify([zipped(changed)], key="approver.pub", baseline_key="approver.pub")
        return found["ok"]

    assert verifies(files)
    for name in names:
        edited = files | {name: files[name].replace(b"e", b"a", 1)}
        assert not verifies(edited), name
        assert not verifies({other: files[other] for other in files if other != name}), name
        if name not in ("README.html", "SHA256SUMS"):
            old, new = (hash_bytes(each[name])[7:].encode() for each in (files, edited))
            assert not verifies(edited | {"SHA256SUMS": files["SHA256SUMS"].replace(old, new)}), (
                name
            )
    alone = {name: content for name, content in files.items() if "baseline/" not in name}
    assert "the pack holds none" in str(driftlab.verify([zipped(alone)]))


def test_a_pack_that_windows_or_a_mac_zipped_again_verifies_unless_it_was_edited(packed):
    files, run = files_of(), packed[1].run_id
    litter = dict.fromkeys(("Thumbs.db", "Desktop.ini", "._README.html", ".DS_Store"), b"x")
    again = files | litter | {f"{run}/{name}": b"x" for name in litter} | {"baseline/": b""}
    windows = {f"audit/{name}".replace("/", "\\"): content for name, content in again.items()}
    zipfile.ZipFile(zipped(files | litter)).extractall("unzipped")

    assert driftlab.verify([zipped(windows), "unzipped"], baseline_key="approver.pub")["ok"]
    del files["SHA256SUMS"], files["README.html"]
    found = driftlab.verify([zipped(files | {"report.html": b"All is well"})])
    assert not found["ok"]
    assert "report.html is not the bundle's own" in str(found)
    bare = {name: content for name, content in files.items() if name.startswith(run)}
    assert not driftlab.verify([zipped(bare | {"report.html": b"All is well"})])["ok"]
    assert driftlab.verify([zipped(bare | {"report.html": files["report.html"]})])["ok"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_the_packs_own_commands_check_it_without_driftlab(packed):
    packs.unpack(Path("audit.zip"), Path("audit"))
    page = Path("audit/README.html").read_text()
    script = html.unescape(re.search(r'<pre id="without">(.*?)</pre>', page, re.S)[1])

    def passes():
        return not subprocess.run(["sh", "-ec", script], cwd="audit").returncode

    assert "&lt;b&gt;Seen" in page
    assert passes()
    assert driftlab.verify(["audit"], baseline_key="approver.pub")["ok"]
    generate_keys(Path("other"))
    Path("other.pub").replace("approver.pub")
    assert not passes()


def test_a_baseline_that_moved_is_asked_for_and_no_file_is_replaced(packed):
    _, run = packed
    Path("first").rename("archive")

    with pytest.raises(DriftlabError, match="--baseline"):
        driftlab.pack(run.bundle, "new.zip")
    with pytest.raises(DriftlabError, match="never replaced"):
        driftlab.pack(run.bundle, "audit.zip", baseline="archive")
    with pytest.raises(DriftlabError, match="inside a bundle"):
        driftlab.pack(run.bundle, run.bundle / "new.zip", baseline="archive")
    assert driftlab.verify([driftlab.pack(run.bundle, "new.zip", baseline="archive")])["ok"]


@pytest.mark.parametrize("folder", ["", "run/"])
def test_a_plain_zip_of_a_bundle_verifies_as_the_prompt_page_or_a_mac_writes_it(folder):
    bundle = run_with(lambda request: "Yes").bundle
    files = {f"{folder}{file.name}": file.read_bytes() for file in bundle.iterdir()}

    assert driftlab.verify([zipped(files | {f"{folder}.DS_Store": "", "__MACOSX/._x": ""})])["ok"]


def test_resume_finishes_the_run_of_a_zip_in_the_folder_of_runs():
    shutil.make_archive("open", "zip", ROOT / "tests/bundle/golden/format2", "open-prompt")
    with ChatServer(lambda request: "Yes") as server:
        outcome = driftlab.resume("open.zip", [f"provider.base_url={server.url}", UNTRACKED])
        driftlab.pack(run_on(server, "output_dir=other").bundle, "done.zip")

    assert driftlab.verify([outcome.bundle])["ok"]
    assert driftlab.resume("done.zip").verdict == "no_drift_observed"
    assert list(Path("runs").iterdir()) == [Path("runs/open-prompt")]


def test_a_zip_that_is_unsafe_too_large_or_broken_is_refused(monkeypatch):
    for name in ("../out/run.json", f"{Path.cwd()}/out/run.json", "a\\..\\..\\out"):
        with pytest.raises(BundleError, match="leads outside"):
            driftlab.verify([zipped({name: "{}"})])
    with pytest.raises(BundleError, match="twice"):
        driftlab.verify([zipped({"run/run.json": "{}", "run//run.json": "[]"})])
    whole = Path(zipped({"run/run.json": "0" * 2000})).read_bytes()
    monkeypatch.setattr(packs, "MAX_BYTES", 1999)
    with pytest.raises(DriftlabError, match="the limit for a zip"):
        driftlab.verify(["other.zip"])
    Path("other.zip").write_bytes(whole[:-30])
    with pytest.raises(BundleError, match="not a readable zip"):
        driftlab.verify(["other.zip"])
    assert list(Path().iterdir()) == [Path("other.zip")]
