"""Shows a sealed run on the page. Users' text goes only to widgets that do not read Markdown."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import streamlit as st

from driftlab.analysis.comparison import compare_runs
from driftlab.analysis.shapes import Summary
from driftlab.analysis.variants import variant_label, variant_labels
from driftlab.errors import DriftlabError
from driftlab.evidence.verify import verify_bundle
from driftlab.phrases import percent
from driftlab.records import CaseResult, Run, Trial
from driftlab.views import guidance
from driftlab.views import sentences as say
from driftlab.views.inert import inert
from driftlab.views.report import comparison_report, diff_fragment, run_report
from driftlab.views.verification import verification_text
from driftlab.workflows.baseline import read_alike
from driftlab.workflows.stored_runs import scored_today, to_read_again

_MOST_OUTPUTS = 50
_MOST_DIFFS = 3


def alert(sentence: str, *, error: bool = False) -> None:
    # As code, since Markdown would otherwise turn an address in a server's message into a link.
    fence = "`" * (max(map(len, re.findall("`+", sentence)), default=0) + 1)
    shown = " ".join(inert(sentence).split())
    plain = re.fullmatch(r"[A-Za-z0-9 ,.;'%()]*", shown) and "www." not in shown
    (st.error if error else st.warning)(shown if plain else f"{fence} {shown} {fence}")


def show_run(bundle: Path, baseline: Path | None) -> None:
    run, summary = scored_today(bundle)
    metrics, result = summary["metrics"], run.cases[0]
    st.subheader(guidance.VERDICT_TITLES[summary["verdict"]])
    st.markdown(
        f"{guidance.headline(summary)} {say.certainty(summary)} {guidance.next_step(summary)}"
    )
    names = [*say.main_metrics(metrics), "similarity"]
    for column, name in zip(st.columns(len(names)), names, strict=True):
        column.metric(name, percent(metrics[name]))
    for warning in summary["warnings"]:
        alert(warning)
    if baseline and baseline.resolve() != bundle.resolve():
        _comparison(baseline, run)

    outputs, request, evidence = st.tabs(["Outputs", "Request", "Evidence"])
    with outputs:
        _diffs(result, summary)
        labels = variant_labels(result)
        for trial in result.trials[:_MOST_OUTPUTS]:
            _output(trial, labels.get(trial.output))
        if len(result.trials) > _MOST_OUTPUTS:
            st.caption(f"The first {_MOST_OUTPUTS} of {len(result.trials)}. The bundle has all.")
    with request:
        if result.request:
            st.text(inert(f"{result.request.path}\n{result.request.hash}".strip()))
            _code(result.request.body)
    with evidence:
        _evidence(bundle, run, summary)


def _comparison(baseline: Path, run: Run) -> None:
    try:
        result = compare_runs(read_alike([to_read_again(baseline)[0], run], just_read=run))
    except DriftlabError as error:
        alert(str(error), error=True)
        return
    comparison = result["comparisons"][0]
    with st.container(border=True):
        st.markdown(f"**Against the baseline: {guidance.VERDICT_TITLES[result['verdict']]}**")
        checks = [f"{say.CHECK_NAMES[k]}: {say.yes_no(v)}" for k, v in comparison["checks"].items()]
        st.text(inert("\n".join([comparison["reason"], comparison["inputs"], *checks])))
        with st.expander("The whole comparison"):
            st.iframe(comparison_report(result), height=700)


def _diffs(result: CaseResult, summary: Summary) -> None:
    """The most common reply, beside those that differ from it worst."""
    if not (divergence := summary["cases"][0]["divergence"]):
        return
    titled = {
        variant_label(rank): (
            f"{variant_label(rank)}, {count} of {len(result.replies)}",
            variant.output.shown,
        )
        for rank, (variant, count) in enumerate(result.ranked)
    }
    if worst := [titled[fork["variant"]] for fork in divergence["forks"][:_MOST_DIFFS]]:
        st.iframe(diff_fragment(titled["A"], worst), height="content")


def _output(trial: Trial, label: str | None) -> None:
    with st.container(border=True):
        st.markdown(f"**Repeat {trial.repeat}: {f'variant {label}' if label else trial.status}**")
        if (reply := trial.reply) is None:
            alert(trial.error or "No reply.", error=True)
            return
        _code((trial.output.shown if trial.output else reply.text) or f"({reply.empty_reason})")
        usage = reply.usage and f"{reply.usage.input_tokens} in, {reply.usage.output_tokens} out"
        facts: dict[str, Any] = {
            "fingerprint": reply.fingerprint,
            "finish reason": reply.finish_reason,
            "tokens": usage,
        }
        details = " · ".join(f"{name}: {value or 'unknown'}" for name, value in facts.items())
        st.text(inert(f"{trial.response_hash}\n{details}"))


def _evidence(bundle: Path, run: Run, summary: Summary) -> None:
    with st.container(horizontal=True):
        checking = st.button("Verify the bundle")
        st.download_button(
            "Download the bundle",
            _zipped(bundle),
            f"{bundle.name}.zip",
            "application/zip",
            on_click="ignore",
        )
    if checking:
        _code(verification_text({"bundles": [verify_bundle(bundle).to_json()]}))
    st.iframe(run_report(run, summary), height=800)


def _code(text: str) -> None:
    st.code(inert(text), language=None, wrap_lines=True)


def _zipped(bundle: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(bundle.iterdir()):
            archive.write(file, f"{bundle.name}/{file.name}")
    return buffer.getvalue()
