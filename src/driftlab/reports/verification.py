"""The result of `driftlab verify`, as plain text."""

from collections.abc import Iterator, Mapping
from typing import Any

from driftlab.core.phrases import shell_path
from driftlab.reports.safe_text import one_line

_TITLES = {
    "files": "files intact",
    "hashes": "request and response hashes",
    "replies": "replies match raw responses",
    "counts": "trial counts",
    "metrics": "metrics recomputed",
    "signature": "signature",
    "approvals": "approvals",
    "pack": "the pack's other files",
}
_STATUS = {"ok": "ok", "failed": "FAILED", "not_checked": "not checked"}


def verification_text(result: Mapping[str, Any]) -> str:
    return "\n\n".join("\n".join(_bundle(bundle)) for bundle in result["bundles"])


def _bundle(bundle: Mapping[str, Any]) -> Iterator[str]:
    state = "verifies" if bundle["ok"] else "DOES NOT VERIFY"
    if not bundle["sealed"] and not any(c["problems"] for c in bundle["checks"].values()):
        state = "is unfinished; `driftlab resume` will finish and seal it"
    yield f"{one_line(shell_path(bundle['bundle']), 1000)} {state}"
    for name, check in bundle["checks"].items():
        note = f" ({one_line(check['note'])})" if check["note"] else ""
        yield f"  {_TITLES[name]:29}{_STATUS[check['status']]}{note}"
        yield from (f"    {one_line(problem, 400)}" for problem in check["problems"])
    for approval in bundle.get("approvals", ()):
        yield f"  {approval_line(approval)}"


def approval_line(approval: Mapping[str, str]) -> str:
    note = f": {one_line(approval['note'], 2000)}" if approval["note"] else ""
    return f"Approved at {one_line(approval['time'])} by the key {approval['key']}{note}"
