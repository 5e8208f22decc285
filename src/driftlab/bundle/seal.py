"""Seals an open bundle: adds what was made of its trials, the manifest and a signature."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.signing import SigningKey
from driftlab.bundle.storage import read_lines, write_json, write_lines, write_text
from driftlab.bundle.stored import (
    AnswerLine,
    BaselineLine,
    Json,
    JudgementLine,
    Manifest,
    dump,
    variant_fields,
)
from driftlab.core.hashing import hash_file
from driftlab.core.records import Run, Variant
from driftlab.scoring.levels import OUTPUT
from driftlab.stats.counting.compliance_metrics import ReferenceDifference, compliance_metrics
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.reference_differences import ReferenceComparer


def seal(
    folder: Path,
    run: Run,
    summary: Summary,
    report: str,
    *,
    baseline_answers: Mapping[str, Variant],
    key: SigningKey | None,
) -> None:
    comparer = ReferenceComparer(run, baseline_answers)
    shared: dict[ReferenceDifference, ReferenceDifference] = {}
    differences = {
        r.case.id: [
            shared.setdefault(found := comparer.of(r, variant), found)
            for variant in (*(variant for variant, _ in r.ranked), None)
        ]
        for r in run.cases_and_forms
    }
    write_lines(folder / layout.TRACE, _judged_lines(folder, compliance_metrics(run, differences)))
    write_lines(folder / layout.ANSWERS, map(dump, _answer_lines(run)))
    write_lines(folder / layout.JUDGEMENTS, map(dump, _judgement_lines(run, differences)))
    if baseline_answers:
        lines = (BaselineLine(id_, variant.answer) for id_, variant in baseline_answers.items())
        write_lines(folder / layout.BASELINE, map(dump, lines))
    if run.human_labels:
        write_lines(folder / layout.LABELS, map(dump, run.human_labels))
    write_json(folder / layout.SUMMARY, summary)
    write_text(folder / layout.REPORT, report)

    optional = [name for name in layout.OPTIONAL if (folder / name).exists()]
    optional += {
        layout.stored_file_name(f.hash) for r in run.cases_and_forms for f in r.case.files.values()
    }
    names = sorted([*layout.REQUIRED[layout.FORMAT_VERSION], *optional])
    manifest = Manifest(
        format_version=layout.FORMAT_VERSION,
        run_id=run.info.id,
        sealed=layout.timestamp(),
        signer=key.id if key else None,
        trials=summary["trials"],
        inputs=dict(run.info.inputs),
        versions=dict(run.info.versions),
        files={name: hash_file(folder / name) for name in names},
    )
    # The manifest lands last, so a bundle that has one has everything else.
    draft = folder / f"{layout.MANIFEST}.draft.partial"
    write_json(draft, manifest)
    if key:
        write_json(folder / layout.SIGNATURE, key.attest(run.info.id, hash_file(draft)))
    draft.replace(folder / layout.MANIFEST)
    (folder / layout.JOURNAL).unlink()


def _judged_lines(folder: Path, due: Callable[[str, int], Mapping[str, Any]]) -> Iterator[Json]:
    for sequence, (_, line) in enumerate(read_lines(folder / layout.TRACE), 1):
        line["sequence"] = sequence
        line["compliance_metrics"] = due(line["case_id"], line["repeat"])
        yield line


def _answer_lines(run: Run) -> Iterator[AnswerLine]:
    for result in run.cases_and_forms:
        for v, _ in result.ranked:
            yield AnswerLine(result.case.id, v.output.hash, *variant_fields(v))


def _judgement_lines(
    run: Run, differences: Mapping[str, list[ReferenceDifference]]
) -> Iterator[JudgementLine]:
    for result in run.cases_and_forms:
        rules = {name: found for name, found in result.judgements.items() if name != OUTPUT.name}
        case_id, fields = result.case.id, dict(result.fields)
        yield JudgementLine(
            case_id, rules, differences[case_id], result.rulings, fields, result.against_original
        )
