"""Loads a bundle into records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from driftlab.errors import BundleError, DriftlabError
from driftlab.evidence import codec, layout
from driftlab.evidence.trace import trial_from_line
from driftlab.formats.storage import damage_at, read_json, read_lines
from driftlab.hashing import hash_text
from driftlab.records import Answer, Case, CaseResult, Run, RunInfo, Trial, Variant, WireRequest


class NewerFormatError(DriftlabError):
    """The bundle is of a later format than this release reads."""


@dataclass(frozen=True)
class Plan:
    """What a bundle holds before its first call."""

    info: RunInfo
    cases: Mapping[str, Case]
    requests: Mapping[str, WireRequest]  # by case id; an imported run has none

    def with_trials(self, trials: Iterable[Trial]) -> Run:
        """A run whose replies are not yet read by its task."""
        by_case = defaultdict(list)
        for trial in trials:
            by_case[trial.case_id].append(trial)
        results = (
            CaseResult(case, self.requests.get(id_), _by_repeat(by_case[id_]), {})
            for id_, case in self.cases.items()
        )
        return Run(self.info, tuple(results))


def read_info(folder: Path) -> RunInfo:
    values = read_json(folder / layout.RUN)
    with damage_at(layout.RUN):
        if values["format_version"] > layout.FORMAT_VERSION:
            raise NewerFormatError(
                f"{folder} has format version {values['format_version']}, and this driftlab reads "
                f"up to {layout.FORMAT_VERSION}. Upgrade driftlab."
            )
        return codec.info_from_json(values, read_json(folder / layout.CONFIG))


def read_plan(folder: Path) -> Plan:
    info, by_hash, cases, requests = read_info(folder), {}, {}, {}
    for where, line in read_lines(folder / layout.REQUESTS):
        with damage_at(where):
            by_hash[line["request_hash"]] = codec.request_from_json(line)
    for where, line in read_lines(folder / layout.CASES):
        with damage_at(where):
            if line["id"] in cases:
                raise BundleError(f"{where} repeats the case id {line['id']}")
            cases[line["id"]] = codec.case_from_json(line)
            if not info.imported:
                requests[line["id"]] = by_hash[line["request_hash"]]
    return Plan(info, cases, requests)


def read_trials(folder: Path, plan: Plan) -> Iterator[tuple[str, codec.Json, Trial]]:
    """Each line of the trace: its place, its JSON and its trial."""
    for where, line in read_lines(folder / layout.TRACE, torn_end=layout.is_open(folder)):
        with damage_at(where):
            trial = trial_from_line(line, plan.info.reply_format)
            if trial.case_id not in plan.cases or not isinstance(trial.repeat, int):
                raise BundleError(f"{where} is not a trial of any case in {layout.CASES}")
        yield where, line, trial


def read_run(folder: Path) -> Run:
    """A sealed bundle, unchecked: `verify` says whether it can be trusted."""
    plan = read_plan(folder)
    return with_answers(
        folder, plan.with_trials(trial for _, _, trial in read_trials(folder, plan))
    )


def with_answers(folder: Path, run: Run) -> Run:
    unread = {
        result.case.id: {hash_text(text): text for text in set(result.texts) if text is not None}
        for result in run.cases
    }
    variants: dict[str, dict[str, Variant]] = defaultdict(dict)
    for where, line in read_lines(folder / layout.ANSWERS):
        with damage_at(where):
            text = unread[line["case_id"]].pop(line["response_hash"], None)
            if text is None:
                raise BundleError(f"{where} is the answer of no reply in {layout.TRACE}")
            variants[line["case_id"]][text] = codec.variant_from_json(line, text)
    if lacking := [case_id for case_id, texts in unread.items() if texts]:
        raise BundleError(f"{layout.ANSWERS} has no answer for a reply to case {lacking[0]}")
    return replace(run, cases=tuple(replace(r, variants=variants[r.case.id]) for r in run.cases))


def read_baseline_answers(folder: Path) -> dict[str, Answer]:
    answers = {}
    if (folder / layout.BASELINE).exists():
        for where, line in read_lines(folder / layout.BASELINE):
            with damage_at(where):
                answers[line["case_id"]] = codec.answer_from_json(line["answer"])
    return answers


def _by_repeat(trials: list[Trial]) -> tuple[Trial, ...]:
    return tuple(sorted(trials, key=lambda trial: trial.repeat))
