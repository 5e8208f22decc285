"""Verify a bundle offline. Only plain files with known names are opened, and none is run.

A bundle is checked against the rules of the release that wrote it, so format 1 has its own frozen
checks in `v1`. The checks are:

files      every file is listed in the manifest, present and unchanged
hashes     request, prompt and response hashes are those of the recorded texts
replies    each line's reply and its fields are what the raw response says
counts     every planned trial is there, once, in the sealed order
metrics    the summary and each line's judgement follow from the trials
signature  the manifest is the one that was signed, by the given key
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driftlab.bundle import layout, reader, signing
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.content_checks import ContentChecks
from driftlab.bundle.recount import check_metrics
from driftlab.bundle.storage import read_json, require_file
from driftlab.core.errors import BundleError
from driftlab.core.hashing import hash_file
from driftlab.core.records import Run
from driftlab.stats.counting.summary_types import Summary


@dataclass
class Verification:
    bundle: Path
    found: Checklist
    sealed: bool
    # The recorded run and summary, if the checks loaded them. Trust them only if `ok`.
    run: Run | None = None
    summary: Summary | None = None

    @property
    def problems(self) -> list[str]:
        return self.found.problems

    @property
    def ok(self) -> bool:
        return self.sealed and not self.problems

    def to_json(self) -> dict[str, Any]:
        checks = {name: vars(check) for name, check in self.found.checks.items()}
        return {"bundle": str(self.bundle), "ok": self.ok, "sealed": self.sealed, "checks": checks}


def verify_bundle(
    folder: Path, key: signing.PublicKey | None = None, *, resuming: bool = False
) -> Verification:
    """Run every check on the bundle in `folder`, and check its signature against any `key`.

    `resuming` allows the journal that a crash at the very end of sealing leaves behind.
    """
    sealed = (folder / layout.MANIFEST).exists() or not layout.is_open(folder)
    result = Verification(folder, found := Checklist(), sealed)
    manifest_checks = _ManifestChecks(folder, found, key, resuming)
    if sealed:
        with found.checking("files", layout.MANIFEST):
            manifest_checks.check_files()
    if sealed or key:
        with found.checking("signature", layout.SIGNATURE):
            manifest_checks.check_signature()
    version = None
    try:
        with found.checking("hashes", layout.RUN):
            version = reader.format_version(folder)
    except reader.NewerFormatError as error:
        if not found.problems:  # with other problems, the version number was edited
            raise
        found.fail("hashes", str(error))

    if version == 1:
        from driftlab.bundle.v1.check import check

        check(folder, found, sealed=sealed, manifest=manifest_checks.manifest)
    elif version is not None:
        content = ContentChecks(folder, found, sealed=sealed)
        run = content.check_all(manifest_checks.manifest)
        if run and sealed:
            with found.checking("metrics", layout.SUMMARY):
                run, result.summary = reader.with_answers(folder, run), reader.read_summary(folder)
                result.run = check_metrics(
                    folder, run, result.summary, content.recorded_metrics, found, version
                )
    return result


class _ManifestChecks:
    """The `files` and `signature` checks, which are the same in every format."""

    def __init__(
        self, folder: Path, found: Checklist, key: signing.PublicKey | None, resuming: bool
    ) -> None:
        self.folder, self.found, self.key, self.resuming = folder, found, key, resuming
        self.fail, self.skip = found.fail, found.skip
        self.manifest: dict[str, Any] = {}

    def check_files(self) -> None:
        self.manifest = read_json(self.folder / layout.MANIFEST)
        listed, version = self.manifest["files"], self.manifest["format_version"]
        with suppress(BundleError):  # a damaged run.json is reported below
            if version != read_json(self.folder / layout.RUN).get("format_version", version):
                self.fail("files", f"{layout.MANIFEST} gives a wrong format version")
            elif version not in layout.REQUIRED:
                reader.format_version(self.folder)  # raises if it is of a later format
        required = layout.REQUIRED[version]
        for name in sorted({*listed, *required}):
            if name not in required + layout.OPTIONAL and not layout.is_stored_file(name):
                self.fail("files", f"{layout.MANIFEST} lists {name!r}, which is no bundle file")
            elif name not in listed:
                self.fail("files", f"{layout.MANIFEST} does not list {name}")
            else:
                with self.found.checking("files", name):
                    if hash_file(require_file(self.folder / name)) != listed[name]:
                        self.fail("files", f"{name} differs from its hash in {layout.MANIFEST}")
        allowed = {*listed, layout.MANIFEST}
        allowed |= {layout.SIGNATURE} if self.manifest["signer"] else set()
        allowed |= {layout.JOURNAL} if self.resuming else set()
        for name in sorted({path.name for path in self.folder.iterdir()} - allowed):
            hint = "; run `driftlab resume`" if name == layout.JOURNAL else ""
            self.fail(
                "files", f"{name} is an extra file that {layout.MANIFEST} does not list{hint}"
            )

    def check_signature(self) -> None:
        if not (signer := self.manifest.get("signer")):
            if self.key:
                self.fail("signature", "the bundle is not signed, but a key was given")
            self.skip("signature", "unsigned, so the signer was not checked")
            return
        envelope = read_json(self.folder / layout.SIGNATURE)
        expected = signing.statement(
            hash_file(self.folder / layout.MANIFEST), {"run_id": self.manifest["run_id"]}
        )
        if signing.statement_in(envelope) != expected:
            self.fail(
                "signature", f"{layout.MANIFEST} is not the one that {layout.SIGNATURE} signs"
            )
        if self.key is None:
            self.skip(
                "signature", f"signed as {signer}, but the signer was not checked: give --key"
            )
        elif signer != self.key.id:
            self.fail("signature", f"signed by another key, {signer}, not by {self.key.id}")
        else:
            self.key.check(envelope)
            self.found.note("signature", f"signed by {signer}")
