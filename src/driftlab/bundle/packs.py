"""A pack: one zip of a bundle, its baseline, their approvals and pages for its reader."""

import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.approvals import approval_files
from driftlab.bundle.storage import atomic_write, read_json, require_file
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.hashing import hash_bytes, hash_file
from driftlab.core.phrases import some_of

GUIDE = "README.html"
COMPARISON = "comparison.json"
SUMS = "SHA256SUMS"
BASELINE = "baseline"

MOST_BYTES = 10**9  # unpacked
MOST_FILES = 20_000
# What macOS and Windows add to a folder that is opened or zipped.
_LITTER = re.compile(
    r"(?:^|/)(?:__MACOSX|\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)(?:/|\Z)", re.I
)
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError),
    *(NotImplementedError, RuntimeError),  # an unknown compression; a password
)


def write_pack(target: Path, bundles: Mapping[str, Path], guide: bytes) -> None:
    """`bundles` gives each folder by its place in the zip: the run's first, then its baseline's."""
    run = next(iter(bundles.values()))
    files: dict[str, Path | bytes] = {
        GUIDE: guide,
        layout.REPORT: run / layout.REPORT,
    }
    if comparison := sealed_comparison(run):
        files[COMPARISON] = json.dumps(comparison, indent=1).encode()
    for place, bundle in bundles.items():
        files |= {f"{place}/{file.name}": file for file in sorted(bundle.iterdir())}
        files |= {str(PurePosixPath(place).with_name(f.name)): f for f in approval_files(bundle)}
    digests = (hash_file(f) if isinstance(f, Path) else hash_bytes(f) for f in files.values())
    files[SUMS] = "".join(map(_sum_line, files, digests)).encode()
    size = sum(f.stat().st_size if isinstance(f, Path) else len(f) for f in files.values())
    _require_within_limits("The pack", size, len(files), "Hand over the bundle's folder instead.")
    with (
        atomic_write(target) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for name, content in files.items():
            if isinstance(content, Path):
                archive.write(content, name)
            else:
                archive.writestr(name, content)


def unpack(path: Path, into: Path) -> None:
    """Any zip. `zipfile` writes no links, and no more of a file than its stated size."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            _require_within_limits(
                str(path), size, len(members), "If you trust it, unzip it and give the folder."
            )
            for member in members:  # as PowerShell writes them
                member.filename = member.filename.replace("\\", "/")
            _require_plain_names(path, [m.filename for m in members if not m.is_dir()])
            archive.extractall(into, (m for m in members if not _LITTER.search(m.filename)))
    except (*_UNREADABLE, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise BundleError(f"{path} is not a readable zip ({error}). Use an intact copy.") from None


def is_pack(folder: Path) -> bool:
    """True for a damaged one too. A user's own folder may have some of these, but not so many."""
    if sum((folder / name).is_file() for name in (SUMS, GUIDE, layout.REPORT)) > 1:
        return True
    if not (report := folder / layout.REPORT).is_file():
        return False
    if (folder / COMPARISON).exists() and (folder / BASELINE).exists():
        return True
    # All that may be left of one is its run, and a report that passes for the run's.
    entries = (f for f in folder.iterdir() if not _LITTER.search(f.name))
    run, *others = [
        f
        for f in entries
        if f.name not in (layout.REPORT, COMPARISON, BASELINE) and not f.match("approval_*.json")
    ] or [folder]
    sealed = run / layout.REPORT
    return not others and sealed.is_file() and hash_file(sealed) != hash_file(report)


def sealed_comparison(bundle: Path) -> dict[str, Any] | None:
    comparison: dict[str, Any] | None = read_json(bundle / layout.SUMMARY)["comparison"]
    return comparison


def pack_problems(root: Path, run: Path, baseline: Path | None) -> Iterator[str]:
    """What is wrong with an unzipped pack, apart from its bundles and approvals."""
    if not (root / SUMS).is_file():
        yield f"{SUMS} is missing"
    elif names := _unlike_the_sums(root, [run, baseline] if baseline else [run]):
        yield f"changed, added or missing since {SUMS} was written: {some_of(names)}"
    # Nobody signs those sums, so the copies are held to the bundle itself.
    if hash_file(require_file(root / layout.REPORT)) != hash_file(run / layout.REPORT):
        yield f"{layout.REPORT} is not the bundle's own"
    comparison = sealed_comparison(run)
    if (read_json(root / COMPARISON) if (root / COMPARISON).exists() else None) != comparison:
        yield f"{COMPARISON} is not the comparison in the bundle's {layout.SUMMARY}"
    due = comparison and comparison["baseline"]
    if (held := baseline and read_json(baseline / layout.MANIFEST)["run_id"]) != due:
        yield f"the run's baseline is {due or 'none'}, and the pack holds {held or 'none'}"


def listed_names(root: Path) -> set[str]:
    """The names, without their folders, of the files that the pack was written with."""
    lines = require_file(root / SUMS).read_text(encoding="utf-8").splitlines()
    return {PurePosixPath(_name(line)).name for line in lines}


def _unlike_the_sums(root: Path, bundles: list[Path]) -> list[str]:
    listed = set((root / SUMS).read_bytes().decode().splitlines(keepends=True))
    files = {f.relative_to(root).as_posix(): f for f in root.rglob("*") if f.is_file()}
    kept = (name for name in files if name != SUMS and not _LITTER.search(name))
    found = {_sum_line(name, hash_file(files[name])) for name in kept}
    later = {file.name for bundle in bundles for file in approval_files(bundle)}
    added = {line for line in found - listed if PurePosixPath(_name(line)).name not in later}
    return sorted(set(map(_name, added | (listed - found))))


def _sum_line(name: str, digest: str) -> str:
    return f"{digest.removeprefix('sha256:')}  {name}\n"


def _name(sum_line: str) -> str:
    return sum_line.partition("  ")[2].strip()


def _require_within_limits(what: str, size: int, files: int, advice: str) -> None:
    if size > MOST_BYTES or files > MOST_FILES:
        raise DriftlabError(
            f"{what} unpacks to {size / 1e9:,.2f} GB in {files:,} files, and the limit for a zip "
            f"is {MOST_BYTES / 1e9:g} GB and {MOST_FILES:,} files. {advice}"
        )


def _require_plain_names(path: Path, names: list[str]) -> None:
    """Another tool could unzip these otherwise, and show its user what was never checked."""
    seen = set[PurePosixPath]()
    for name in names:
        place = PurePosixPath(name)
        if place.is_absolute() or ".." in place.parts or name[1:2] == ":":
            raise BundleError(f"{path} holds {name!r}, which leads outside it. Use an intact copy.")
        if place in seen:
            raise BundleError(f"{path} holds {name!r} twice. Use an intact copy.")
        seen.add(place)


def folder_name(run_id: str) -> str:
    """The name of a run's folder in a pack."""
    return re.sub(r"[^\w-]", "_", run_id, flags=re.ASCII)
