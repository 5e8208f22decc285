"""The page in a pack that says what it holds, and how to check that."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from driftlab.counting.shapes import Summary
from driftlab.views.commands import comparison_settings
from driftlab.views.report import render


class Packed(NamedTuple):
    place: str  # the bundle's folder in the zip
    manifest_hash: str
    approvals: Sequence[Mapping[str, str]]


def pack_guide(
    summary: Summary, config: Mapping[str, Any], bundles: Sequence[Packed], file: str
) -> str:
    settings = comparison_settings(config)
    return render(
        "pack", summary=summary, bundles=bundles, file=shlex.quote(file), settings=settings
    )
