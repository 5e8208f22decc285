"""Which stored runs are the checks of a history, and in what order."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from driftlab.bundle import layout
from driftlab.bundle.reader import read_info
from driftlab.bundle.storage import read_json, reporting_damage
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.phrases import some_of
from driftlab.core.records import RunInfo
from driftlab.reports.results.history import WORKFLOW
from driftlab.stats.history.checks import HistoryCheck
from driftlab.stats.history.dates import read_dates
from driftlab.workflows.stored.find import FoundBundles


class CheckSource(NamedTuple):
    check: HistoryCheck
    folder: Path | None = None
    info: RunInfo | None = None


def checks_in_order(found: FoundBundles) -> list[CheckSource]:
    sources = {
        run_id: CheckSource(HistoryCheck(run_id, datetime.fromtimestamp(started, UTC), params))
        for run_id, (started, params) in found.unfinished.items()
    }
    scorings = defaultdict(list)
    for bundle in found.bundles:
        try:
            info = read_info(bundle.folder)
            with reporting_damage(layout.RUN):
                check = _check(info)
        except BundleError as error:
            raise BundleError(f"{bundle.folder} does not verify: {error}.") from None
        is_a_probe = info.parent and info.parent.kind == "diagnosis"
        if is_a_probe or (info.rescored and layout.is_open(bundle.folder)):
            continue
        scorings[info.first_id].append(CheckSource(check, bundle.folder, info))
    sources |= {first_id: _standing(each) for first_id, each in scorings.items()}
    dated = _with_label_dates(list(sources.values()))
    # Of imports with one time, the fullest comes first, so that its parts are known as copies.
    dated.sort(key=lambda s: (s.check.time, -s.info.planned if s.info else 0, s.check.run_id))
    return list(_by_label(dated))


def _standing(scorings: Sequence[CheckSource]) -> CheckSource:
    """Choose what stands for a run and its rescorings.

    That is the latest with labels, unless there is none or a later one failed its gate.
    """
    latest, *earlier = sorted(scorings, key=lambda source: source.check.run_id, reverse=True)
    labelled = (s for s in (latest, *earlier) if s.folder and (s.folder / layout.LABELS).exists())
    found = next(labelled, latest)
    if found is latest or not latest.folder or layout.is_open(latest.folder):
        return found
    return latest if read_json(latest.folder / layout.SUMMARY).get("verdict") == "fail" else found


def _check(info: RunInfo) -> HistoryCheck:
    created = datetime.fromisoformat(info.created).astimezone(UTC)
    if info.subject.called:
        return HistoryCheck(info.id, created, info.labels)
    # A log that was grouped by its dates has them as labels.
    grouped = (value for name, value in info.labels.items() if name not in WORKFLOW)
    own = next(filter(None, (parse_time(str(v)) for v in (info.recorded, *grouped))), None)
    return HistoryCheck(info.id, own or created, info.labels, timed=own is not None)


def _with_label_dates(sources: list[CheckSource]) -> list[CheckSource]:
    """Date checks by their labels. It takes all of a label's values to tell days from months."""
    for name in dict.fromkeys(n for s in sources for n in s.check.labels if n not in WORKFLOW):
        values = {
            place: str(source.check.labels[name])
            for place, source in enumerate(sources)
            if not source.check.timed and name in source.check.labels
        }
        dates = read_dates(name, values.values())
        for place, value in values.items():
            if value in dates:
                check = replace(sources[place].check, time=dates[value], timed=True)
                sources[place] = sources[place]._replace(check=check)
    return sources


def _by_label(sources: Sequence[CheckSource]) -> Iterator[CheckSource]:
    """Order the groups of a log that has no times by their labels, with day 2 before day 10."""

    def log(source: CheckSource) -> str | None:
        return None if source.check.timed or not source.info else source.info.inputs.get("log_hash")

    def label(source: CheckSource) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(source.check.labels))

    for digest, group in groupby(sources, log):
        yield from sorted(group, key=label if digest else lambda _: "")


def parse_time(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def filter_checks(
    sources: Sequence[CheckSource], start: datetime | None, where: Mapping[str, Any]
) -> list[CheckSource]:
    def equal(label: Any, wanted: Any) -> bool:
        with suppress(TypeError, ValueError):
            return float(label) == float(wanted)
        return str(label) == str(wanted)

    for name, wanted in where.items():
        values = dict.fromkeys(str(s.check.labels[name]) for s in sources if name in s.check.labels)
        if not (sources := [s for s in sources if equal(s.check.labels.get(name), wanted)]):
            have = f"They have {some_of(values)}" if values else "None has that label"
            raise DriftlabError(f"No check has {name}={wanted}. {have}. Correct --where.")
    kept = [source for source in sources if not start or source.check.time >= start]
    if not any(source.info for source in kept):
        raise DriftlabError(
            f"There is no check from {start:%Y-%m-%d} on. Give an earlier --since."
            if start
            else "None of these runs is a check. Give runs of `driftlab run` or `analyze`."
        )
    return kept


def require_one_workflow(sources: Sequence[CheckSource]) -> None:
    """Refuse workflows that take turns, which would pass for one noisy workflow."""
    for name in dict.fromkeys((*WORKFLOW, *_labels_of_parallel_workflows(sources))):
        values = [str(source.check.labels.get(name)) for source in sources]
        switches = sum(a != b for a, b in pairwise(values))
        if switches > max(2, len(values) / 4):
            raise DriftlabError(
                f"These checks are of several workflows, which take turns: {name} is "
                f"{some_of(dict.fromkeys(values))}. Choose one, as in --where {name}={values[-1]}"
            )


def _labels_of_parallel_workflows(sources: Sequence[CheckSource]) -> list[str]:
    """Return the labels that differ within several sweeps, or on several dates of a log.

    Three jobs of one bad day would confirm it.
    """
    values: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for check, _, info in sources:
        sweep = info.parent.id if info and info.subject.called and info.parent else None
        for name, value in check.labels.items():
            values[name][sweep or check.time].add(str(value))
    return [name for name, by in values.items() if sum(len(found) > 1 for found in by.values()) > 1]
