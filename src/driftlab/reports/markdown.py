"""A short summary in Markdown, for a pull request's comment or a CI job's page.

All of the user's text stands in fenced blocks, where it cannot link, mention anyone or be markup.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.phrases import count_of, dollars
from driftlab.reports import guidance
from driftlab.reports import sentences as say
from driftlab.reports.safe_text import one_line
from driftlab.reports.terminal.layout import DETAILED, pair
from driftlab.reports.wording.findings import findings
from driftlab.reports.wording.run_names import full_names, shortened
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.stats.sweep import Contradiction

_MOST_JOBS, _MOST_LINES, _LONGEST_LINE = 10, 8, 300  # so that it fits GitHub's 65,536 characters


def markdown_summary(
    jobs: Sequence[tuple[Mapping[str, Any], Summary | None, str | None]],
    verdict: str,
    contradictions: Sequence[Contradiction] = (),
) -> str:
    """Summarise each job, given as its labels and its summary or else its error, worst first."""
    named = zip(full_names([job[0] for job in jobs]), jobs, strict=True)
    order = list(EXIT_CODES).index
    ranked = sorted(named, key=lambda each: order(each[1][1]["verdict"] if each[1][1] else "error"))
    parts = [f"## driftlab: {guidance.VERDICT_TITLES[verdict]}"]
    parts += _block(f"{' and '.join(c.jobs)} differ on case {c.case_id}" for c in contradictions)
    for place, (name, (_, summary, error)) in enumerate(ranked[:_MOST_JOBS]):
        if len(jobs) > 1:
            parts.append(
                f"### {guidance.VERDICT_TITLES[summary['verdict'] if summary else 'error']}"
            )
        parts += _job(name, summary, place < DETAILED) if summary else _block([name, error or ""])
    if len(jobs) > _MOST_JOBS:
        parts.append(f"These are the worst {_MOST_JOBS} of {len(jobs):,} jobs.")
    return "\n\n".join(parts) + "\n"


def _job(name: str, summary: Summary, in_detail: bool) -> Iterator[str]:
    comparison, cost = summary["comparison"], summary["metrics"].get("cost_usd")
    unmet = [check for check in say.worst_checks(summary["gate"]) if check["verdict"] != "pass"]
    yield guidance.headline(summary)
    reason = [comparison["reason"], comparison["inputs"]] if comparison else []
    yield from _block([name, *reason, *map(say.gate_line, unmet[:DETAILED]), *findings(summary)])
    for title, sides, texts in _worst_cases(summary) if in_detail else ():
        lines = (sign + line[1:] for sign, line in zip("-+", pair(sides, texts), strict=True))
        yield from _block([f"@@ {title}", *lines], "diff")
    spent = "The cost is unknown." if cost is None else f"It cost {dollars(cost)}."
    trials = count_of(summary["trials"]["planned"], "trial")
    yield f"{trials}. {spent} {guidance.next_step(summary)}"


def _worst_cases(summary: Summary) -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    """Yield the cases that changed from the baseline or, if it did not change, those that vary."""
    comparison = summary["comparison"]
    if comparison and comparison["verdict"] == "changed" and comparison["cases"]:
        for change in comparison["cases"][:DETAILED]:
            yield (
                f"{change['id']}: {change['change']}",
                ("baseline", "this run"),
                change["excerpts"],
            )
        return
    turned = [example for whole in summary.get("sensitivity", ()) for example in whole["examples"]]
    for example in turned[:DETAILED]:
        texts = shortened([reply["text"] for reply in example["replies"]], _LONGEST_LINE // 2)
        yield (
            f"{example['case_id']} turned: {' to '.join(example['outcomes'])}",
            example["forms"],
            texts,
        )
    by_id = {case["id"]: case for case in summary["cases"]}
    for case in (by_id[case_id] for case_id in summary["varying_cases"][:DETAILED]):
        counts = {variant["label"]: f"x{variant['count']}" for variant in case["variants"]}
        for fork in case["divergence"]["forks"][:1] if case["divergence"] else ():
            title = f"{case['id']} differs in {KIND_NAMES[fork['kind']]}"
            yield title, (counts["A"], counts[fork["variant"]]), fork["excerpts"]


def _block(lines: Iterable[str], language: str = "text") -> list[str]:
    """Return the lines in a fence that none of them can close, or nothing if there are none."""
    if not (text := "\n".join(one_line(line, _LONGEST_LINE) for line in list(lines)[:_MOST_LINES])):
        return []
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return [f"{fence}{language}\n{text}\n{fence}"]
