"""What runs, sweeps and comparisons all show."""

from collections.abc import Iterator, Sequence

from driftlab.core.phrases import clipped, count_of, some_of
from driftlab.reports import sentences as say
from driftlab.reports import tables
from driftlab.reports.safe_text import one_line
from driftlab.reports.terminal.layout import DETAILED, LISTED, indented, more, pair, table
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.stats.counting.summary_types import CaseSummary, Comparison, Gate, SwitchRow


def fork_lines(case: CaseSummary) -> Iterator[str]:
    for fork in case["divergence"]["forks"][:1] if case["divergence"] else ():
        counts = {variant["label"]: variant["count"] for variant in case["variants"]}
        gap = fork["token_gap"]
        where = "" if gap is None else f", where the top two tokens are {gap:.3f} apart"
        place = "" if fork.get("fields") else f", and forks at character {fork['position']}"
        kind = KIND_NAMES[fork["kind"]]
        yield f"Case {clipped(case['id'], 200)} differs in {kind}{place}{where}:"
        titles = [f"{label} x{counts[label]}" for label in ("A", fork["variant"])]
        yield from pair(titles, fork["excerpts"])
        if fork.get("reason") and fork["kind"] != "format":
            yield f"  {one_line(fork['reason'], 400)}"


def gate_lines(gate: Gate | None) -> list[str]:
    checks = say.worst_checks(gate)
    fields = [check for check in checks if "field" in check and check["verdict"] == "pass"]
    passed = []
    if len(fields) > DETAILED:  # a line for each would bury the rest
        checks = [check for check in checks if check not in fields]
        passed = [f"Gate: pass for {count_of(len(fields), 'field check')}."]
    return [say.gate_line(check) for check in checks[:LISTED]] + more(checks) + passed


def switch_blocks(switches: Sequence[SwitchRow]) -> list[list[str]]:
    return [["May we switch?", *table(*shown)] for shown in tables.switch_tables(switches)]


def change_lines(comparison: Comparison) -> Iterator[str]:
    yield f"Against the baseline: {comparison['verdict']}. {comparison['reason']}"
    yield from indented(_details(comparison))


def _details(comparison: Comparison) -> Iterator[str]:
    cases = comparison["cases"]
    for case in cases[:1]:
        yield f"The worst difference is in case {clipped(case['id'], 200)}:"
        yield from pair(("baseline", "new run"), case["excerpts"])
    rows = [(c["id"], c["change"], say.yes_no(c["significant"])) for c in cases[:LISTED]]
    yield from table(("case that differs", "how", "beyond chance"), rows)
    yield from more(cases)
    yield from (f"{title}: {found}" for title, found in say.change_test_lines(comparison))
    for name, value in comparison["checks"].items():
        yield f"{say.CHECK_NAMES[name]}: {say.yes_no(value)}"
    yield comparison["inputs"]
    for found in comparison["input_differences"][:LISTED]:
        before, after = say.differing_values(found, 60)
        scope = f" ({some_of(found['cases'], 3)})" if found["cases"] else ""
        yield f"  {say.input_name(found['field'])}{scope}: {before} -> {after}"
    yield comparison["reading"]
    yield from (f"Warning: {warning}" for warning in comparison["warnings"])
