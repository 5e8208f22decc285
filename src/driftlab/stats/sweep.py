"""Compares the jobs of a sweep with each other, and decides the sweep's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from driftlab.core.hashing import hash_json
from driftlab.core.names import DifferenceKind
from driftlab.core.records import Case, Parent, Run, Variant
from driftlab.scoring.kinds import KINDS, classify_difference
from driftlab.scoring.level import Context
from driftlab.scoring.levels import ANSWER, DECISION, LEVELS
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.between_runs import output_agreement
from driftlab.stats.counting.summary_types import CaseSummary, Summary, SwitchRow
from driftlab.stats.counting.upper_limits import gates_accuracy_drop
from driftlab.stats.counting.verdicts import worst_verdict
from driftlab.stats.input_differences import measured_settings
from driftlab.stats.variants import classes_at, severity_key, usual_answer
from driftlab.stats.wander import STEADY, JsonAnswers, json_answers, only_wander

_SUBSTANTIAL: tuple[DifferenceKind, ...] = ("answer", "figure", "decision")
_MOST_REFERENCES = 8  # of the earlier jobs that a job is set against


@dataclass(frozen=True)
class JobDigest:
    """What a sweep keeps in memory of a job's run: mainly its stable answer to each case."""

    context: Context
    steady: Mapping[tuple[str, str, str], Variant]  # by task, case id and prompt
    cases: Mapping[str, Case]  # by id
    parent: Parent | None
    model: str  # a key for all that is under `provider`
    setup: str  # and one for its cases and its other settings
    answers: Mapping[str, JsonAnswers]  # by id, where only the decision need be steady
    switch: SwitchRow | None = None

    @classmethod
    def of(cls, run: Run) -> "JobDigest":
        # A log may have no prompts, and its tasks may then use one id for different questions.
        task = str(run.info.labels.get("task_type"))
        steady: dict[tuple[str, str, str], Variant] = {
            (run.info.reader.kind, result.case.id, result.case.prompt or task): usual.variant
            for result in run.cases
            if (usual := usual_answer(result)) and usual.share >= STEADY and len(result.replies) > 1
        }
        info, cases = run.info, {result.case.id: result.case for result in run.cases}
        others = measured_settings(info) or dict(info.labels)
        model = [others.pop(name, None) for name in ("provider", "model")]
        setup = others, info.inputs.get("dataset_hash")
        context = replace(RULES_ONLY.context(run), levels=(), rulings=None)
        answers = {r.case.id: json_answers(r) for r in run.cases if classes_at(DECISION, r)}
        keys = hash_json(model), hash_json(setup)
        return cls(context, steady, cases, info.parent, *keys, answers)


Jobs = Sequence[tuple[Summary, JobDigest]]


class SweepRow(NamedTuple):
    name: str
    summary: Summary
    # A job can agree with itself under load and still differ from the same requests sent alone,
    # so this sets it against the first job that sent the same requests.
    agreement_with_first: float | None
    digest: JobDigest


class Contradiction(NamedTuple):
    """Two jobs that each give a stable answer to a case, but not the same answer."""

    case_id: str
    kind: DifferenceKind
    jobs: tuple[str, str]
    replies: tuple[Variant, Variant]


@dataclass(frozen=True)
class Sweep:
    verdict: str
    rows: list[SweepRow]
    stopped: Sequence[Mapping[str, Any]]  # name, labels, verdict and error
    missing: list[str]  # planned, but neither finished nor stopped
    contradictions: list[Contradiction]  # worst first
    undecided: list[Contradiction]  # where the steady answers may or may not be the same

    @property
    def switches(self) -> list[SwitchRow]:
        return [row.digest.switch for row in self.rows if row.digest.switch]

    @property
    def cost_usd(self) -> float | None:
        costs = [row.summary["metrics"].get("cost_usd") for row in self.rows]
        known = costs and None not in costs and not self.stopped
        return sum(filter(None, costs)) if known else None

    @property
    def unlike_first(self) -> list[str]:
        """The jobs that are steady, but unlike the first job that sent the same requests."""
        unlike = (row for row in self.rows if row.agreement_with_first not in (None, 1))
        return [row.name for row in unlike if not row.summary["varying_cases"]]

    @property
    def worst_cases(self) -> list[tuple[str, CaseSummary]]:
        """Each job's name with its worst case, if any varies. The worst of all comes first."""
        found = [
            (row.name, case)
            for row in self.rows
            for case in row.summary["cases"]
            if [case["id"]] == row.summary["varying_cases"][:1]
        ]
        return sorted(found, key=lambda pair: severity_key(pair[1]))


