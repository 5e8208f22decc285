"""Loads a bundle of any format into today's records, unchecked. `verify` says if it is intact."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from driftlab.bundle import layout
from driftlab.bundle.judge_calls import read_judge_calls
from driftlab.bundle.reading_rules import has_current_reply_rules, with_current_reader
from driftlab.bundle.storage import read_json, read_lines, reporting_damage
from driftlab.bundle.stored import AnswerLine, Json, load, of_a_variant
from driftlab.bundle.trace import reparse_trial, trial_from_line
from driftlab.bundle.v1 import load as v1
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.core.records import (
    Case,
    CaseResult,
    Output,
    Run,
    RunInfo,
    Trial,
    Variant,
    WireRequest,
)
from driftlab.runner.dialogue import Dialogue
from driftlab.stats.counting.summary_types import Summary


class NewerFormatError(DriftlabError):
    """The bundle is of a later format than this release reads."""


@dataclass(frozen=True)
class Plan:
    """What a bundle holds before its first call."""

    info: RunInfo
    cases: Mapping[str, Case]
    requests: Mapping[str, WireRequest]  # by case id, if its subject has any
    endpoint: str | None = None  # of the trials that name none

    def dialogue(self, case_id: str) -> Dialogue | None:
        return Dialogue.of(self.info, self.cases[case_id], self.requests.get(case_id))

    def with_trials(self, trials: Iterable[Trial]) -> Run:
        """A run whose outputs are not yet read."""
        by_case = defaultdict(list)
        for trial in trials:
            by_case[trial.case_id].append(trial)
        results = (
            CaseResult(case, self.requests.get(id_), _by_repeat(by_case[id_]))
            for id_, case in self.cases.items()
        )
        return Run(self.info, tuple(results))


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
    return Plan(info, cases, requests, endpoint)


def read_trials(folder: Path, plan: Plan) -> Iterator[tuple[str, Json, Trial]]:
    """Each line of the trace: its place, its JSON and its trial as recorded."""
    for where, line in read_lines(folder / layout.TRACE, torn_end=layout.is_open(folder)):
        with reporting_damage(where):
            trial = trial_from_line(line, plan.info.reply_format, plan.endpoint)
            if trial.case_id not in plan.cases or not isinstance(trial.repeat, int):
                raise BundleError(f"{where} is not a trial of any case in {layout.CASES}")
        yield where, line, trial


def reparsed_trials(folder: Path, plan: Plan) -> Iterator[tuple[Json, Trial]]:
    """Each line, and its trial with any raw response read by today's rules."""
    info = with_current_reader(plan.info)
    stale = info.subject.on_the_wire and not has_current_reply_rules(info)
    for _, line, trial in read_trials(folder, plan):
        yield line, reparse_trial(line, trial, info.reply_format) if stale else trial


def read_unscored_run(folder: Path, plan: Plan) -> Run:
    run = plan.with_trials(trial for _, _, trial in read_trials(folder, plan))
    calls = read_judge_calls(folder)
    return replace(run, warmups=read_warmups(folder, plan.info), judge_calls=calls)


def read_warmups(folder: Path, info: RunInfo) -> tuple[Trial, ...]:
    if not (path := folder / layout.WARMUP).exists():
        return ()
    with reporting_damage(layout.WARMUP):
        lines = read_lines(path, torn_end=layout.is_open(folder))
        return tuple(trial_from_line(line, info.reply_format) for _, line in lines)


def with_answers(folder: Path, run: Run) -> Run:
    """`run`, with the variants that its sealed bundle records."""
    unread = {
        result.case.id: {o.hash: o for o in {t.output for t in result.trials} if o is not None}
        for result in run.cases
    }
    variants: dict[str, dict[Output, Variant]] = defaultdict(dict)
    first_format = format_version(folder) == 1
    for where, values in read_lines(folder / layout.ANSWERS):
        with reporting_damage(where):
            if first_format:
                values["answer"] = v1.upgrade_answer(values["answer"])
            # A case's replies mostly share these, so keep one copy of each.
            for name in ("figures", "citations"):
                values["answer"][name] = tuple(map(sys.intern, values["answer"][name]))
            line = load(AnswerLine, values)
            output = unread[line.case_id].pop(line.response_hash, None)
            if output is None:
                raise BundleError(f"{where} is the answer of no reply in {layout.TRACE}")
            variants[line.case_id][output] = Variant(output, *of_a_variant(line))
    if lacking := [case_id for case_id, outputs in unread.items() if outputs]:
        raise BundleError(f"{layout.ANSWERS} has no answer for a reply to case {lacking[0]}")
    return replace(run, cases=tuple(replace(r, variants=variants[r.case.id]) for r in run.cases))


def read_summary(folder: Path) -> Summary:
    """As sealed. One of an earlier release lacks the metrics that came later."""
    values = read_json(folder / layout.SUMMARY)
    with reporting_damage(layout.SUMMARY):
        return cast(Summary, v1.upgrade_summary(values) if format_version(folder) == 1 else values)


def _by_repeat(trials: list[Trial]) -> tuple[Trial, ...]:
    return tuple(sorted(trials, key=lambda trial: trial.repeat))
