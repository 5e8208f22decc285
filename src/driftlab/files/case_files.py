"""Finds and hashes the files that cases name in the columns of `task.files`."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from driftlab.core.hashing import hash_file, hash_json
from driftlab.core.phrases import clipped
from driftlab.core.records import Case, CaseFile
from driftlab.files.row import Row

MAX_FILE_BYTES = 200 * 2**20


def case_file(row: Row, column: str) -> CaseFile | None:
    """Return the file that a cell names, beside the cases or else in the launch folder."""
    if not (name := row.label(column)):
        return None
    try:
        given = Path(name).expanduser()
        path = next(filter(Path.is_file, (row.path.parent / given, given)), None)
        if path is None:
            raise row.error(
                f"'{column}' names {clipped(name, 200)}, which is no file. Give its path from the "
                "folder of the cases, or leave the cell blank."
            )
        if path.stat().st_size > MAX_FILE_BYTES:
            raise row.error(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")
        return CaseFile(str(path.absolute()), current_hash(path))
    except (OSError, ValueError, RuntimeError) as error:
        raise row.error(f"'{column}' names a file that cannot be read ({error}).") from None


def current_hash(path: Path) -> str:
    """Return a file's hash. It is read again only if it was written since."""
    status = path.stat()
    return _hash_of(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def files_hash(cases: Iterable[Case]) -> dict[str, str]:
    """Return the hash of all the cases' files, which a run records among its inputs."""
    originals = (case for case in cases if not case.form)
    named = sorted([c.id, column, f.hash] for c in originals for column, f in c.files.items())
    return {"files_hash": hash_json(named)} if named else {}


@lru_cache(maxsize=2**16)
def _hash_of(path: Path, *size_and_times: int) -> str:
    return hash_file(path)
