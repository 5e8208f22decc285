"""Reads which commit of the user's code a run measures."""

import subprocess
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class GitState:
    commit: str
    dirty: bool  # a tracked file differs from the commit


def git_state() -> GitState | None:
    """Return the state of the repository that holds the working directory, if there is one."""
    command = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
    try:
        output = subprocess.run(command.split(), capture_output=True, check=True, timeout=20).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = output.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    is_dirty = any(not line.startswith("#") for line in lines)
    return None if commit == "(initial)" else GitState(commit, is_dirty)
