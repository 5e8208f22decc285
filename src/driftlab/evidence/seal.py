"""Seals an open bundle: judges its trace, and adds the results, the manifest and a signature."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from driftlab.analysis.summary import Summary, trial_counts
from driftlab.evidence import codec, layout
from driftlab.evidence.signing import SigningKey
from driftlab.evidence.trace import Judge
from driftlab.formats.storage import read_lines, write_json, write_lines, write_text
from driftlab.hashing import hash_file
from driftlab.records import Answer, Run


def seal(
    folder: Path,
    run: Run,
    summary: Summary,
    report: str,
    *,
    baseline_answers: Mapping[str, Answer],
    key: SigningKey | None,
) -> None:
    write_lines(folder / layout.TRACE, _judged_lines(folder, Judge(run, baseline_answers)))
    write_lines(
        folder / layout.ANSWERS,
        (codec.variant_to_json(r.case.id, v) for r in run.cases for v in r.variants.values()),
    )
    if baseline_answers:
        write_lines(
            folder / layout.BASELINE,
            (
                {"case_id": i, "answer": codec.answer_to_json(a)}
                for i, a in baseline_answers.items()
            ),
        )
    write_json(folder / layout.SUMMARY, summary)
    write_text(folder / layout.REPORT, report)

    optional = [name for name in (layout.WARMUP, layout.BASELINE) if (folder / name).exists()]
    manifest = {
        "format_version": layout.FORMAT_VERSION,
        "run_id": run.info.id,
        "sealed": layout.timestamp(),
        "signer": key.id if key else None,
        "trials": trial_counts(run),
        "inputs": run.info.inputs,
        "versions": run.info.versions,
        "files": {name: hash_file(folder / name) for name in sorted([*layout.REQUIRED, *optional])},
    }
    # The manifest lands last, so a bundle that has one has everything else.
    draft = folder / f"{layout.MANIFEST}.draft.partial"
    write_json(draft, manifest)
    if key:
        write_json(folder / layout.SIGNATURE, key.attest(run.info.id, hash_file(draft)))
    draft.replace(folder / layout.MANIFEST)
    (folder / layout.JOURNAL).unlink()


def _judged_lines(folder: Path, judge: Judge) -> Iterator[codec.Json]:
    for sequence, (_, line) in enumerate(read_lines(folder / layout.TRACE), 1):
        line["sequence"], line["compliance_metrics"] = sequence, judge.compliance_metrics(line)
        yield line