def judge_sweep(jobs: Jobs, names: Sequence[str], stopped: Sequence[Mapping[str, Any]]) -> Sweep:
    """Compare the finished jobs with each other, and decide the sweep's verdict."""
    rows = []
    firsts: dict[tuple[str | None, ...], Summary] = {}
    for name, (summary, own) in zip(names, jobs, strict=True):
        requests = tuple(case["request_hash"] for case in summary["cases"])
        first = firsts.setdefault(requests, summary) if all(requests) else summary
        agreement = None if first is summary else _agreement(first, summary)
        rows.append(SweepRow(name, summary, agreement, own))
    digests = [found for _, found in jobs]
    differences, missing = _contradictions(names, digests), _missing(digests, stopped)
    contradictions = [each for each in differences if each.kind != "undecided"]
    undecided = [each for each in differences if each.kind == "undecided"]

    verdicts = [row.summary["verdict"] for row in rows] + [job["verdict"] for job in stopped]
    verdicts += ["drift"] if any(row.agreement_with_first not in (None, 1) for row in rows) else []
    if differences and _must_agree(jobs):
        verdicts.append(contradiction_verdict(differences))
    verdict = worst_verdict([*verdicts, "incomplete"] if missing else verdicts)
    if contradictions and worst_verdict([verdict, "no_change_detected"]) == "no_change_detected":
        verdict = "drift"  # each job's own all-clear must not head the page
    return Sweep(verdict, rows, stopped, missing, contradictions, undecided)


def gated_contradictions(jobs: Jobs, names: Sequence[str]) -> list[Contradiction]:
    """Return the contradictions that keep a gated sweep from passing."""
    return _contradictions(names, [digest for _, digest in jobs]) if _must_agree(jobs) else []


def contradiction_verdict(found: Sequence[Contradiction]) -> str:
    """Return the verdict that these contradictions give a gated sweep."""
    return "inconclusive" if all(each.kind == "undecided" for each in found) else "changed"


def _must_agree(jobs: Jobs) -> bool:
    """The jobs of a gated sweep must agree, unless its gate judges a model switch by accuracy."""
    gates = [summary["gate"] for summary, _ in jobs if summary["gate"]]
    return bool(gates) and not any(gates_accuracy_drop(gate["checks"]) for gate in gates)


def _agreement(first: Summary, second: Summary) -> float | None:
    def counts(case: CaseSummary) -> dict[Any, int]:
        return {variant["response_hash"]: variant["count"] for variant in case["variants"]}

    rates = [
        output_agreement(counts(a), counts(b), a["replies"] * b["replies"])
        for a, b in zip(first["cases"], second["cases"], strict=True)
        if not (a["unmeasurable"] or b["unmeasurable"])
    ]
    return fmean(rates) if rates else None


def _contradictions(names: Sequence[str], jobs: Sequence[JobDigest]) -> list[Contradiction]:
    """Set each job against the first. With JSON, the first may overlap two that do not agree."""
    references: dict[tuple[str, str, str], list[tuple[str, Variant, JobDigest]]] = {}
    found: dict[tuple[str, str, str], Contradiction] = {}
    for name, job in zip(names, jobs, strict=True):
        for key, variant in job.steady.items():
            earlier, case_id = references.setdefault(key, []), key[1]
            context = replace(job.context, levels=LEVELS, case=job.cases[case_id])
            for other_name, other, other_job in earlier:
                if other.output == variant.output or other.declared != variant.declared:
                    continue
                kind = _substantial(other, variant, context)
                answers = (each.answers.get(case_id, ()) for each in (other_job, job))
                if not kind or (kind in ("answer", "figure") and only_wander(*answers)):
                    continue
                if key not in found or KINDS.index(kind) > KINDS.index(found[key].kind):
                    found[key] = Contradiction(case_id, kind, (other_name, name), (other, variant))
            if not earlier or (job.answers.get(case_id) and len(earlier) < _MOST_REFERENCES):
                earlier.append((name, variant, job))
    return sorted(found.values(), key=lambda each: -KINDS.index(each.kind))


def _substantial(a: Variant, b: Variant, context: Context) -> DifferenceKind | None:
    """A proven difference, or an undecided one that no decision settles.

    Two models word things their own way. A reply of one word has no wording, though.
    """
    kind = classify_difference(a, b, context).kind
    if kind in _SUBSTANTIAL:
        return kind
    level = DECISION if DECISION.applies([a, b], context) else ANSWER
    if level.verdict(a, b, context).value is not None:
        return None
    return "answer" if all(len(variant.text.split()) == 1 for variant in (a, b)) else "undecided"


def _missing(jobs: Sequence[JobDigest], stopped: Sequence[Mapping[str, Any]]) -> list[str]:
    if stopped:
        return []  # only the sweep's own command knows of those, and it has heard from every job
    parents = [job.parent for job in jobs if job.parent]
    seen = {(parent.id, parent.job) for parent in parents}
    return [
        name
        for parent in {parent.id: parent for parent in parents}.values()
        for number, name in enumerate(parent.jobs)
        if (parent.id, number) not in seen
    ]
