"""Checks a bundle offline. It opens only plain files of known names, and runs none of them.

files      every file is listed in the manifest, present and unchanged
hashes     request, prompt and response hashes are those of the recorded texts
replies    each line's reply and its fields are what the raw response says
counts     every planned trial is there, once, in the sealed order
metrics    the summary and each line's judgement follow from the trials
signature  the manifest is the one that was signed, by the given key
"""

import base64
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from driftlab.analysis.summary import Summary, summarize, trial_counts
from driftlab.errors import BundleError, ProviderError
from driftlab.evidence import codec, layout, reader, signing
from driftlab.evidence.trace import Judge, reply_from_raw, trace_line
from driftlab.formats.storage import damage_at, read_json, read_lines, require_file
from driftlab.hashing import hash_file, tag_non_finite
from driftlab.records import Run, Trial

CHECKS = ("files", "hashes", "replies", "counts", "metrics", "signature")

_MOST_PROBLEMS = 20  # listed for one check
_OPTIONAL_FILES = (layout.WARMUP, layout.BASELINE)


@dataclass
class Check:
    status: Literal["ok", "failed", "not_checked"] = "not_checked"
    note: str = ""
    problems: list[str] = field(default_factory=list)


@dataclass
class Verification:
    bundle: Path
    checks: dict[str, Check]
    sealed: bool = True
    # Both are set only if they could be read; trust them only if `ok`.
    run: Run | None = None
    summary: Summary | None = None

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(p for check in self.checks.values() for p in check.problems))

    @property
    def ok(self) -> bool:
        return self.sealed and not self.problems

    def to_json(self) -> dict[str, Any]:
        checks = {name: vars(check) for name, check in self.checks.items()}
        return {"bundle": str(self.bundle), "ok": self.ok, "sealed": self.sealed, "checks": checks}


def verify_bundle(
    folder: Path, key: signing.PublicKey | None = None, *, resuming: bool = False
) -> Verification:
    """`resuming` accepts the journal that a crash at the very end of sealing leaves behind."""
    result = Verification(folder, {name: Check() for name in CHECKS})
    result.sealed = (folder / layout.MANIFEST).exists() or not layout.is_open(folder)
    _Verifier(result, key, resuming).check_all()
    return result


