"""A disk cache of NumPy arrays, keyed by digest. If it fails, the arrays are rebuilt."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftlab.core.hashing import hash_bytes, hash_json
from driftlab.core.resources import cache_dir

Arrays = dict[str, NDArray[Any]]


def cached(
    digest: str, build: Callable[[], Arrays], usable: Callable[[Arrays], bool] = bool
) -> Arrays:
    """Return the cached arrays if they are intact and usable, or else build and cache them."""
    arrays = _load(digest)
    if arrays is None or not usable(arrays):
        arrays = build()
        with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home folder
            _store(digest, arrays)
    return arrays


def _path(digest: str) -> Path:
    return cache_dir() / "indexes" / f"{digest.removeprefix('sha256:')}.npz"


def _checksum(digest: str, arrays: Arrays) -> str:
    """Hash the arrays together with their key, to detect both edited and swapped files."""
    parts = {n: [a.dtype.str, a.shape, hash_bytes(a.tobytes())] for n, a in arrays.items()}
    return hash_json([digest, parts])


def _load(digest: str) -> Arrays | None:
    try:
        with _path(digest).open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        return arrays if str(arrays.pop("seal")) == _checksum(digest, arrays) else None
    except Exception:  # Damage shows up as any of a dozen errors from zipfile and numpy.
        return None


def _store(digest: str, arrays: Arrays) -> None:
    path = _path(digest)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds the documents' text.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        np.savez(draft, allow_pickle=False, seal=_checksum(digest, arrays), **arrays)
        draft.replace(path)
