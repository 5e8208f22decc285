"""The runs in the output folder: their names, what each shows, and its pack."""

import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from driftlab.bundle import layout
from driftlab.bundle.approvals import approval_files
from driftlab.bundle.reader import read_info, read_plan, read_unscored_run
from driftlab.bundle.verify import verify_bundle
from driftlab.config.compose import with_overrides
from driftlab.config.validation import with_changes
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.phrases import some_of
from driftlab.core.records import Run
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.reports.safe_text import one_line
from driftlab.reports.wording.run_names import run_name
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.criteria import Criteria
from driftlab.workflows.pack import pack
from driftlab.workflows.stored.baseline import load_baseline, rescore_together
from driftlab.workflows.stored.sealed import load_rescored

OUTPUT_DIR = Path("runs")
_MOST_LISTED = 200
_USUAL = (("task_type", "prompt"), ("concurrency", 1))  # left out of a title, which must be short


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    run: Run
    summary: Summary | None  # None while it is unfinished
    sealed_against: str | None = None  # the id of the baseline in its bundle
    not_compared: str | None = None  # why the baseline that was picked is not in the summary


def list_runs(*wanted: str | None) -> dict[str, str]:
    """A title for each of the newest runs, and for those `wanted`, by the name of its folder."""
    names = sorted((p.name for p in OUTPUT_DIR.glob("*/") if layout.is_bundle(p)), reverse=True)
    return {n: title(n) for at, n in enumerate(names) if at < _MOST_LISTED or n in wanted}


def title(name: str) -> str:
    folder = OUTPUT_DIR.absolute() / name
    if not folder.is_dir():
        return one_line(name)
    return _title(folder, folder.stat().st_mtime_ns, layout.is_open(folder))


def open_run(name: str, baseline: str | None) -> SavedRun:
    """Verify and load a run, and compare it with `baseline` in place of its own."""
    folder = OUTPUT_DIR.absolute() / name
    found = _opened(folder, _state(name))
    if found.summary and baseline and baseline not in (name, found.sealed_against):
        return _compared(folder, folder.with_name(baseline), _state(name), _state(baseline))
    return found


def pack_run(found: SavedRun) -> bytes:
    return _packed(found.folder, _state(found.folder.name), _state(found.sealed_against))


def _state(name: str | None) -> tuple[object, ...]:
    """Return a cache key that changes with any file of a bundle, or of its approvals."""
    if name is None:
        return ()
    folder = OUTPUT_DIR / name
    stats = ((file, file.stat()) for file in (*folder.glob("*"), *approval_files(folder)))
    return tuple((file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats)


@lru_cache(2 * _MOST_LISTED)
def _title(folder: Path, _modified: int, unfinished: bool) -> str:
    try:
        info = read_info(folder)
    except (DriftlabError, OSError):
        return one_line(f"{folder.name} · cannot be read")
    task = info.settings.get("task", {})
    asked = " ".join(str(task.get("prompt") or Path(task.get("cases") or "").name).split())
    labels = {key: value for key, value in info.labels.items() if (key, value) not in _USUAL}
    seed = labels.get("seed")
    parts = (
        info.created[5:19].replace("T", " "),
        "unfinished" if unfinished else "",
        one_line(asked, 32),
        run_name(labels | {"provider": None}),
        "" if seed is None else f"seed={seed}",
        folder.name[-6:] if folder.name == info.id else folder.name,
    )
    return one_line(" · ".join(filter(None, parts)))


@lru_cache(2)
def _opened(folder: Path, _files: object) -> SavedRun:
    if layout.is_open(folder):
        if problems := verify_bundle(folder, resuming=True).problems:
            raise BundleError(f"{folder} does not verify: {some_of(problems, 3)}.")
        return SavedRun(folder, read_unscored_run(folder, read_plan(folder)), None)
    run, summary = load_rescored(folder)
    comparison = summary["comparison"]
    return SavedRun(folder, run, summary, comparison["baseline"] if comparison else None)


@lru_cache(2)
def _compared(folder: Path, baseline: Path, files: object, _baseline_files: object) -> SavedRun:
    found = _opened(folder, files)
    run = found.run
    try:
        # The run's own settings say what is a change, and who must have approved a baseline.
        settings = with_changes(with_overrides(run.info.config, []), {"baseline": str(baseline)})
        before = load_baseline(settings, [result.case for result in run.cases], run.info.reader)
        assert before
        before, alike = rescore_together([before, run], just_read=run)
        comparison = compare_pair(before, alike, Criteria.of(settings))
    except DriftlabError as error:
        return SavedRun(folder, run, summarize(run), found.sealed_against, str(error))
    return SavedRun(folder, run, summarize(run, comparison), found.sealed_against)


@lru_cache(1)
def _packed(folder: Path, _files: object, _baseline_files: object) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return pack(folder, Path(scratch, f"{folder.name}.zip")).read_bytes()
