"""Which segments the cases that changed are in."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from driftlab.core.records import CaseResult, Run, RunInfo
from driftlab.stats.counting.segment_members import Labels, segment_members
from driftlab.stats.counting.summary_types import Comparison
from driftlab.stats.matching import paired_cases

Members = Sequence[tuple[Labels, list[str]]]


def segment_ids(info: RunInfo, cases: Mapping[str, CaseResult]) -> Members:
    """Each segment, with the keys of its cases."""
    ids = list(cases)
    members = segment_members(info, [result.case for result in cases.values()])
    return [(labels, [ids[place] for place in places]) for labels, places in members]


def changed_segments(members: Members, changed: Collection[str]) -> list[dict[str, Any]]:
    """Return every segment with its changed cases, the largest share of changed cases first."""
    found: list[dict[str, Any]] = [
        {"labels": labels, "cases": ids, "changed": [id_ for id_ in ids if id_ in changed]}
        for labels, ids in members
    ]
    return sorted(found, key=lambda segment: -len(segment["changed"]) / len(segment["cases"]))


def compared_segments(
    candidate: Run, comparison: Comparison, baseline: Run | None = None
) -> list[dict[str, Any]]:
    """Return `changed_segments` for the cases that both runs have, as the verdict counts changes.

    A comparison names cases by the baseline's ids, so placing a renamed one needs the `baseline`.
    """
    unshared, test = set(comparison["only_in_candidate"]), comparison["test"]
    shared = {r.case.id: r for r in candidate.cases if r.case.id not in unshared}
    if not (members := segment_ids(candidate.info, shared)):
        return []
    levels = test["levels"] if test and comparison["verdict"] == "changed" else {}
    counted = {name for name, level in levels.items() if level["counted"]}
    pairs = paired_cases(baseline, candidate) if baseline else []
    renamed = {old.case.id: new.case.id for old, new in pairs}
    changed = {
        renamed.get(case["id"], case["id"])
        for case in comparison["cases"]
        # With few repeats, no case is significant alone, even one whose every reply turned.
        if (case["significant"] or case["flipped"]) and case["level"] in counted
    }
    return changed_segments(members, changed) if changed <= shared.keys() else []