class _Verifier:
    def __init__(self, result: Verification, key: signing.PublicKey | None, resuming: bool) -> None:
        self.result, self.folder, self.key, self.resuming = result, result.bundle, key, resuming
        self.manifest: dict[str, Any] = {}

    def check_all(self) -> None:
        if self.result.sealed:
            with self.checking("files", layout.MANIFEST):
                self.manifest = read_json(self.folder / layout.MANIFEST)
                self.check_files()
        if self.result.sealed or self.key:
            with self.checking("signature", layout.SIGNATURE):
                self.check_signature()
        with self.checking("hashes", layout.TRACE):
            self.check_requests()
            self.result.run = self.check_lines(reader.read_plan(self.folder))
        if not (run := self.result.run):
            return
        with self.checking("replies", layout.TRACE):
            if run.info.imported:
                self.skip("replies", "an imported log has no raw responses")
        with self.checking("counts", layout.TRACE):
            self.check_counts(run)
        if self.result.sealed:
            with self.checking("metrics", layout.SUMMARY):
                self.result.run = reader.with_answers(self.folder, run)
                self.check_metrics(self.result.run)

    @contextmanager
    def checking(self, name: str, file: str) -> Iterator[None]:
        check = self.result.checks[name]
        check.status = "failed" if check.problems else "ok"
        try:
            with damage_at(file):
                yield
        except reader.NewerFormatError as error:
            if not self.result.problems:  # else the version itself was edited
                raise
            self.fail(name, str(error))
        except (BundleError, ProviderError, OSError, RecursionError) as error:
            self.fail(name, str(error))

    def fail(self, name: str, problem: str) -> None:
        check = self.result.checks[name]
        check.status = "failed"
        if len(check.problems) < _MOST_PROBLEMS:
            check.problems.append(problem)
        else:
            check.note = f"only the first {_MOST_PROBLEMS} problems are listed"

    def skip(self, name: str, note: str) -> None:
        if not (check := self.result.checks[name]).problems:
            check.status, check.note = "not_checked", note

    def check_files(self) -> None:
        listed = self.manifest["files"]
        if self.manifest["format_version"] != layout.FORMAT_VERSION:
            reader.read_info(self.folder)  # raises if the bundle really is of a later format
            self.fail("files", f"{layout.MANIFEST} gives a wrong format version")
        for name in sorted({*listed, *layout.REQUIRED}):
            if name not in layout.REQUIRED + _OPTIONAL_FILES:
                self.fail("files", f"{layout.MANIFEST} lists {name!r}, which is no bundle file")
            elif name not in listed:
                self.fail("files", f"{layout.MANIFEST} does not list {name}")
            else:
                with self.checking("files", name):
                    if hash_file(require_file(self.folder / name)) != listed[name]:
                        self.fail("files", f"{name} differs from its hash in {layout.MANIFEST}")
        allowed = {*listed, layout.MANIFEST}
        allowed |= {layout.SIGNATURE} if self.manifest["signer"] else set()
        allowed |= {layout.JOURNAL} if self.resuming else set()
        for name in sorted({path.name for path in self.folder.iterdir()} - allowed):
            hint = "; run `driftlab resume`" if name == layout.JOURNAL else ""
            self.fail(
                "files", f"{name} is an extra file that {layout.MANIFEST} does not list{hint}"
            )

    def check_signature(self) -> None:
        if not (signer := self.manifest.get("signer")):
            if self.key:
                self.fail("signature", "the bundle is not signed, but a key was given")
            self.skip("signature", "unsigned, so the signer was not checked")
            return
        envelope = read_json(self.folder / layout.SIGNATURE)
        expected = signing.statement(
            self.manifest["run_id"], hash_file(self.folder / layout.MANIFEST)
        )
        signed = json.loads(base64.b64decode(envelope["payload"], validate=True))
        if envelope["payloadType"] != signing.PAYLOAD_TYPE or signed != expected:
            self.fail(
                "signature", f"{layout.MANIFEST} is not the one that {layout.SIGNATURE} signs"
            )
        if self.key is None:
            self.skip(
                "signature", f"signed as {signer}, but the signer was not checked: give --key"
            )
        elif signer != self.key.id:
            self.fail("signature", f"signed by another key, {signer}, not by {self.key.id}")
        else:
            self.key.check(envelope)
            self.result.checks["signature"].note = f"signed by {signer}"

    def check_requests(self) -> None:
        for where, line in read_lines(self.folder / layout.REQUESTS):
            with damage_at(where):
                if codec.request_from_json(line).hash != line["request_hash"]:
                    self.fail("hashes", f"{where}: request_hash is not the hash of the request")

    def check_lines(self, plan: reader.Plan) -> Run:
        trials, seen = [], set()
        repeats = math.inf if plan.info.imported else plan.info.labels["repeats"]
        for number, (where, line, trial) in enumerate(reader.read_trials(self.folder, plan), 1):
            with damage_at(where):
                self.check_line(where, line, trial, plan)
                if self.result.sealed and line["sequence"] != number:
                    self.fail("counts", f"{where} was sealed as line {line['sequence']}")
            call = (trial.case_id, trial.repeat)
            if call in seen or not 0 <= trial.repeat < repeats:
                self.fail(
                    "counts", f"{where}: repeat {call[1]} of {call[0]} is doubled or unplanned"
                )
            seen.add(call)
            trials.append(trial)
        return plan.with_trials(trials)

    def check_line(self, where: str, line: codec.Json, trial: Trial, plan: reader.Plan) -> None:
        """Write the line again from its raw response and the plan, and compare."""
        case, request = plan.cases[trial.case_id], plan.requests.get(trial.case_id)
        request_hash = request.hash if request else None
        expected = trace_line(plan.info, case, request_hash, trial, line["raw_response"])
        expected |= {name: line[name] for name in ("sequence", "compliance_metrics")}
        if expected != line:
            for name in _differing(expected, line):
                self.fail("hashes", f"{where}: {name} does not follow from the recorded content")
        if plan.info.imported:
            return
        try:
            reply = reply_from_raw(line, plan.info.reply_format)
        except (ProviderError, TypeError, AttributeError):
            reply = None
        if trial.reply is None and line["attempts"][-1]["http_status"] != 200:
            return  # the body of an error is no reply, whatever it reads as
        if reply != trial.reply:
            raw = trace_line(plan.info, case, request_hash, replace(trial, reply=reply), None)
            kept = trace_line(plan.info, case, request_hash, trial, None)
            if names := [name for name in _differing(raw, kept) if name != "response_hash"]:
                self.fail("replies", f"{where}: {', '.join(names)} not as raw_response has it")

    def check_counts(self, run: Run) -> None:
        if not self.result.sealed:
            self.skip("counts", f"{len(run.trials)} of {run.info.planned} trials so far")
            return
        counts = trial_counts(run)
        if not run.info.imported:
            repeats, found = run.info.labels["repeats"], Counter(t.case_id for t in run.trials)
            for result in run.cases:
                if (n := found[result.case.id]) != repeats:
                    self.fail(
                        "counts",
                        f"{layout.TRACE} has {n} of the {repeats} trials of {result.case.id}",
                    )
        if len(run.trials) != run.info.planned:
            self.fail(
                "counts", f"{layout.TRACE} has {len(run.trials)} trials, not {run.info.planned}"
            )
        if self.manifest and self.manifest["trials"] != counts:
            self.fail("counts", f"{layout.MANIFEST} counts {self.manifest['trials']}, not {counts}")
        repeated = {"run_id": run.info.id, "inputs": run.info.inputs, "versions": run.info.versions}
        for name in _differing(repeated, self.manifest) if self.manifest else ():
            if name in repeated:
                self.fail("files", f"{layout.MANIFEST}: {name} differs from {layout.RUN}")
        if counts["failed"]:
            self.result.checks["counts"].note = f"{counts['failed']} failed: the run is incomplete"

    def check_metrics(self, run: Run) -> None:
        stored = read_json(self.folder / layout.SUMMARY)
        # Views get the recomputed summary, so that no edited sentence or ranking reaches them.
        fresh = self.result.summary = summarize(run, stored["comparison"]) | {
            "hint": stored["hint"]
        }
        if stored["comparison"]:
            self.result.checks[
                "metrics"
            ].note = "except the comparison; `driftlab compare` redoes it"
        for path, was, now in _mismatches(_recomputable(stored), _recomputable(fresh)):
            self.fail("metrics", f"{layout.SUMMARY}: {path} is {was}, but the trials give {now}")
        judge = Judge(run, reader.read_baseline_answers(self.folder))
        for where, line in read_lines(self.folder / layout.TRACE):
            with damage_at(where):
                if line["compliance_metrics"] != judge.compliance_metrics(line):
                    self.fail(
                        "metrics", f"{where}: compliance_metrics do not follow from the answers"
                    )


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[str]:
    return [key for key in {**a, **b} if key not in a or key not in b or a[key] != b[key]]


