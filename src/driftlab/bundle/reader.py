"""Load a bundle of any format into the current records. Only `verify` checks its integrity."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from driftlab.bundle import layout
from driftlab.bundle.judge_calls import read_judge_calls
from driftlab.bundle.reading_rules import must_be_read_again, with_current_reader
from driftlab.bundle.storage import read_json, read_lines, reporting_damage
from driftlab.bundle.stored import AnswerLine, Json, load, variant_fields
from driftlab.bundle.trace import reparse_trial, trace_line, trial_from_line
from driftlab.bundle.v1 import load as v1
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.records import (
    Case,
    CaseResult,
    DecisionSettings,
    HumanLabel,
    Output,
    Run,
    RunInfo,
    Trial,
    Variant,
    WireRequest,
)
from driftlab.runner.dialogue import Dialogue
from driftlab.runner.outgoing import filled, trial_id_of
from driftlab.runner.schedule import Call
from driftlab.stats.counting.summary_types import Summary


class NewerFormatError(DriftlabError):
    """The bundle is of a later format than this release reads."""


@dataclass(frozen=True)
class Plan:
    """The run's metadata, cases and requests, which a bundle holds before the first call."""

    info: RunInfo
    cases: Mapping[str, Case]
    requests: Mapping[str, WireRequest]  # by case id; empty for an imported log
    endpoint: str | None = None  # the default for trials that record no endpoint

    def dialogue(self, case_id: str) -> Dialogue | None:
        return Dialogue.of(self.info, self.cases[case_id], self.requests.get(case_id))

    def outgoing(self, call: Call, request: WireRequest) -> tuple[WireRequest, str | None]:
        trial_id = trial_id_of(self.info, call, request)
        return filled(request, self.info, self.cases[call.case_id], trial_id), trial_id

    def trace_line(self, trial: Trial, raw_response: str | None) -> Json:
        case, request = self.cases[trial.case_id], self.requests.get(trial.case_id)
        return trace_line(self.info, case, request.hash if request else None, trial, raw_response)

    def with_trials(self, trials: Iterable[Trial]) -> Run:
        """Group the trials by case into a run. Their answers are not parsed yet."""
        by_case = defaultdict(list)
        for trial in trials:
            by_case[trial.case_id].append(trial)
        results = (
            CaseResult(case, self.requests.get(id_), _by_repeat(by_case[id_]))
            for id_, case in self.cases.items()
        )
        return Run(self.info, ()).with_results(results)


def format_version(folder: Path) -> int:
    with reporting_damage(layout.RUN):
        version: int = read_json(folder / layout.RUN)["format_version"]
        if version > layout.FORMAT_VERSION:
            raise NewerFormatError(
                f"{folder} has format version {version}, and this driftlab reads up to "
                f"{layout.FORMAT_VERSION}. Upgrade driftlab."
            )
        return version


def read_info(folder: Path) -> RunInfo:
    values, config = read_json(folder / layout.RUN), read_json(folder / layout.CONFIG)
    with reporting_damage(layout.RUN):
        if format_version(folder) == 1:
            lines = (line for _, line in read_lines(folder / layout.CASES))
            values = v1.upgrade_run(values, config, lines)
        return load(RunInfo, values | {"config": config})


def read_plan(folder: Path) -> Plan:
    info, by_hash, cases, requests = read_info(folder), {}, {}, {}
    endpoint = v1.endpoint(info.backend, info.resumes) if format_version(folder) == 1 else None
    for where, line in read_lines(folder / layout.REQUESTS):
        with reporting_damage(where):
            by_hash[line["request_hash"]] = load(WireRequest, line)
    for where, line in read_lines(folder / layout.CASES):
        with reporting_damage(where):
            if line["id"] in cases:
                raise BundleError(f"{where} repeats the case id {line['id']}")
            cases[line["id"]] = load(Case, line)
            if info.subject.on_the_wire:
                requests[line["id"]] = by_hash[line["request_hash"]]
    for form in filter(None, (case.form for case in cases.values())):
        if form.original not in cases or cases[form.original].form:
            raise BundleError(f"{layout.CASES} has a form of {form.original}, but not that case")
    return Plan(info, cases, requests, endpoint)


