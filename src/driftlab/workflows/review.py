"""`driftlab review`: draw a random sample of a run's replies and pairs, for people to label."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of, shell_path, some_of
from driftlab.core.records import Run
from driftlab.core.records.labels import CORRECT, SAME
from driftlab.files.review_sheets import ItemId
from driftlab.reports.review_sheet import SUFFIXES, sheet_row, write_sheet
from driftlab.stats.counting.review_sample import draw, items_of
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.stored.find import RunName, find_folders, only_one, require_outside_bundles
from driftlab.workflows.stored.sealed import load_rescored

USUAL_SAMPLE, LARGEST_SAMPLE = 100, 100_000


def review(
    run: RunName,
    output: str | Path,
    *,
    sample: int = USUAL_SAMPLE,
    cases: Sequence[str] = (),
    observer: Observer | None = None,
) -> Path:
    """Write a seeded random sample of a run's replies and pairs, for people to label.

    Args:
        run: A bundle folder, a zip or an MLflow run id.
        output: A new `.csv` or `.xlsx` file.
        sample: How many items to draw. A larger sample holds every item of a smaller one.
        cases: Draw only from the cases with these ids. Such labels overrule, and correct nothing.
        observer: Receives notes.

    Returns:
        The file. Once it is labelled, give it to `rescore` as `labels=FILE`.

    Example:
        driftlab.review("runs/run_20261225T093000123Z_4f9a1c", "sheet.xlsx", sample=150)
    """
    path = Path(output).expanduser().absolute()
    if path.suffix.lower() not in SUFFIXES:
        raise DriftlabError(f"--output {output} must end in {' or '.join(SUFFIXES)}.")
    if path.exists():
        raise DriftlabError(f"{output} exists, and may hold labels. Choose another --output.")
    if not 1 <= sample <= LARGEST_SAMPLE:
        raise DriftlabError(f"--sample is {sample}. Give a number from 1 to {LARGEST_SAMPLE:,}.")
    require_outside_bundles(path)
    with find_folders([run]) as folders:
        stored = load_rescored(only_one(folders, run))[0]
    rows = _rows(stored, sample, [cases] if isinstance(cases, str) else cases)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_sheet(path, rows)
    pairs = sum(row["question"] == SAME for row in rows)
    (observer or Observer()).note(
        f"Drew {count_of(len(rows) - pairs, 'reply')} and {count_of(pairs, 'pair')}. Write yes or "
        "no in each row's `label`, from the top down, and then run: driftlab rescore "
        f"{shell_path(run)} labels={shell_path(path)}"
    )
    return path


def _rows(run: Run, sample: int, picked: Sequence[str]) -> list[dict[str, str]]:
    """The two questions take turns, so that a sheet that is left half done serves both."""
    if unknown := set(picked) - (ids := {result.case.id: None for result in run.cases}).keys():
        raise DriftlabError(
            f"The run has no case {some_of(sorted(unknown))}. It has {some_of(ids)}."
        )
    wanted, seed = set(picked or ids), run.info.first_id
    by_question = (
        draw(
            [case for case in items_of(run, question) if case.result.case.id in wanted],
            seed,
            sample,
        )
        for question in (CORRECT, SAME)
    )
    drawn = list(filter(None, chain.from_iterable(zip_longest(*by_question))))[:sample]
    if not drawn:
        raise DriftlabError(
            "There is nothing to label: no case has an expected answer, or two different replies. "
            "To add expected answers, use `driftlab rescore RUN task.cases=FILE`."
        )
    sizes = Counter(each.case.question for each in drawn if not picked)
    earlier = {label.item: label for label in run.human_labels if picked or label.sample}
    return [
        sheet_row(
            ItemId.of(seed, sizes[each.case.question], item := each.item), each, earlier.get(item)
        )
        for each in drawn
    ]
