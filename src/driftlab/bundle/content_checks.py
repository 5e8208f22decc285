"""The `hashes`, `replies` and `counts` checks for bundle formats 2 and 3."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.reader import Plan, read_plan, read_trials, with_records
from driftlab.bundle.reading_rules import has_current_reply_rules, lacks_mcp_calls
from driftlab.bundle.step_checks import check_steps
from driftlab.bundle.storage import read_lines, reporting_damage, require_file
from driftlab.bundle.stored import Json, load
from driftlab.bundle.trace import TraceLine, steps_from_raw_line, with_steps
from driftlab.core.errors import ProviderError
from driftlab.core.hashing import hash_file
from driftlab.core.records import Exchange, Run, RunInfo, Trial, WireRequest, dataset_hash
from driftlab.files.case_files import files_hash
from driftlab.protocols.reply_parts import AFTER_COMMENTARY, COMMENTARY
from driftlab.protocols.request_labels import contains_case, sent_labels
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.stats.counting.tallies import trial_counts


class ContentChecks:
    def __init__(self, folder: Path, checklist: Checklist, *, sealed: bool) -> None:
        self._folder, self._checklist, self._sealed = folder, checklist, sealed
        # Whether the bundle's responses were parsed by the same rule versions as this release's.
        self._same_rules = False
        # (case id, repeat, `compliance_metrics`) of each line, so the trace is read only once.
        self.recorded_metrics: list[tuple[str, int, Any]] = []

    def check_all(self, manifest: Mapping[str, Any]) -> Run | None:
        """Run the checks. Return the run, without parsed answers, or None if it cannot load."""
        checklist, run = self._checklist, None
        with checklist.checking("hashes", layout.TRACE):
            self._check_requests()
            plan = read_plan(self._folder)
            self._same_rules = has_current_reply_rules(plan.info)
            self._check_plan(plan)
            run = self._check_lines(plan)
        if run is None:
            return None
        with checklist.checking("replies", layout.TRACE):
            if not run.info.subject.on_the_wire:
                checklist.skip("replies", "an imported log has no raw responses")
            elif not self._same_rules and ReturnedFormat.parse(run.info.reply_format):
                checklist.note("replies", "plain text only; another release read the rest")
            elif not self._same_rules:
                checklist.note("replies", "text and actions only; another release read the rest")
        with checklist.checking("counts", layout.TRACE):
            self._check_counts(run, manifest)
        return run

    def _check_requests(self) -> None:
        for where, line in read_lines(self._folder / layout.REQUESTS):
            with reporting_damage(where):
                if load(WireRequest, line).hash != line["request_hash"]:
                    self._checklist.fail(
                        "hashes", f"{where}: request_hash is not the hash of the request"
                    )

    def _check_plan(self, plan: Plan) -> None:
        """Check that the run's labels and cases match the recorded requests and hashes."""
        fail, info = self._checklist.fail, plan.info
        if info.inputs["dataset_hash"] != dataset_hash(plan.cases.values()):
            fail("hashes", f"{layout.CASES}: a prompt or `expected` does not fit dataset_hash")
        for where, line in read_lines(self._folder / layout.CASES):
            case = plan.cases[line["id"]]
            if line.get("in_request") and not contains_case(plan.requests[case.id], case):
                fail("hashes", f"{where}: its prompt, messages or snippets are not in its request")
        self._check_files(plan)
        if info.subject.on_the_wire and self._same_rules:
            for name, value in sent_labels(plan.requests.values()).items():
                if (label := info.labels[name]) != value:
                    fail(
                        "hashes", f"{layout.RUN}: {name} is {label}, but the requests give {value}"
                    )

    def _check_files(self, plan: Plan) -> None:
        fail, cases = self._checklist.fail, plan.cases.values()
        if files_hash(cases).items() - plan.info.inputs.items():
            fail("hashes", f"{layout.CASES}: the cases' files do not fit files_hash")
        for digest in {file.hash for case in cases for file in case.files.values()}:
            name = layout.stored_file_name(digest)
            if (
                not layout.is_stored_file(name)
                or hash_file(require_file(self._folder / name)) != digest
            ):
                fail("hashes", f"{name} is not the file that its case names")

    def _check_lines(self, plan: Plan) -> Run:
        fail, trials, seen = self._checklist.fail, [], set()
        distinct: dict[str, Any] = {}
        repeats = plan.info.labels["repeats"] if plan.info.subject.called else math.inf
        for number, (where, line, trial) in enumerate(read_trials(self._folder, plan), 1):
            with reporting_damage(where):
                self._check_line(where, line, trial, plan)
                if self._sealed and line["sequence"] != number:
                    fail("counts", f"{where} was sealed as line {line['sequence']}")
            call = (trial.case_id, trial.repeat)
            if call in seen or not 0 <= trial.repeat < repeats:
                fail("counts", f"{where}: repeat {call[1]} of {call[0]} is doubled or unplanned")
            seen.add(call)
            trials.append(trial)
            metrics = line["compliance_metrics"]
            self.recorded_metrics.append((*call, distinct.setdefault(str(metrics), metrics)))
        return with_records(self._folder, plan.with_trials(trials))

    def _check_line(self, where: str, line: Json, trial: Trial, plan: Plan) -> None:
        """Rebuild a trace line from its raw response and the plan, and compare the two."""
        info = plan.info

        def rebuild_line(trial: Trial) -> Json:
            rebuilt = plan.trace_line(trial, line["raw_response"])
            copied = ("sequence", "compliance_metrics", "steps")
            return rebuilt | {name: line[name] for name in copied if name in line}

        if (expected := rebuild_line(trial)) != line:
            for name in _differing_fields(expected, line):
                self._checklist.fail(
                    "hashes", f"{where}: {name} does not follow from the recorded content"
                )
        if not info.subject.on_the_wire:
            return
        bodies = (line["raw_response"], *(e.wire and e.wire.raw_response for e in trial.exchanges))
        if lacks_mcp_calls(info, bodies):
            self._checklist.note("replies", "not read again where Anthropic called an MCP server")
            return
        if dialogue := plan.dialogue(trial.case_id):
            for check, problem in check_steps(trial, dialogue, plan, self._same_rules):
                self._checklist.fail(check, f"{where}: {problem}")
            return
        try:
            steps = steps_from_raw_line(line, info.reply_format)
        except (ProviderError, TypeError, AttributeError):
            steps = (Exchange(None),)
        last = line["attempts"][-1]
        # An error's body is not a reply even if it parses as one, and in the `text` format every
        # body does.
        no_reply = last["http_status"] != 200 or info.reply_format == "text"
        if trial.reply is None and last["error"] and no_reply:
            return
        if (reparsed := with_steps(trial, steps)) is trial and not trial.unfinished:
            return
        names = [
            name
            for name in _differing_fields(rebuild_line(reparsed), line)
            if name != "response_hash"
        ]
        if not self._same_rules:
            held = _version_independent_fields(info, reparsed, trial, line["raw_response"])
            names = [name for name in names if name in held]
        elif len(trial.steps) > 1 or trial.unfinished:
            names.append("steps")
        if names:
            self._checklist.fail(
                "replies", f"{where}: {', '.join(names)} not as raw_response has it"
            )

    def _check_counts(self, run: Run, manifest: Mapping[str, Any]) -> None:
        checklist, info = self._checklist, run.info
        if not self._sealed:
            checklist.skip("counts", f"{len(run.trials)} of {info.planned} trials so far")
            return
        counts, by_case = trial_counts(run), Counter(trial.case_id for trial in run.trials)
        for result in run.cases_and_forms if info.subject.called else ():
            if (n := by_case[result.case.id]) != (repeats := info.rounds):
                checklist.fail(
                    "counts", f"{layout.TRACE} has {n} of the {repeats} trials of {result.case.id}"
                )
        if len(run.trials) != info.planned:
            checklist.fail(
                "counts", f"{layout.TRACE} has {len(run.trials)} trials, not {info.planned}"
            )
        if manifest and manifest["trials"] != counts:
            checklist.fail("counts", f"{layout.MANIFEST} counts {manifest['trials']}, not {counts}")
        for name, value in (
            ("run_id", info.id),
            ("inputs", info.inputs),
            ("versions", info.versions),
        ):
            if manifest and manifest.get(name) != value:
                checklist.fail("files", f"{layout.MANIFEST}: {name} differs from {layout.RUN}")
        if counts["failed"]:
            checklist.note("counts", f"{counts['failed']} failed: the run is incomplete")


def _version_independent_fields(
    info: RunInfo, reparsed: Trial, stored: Trial, body: str | None
) -> tuple[str, ...]:
    """Name the trace fields that every release parses the same way from this response."""
    if not (reparsed.reply and stored.reply):
        return ()
    if not ReturnedFormat.parse(info.reply_format):
        return "response", "actions"
    # Releases differ on which fields and blocks of a returned object count as the reply, on
    # whether a stream is joined, and on whether a blank line follows a model's commentary.
    now, then = reparsed.reply.text, stored.reply.text
    has_an_object = any(text.startswith(("{", "[")) for text in (now, then)) or (
        '"type":' in then and '"type":' not in now
    )
    if COMMENTARY in (body or ""):
        now, then = (text.replace(AFTER_COMMENTARY, "") for text in (now, then))
    return () if has_an_object or now == then or stored.reply.text == body else ("response",)


def _differing_fields(expected: Json, line: Json) -> list[str]:
    """Name the fields that differ. An optional one may be absent, as older releases omit it."""
    required = TraceLine.__required_keys__
    return [
        name
        for name, value in expected.items()
        if (line[name] != value if name in line else name in required)
    ]
