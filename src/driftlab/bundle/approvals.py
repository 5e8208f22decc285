"""Approvals: signed statements about a sealed bundle, each in a file beside its folder.

An approval includes its public key, so anyone can check that it is intact. To know who gave it, the
reader must compare that key with one that they trust.
"""

import glob
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from driftlab.bundle import layout, signing
from driftlab.bundle.storage import read_json, reporting_damage, write_json
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.hashing import hash_file, hash_json
from driftlab.core.phrases import some_of

PREDICATE_TYPE = "urn:driftlab:approval:v1"
# The name must not start like the bundle's, or `runs/run_*` would match approvals too.
_FILE_PREFIX = "approval_"
MAX_NOTE_LENGTH = 10_000


@dataclass(frozen=True)
class Approval:
    file: Path
    key: str
    time: str
    note: str

    def to_json(self) -> dict[str, str]:
        return vars(self) | {"file": self.file.name}


def write_approval(bundle: Path, into: Path, key: signing.SigningKey, note: str) -> Approval:
    """Sign an approval and write it to the folder `into`. Verify the bundle first."""
    time = layout.timestamp()
    predicate = {
        "run_id": read_json(bundle / layout.MANIFEST)["run_id"],
        "key": key.id,
        "public_key": key.public.raw.hex(),
        "time": time,
        "note": note,
    }
    manifest = hash_file(bundle / layout.MANIFEST)
    envelope = key.sign(signing.statement(manifest, predicate, PREDICATE_TYPE))
    write_json(file := into / f"{_file_prefix(bundle)}_{hash_json(envelope)[-8:]}.json", envelope)
    return Approval(file, key.id, time, note)


def approval_files(bundle: Path, folder: Path | None = None) -> list[Path]:
    """Find the approval files named for the bundle, in `folder` or else beside the bundle."""
    with suppress(BundleError, KeyError):  # with no manifest, there is nothing to approve
        pattern = f"{glob.escape(_file_prefix(bundle))}_*.json"
        folders = [folder] if folder else dict.fromkeys([bundle.parent, bundle.resolve().parent])
        return sorted({f.name: f for each in folders for f in each.glob(pattern)}.values())
    return []


def read_approvals(bundle: Path) -> tuple[list[Approval], list[str]]:
    """Return the bundle's valid approvals, oldest first, and a problem for each invalid one."""
    approvals, problems = [], []
    for file in approval_files(bundle):
        try:
            with reporting_damage(file.name):
                approvals.append(_read_approval(file, bundle))
        except BundleError as error:
            problems.append(str(error))
    return sorted(approvals, key=lambda approval: approval.time), problems


def why_unapproved(bundle: Path, key: signing.PublicKey) -> str | None:
    approvals, problems = read_approvals(bundle)
    if key.id in (keys := dict.fromkeys(approval.key for approval in approvals)):
        return None
    others = [f"it was approved by {some_of(keys, 2)}"] if keys else []
    found = "; ".join(others + problems[:2]) or f"no {_file_prefix(bundle)}_*.json lies beside it"
    return f"the key {key.id} has not approved it: {found}"


def require_approval(bundle: Path, key: signing.PublicKey) -> None:
    if reason := why_unapproved(bundle, key):
        raise DriftlabError(
            f"{bundle} does not meet baseline_key, as {reason}. Choose an approved run, or have "
            "the key's holder use `driftlab approve` on this one."
        )


def _read_approval(file: Path, bundle: Path) -> Approval:
    envelope = read_json(file)
    statement = signing.statement_in(envelope)
    if not statement or statement["predicateType"] != PREDICATE_TYPE:
        raise BundleError(f"{file.name} is not an approval")
    predicate = statement["predicate"]
    key = signing.PublicKey(bytes.fromhex(predicate["public_key"]))
    key.check(envelope, file.name)
    if predicate["key"] != key.id:
        raise BundleError(f"{file.name} names another key than the one that signed it")
    if statement != signing.statement(
        hash_file(bundle / layout.MANIFEST), predicate, PREDICATE_TYPE
    ):
        raise BundleError(
            f"{file.name} approves another {layout.MANIFEST}, so the bundle was changed or "
            "resumed after that approval"
        )
    time = layout.timestamp(datetime.fromisoformat(predicate["time"]).timestamp())
    return Approval(file, key.id, time, str(predicate["note"]))


def _file_prefix(bundle: Path) -> str:
    """Return the start of an approval's file name. The run id survives renaming the folder."""
    run_id = str(read_json(bundle / layout.MANIFEST)["run_id"])
    return _FILE_PREFIX + re.sub(r"[^\w-]", "_", run_id)[:100]
