"""Writes the files of a whole command: JUnit XML, CSV tables and reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from driftlab.bundle.storage import write_text
from driftlab.core.errors import DriftlabError
from driftlab.workflows.run.outcome import Outcome, sealed_jobs, summary_of


def write_junit(path: str | None, outcomes: Sequence[Outcome] | None) -> None:
    """Write `gate.junit`. With no outcomes, write a failure, so that no earlier pass remains."""
    if not path:
        return
    from driftlab.reports.junit import junit_xml
    from driftlab.reports.results.sweep import failing_contradictions  # slow to import

    jobs = [(o.labels, summary_of(o), o.error) for o in outcomes or ()]
    contradictions = failing_contradictions(sealed_jobs(outcomes or ()))
    xml = junit_xml(jobs or [({"model": "driftlab"}, None, "It did not finish.")], contradictions)
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(Path(path), xml)
    except OSError as error:
        raise DriftlabError(f"Cannot write gate.junit={path}: {error.strerror}.") from None


@contextmanager
def clearing_junit(words: Sequence[str], config_dir: str | Path | None = None) -> Iterator[None]:
    """If the block finds bad settings, replace any earlier JUnit file with a failure."""
    try:
        yield
    except DriftlabError:
        # These are all that can name the file, and so the mistake is likely among the others.
        naming = [w for w in words if w.lstrip("+").startswith(("gate.junit=", "experiment="))]
        for overrides in (naming, [word for word in naming if "gate.junit=" in word]):
            if overrides and "dry_run=true" not in words:
                from driftlab.config.compose import compose

                with suppress(DriftlabError):
                    jobs = compose(overrides, sweep=True, config_dir=config_dir).jobs
                    write_junit(jobs[0].gate.junit, None)
                    break
        raise


def save_tables(
    folder: Path, suffix: str, tables: Mapping[str, Sequence[Mapping[str, Any]]]
) -> list[Path]:
    from driftlab.reports.export import write_csv

    paths = [folder / f"{name}{suffix}.csv" for name in tables]
    for path, rows in zip(paths, tables.values(), strict=True):
        write_csv(path, [({}, iter([row])) for row in rows])  # so that each may add columns
    return paths


def save_report(output_dir: str, id_: str, report: str) -> Path:
    path = Path(output_dir, f"{id_}.html")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, report)
    return path
