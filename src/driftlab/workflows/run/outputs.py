"""Writes the files of a whole command: JUnit XML, a Markdown summary, CSV tables and reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from driftlab.bundle.storage import write_text
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.core.settings import GateSettings
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.workflows.run.outcome import Outcome, all_verdicts, sealed_jobs, summary_of

_GATE_FILES = ("gate.junit=", "gate.markdown=")


def write_gate_files(
    gate: GateSettings, outcomes: Sequence[Outcome] | None, cause: str = ""
) -> None:
    """Write `gate.junit` and `gate.markdown`. With no outcomes, replace any earlier pass."""
    if not (gate.junit or gate.markdown):
        return
    from driftlab.reports.junit import junit_xml
    from driftlab.reports.markdown import markdown_summary
    from driftlab.reports.results.sweep import failing_contradictions, summarize_sweep  # slow

    summaries = [(outcome, summary_of(outcome)) for outcome in outcomes or ()]
    jobs = [
        (summary["facets"] if summary else o.labels, summary, o.error) for o, summary in summaries
    ]
    jobs = jobs or [({"model": "driftlab"}, None, f"It did not finish. {cause}".strip())]
    contradictions = failing_contradictions(sealed := sealed_jobs(outcomes or ()))
    if gate.junit:
        _write("gate.junit", gate.junit, junit_xml(jobs, contradictions))
    if gate.markdown:
        verdict = worst_verdict(all_verdicts(outcomes)) if outcomes else "error"
        if len(sealed) > 1 and not contradictions:  # with no gate they fail nothing, but are shown
            sweep = summarize_sweep(sealed)
            verdict, contradictions = worst_verdict([verdict, sweep.verdict]), sweep.contradictions
        _write("gate.markdown", gate.markdown, markdown_summary(jobs, verdict, contradictions))


def _write(setting: str, path: str, text: str) -> None:
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_text(Path(path), text)
    except OSError as error:
        raise DriftlabError(f"Cannot write {setting}={path}: {error.strerror}.") from None


@contextmanager
def clearing_gate_files(
    words: Sequence[str], config_dir: str | Path | None = None
) -> Iterator[None]:
    """If the block finds bad settings, replace any earlier gate file with a failure."""
    try:
        yield
    except DriftlabError as error:
        # These are all that can name the file, and so the mistake is likely among the others.
        naming = [w for w in words if w.lstrip("+").startswith((*_GATE_FILES, "experiment="))]
        files_alone = [word for word in naming if word.lstrip("+").startswith(_GATE_FILES)]
        for overrides in (naming, files_alone):
            if overrides and "dry_run=true" not in words:
                from driftlab.config.compose import compose

                with suppress(DriftlabError):
                    jobs = compose(overrides, sweep=True, config_dir=config_dir).jobs
                    write_gate_files(jobs[0].gate, None, redact_urls(str(error)))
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
