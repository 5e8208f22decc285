"""`driftlab verify`: check bundles offline, with their approvals and the packs that hold them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from driftlab.bundle import packs
from driftlab.bundle.approvals import read_approvals, why_unapproved
from driftlab.bundle.checklist import ChecklistItem
from driftlab.bundle.signing import PublicKey, load_public_key
from driftlab.bundle.verify import verify_bundle
from driftlab.core.errors import DriftlabError
from driftlab.workflows.stored.find import FoundBundle, RunName, find_bundles
from driftlab.workflows.stored.pack_guide import check_guide


def verify(
    runs: Sequence[RunName],
    *,
    key: str | Path | None = None,
    baseline_key: str | Path | None = None,
) -> dict[str, Any]:
    """Check bundles offline, with their approvals and any pack that holds them.

    Args:
        runs: Bundle folders, globs, zips, MLflow run ids, or `mlflow:EXPERIMENT`.
        key: The file of a public key that must have signed or approved each run.
        baseline_key: The file of a public key that must have approved each pack's baseline.

    Returns:
        The object that `driftlab verify --json` prints: `ok`, and `bundles`, each with its `ok`,
        `sealed`, `checks` and `approvals`. A pack's baseline follows its run.

    Example:
        assert driftlab.verify(["audit.zip"], key="validator.key.pub")["ok"]
    """
    signer, approver = (
        None if path is None else load_public_key(Path(path).expanduser())
        for path in (key, baseline_key)
    )
    with find_bundles(runs) as found:
        bundles = [each for b in found.bundles for each in _with_baseline(b, signer, approver)]
    return {"ok": all(bundle["ok"] for bundle in bundles), "bundles": bundles}


def _with_baseline(
    bundle: FoundBundle, signer: PublicKey | None, approver: PublicKey | None
) -> Iterator[dict[str, Any]]:
    if approver and not bundle.baseline:
        raise DriftlabError(
            f"--baseline-key is for a pack with a baseline, and {bundle.shown} has none. "
            "For the run's own approval, use --key."
        )
    if signer and not why_unapproved(bundle.folder, signer):
        yield _checked(bundle, None, signer)
    else:
        yield _checked(bundle, signer, None)
    if bundle.baseline:
        yield _checked(bundle.baseline, None, approver)


def _checked(
    bundle: FoundBundle, signer: PublicKey | None, approver: PublicKey | None
) -> dict[str, Any]:
    result = verify_bundle(bundle.folder, signer)
    found, (approvals, problems) = result.found, read_approvals(bundle.folder)
    if approver and (reason := why_unapproved(bundle.folder, approver)):
        problems = [reason]
    if approvals or problems:
        found.checks["approvals"] = ChecklistItem(
            "ok", f"approved by {approver.id}" if approver else ""
        )
        for problem in problems:
            found.fail("approvals", problem)
        if not approver:
            found.skip("approvals", "intact, but no key that was given vouches for them")
    if bundle.pack:
        found.checks["pack"] = ChecklistItem()
        with found.checking("pack", packs.CHECKSUMS):
            baseline = bundle.baseline.folder if bundle.baseline else None
            for problem in packs.pack_problems(bundle.pack, bundle.folder, baseline):
                found.fail("pack", problem)
            check_guide(bundle.pack, bundle.folder, baseline, found)
    listed = [approval.to_json() for approval in approvals]
    return result.to_json() | {"bundle": bundle.shown, "approvals": listed}
