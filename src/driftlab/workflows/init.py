"""`driftlab init`: write a starter project, and overwrite nothing."""

import json
import shlex
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from driftlab.core import resources
from driftlab.core.errors import DriftlabError, source_checkout
from driftlab.core.phrases import shell_path, some_of
from driftlab.core.version import __version__
from driftlab.workflows.run.outcome import Observer

_IGNORED = ".env\n*.key\n__pycache__/\nmlflow.db\nmlruns/\nreports/\nruns/\n"


def init(folder: str | Path = ".", *, observer: Observer | None = None) -> list[Path]:
    """Write a starter project. No file that exists is overwritten.

    Args:
        folder: Where to write it.
        observer: Receives notes and progress.

    Returns:
        The paths that were written.

    Example:
        driftlab.init("my-project")
    """
    if not str(folder).strip():
        raise DriftlabError("The folder's name is blank. Give one, or none for this folder.")
    root, written, kept = Path(folder).expanduser(), [], []
    for name, data in _files():
        path = root / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists() or path.is_symlink():
                kept.append(name)
                continue
            with path.open("xb") as file:
                file.write(data)
        except OSError as error:
            cause = "a file has that name" if isinstance(error, FileExistsError) else error.strerror
            raise DriftlabError(
                f"Cannot write {error.filename or path}: {cause}. Choose another folder."
            ) from None
        written.append(path)
    if observer:
        if kept:
            observer.note(f"Left as they were: {some_of(kept)}.")
        there = "" if root.resolve() == Path.cwd() else f"cd {shell_path(root)} && "
        observer.note(f"Wrote {len(written)} files. Next: {there}driftlab run")
    return written


def _files() -> Iterator[tuple[str, bytes]]:
    for prefix, source in (("", resources.STARTER), ("data/", resources.DATA)):
        for path in sorted(source.rglob("*")):
            if path.is_file() and "__pycache__" not in path.relative_to(source).parts:
                yield prefix + path.relative_to(source).as_posix(), path.read_bytes()
    for path in resources.SHARED_WITH_STARTER:
        yield path.name, path.read_bytes()
    yield ".gitignore", _IGNORED.encode()
    yield "python_env.yaml", _python_env().encode()


def _python_env() -> str:
    return (
        "# The environment that `mlflow run .` builds. `--env-manager local` uses the active one.\n"
        "build_dependencies:\n  - pip\n"
        f"dependencies:\n  - {json.dumps(_requirement(), ensure_ascii=False)}\n"
    )


def _requirement() -> str:
    """Return a pip requirement for this installation of driftlab."""
    if source := source_checkout():
        return f"-e {shlex.quote(str(source))}"
    origin = json.loads(metadata.distribution("driftlab").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"driftlab @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"driftlab @ {origin['url']}" if origin else f"driftlab=={__version__}"
