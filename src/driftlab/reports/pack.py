"""The page in a pack that says what it holds, and how to check that.

Nobody signs a pack, so `verify` makes this page again from the bundles and compares the two. It
therefore shows only what they store, and neither this module nor its template may change what it
gives for a released format.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from driftlab.reports.report import render

_MARK = '<meta name="driftlab-pack" content="'
_PLAIN_NAME = r"\w[\w.-]{0,79}"
_USUAL_NAME = "audit.zip"


class Packed(NamedTuple):
    place: str  # the bundle's folder in the zip
    manifest_hash: str
    signer: str | None
    approvals: Sequence[Mapping[str, str]]


def pack_guide(
    summary: Mapping[str, Any], config: Mapping[str, Any], bundles: Sequence[Packed], file: str
) -> str:
    """`file` is the zip's name. The page can hold any plain one, so it holds no other."""
    return render(
        "pack",
        summary=summary,
        bundles=bundles,
        quoted=shlex.quote,
        file=file if re.fullmatch(_PLAIN_NAME, file) else _USUAL_NAME,
        settings=_comparison_settings(config),
    )


def file_named_in(guide: str) -> str | None:
    """The zip's name. None for a page of an earlier release, which cannot be made again."""
    return guide.partition(_MARK)[2].partition('"')[0] if _MARK in guide else None


def _comparison_settings(config: Mapping[str, Any]) -> str:
    """For the end of a `compare` command that judges as the run did."""
    gate = config.get("gate", {})
    given = {
        "change_level": None
        if config.get("change_level") == "output"
        else config.get("change_level"),
        "allow_missing_cases": config.get("allow_missing_cases") or None,
        "gate.allow_alerts": gate.get("allow_alerts") or None,
        "gate.allow_truncated": gate.get("allow_truncated") or None,
        "gate.max_accuracy_drop": gate.get("max_accuracy_drop"),
    }
    spelled = (
        f"{key}={json.dumps(value, separators=(',', ':'))}".replace('"', "")
        for key, value in given.items()
        if value is not None
    )
    return "".join(f" {shlex.quote(word)}" for word in spelled)
