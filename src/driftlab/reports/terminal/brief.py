"""Results on one screen: the verdict, the main figures, the worst case and the next step."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.phrases import clipped, count_of, dollars, percent, shell_path
from driftlab.reports import guidance, sweep_parts, tables
from driftlab.reports import sentences as say
from driftlab.reports.terminal.layout import pair, paragraphs, table
from driftlab.reports.terminal.sweep import jobs_table
from driftlab.reports.wording.excerpts import excerpts
from driftlab.reports.wording.fields import describe_score_change
from driftlab.reports.wording.findings import findings, flips_sentence
from driftlab.reports.wording.run_names import shortened
from driftlab.reports.wording.sensitivity import SCOPE
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.stats.comparison import overall_verdict
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.counting.summary_types import CaseSummary, Comparison, Gate, Summary, SwitchRow
from driftlab.stats.counting.verdicts import ALL_CLEAR, EXIT_CODES
from driftlab.stats.sweep import Sweep
from driftlab.stats.variants import is_always_wrong, worst_first

_METRICS, _FINDINGS, _WARNINGS = 3, 3, 3
_JOBS_ACROSS = 4  # more of them do not fit side by side
_LONGEST_EXCERPT, _LONGEST_SENTENCE = 140, 300
_REST = "The report and --verbose have the rest."


def run_brief(summary: Summary) -> str:
    comparison, cost = summary["comparison"], summary["metrics"].get("cost_usd")
    found = [finding for finding in findings(summary) if finding != SCOPE]
    return paragraphs(
        [
            guidance.short_headline(summary),
            *([_reason(comparison)] if comparison else []),
            *found[:_FINDINGS],
        ],
        [*_metrics(summary), *_gate(summary["gate"])],
        _worst_case(summary),
        _warnings(say.warnings(summary), guidance.alert_sentences(summary["alerts"])),
        [
            say.describe_setup(summary) + ("" if cost is None else f" Cost: {dollars(cost)}."),
            f"Verdict: {summary['verdict']}. {guidance.next_step(summary)}",
        ],
    )


def comparison_brief(result: Mapping[str, Any]) -> str:
    baseline, *runs = result["runs"]
    pairs = list(zip(runs, result["comparisons"], strict=True))
    run, worst = min(pairs, key=lambda pair: _rank(overall_verdict([pair[1]]), pair[0]))
    lead, gates = list[str](), list[str]()
    for each, found in pairs:
        name = f"{each['name']}: " * (len(runs) > 1)
        title = f"{guidance.VERDICT_TITLES[found['verdict']]}. " * (found["verdict"] != "changed")
        flips = flips_sentence(each.get("flipped_cases", ()), " of the new run")
        lead.append(" ".join([name + title + _reason(found), *guidance.run_caveats(each), *flips]))
        gates += (name + line for line in _gate(found["gate"], unmet_only=True))
    return paragraphs(
        lead,
        _changed_case(worst),
        [
            *_switch_table(tables.comparison_switches(result)),
            *gates,
        ],
        _warnings(list(dict.fromkeys(w for _, found in pairs for w in found["warnings"]))),
        [
            f"The baseline is {baseline['run_id']}, and the new run {run['run_id']}. "
            + worst["inputs"],
            f"Verdict: {result['verdict']}. {guidance.compare_command_next_step(result)}",
            f"Report: {shell_path(result['report'])}",
        ],
    )


def sweep_brief(sweep: Sweep) -> str:
    ranked = sorted(sweep.rows, key=lambda row: _rank(row.summary["verdict"], row.summary))
    remarks = [
        f"{row.name}: {line}"
        for row in ranked
        for line in (*_gate(row.summary["gate"], unmet_only=True), *findings(row.summary))
        if line != SCOPE
    ]
    warnings = [f"({jobs}) {text}" for jobs, text in _one_of_each_kind(sweep_parts.warnings(sweep))]
    return paragraphs(
        [guidance.sweep_headline(sweep), *remarks[: _FINDINGS - 1]],
        _sweep_table(sweep),
        _worst_of_sweep(sweep, ranked[0].name, ranked[0].summary),
        _warnings(warnings),
        [
            *([f"Cost: {dollars(cost)}"] if (cost := sweep.cost_usd) is not None else []),
            f"Verdict: {sweep.verdict}. {guidance.sweep_next_step(sweep)}",
        ],
    )


def _one_of_each_kind(warnings: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Join the warnings that differ only in their figures, so that they crowd out no other."""
    kinds = defaultdict(list)
    for jobs, text in warnings:
        kinds[re.sub(r"[\d.,]", "", text)].append((jobs, text))
    for (jobs, text), *others in kinds.values():
        yield jobs + "; others with other figures" * bool(others), text


