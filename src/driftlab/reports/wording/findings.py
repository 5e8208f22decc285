"""The findings that follow a run's headline. A mean would hide each of them.

They quote the user's case ids, paths and names, so they must not be shown as Markdown.
"""

from collections.abc import Iterator, Mapping, Sequence

from driftlab.core.dotted_names import outermost
from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.reports.wording.fields import allow_order, score_text, varying_fields
from driftlab.reports.wording.review import review_sentence
from driftlab.reports.wording.sensitivity import sensitivity_findings
from driftlab.stats.counting.summary_types import AppStep, FieldSummary, Summary
from driftlab.stats.variants import is_always_wrong


def findings(summary: Summary) -> Iterator[str]:
    """Yield the labels, perturbations, flipped cases, drifting step, worst fields and score."""
    if error := summary.get("error"):
        yield error
    if review := summary.get("review"):
        yield review_sentence(review)
    yield from sensitivity_findings(summary)
    yield from flips_sentence(decision_flips(summary))
    if "all_wrong" not in summary["alerts"] and (
        ids := [case["id"] for case in summary["cases"] if is_always_wrong(case)]
    ):
        yield f"No reply was right in {count_of(len(ids), 'case')}: {some_of(ids, 10)}."
    yield from _source_sentence(summary.get("steps", ()))
    if varying := [row for row in varying_fields(summary) if _differing(row) > 1e-9]:
        varying.sort(key=lambda row: -_differing(row))
        named = [f"{clipped(row['path'], 80)} ({percent(row['agreement'])})" for row in varying]
        yield f"The fields that differ most often, with their agreement: {some_of(named, 3)}."
    if shuffled := outermost(
        [row["path"] for row in summary.get("fields", ()) if row["reordered"]]
    ):
        only = {row["path"] for row in summary["fields"] if row["differences"] == ["order"]}
        how = "only change places" if only.issuperset(shuffled) else "sometimes only change places"
        yield f"The items of {some_of(shuffled)} {how}. {allow_order(shuffled)}"
    if scores := summary.get("scores"):
        yield from _score_sentence(summary["metrics"])
        if ids := scores["straddling_cases"]:
            cuts = " or ".join(f"{threshold:.15g}" for threshold in scores["thresholds"])
            cases = f"{count_of(len(ids), 'case')}: {some_of(ids, 10)}"
            yield f"Scores fall on both sides of {cuts} in {cases}."


def decision_flips(summary: Summary) -> list[str]:
    """Return the cases whose decision flipped. A bundle of an earlier format does not list them."""
    rates = {case["id"]: case["metrics"].get("decision_agreement") for case in summary["cases"]}
    differing = (case["id"] for case in summary["cases"] if len(case["decisions"]) > 1)
    return [id_ for id_ in summary.get("flipped_cases", differing) if rates[id_] is not None]


def flips_sentence(case_ids: Sequence[str], where: str = "") -> list[str]:
    cases = f"{count_of(len(case_ids), 'case')}{where}: {some_of(case_ids, 10)}"
    return [f"The decision flipped in {cases}."] if case_ids else []


def _differing(row: FieldSummary) -> float:
    """Return how many cases' worth of pairs are shown to differ in this field."""
    return (1 - (row["agreement"] or 0) - row["undecided"]) * row["cases"]


def _score_sentence(metrics: Mapping[str, float | None]) -> Iterator[str]:
    mean, within, between = (metrics[f"score_{name}"] for name in ("mean", "sd", "sd_between"))
    if mean is not None:
        spread = f" Its standard deviation is {score_text(within)} within a case" * (
            within is not None
        )
        beside = f", and {score_text(between)} between cases" * (between is not None)
        yield f"The mean score is {score_text(mean)}.{spread}{beside}{'.' * bool(spread)}"


def _source_sentence(steps: Sequence[AppStep]) -> Iterator[str]:
    """Name the steps in which pairs of trials first differ, and those that only pass that on."""
    sources = sorted(
        (s for s in steps if s["first_to_differ"]), key=lambda s: -s["first_to_differ"]
    )
    if not sources:
        return
    shares = [
        f"{step_name(s)} differs first in {percent(s['first_to_differ'])}" for s in sources[:3]
    ]
    steady = [
        s["path"] for s in steps if s["agreement_given_input"] == 1 and not s["first_to_differ"]
    ]
    names = [
        clipped(s["name"], 80)
        for s in steps
        if s["path"] in steady and s["path"][:-1] not in steady
    ]
    sentence = ", ".join([f"The step {shares[0]} of differing pairs", *shares[1:]])
    if names:
        verb, whose = ("is", "its") if len(names) == 1 else ("are", "their")
        listed = (
            some_of(names)
            if len(names) > 5
            else " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
        )
        sentence += f"; {listed} {verb} steady given {whose} input"
    yield f"{sentence}."
    if sources[0]["agreement_given_input"] in (1, None):
        first = step_name(sources[0])
        yield f"The cause may lie before {first}, in untraced code, since its input differs too."


def step_name(step: AppStep) -> str:
    """Return the step's name, with the outermost step that holds it if that is not in the name."""
    name, outer = clipped(step["name"], 80), step["path"][1:-1][:1]
    return f"{name} (in {clipped(outer[0], 80)})" if outer and "/" not in step["name"] else name