def _recomputable(summary: Summary) -> Summary:
    """The numbers and verdicts of a summary. Its sentences may be reworded by a later release."""
    gate = summary["gate"]
    checks = [c | {"reason": None} for c in gate["checks"]] if gate else None
    return {
        **{key: summary[key] for key in ("run_id", "verdict", "imported", "trials", "metrics")},
        **{key: tag_non_finite(summary[key]) for key in ("labels", "not_sent")},
        **{key: sorted(summary[key]) for key in ("varying_cases", "replayed_cases")},
        "gate": gate and {"verdict": gate["verdict"], "checks": checks},
        "cases": [
            {key: case[key] for key in ("id", "metrics", "request_hash", "variants")}
            for case in summary["cases"]
        ],
    }


def _mismatches(stored: Any, fresh: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    if stored == fresh:
        return
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key in {**stored, **fresh}:
            ours, theirs = stored.get(key, "absent"), fresh.get(key, "absent")
            yield from _mismatches(ours, theirs, f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for index, pair in enumerate(zip(stored, fresh, strict=True)):
            yield from _mismatches(pair[0], pair[1], f"{path}[{index}]")
    elif not (
        isinstance(stored, float | int)
        and isinstance(fresh, float)
        and math.isclose(stored, fresh, rel_tol=1e-9, abs_tol=1e-9)
    ):
        yield path, repr(stored)[:80], repr(fresh)[:80]
