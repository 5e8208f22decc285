"""The page in a pack that says what it holds, and how to check that."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftlab.analysis.shapes import Summary
from driftlab.views.report import render


class Packed(NamedTuple):
    place: str  # the bundle's folder in the zip
    manifest_hash: str
    approvals: Sequence[Mapping[str, str]]


def pack_guide(summary: Summary, bundles: Sequence[Packed], file: str) -> str:
    return render("pack", summary=summary, bundles=bundles, file=shlex.quote(file))
