"""Shows a run on the page. Users' text goes only to widgets that do not read Markdown."""

from typing import Any

import streamlit as st

from driftlab.app import saved
from driftlab.app.labels import alert, with_form_labels
from driftlab.app.saved import SavedRun
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of, dollars, percent, scalar_text
from driftlab.core.records import CaseResult, Trial
from driftlab.reports import guidance
from driftlab.reports import sentences as say
from driftlab.reports.report import diff_fragment, run_report
from driftlab.reports.safe_text import inert, one_line
from driftlab.reports.verification import verification_text
from driftlab.reports.wording.findings import findings
from driftlab.scoring.kinds import KIND_NAMES
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.counting.tallies import variant_label
from driftlab.stats.variants import mark_of, variant_labels, worst_first
from driftlab.workflows.verify import verify

_MOST_CASES = 200
_MOST_OUTPUTS = 50
_MOST_DIFFS = 3
_LONGEST_TEXT = 50_000
_MARKS = {True: " · :green[as expected]", False: " · :red[wrong]", None: ""}


def lead(found: SavedRun) -> None:
    """Show the verdict, what decided it, and the next step."""
    if (summary := found.summary) is None:
        replies = sum(trial.reply is not None for trial in found.run.trials)
        st.subheader(guidance.VERDICT_TITLES["incomplete"], anchor=False)
        st.markdown(
            f"{replies:,} of {count_of(found.run.info.planned, 'reply')} are in. "
            "There is no verdict until the run is finished."
        )
        return
    if found.not_compared:
        st.subheader("Not compared with the baseline", anchor=False)
        alert(found.not_compared, error=True)
        step = "Pick another Baseline, or clear it."
    else:
        st.subheader(guidance.VERDICT_TITLES[summary["verdict"]], anchor=False)
        step = with_form_labels(guidance.next_step(summary))
    st.markdown(guidance.headline(summary))
    if lines := list(findings(summary)):
        st.text(inert("\n".join(lines)))
    st.markdown(f"**Next:** {step}")
    if comparison := summary["comparison"]:
        with st.container(border=True):
            named = f"Against the baseline {saved.title(comparison['baseline'])}"
            inputs = with_form_labels(comparison["inputs"]).replace("`", "")
            st.text(inert("\n".join([named, comparison["reason"], inputs])))
            if comparison["baseline"] != found.sealed_against:
                other = " Clear Baseline to see the one that is." * bool(found.sealed_against)
                st.caption(f"This comparison was made here, and is not in the bundle.{other}")


def details(found: SavedRun) -> None:
    if summary := found.summary:
        _measured(summary)
    at = _pick_a_case(found)
    result = found.run.cases[at]
    names = ["Outputs", "Request", *(["Evidence"] if summary else [])]
    outputs, request, *evidence = st.tabs(names)
    with outputs:
        st.text(inert(f"Prompt: {one_line(result.case.prompt, 500)}"))
        if (expected := result.case.expected) is not None:
            st.text(inert(f"Expected: {one_line(scalar_text(expected), 500)}"))
        if summary:
            _decisions(summary["cases"][at])
            _change(result, summary)
            _diffs(result, summary["cases"][at])
        labels = variant_labels(result) if summary else {}
        for trial in result.trials[:_MOST_OUTPUTS]:
            _output(trial, labels.get(trial.output), mark_of(result, trial) if summary else None)
        if len(result.trials) > _MOST_OUTPUTS:
            st.caption(f"The first {_MOST_OUTPUTS} of {len(result.trials)}. The bundle has all.")
    with request:
        if result.request:
            st.text(inert(f"{result.request.path}\n{result.request.hash}".strip()))
            _code(result.request.body)
        else:
            st.caption("This run has no request on record.")
    if summary:
        with evidence[0]:
            _evidence(found, summary)


def _measured(summary: Summary) -> None:
    metrics, comparison = summary["metrics"], summary["comparison"]
    with st.container(horizontal=True, gap="medium"):
        for name in say.distinct_metrics(metrics):
            value = metrics[name]
            shown = say.metric_text(name, value) if name.startswith("score_") else percent(value)
            st.metric(name.replace("_", " ").capitalize(), shown, width="content")
        if (cost := metrics.get("cost_usd")) is not None:
            st.metric("Cost", dollars(cost), width="content")
    st.text(inert(f"{say.describe_setup(summary)} {say.describe_uncertainty(summary)}"))
    for warning in dict.fromkeys(
        summary["warnings"] + (comparison["warnings"] if comparison else [])
    ):
        alert(warning)


