"""HTML reports: one file each, with no script and no network."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from driftlab.core.dotted_names import flatten
from driftlab.core.hashing import short_hash
from driftlab.core.phrases import count_of, dollars, percent, some_of
from driftlab.core.records import Run
from driftlab.reports import guidance, run_parts, sentences, sweep_parts, tables
from driftlab.reports.agreement_chart import agreement_figure
from driftlab.reports.call_tree import path_cases
from driftlab.reports.commands import arguments, rerun_command
from driftlab.reports.diff import word_diff
from driftlab.reports.safe_text import inert
from driftlab.reports.score_chart import MOST_STRIPS, score_figure
from driftlab.reports.step_chart import drawn_steps
from driftlab.reports.wording import fields as field_words
from driftlab.reports.wording import sensitivity as sensitivity_words
from driftlab.reports.wording.definitions import definition
from driftlab.reports.wording.excerpts import excerpts, field_values_shown
from driftlab.reports.wording.field_diff import field_diff
from driftlab.reports.wording.findings import findings, flips_sentence
from driftlab.reports.wording.run_names import shortened
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.scoring.levels import BY_NAME
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.stats.segment_changes import compared_segments
from driftlab.stats.sweep import Sweep

Approvals = Sequence[Mapping[str, str]]

_SECTIONS_OF_A_LONG_PAGE = 4


def run_report(
    run: Run, summary: Summary, approvals: Approvals | None = None, *, has_contents: bool = True
) -> str:
    """`approvals` is None for the report that is sealed, since they come later."""
    info = run.info
    facts: dict[str, Any] = {"run": info.id, "created": info.created}
    facts |= {**info.inputs, **info.backend, **info.versions}
    if info.rescored:
        facts["rescored_from"] = f"{info.rescored.run_id}, manifest {info.rescored.manifest_hash}"
    if info.git:
        facts["git_commit"] = info.git.commit + ", with uncommitted edits" * info.git.dirty
    if price := info.price:
        rates = f"{dollars(price.tiers[0].input)} in and {dollars(price.tiers[0].output)} out"
        facts["price"] = f"{rates} for a million tokens ({price.source}, {price.date})"
    for name in ("served_model", "fingerprint"):
        seen = sorted({getattr(t.reply, name) for t in run.trials if t.reply} - {None})
        facts[name] = some_of(seen) or "unknown"
    paths, paths_left_out = path_cases(run, summary)
    return render(
        "run",
        has_contents=has_contents,
        summary=summary,
        info=info,
        approvals=approvals,
        segments=compared_segments(run, summary["comparison"]) if summary["comparison"] else [],
        score_figure=Markup(score_figure(run, scores) if (scores := summary.get("scores")) else ""),
        steps=drawn_steps(run, summary),
        MOST_STRIPS=MOST_STRIPS,
        grids=run_parts.grids(run, summary),
        varying=run_parts.varying_cases(run, summary),
        paths=paths,
        paths_left_out=paths_left_out,
        wrong=run_parts.wrong_cases(run, summary),
        failing=run_parts.failing_cases(run),
        steady=run_parts.steady_cases(run, summary),
        facts={_fact_name(name): value for name, value in flatten(facts)},
        rerun=rerun_command(info.settings) if info.settings else None,
    )


def sweep_report(
    sweep: Sweep, link: str = "{}/report.html", approvals: Mapping[str, Approvals] | None = None
) -> str:
    """`link` leads to a job's page, given its id. `approvals` are by id too."""
    figure = agreement_figure([(row.name, row.summary["metrics"]) for row in sweep.rows])
    return render("sweep", sweep=sweep, figure=Markup(figure), link=link, approvals=approvals or {})


def comparison_report(result: Mapping[str, Any], overrides: Sequence[str] = ()) -> str:
    """`overrides` are those that the verdict may depend on."""
    return render("comparison", result=result, settings=arguments(overrides))


def diagnosis_report(result: Mapping[str, Any]) -> str:
    return render("diagnosis", result=result)


def diff_fragment(common: tuple[str, str], others: Sequence[tuple[str, str]]) -> str:
    """Each of `others` beside the `common` reply. A reply is given as its title and its text."""
    return render("fragment", common=common, others=others)


def render(page: str, **values: Any) -> str:
    return _environment().get_template(f"{page}.html").render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: inert(value) if type(value) is str else value,
    )
    environment.globals.update(
        say=sentences,
        tables=tables,
        sweep_parts=sweep_parts,
        shortened=shortened,
        guide=guidance,
        KIND_NAMES=KIND_NAMES,
        LEVELS=BY_NAME,
        count_of=count_of,
        some_of=some_of,
        word_diff=word_diff,
        field_diff=field_diff,
        field_values_shown=field_values_shown,
        field_words=field_words,
        sensitivity_words=sensitivity_words,
        findings=findings,
        flips_sentence=flips_sentence,
        excerpts=excerpts,
        definition=definition,
        tone=_tone,
        has_contents=True,
        zip=zip,
    )
    environment.filters.update(
        percent=percent,
        dollars=dollars,
        number=sentences.number,
        short_hash=short_hash,
        with_code=_with_code,
        with_contents=_with_contents,
        clip=_clip,
        breakable=_breakable,
        in_address=partial(quote, safe="", errors="replace"),
    )
    return environment


def _fact_name(name: str) -> str:
    words = sentences.input_name(name)
    return f"hash of {words}" if words != name and name.endswith("_hash") else words


def _with_contents(body: Markup) -> Markup:
    """Put a list of a long page's sections before them. Users' text holds no tag, being escaped."""
    titles: list[str] = []

    def with_anchor(heading: re.Match[str]) -> str:
        titles.append(f'<a href="#section-{len(titles)}">{heading[2]}</a>')
        return f'<h2{heading[1]}><span id="section-{len(titles) - 1}"></span>{heading[2]}</h2>'

    anchored = re.sub(r"<h2([^>]*)>(.*?)</h2>", with_anchor, str(body), flags=re.DOTALL)
    contents = f'<nav aria-label="Contents"><b>Contents</b> {" ".join(titles)}</nav>'
    return Markup(contents + anchored) if len(titles) >= _SECTIONS_OF_A_LONG_PAGE else body


def _tone(verdict: str, caveats: Sequence[str]) -> str:
    if verdict in ("drift", "possibly_cached") or (caveats and not EXIT_CODES[verdict]):
        return "notice"
    return {0: "good", 3: "notice"}.get(EXIT_CODES[verdict], "bad")


def _with_code(sentence: str) -> Markup:
    """Escape a sentence, and set its `settings` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(inert(sentence)))))


def _breakable(name: str) -> Markup:
    return Markup(re.sub(r"[._]", r"\g<0><wbr>", str(escape(inert(name)))))


def _clip(value: Any, most: int) -> str:
    text = str(value)
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"
