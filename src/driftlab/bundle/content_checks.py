"""The `hashes`, `replies` and `counts` checks of the current format."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from driftlab.bundle import layout
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.judge_calls import read_judge_calls
from driftlab.bundle.reader import Plan, read_plan, read_trials, read_warmups
from driftlab.bundle.reading_rules import has_current_reply_rules
from driftlab.bundle.step_checks import check_steps
from driftlab.bundle.storage import read_lines, reporting_damage
from driftlab.bundle.stored import Json, load
from driftlab.bundle.trace import TraceLine, raw_steps, trace_line, with_steps
from driftlab.core.errors import ProviderError
from driftlab.core.records import Exchange, Run, RunInfo, Trial, WireRequest, dataset_hash
from driftlab.protocols.request_labels import holds_case, sent_labels
from driftlab.protocols.returned_format import ReturnedFormat
from driftlab.stats.counting.tallies import trial_counts


class ContentChecks:
    def __init__(self, folder: Path, found: Checklist, *, sealed: bool) -> None:
        self._folder, self._found, self._sealed = folder, found, sealed
        self._same_rules = False  # whether today's rules read its responses as its own did
        # Each line's call and `compliance_metrics`, kept so that the trace is read only once.
        self.stated: list[tuple[str, int, Any]] = []

    def check_all(self, manifest: Mapping[str, Any]) -> Run | None:
        """The run, with its outputs unread, if it could be loaded."""
        found, run = self._found, None
        with found.checking("hashes", layout.TRACE):
            self._check_requests()
            plan = read_plan(self._folder)
            self._same_rules = has_current_reply_rules(plan.info)
            self._check_plan(plan)
            run = self._check_lines(plan)
        if run is None:
            return None
        with found.checking("replies", layout.TRACE):
            if not run.info.subject.on_the_wire:
                found.skip("replies", "an imported log has no raw responses")
            elif not self._same_rules and ReturnedFormat.parse(run.info.reply_format):
                found.note("replies", "plain text only; another release read the rest")
            elif not self._same_rules:
                found.note("replies", "text and actions only; another release read the rest")
        with found.checking("counts", layout.TRACE):
            self._check_counts(run, manifest)
        return run

    def _check_requests(self) -> None:
        for where, line in read_lines(self._folder / layout.REQUESTS):
            with reporting_damage(where):
                if load(WireRequest, line).hash != line["request_hash"]:
                    self._found.fail(
                        "hashes", f"{where}: request_hash is not the hash of the request"
                    )

    def _check_plan(self, plan: Plan) -> None:
        """The labels and the cases are those of the requests."""
        fail, info = self._found.fail, plan.info
        if info.inputs["dataset_hash"] != dataset_hash(plan.cases.values()):
            fail("hashes", f"{layout.CASES}: a prompt or `expected` does not fit dataset_hash")
        for where, line in read_lines(self._folder / layout.CASES):
            case = plan.cases[line["id"]]
            if line.get("in_request") and not holds_case(plan.requests[case.id], case):
                fail("hashes", f"{where}: its prompt, messages or snippets are not in its request")
        if info.subject.on_the_wire and self._same_rules:
            for name, value in sent_labels(plan.requests.values()).items():
                if (label := info.labels[name]) != value:
                    fail(
                        "hashes", f"{layout.RUN}: {name} is {label}, but the requests give {value}"
                    )

    def _check_lines(self, plan: Plan) -> Run:
        fail, trials, seen = self._found.fail, [], set()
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
            stated = line["compliance_metrics"]
            self.stated.append((*call, distinct.setdefault(str(stated), stated)))
        warmups, calls = read_warmups(self._folder, plan.info), read_judge_calls(self._folder)
        return replace(plan.with_trials(trials), warmups=warmups, judge_calls=calls)

    def _check_line(self, where: str, line: Json, trial: Trial, plan: Plan) -> None:
        """Write the line again from its raw response and the plan, and compare."""
        info, request = plan.info, plan.requests.get(trial.case_id)

        def written(trial: Trial) -> Json:
            case, raw = plan.cases[trial.case_id], line["raw_response"]
            again = trace_line(info, case, request.hash if request else None, trial, raw)
            sealing = ("sequence", "compliance_metrics", "steps")
            return again | {name: line[name] for name in sealing if name in line}

        if (expected := written(trial)) != line:
            for name in _differing(expected, line):
                self._found.fail(
                    "hashes", f"{where}: {name} does not follow from the recorded content"
                )
        if not info.subject.on_the_wire:
            return
        if dialogue := plan.dialogue(trial.case_id):
            for check, problem in check_steps(trial, dialogue, plan, self._same_rules):
                self._found.fail(check, f"{where}: {problem}")
            return
        try:
            steps = raw_steps(line, info.reply_format)
        except (ProviderError, TypeError, AttributeError):
            steps = (Exchange(None),)
        last = line["attempts"][-1]
        # The body of an error is no reply, whatever it reads as. And as text, any body reads.
        no_reply = last["http_status"] != 200 or info.reply_format == "text"
        if trial.reply is None and last["error"] and no_reply:
            return
        if (read := with_steps(trial, steps)) is trial and not trial.unfinished:
            return
        names = [name for name in _differing(written(read), line) if name != "response_hash"]
        if not self._same_rules:
            names = [name for name in names if name in _lasting_fields(info, read, trial)]
        elif len(trial.steps) > 1 or trial.unfinished:
            names.append("steps")
        if names:
            self._found.fail("replies", f"{where}: {', '.join(names)} not as raw_response has it")

    def _check_counts(self, run: Run, manifest: Mapping[str, Any]) -> None:
        found, info = self._found, run.info
        if not self._sealed:
            found.skip("counts", f"{len(run.trials)} of {info.planned} trials so far")
            return
        counts, by_case = trial_counts(run), Counter(trial.case_id for trial in run.trials)
        for result in run.cases if info.subject.called else ():
            if (n := by_case[result.case.id]) != (repeats := info.rounds):
                found.fail(
                    "counts", f"{layout.TRACE} has {n} of the {repeats} trials of {result.case.id}"
                )
        if len(run.trials) != info.planned:
            found.fail("counts", f"{layout.TRACE} has {len(run.trials)} trials, not {info.planned}")
        if manifest and manifest["trials"] != counts:
            found.fail("counts", f"{layout.MANIFEST} counts {manifest['trials']}, not {counts}")
        for name, value in (
            ("run_id", info.id),
            ("inputs", info.inputs),
            ("versions", info.versions),
        ):
            if manifest and manifest.get(name) != value:
                found.fail("files", f"{layout.MANIFEST}: {name} differs from {layout.RUN}")
        if counts["failed"]:
            found.note("counts", f"{counts['failed']} failed: the run is incomplete")


def _lasting_fields(info: RunInfo, read: Trial, stored: Trial) -> tuple[str, ...]:
    """What a response reads as under the rules of every release."""
    if not (read.reply and stored.reply):
        return ()
    if not ReturnedFormat.parse(info.reply_format):
        return "response", "actions"
    # Which fields of the user's own object count is a rule.
    is_an_object = read.reply.text.startswith("{") or stored.reply.text.startswith("{")
    return () if is_an_object else ("response",)


def _differing(expected: Json, line: Json) -> list[str]:
    """An optional field that the line lacks is one that its release did not write."""
    required = TraceLine.__required_keys__
    return [
        name
        for name, value in expected.items()
        if (line[name] != value if name in line else name in required)
    ]