def _pick_a_case(found: SavedRun) -> int:
    """Let the user pick a case. Those that changed, are wrong or vary come first."""
    cases, summary = found.run.cases, found.summary
    if len(cases) == 1:
        return 0
    comparison = summary["comparison"] if summary else None
    changed = [c["id"] for c in comparison["cases"] if c["significant"]] if comparison else []
    worst = dict.fromkeys(
        changed + [case["id"] for case in (worst_first(summary) if summary else ())]
    )
    ranks = {case_id: rank for rank, case_id in enumerate(worst)}
    order = sorted(
        range(len(cases)),
        key=lambda at: (
            ranks.get(cases[at].case.id, len(ranks)),
            all(trial.output for trial in cases[at].trials),
        ),
    )
    cut = f": {_MOST_CASES} of {len(cases):,}" if len(cases) > _MOST_CASES else ""
    return st.selectbox(
        f"Case, worst first{cut}",
        order[:_MOST_CASES],
        format_func=lambda at: one_line(f"{cases[at].case.id} · {cases[at].case.prompt}"),
        key=f"case of {found.folder.name}",
    )


def _decisions(case: CaseSummary) -> None:
    if counts := [f"{one_line(d['text'])} ({d['count']})" for d in case["decisions"]]:
        st.text(f"Decisions in {count_of(case['replies'], 'reply')}: {', '.join(counts)}")


def _change(result: CaseResult, summary: Summary) -> None:
    changes = summary["comparison"]["cases"] if summary["comparison"] else []
    for change in changes:
        if change["id"] == result.case.id:
            before, now = (reply["text"] for reply in change["example"])
            st.iframe(diff_fragment(("Baseline", before), [("This run", now)]), height="content")


def _diffs(result: CaseResult, case: CaseSummary) -> None:
    """The most common reply, beside those that differ from it worst."""
    if not (forks := case["divergence"]["forks"][:_MOST_DIFFS] if case["divergence"] else []):
        return
    variants = {variant_label(rank): item for rank, item in enumerate(result.ranked)}

    def titled(label: str, more: str = "") -> tuple[str, str]:
        variant, count = variants[label]
        return f"{label}, {count} of {len(result.replies)}{more}", variant.output.shown

    worst = [titled(f["variant"], f": differs in {KIND_NAMES[f['kind']]}") for f in forks]
    if len(worst) < len(variants) - 1:
        st.caption(
            f"The worst {len(worst)} of the {len(variants) - 1} variants that differ from A."
        )
    st.iframe(diff_fragment(titled("A"), worst), height="content")
    for fork in forks:
        if reason := fork.get("reason"):
            st.text(one_line(f"{fork['variant']}: {reason}", 700))


def _output(trial: Trial, label: str | None, is_right: bool | None) -> None:
    with st.container(border=True):
        title = f"Repeat {trial.repeat + 1}: {f'variant {label}' if label else trial.status}"
        st.markdown(f"**{title}**{_MARKS[is_right]}")
        if (reply := trial.reply) is None:
            alert(trial.error or "No reply.")
            return
        _code((trial.output.shown if trial.output else reply.text) or f"({reply.empty_reason})")
        usage = reply.usage and f"{reply.usage.input_tokens} in, {reply.usage.output_tokens} out"
        facts: dict[str, Any] = {
            "fingerprint": reply.fingerprint,
            "finish reason": reply.finish_reason,
            "tokens": usage,
        }
        details = " · ".join(f"{name}: {value or 'unknown'}" for name, value in facts.items())
        st.text(inert(f"{trial.output.hash if trial.output else trial.response_hash}\n{details}"))


def _evidence(found: SavedRun, summary: Summary) -> None:
    buttons, said = st.container(horizontal=True), st.container()
    if buttons.button("Verify the bundle"):
        with said:
            _code(verification_text(verify([saved.OUTPUT_DIR / found.folder.name])))
    if not found.not_compared:
        st.iframe(run_report(found.run, summary, has_contents=False), height=800)
    try:
        pack = saved.pack_run(found)
    except DriftlabError as error:
        with said:
            alert(f"There is no download. {error}")
        return
    buttons.download_button(
        "Download the bundle",
        pack,
        f"{found.folder.name}.zip",
        "application/zip",
        on_click="ignore",
    )


def _code(text: str) -> None:
    st.code(inert(text[:_LONGEST_TEXT]), language=None, wrap_lines=True)
    if len(text) > _LONGEST_TEXT:
        st.caption(f"The first {_LONGEST_TEXT:,} of {len(text):,} characters. The bundle has all.")