def read_trials(folder: Path, plan: Plan) -> Iterator[tuple[str, Json, Trial]]:
    """Yield the location, the JSON and the recorded trial of each line of the trace."""
    for where, line in read_lines(
        folder / layout.TRACE, allow_truncated_end=layout.is_open(folder)
    ):
        with reporting_damage(where):
            trial = trial_from_line(line, plan.info.reply_format, plan.endpoint)
            if trial.case_id not in plan.cases or not isinstance(trial.repeat, int):
                raise BundleError(f"{where} is not a trial of any case in {layout.CASES}")
        yield where, line, trial


def reparsed_trials(
    folder: Path, plan: Plan, given: DecisionSettings | None = None
) -> Iterator[tuple[Json, Trial]]:
    """Yield each trace line and its trial, parsed again if the reply rules have changed."""
    info = with_current_reader(plan.info, given)
    stale = must_be_read_again(info)
    for _, line, trial in read_trials(folder, plan):
        yield line, reparse_trial(line, trial, info.reply_format) if stale else trial


def read_unscored_run(folder: Path, plan: Plan) -> Run:
    return with_records(folder, plan.with_trials(t for _, _, t in read_trials(folder, plan)))


def with_records(folder: Path, run: Run) -> Run:
    """Add the trials that are not scored, the judge's calls, and people's labels."""
    unscored, calls = read_unscored_trials(folder, run.info), read_judge_calls(folder)
    return replace(run, unscored=unscored, judge_calls=calls, human_labels=read_labels(folder))


def read_labels(folder: Path) -> tuple[HumanLabel, ...]:
    labels = []
    for where, line in read_lines(path) if (path := folder / layout.LABELS).exists() else ():
        with reporting_damage(where):
            labels.append(load(HumanLabel, line))
    return tuple(labels)


def read_unscored_trials(folder: Path, info: RunInfo) -> tuple[Trial, ...]:
    """Return the warm-ups, and the trials that others replaced."""
    trials: list[Trial] = []
    for name in (name for name in (layout.WARMUP, layout.REPLACED) if (folder / name).exists()):
        with reporting_damage(name):
            lines = read_lines(folder / name, allow_truncated_end=layout.is_open(folder))
            trials += (trial_from_line(line, info.reply_format) for _, line in lines)
    return tuple(trials)


def with_answers(folder: Path, run: Run) -> Run:
    """Return `run` with the variants and answers that its sealed bundle records."""
    unmatched = {
        result.case.id: {o.hash: o for o in {t.output for t in result.trials} if o is not None}
        for result in run.cases_and_forms
    }
    variants: dict[str, dict[Output, Variant]] = defaultdict(dict)
    is_format_1 = format_version(folder) == 1
    for where, values in read_lines(folder / layout.ANSWERS):
        with reporting_damage(where):
            if is_format_1:
                values["answer"] = v1.upgrade_answer(values["answer"])
            # A case's replies mostly share these strings, so intern them to save memory.
            for name in ("figures", "citations"):
                values["answer"][name] = tuple(map(sys.intern, values["answer"][name]))
            line = load(AnswerLine, values)
            output = unmatched[line.case_id].pop(line.response_hash, None)
            if output is None:
                raise BundleError(f"{where} is the answer of no reply in {layout.TRACE}")
            variants[line.case_id][output] = Variant(output, *variant_fields(line))
    if missing := [case_id for case_id, outputs in unmatched.items() if outputs]:
        raise BundleError(f"{layout.ANSWERS} has no answer for a reply to case {missing[0]}")
    return run.with_results(replace(r, variants=variants[r.case.id]) for r in run.cases_and_forms)


def read_summary(folder: Path) -> Summary:
    """Return the summary as it was sealed. It lacks any metric added in a later release."""
    values = read_json(folder / layout.SUMMARY)
    with reporting_damage(layout.SUMMARY):
        return cast(Summary, v1.upgrade_summary(values) if format_version(folder) == 1 else values)


def _by_repeat(trials: list[Trial]) -> tuple[Trial, ...]:
    return tuple(sorted(trials, key=lambda trial: trial.repeat))
