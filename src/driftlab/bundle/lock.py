"""A lock that allows one writer per bundle. The OS releases it when its holder dies."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from driftlab.core.errors import DriftlabError


@contextmanager
def exclusive_lock(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            _acquire(folder, stack)
        except (BlockingIOError, TimeoutError):
            raise DriftlabError(
                f"Another process holds {folder}. Wait for it to finish, or stop it, and try again."
            ) from None
        yield


def _acquire(folder: Path, stack: ExitStack) -> None:
    if sys.platform == "win32":
        from filelock import FileLock

        stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"{folder.name}.lock"), timeout=0))
    else:
        import fcntl

        # Locking the folder itself leaves no lock file behind after a crash.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
