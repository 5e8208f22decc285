"""Write and check packs: zips of a bundle, its baseline, their approvals and HTML pages."""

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
CHECKSUMS = "SHA256SUMS"
BASELINE = "baseline"

MAX_BYTES = 10**9  # unpacked
MAX_FILES = 20_000
# macOS and Windows add these files to a folder that is opened or zipped.
_OS_METADATA = re.compile(
    r"(?:^|/)(?:__MACOSX|\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)(?:/|\Z)", re.I
)
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError),
    *(NotImplementedError, RuntimeError),  # an unknown compression; a password
)


def write_pack(target: Path, bundles: Mapping[str, Path], guide: bytes) -> None:
    """Write the zip. `bundles` maps paths in it to folders: the run first, then its baseline."""
    run = next(iter(bundles.values()))
    files: dict[str, Path | bytes] = {
        GUIDE: guide,
        layout.REPORT: run / layout.REPORT,
    }
    if comparison := sealed_comparison(run):
        files[COMPARISON] = json.dumps(comparison, indent=1).encode()
    for zip_path, bundle in bundles.items():
        files |= {f"{zip_path}/{file.name}": file for file in sorted(bundle.iterdir())}
        files |= {str(PurePosixPath(zip_path).with_name(f.name)): f for f in approval_files(bundle)}
    digests = (hash_file(f) if isinstance(f, Path) else hash_bytes(f) for f in files.values())
    files[CHECKSUMS] = "".join(map(_checksum_line, files, digests)).encode()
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
    """Extract an untrusted zip.

    The declared sizes can be relied on: `zipfile` writes no more of a file than its declared size,
    and creates no links.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            _require_within_limits(
                str(path), size, len(members), "If you trust it, unzip it and give the folder."
            )
            for member in members:  # PowerShell writes paths with backslashes
                member.filename = member.filename.replace("\\", "/")
            _require_safe_paths(path, [m.filename for m in members if not m.is_dir()])
            archive.extractall(into, (m for m in members if not _OS_METADATA.search(m.filename)))
    except (*_ZIP_ERRORS, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise BundleError(f"{path} is not a readable zip ({error}). Use an intact copy.") from None


def is_pack(folder: Path) -> bool:
    """Return whether the folder is an unzipped pack, even a damaged one.

    A user's own folder may have one of a pack's file names, so one match is not enough.
    """
    if sum((folder / name).is_file() for name in (CHECKSUMS, GUIDE, layout.REPORT)) > 1:
        return True
    if not (report := folder / layout.REPORT).is_file():
        return False
    if (folder / COMPARISON).exists() and (folder / BASELINE).exists():
        return True
    # A stripped pack may hold only its run, beside a different report that poses as the run's.
    entries = (f for f in folder.iterdir() if not _OS_METADATA.search(f.name))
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
    """Yield the problems of an unzipped pack. Its bundles and approvals are checked elsewhere."""
    if not (root / CHECKSUMS).is_file():
        yield f"{CHECKSUMS} is missing"
    elif names := _checksum_mismatches(root, [run, baseline] if baseline else [run]):
        yield f"changed, added or missing since {CHECKSUMS} was written: {some_of(names)}"
    # The checksums are unsigned, so the top-level copies are also compared with the bundle.
    if hash_file(require_file(root / layout.REPORT)) != hash_file(run / layout.REPORT):
        yield f"{layout.REPORT} is not the bundle's own"
    comparison = sealed_comparison(run)
    if (read_json(root / COMPARISON) if (root / COMPARISON).exists() else None) != comparison:
        yield f"{COMPARISON} is not the comparison in the bundle's {layout.SUMMARY}"
    expected = comparison and comparison["baseline"]
    if (packed := baseline and read_json(baseline / layout.MANIFEST)["run_id"]) != expected:
        yield f"the run's baseline is {expected or 'none'}, and the pack holds {packed or 'none'}"


def listed_names(root: Path) -> set[str]:
    """Return the base names of the files that the pack's checksum file lists."""
    lines = require_file(root / CHECKSUMS).read_text(encoding="utf-8").splitlines()
    return {PurePosixPath(_listed_path(line)).name for line in lines}


def _checksum_mismatches(root: Path, bundles: list[Path]) -> list[str]:
    listed = set((root / CHECKSUMS).read_bytes().decode().splitlines(keepends=True))
    files = {f.relative_to(root).as_posix(): f for f in root.rglob("*") if f.is_file()}
    kept = (name for name in files if name != CHECKSUMS and not _OS_METADATA.search(name))
    found = {_checksum_line(name, hash_file(files[name])) for name in kept}
    approvals = {file.name for bundle in bundles for file in approval_files(bundle)}
    added = {
        line for line in found - listed if PurePosixPath(_listed_path(line)).name not in approvals
    }
    return sorted(set(map(_listed_path, added | (listed - found))))


def _checksum_line(name: str, digest: str) -> str:
    return f"{digest.removeprefix('sha256:')}  {name}\n"


def _listed_path(checksum_line: str) -> str:
    return checksum_line.partition("  ")[2].strip()


def _require_within_limits(what: str, size: int, files: int, advice: str) -> None:
    if size > MAX_BYTES or files > MAX_FILES:
        raise DriftlabError(
            f"{what} unpacks to {size / 1e9:,.2f} GB in {files:,} files, and the limit for a zip "
            f"is {MAX_BYTES / 1e9:g} GB and {MAX_FILES:,} files. {advice}"
        )


def _require_safe_paths(path: Path, names: list[str]) -> None:
    """Reject duplicate paths, and paths that lead outside the zip.

    Another tool could extract those differently, and show its user content that was never checked.
    """
    seen = set[PurePosixPath]()
    for name in names:
        zip_path = PurePosixPath(name)
        if zip_path.is_absolute() or ".." in zip_path.parts or name[1:2] == ":":
            raise BundleError(f"{path} holds {name!r}, which leads outside it. Use an intact copy.")
        if zip_path in seen:
            raise BundleError(f"{path} holds {name!r} twice. Use an intact copy.")
        seen.add(zip_path)


def folder_name(run_id: str) -> str:
    """Return the name of a run's folder in a pack."""
    return re.sub(r"[^\w-]", "_", run_id, flags=re.ASCII)
