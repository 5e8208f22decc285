"""Files that belong to a command, and to no one bundle."""

from collections.abc import Sequence
from pathlib import Path

from driftlab.errors import DriftlabError
from driftlab.formats.storage import write_text
from driftlab.views.junit import junit_xml
from driftlab.workflows.outcome import Outcome


def write_junit(path: str | None, outcomes: Sequence[Outcome] | None) -> None:
    """With no outcomes yet, it proves the path and replaces any earlier, green result."""
    if not path:
        return
    jobs = [(o.labels, o.summary, o.error) for o in outcomes or ()]
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(
            Path(path), junit_xml(jobs or [({"model": "driftlab"}, None, "It did not finish.")])
        )
    except OSError as error:
        raise DriftlabError(f"Cannot write gate.junit={path}: {error.strerror}.") from None


def save_report(output_dir: str, id_: str, report: str) -> Path:
    path = Path(output_dir, f"{id_}.html")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, report)
    return path