def _reason(comparison: Comparison) -> str:
    """Return the comparison's reason, with the shift of any score if that does not give it."""
    reason, score = comparison["reason"], comparison.get("score")
    if not score or (shift := describe_score_change(score)) in reason:
        return reason
    return f"{reason} The mean score went from {shift}."


def _rank(verdict: str, run: Mapping[str, Any]) -> tuple[int, int]:
    """Sorts runs worst first: by their verdict, and then by how many of their cases flipped."""
    return list(EXIT_CODES).index(verdict), -len(run.get("flipped_cases", ()))


def _metrics(summary: Summary) -> list[str]:
    metrics = summary["metrics"]
    gated = [check["metric"] for check in say.worst_checks(summary["gate"])]
    names = say.distinct_metrics(metrics, [*gated, "accuracy", "score_sd"])[:_METRICS]
    shares = [undecided_share(metrics, name) for name in names]
    rows = [
        (name, say.metric_text(name, metrics[name]), say.interval(metrics, name).partition(";")[0])
        + (percent(share) if share else "",) * any(shares)
        for name, share in zip(names, shares, strict=True)
    ]
    return table(("metric", "value", "95% interval", *["undecided"] * any(shares)), rows)


def _gate(gate: Gate | None, *, unmet_only: bool = False) -> list[str]:
    checks = say.worst_checks(gate)
    unmet = [check for check in checks if check["verdict"] != "pass"]
    others = f" Nor did {count_of(len(unmet) - 1, 'other check')} pass." * (len(unmet) > 1)
    return [say.gate_line(check) + others for check in (unmet if unmet_only else checks)[:1]]


def _worst_case(summary: Summary) -> list[str]:
    """Show the case that decided the verdict, or else the worst one."""
    comparison, by_id = summary["comparison"], {case["id"]: case for case in summary["cases"]}
    if comparison and comparison["verdict"] not in ALL_CLEAR and comparison["cases"]:
        return _changed_case(comparison)
    for example in (each for whole in summary.get("sensitivity", ()) for each in whole["examples"]):
        counts = (reply["count"] for reply in example["replies"])
        titles = [f"{form} x{count}" for form, count in zip(example["forms"], counts, strict=True)]
        return _shown(f"{example['case_id']} turned", titles, example["outcomes"])
    for check in guidance.deciding_checks(summary)[:1]:
        for case in filter(None, map(by_id.get, (check["case_id"] or "", *check["cases"]))):
            is_accuracy = "accuracy" in check["metric"] or check["metric"].startswith("pass_hat")
            if lines := (_missed(case) if is_accuracy else _varied(case)):
                return lines
    shown = (
        (_missed(case) if is_always_wrong(case) else []) or _varied(case) or _missed(case)
        for case in worst_first(summary)
    )
    return next(filter(None, shown), [])


def _missed(case: CaseSummary) -> list[str]:
    if not (miss := case.get("miss")) or miss["expected"] is None:
        return []
    how = "is always wrong" if is_always_wrong(case) else "is sometimes wrong"
    titles = "expected", f"reply x{miss['count']}"
    return _shown(f"{case['id']} {how}", titles, (miss["expected"], miss["reply"]))


