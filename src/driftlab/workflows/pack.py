"""`driftlab pack`: one zip for an auditor."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from driftlab.bundle import packs
from driftlab.bundle.approvals import Approval, read_approvals
from driftlab.bundle.reader import read_info
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.records import RunInfo
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.stored.find import (
    FoundBundle,
    RunName,
    find_bundles,
    find_folders,
    new_tracker,
    only_one,
    require_outside_bundles,
)
from driftlab.workflows.stored.pack_guide import render_guide
from driftlab.workflows.stored.sealed import load_sealed


def pack(
    run: RunName,
    output: str | Path,
    *,
    baseline: RunName | None = None,
    observer: Observer | None = None,
) -> Path:
    """Write one zip for an auditor: a run, its approvals, its baseline and its report.

    Args:
        run: A bundle folder, a zip, or an MLflow run id.
        output: The zip to write, which must not exist.
        baseline: Where the run's baseline is, if it has moved.
        observer: Receives notes and progress.

    Returns:
        The path of the zip.

    Example:
        driftlab.pack("approved", "audit.zip")
    """
    target = Path(output).expanduser().absolute()
    require_outside_bundles(target)
    if target.exists():
        raise DriftlabError(f"{target} exists, and is never replaced. Choose another --output.")
    with ExitStack() as stack:
        bundle = only_one(stack.enter_context(find_bundles([run])).bundles, run)
        loaded, summary = load_sealed(bundle.folder)
        folders = {packs.folder_name(loaded.info.id): bundle.folder}
        if comparison := summary["comparison"]:
            wanted = comparison["baseline"]
            names = [baseline] if baseline else _likely_places(bundle, loaded.info, wanted)
            found = _find(wanted, names, stack)
            load_sealed(found)
            folders[f"{packs.BASELINE}/{packs.folder_name(wanted)}"] = found
        elif baseline:
            raise DriftlabError(
                f"{run} was not run with baseline=, so it has no comparison to pack. Leave out "
                "--baseline, and pack that run on its own."
            )
        approvals = [approval for folder in folders.values() for approval in _approvals(folder)]
        if observer and not approvals:
            observer.note("No run in this pack has an approval.")
        target.parent.mkdir(parents=True, exist_ok=True)
        packs.write_pack(target, folders, render_guide(folders, target.name))
    return target


def _approvals(folder: Path) -> list[Approval]:
    approvals, problems = read_approvals(folder)
    if problems:
        raise BundleError(f"Cannot pack {folder}: {problems[0]}. Restore that file, or remove it.")
    return approvals


def _likely_places(bundle: FoundBundle, info: RunInfo, wanted: str) -> Iterator[RunName]:
    """Yield where the baseline may be. The run's own source is first, as it has the approvals."""
    if bundle.baseline:
        yield bundle.baseline.folder
    beside = (bundle.home or bundle.folder.parent) / packs.folder_name(wanted)
    if not (named := str(info.config.get("baseline"))).startswith("approved:"):
        yield from (named, beside)
    run_id = None
    with suppress(DriftlabError), new_tracker() as tracker:
        run_id = tracker.has_store and tracker.ask("bundles:mlflow_id", packs.folder_name(wanted))
    yield from filter(None, (run_id, beside))


def _find(wanted: str, names: Iterable[RunName], stack: ExitStack) -> Path:
    for name in names:
        with suppress(DriftlabError):
            for folder in stack.enter_context(find_folders([name])):
                if read_info(folder).id == wanted:
                    return folder
    raise DriftlabError(
        f"Cannot find the run's baseline, {wanted}. Say where it is with --baseline RUN."
    )
