"""Makes a pack's page from its bundles: once to write it, and again to check it."""

from collections.abc import Collection, Mapping
from pathlib import Path

from driftlab.bundle import layout, packs
from driftlab.bundle.approvals import read_approvals
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.reader import format_version
from driftlab.bundle.storage import read_json, require_file
from driftlab.core.hashing import hash_file
from driftlab.reports.pack import Packed, file_named_in, pack_guide


def render_guide(
    bundles: Mapping[str, Path], file: str, listed: Collection[str] | None = None
) -> bytes:
    """Render a pack's page. `bundles` is as for `write_pack`. Only `listed` approvals are shown."""
    contents = [
        Packed(
            place,
            hash_file(folder / layout.MANIFEST),
            read_json(folder / layout.MANIFEST)["signer"],
            [
                approval.to_json()
                for approval in read_approvals(folder)[0]
                if listed is None or approval.file.name in listed
            ],
        )
        for place, folder in bundles.items()
    ]
    run = next(iter(bundles.values()))
    summary, config = read_json(run / layout.SUMMARY), read_json(run / layout.CONFIG)
    return pack_guide(summary, config, contents, file).encode("utf-8", "backslashreplace")


def check_guide(root: Path, run: Path, baseline: Path | None, found: Checklist) -> None:
    """Check a pack's page against its bundles, leaving out any approval that was added later."""
    page = require_file(root / packs.GUIDE).read_bytes()
    file = file_named_in(page.decode(errors="replace"))
    if file is None and format_version(run) < 3:
        unchecked = f"its {packs.GUIDE} is from an earlier release, and is unchecked"
        found.note("pack", f"{unchecked}. Rely on {layout.REPORT}")
        return
    folders = {_place(run): run}
    folders |= {f"{packs.BASELINE}/{_place(baseline)}": baseline} if baseline else {}
    if file is None or page != render_guide(folders, file, packs.listed_names(root)):
        found.fail("pack", f"{packs.GUIDE} is not the page that the pack's bundles give")


def _place(bundle: Path) -> str:
    return packs.folder_name(read_json(bundle / layout.MANIFEST)["run_id"])