def _varied(case: CaseSummary) -> list[str]:
    for fork in case["divergence"]["forks"][:1] if case["divergence"] else ():
        counts = {variant["label"]: variant["count"] for variant in case["variants"]}
        titles, texts = [f"x{counts[label]}" for label in ("A", fork["variant"])], fork["excerpts"]
        title = f"{case['id']} differs in {KIND_NAMES[fork['kind']]}"
        if fork["kind"] == "decision" and len(decisions := case["decisions"][:2]) == 2:
            titles, texts = [f"x{d['count']}" for d in decisions], [d["text"] for d in decisions]
        elif len(counts) > 2:
            title += f", among {len(counts)} distinct replies"
        return _shown(title, titles, texts)
    return []


def _changed_case(comparison: Comparison) -> list[str]:
    for case in comparison["cases"][:1]:
        by_chance = "" if case["significant"] else ", which alone could be chance"
        return _shown(f"{case['id']} differs{by_chance}", ("baseline", "new run"), case["excerpts"])
    return []


def _worst_of_sweep(sweep: Sweep, name: str, summary: Summary) -> list[str]:
    for found in sweep.contradictions[:1]:
        return _shown(f"{found.case_id} differs between jobs", found.jobs, excerpts(*found.replies))
    found_in = [(name, _worst_case(summary)), *((n, _varied(c)) for n, c in sweep.worst_cases[:1])]
    job, lines = next((each for each in found_in if each[1]), (name, []))
    return [f"{title} In the job {job}:" for title in lines[:1]] + lines[1:]


def _shown(title: str, titles: Sequence[str], texts: Sequence[str]) -> list[str]:
    return [
        f"Worst case: {clipped(title, 200)}.",
        *pair(titles, shortened(texts, _LONGEST_EXCERPT)),
    ]


def _sweep_table(sweep: Sweep) -> Iterable[str]:
    """Show the switch table if it has every job, with their agreement and verdict added."""
    by_name = {row.name: row.summary for row in sweep.rows}
    names = list(dict.fromkeys(each["baseline"] for each in sweep.switches))
    names += (each["candidate"] for each in sweep.switches)
    if sorted(names) != sorted(by_name) or len(tables.switch_tables(sweep.switches)) != 1:
        return jobs_table(sweep, brief=True)
    if len(names) > _JOBS_ACROSS:
        return jobs_table(sweep, brief=True)
    lead, summaries = sweep_parts.metric_columns(sweep)[:1], [by_name[name] for name in names]
    rows = [[name, *(percent(s["metrics"].get(name)) for s in summaries)] for name in lead]
    verdicts = ["verdict", *(summary["verdict"] for summary in summaries)]
    return _switch_table(
        sweep.switches, [row for row in rows if "decision" not in row[0]], verdicts
    )


def _switch_table(
    switches: Sequence[SwitchRow], above: Sequence[list[str]] = (), below: Sequence[str] = ()
) -> Iterator[str]:
    for header, rows in tables.switch_tables(switches):
        kept = [
            row
            for row in rows
            if set(row[1:]) - {"", "n/a", "0"}
            and not row[0].startswith(("accuracy of ", "latency p50", "cases fixed"))
            and not (below and row[0] == "gate")
        ]
        yield from table(["May we switch?", *header[1:]], [*above, *kept, *[below] * bool(below)])


def _warnings(warnings: Sequence[str], told: Sequence[str] = ()) -> list[str]:
    """List the first warnings that are not yet `told`. A traceback keeps its last frame."""
    new, lines = [warning for warning in warnings if warning not in told], []
    for warning in new[:_WARNINGS]:
        first, _, traceback = warning.partition("\nTraceback ")
        frames = [line.strip() for line in traceback.split("\n") if line.startswith('  File "')]
        lines.append(" ".join(["Warning:", clipped(first, _LONGEST_SENTENCE), *frames[-1:]]))
    left_out = len(new) - len(lines)
    return lines + [f"{count_of(left_out, 'more warning')}. {_REST}"] * bool(left_out)
