"""`driftlab verify`: check bundles offline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driftlab.evidence.signing import load_public_key
from driftlab.evidence.verify import verify_bundle
from driftlab.workflows.locate import RunName, located


def verify(runs: Sequence[RunName], *, key: str | Path | None = None) -> dict[str, Any]:
    """The object that `verify --json` prints. With a public `key`, each must be signed by it."""
    public = None if key is None else load_public_key(Path(key).expanduser())
    with located(runs) as folders:
        bundles = [verify_bundle(folder, public).to_json() for folder in folders]
    return {"ok": all(bundle["ok"] for bundle in bundles), "bundles": bundles}
