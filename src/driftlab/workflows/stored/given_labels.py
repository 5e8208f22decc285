"""Loads the labels that `labels=` names, from review sheets or from runs that have some."""

import getpass
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from driftlab.core.credentials import redact
from driftlab.core.errors import DriftlabError
from driftlab.core.human_labels import of_several_runs
from driftlab.core.records import CaseResult, HumanLabel, ReviewItem, Run
from driftlab.core.records.labels import CORRECT, SAME, asked_hash
from driftlab.files.review_sheets import (
    REVIEWER,
    SheetRow,
    case_key,
    read_sheet,
    reply_key,
    run_key,
)
from driftlab.workflows.stored.find import find_folders, is_mlflow_id
from driftlab.workflows.stored.sealed import load_sealed

_Cases = Mapping[str, tuple[CaseResult, str]]  # each with its `asked_hash`, by `case_key`


def with_given_labels(run: Run, sources: Sequence[str], reviewer: str | None) -> Run:
    """Add labels to the run's own, which "null" removes.

    Where they conflict, a sheet's label outranks the run's own, and that another run's.
    """
    of_runs = [name for name in sources if _names_runs(name)]
    sheets = [Path(name).expanduser() for name in sources if name not in (*of_runs, "null")]
    own = () if "null" in sources else run.human_labels
    labels = {label.item: label for label in (*of_several_runs(_of_runs(of_runs, run)), *own)}
    for new in _of_sheets(sheets, run, reviewer):
        old = labels.get(new.item, new)
        kept = old if old.value == new.value else new
        labels[new.item] = replace(kept, sample=max(old.sample, new.sample))
    return replace(run, human_labels=tuple(labels.values()))


def _names_runs(name: str) -> bool:
    return Path(name).is_dir() or is_mlflow_id(name) or name.lower().endswith(".zip")


def _of_runs(names: Sequence[str], run: Run) -> Iterator[HumanLabel]:
    for name in names:
        with find_folders([name]) as folders:
            others = [load_sealed(folder)[0] for folder in folders]
        if not any(other.human_labels for other in others):
            raise DriftlabError(f"{name} has no labels. Give a sheet, or a run rescored with one.")
        for other in others:
            is_own = other.info.first_id == run.info.first_id
            yield from (
                label if is_own else replace(label, sample=0) for label in other.human_labels
            )


def _of_sheets(paths: Sequence[Path], run: Run, reviewer: str | None) -> Iterator[HumanLabel]:
    asked = ((r, asked_hash(r.case, q)) for r in run.cases if paths for q in (CORRECT, SAME))
    cases = {case_key(result.case.id, digest): (result, digest) for result, digest in asked}
    seen: dict[ReviewItem, SheetRow] = {}
    case_ids = {result.case.id for result in run.cases}
    for path in paths:
        if not (rows := [each for each in read_sheet(path) if each.label is not None]):
            raise DriftlabError(f"{path} holds no label. Write yes or no in a column named label.")
        for each in rows:
            item = _item_of(each, cases, run)
            if (named := each.row.label("case_id")) in case_ids and named != item.case_id:
                raise each.row.error(
                    f"its item is of the case {item.case_id}, but its case_id is {named}, as when "
                    "a column is sorted by itself. Put each item back beside its own reply."
                )
            if (first := seen.setdefault(item, each)).label != each.label:
                where = f"{first.row.path}, {first.row.unit} {first.row.line}"
                raise each.row.error(f"this item has the opposite label at {where}. Keep one.")
            name = each.row.label(REVIEWER) or reviewer or _login_name()
            sample = each.item.sample if each.item.run == run_key(run.info.first_id) else 0
            yield HumanLabel(*item, bool(each.label), redact(name), sample)


def _item_of(each: SheetRow, cases: _Cases, run: Run) -> ReviewItem:
    if found := cases.get(each.item.case):
        result, asked = found
        hashes = {reply_key(output.hash): output.hash for output in result.variants}
        if all(key in hashes for key in each.item.replies):
            outputs = sorted(hashes[key] for key in each.item.replies)
            return ReviewItem(result.case.id, asked, tuple(outputs))
    if each.item.run == run_key(run.info.first_id):
        raise each.row.error(
            "this item's expected answer has been corrected since, or its cell was edited. Clear "
            "its label, or draw the sheet again from this run."
        )
    raise each.row.error(
        f"this item is of another run: {run.info.id} has no such case and replies. Give the run "
        "that the sheet was drawn from."
    )


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise DriftlabError("The labels need a name on record. Add reviewer=NAME.") from None
