"""Groups log rows by their labels, and turns each group into cases and trials."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

from driftlab.bundle.layout import timestamp
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import Case, Step, Trial, UserTurn
from driftlab.files.cases import default_case_id
from driftlab.files.row import row_error
from driftlab.logs.forms import with_references
from driftlab.logs.trials import RecordTrials
from driftlab.logs.unused_columns import UnusedColumns
from driftlab.protocols.non_replies import has_masked_words
from driftlab.protocols.trial_steps import failed_trial

_ONLY_CACHED = "The log's other rows of this case came from a cache. Record it with the cache off."


@dataclass(frozen=True)
class LogGroup:
    """The cases and trials of the log rows that have the same labels, such as model and task."""

    labels: Mapping[str, Any]
    cases: tuple[Case, ...]
    trials: tuple[Trial, ...]
    inputs: Mapping[str, str]  # the hash of each file that contributed rows
    warnings: tuple[str, ...] = ()
    recorded: str | None = None  # the time of its earliest row


@dataclass
class GroupBuilder:
    """Collects the records that have the same labels. `build` turns them into a `LogGroup`."""

    labels: dict[str, Any]
    unused: UnusedColumns
    entries: dict[str, list[RecordTrials]] = field(default_factory=lambda: defaultdict(list))
    inputs: dict[str, str] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)  # row counts, by warning text
    notes: dict[str, None] = field(default_factory=dict)

    def build(self, *, named_case: bool) -> LogGroup:
        cases, reworded = [], []
        trials: list[Trial] = []
        mixed: dict[str, None] = {}
        self._settle_forms()
        for case_id, entries in sorted(self._split_by_system_prompt()):
            case, prompts_differ = _merge_case(entries, named_case)
            cases.append(replace(case, id=case_id))
            reworded += [case_id] * prompts_differ
            trials += _trials(case_id, entries)
            mixed |= dict.fromkeys(_mixed_settings(entries))
        rows = [entry for entries in self.entries.values() for entry in entries]
        notes = [f"{why}: {count:,}." for why, count in self.left_out.items()] + list(self.notes)
        if cached := sum(entry.cached for entry in rows):
            notes.append(
                f"Left out: {count_of(cached, 'row')} that the log marks as cached, since a "
                "cached reply is no repeat."
            )
        if ids := some_of(reworded):
            notes.append(
                f"Some cases have several prompts, which may be why replies differ: {ids}."
            )
        if ids := some_of(
            [case.id for case in cases if not named_case and has_masked_words(case.prompt)]
        ):
            notes.append(
                f"Words are masked in these prompts, so each may stand for several inputs: {ids}. "
                "To part them, use --case-field."
            )
        if any(name.endswith("previous_response_id") for name in mixed):
            notes.append(
                "Some rows go on from another call, so they are steps and no trials. Trace the "
                "whole agent, as with `@mlflow.trace`."
            )
        elif mixed:
            notes.append(
                f"The rows of a case differ in {some_of(mixed)}, which may be why replies differ. "
                f"To part them: --group-by {next(iter(mixed))}"
            )
        if varying := self.unused.varying:
            notes.append(
                f"These columns vary within a case, and were not compared: {some_of(varying, 20)}. "
                "To measure one, give it to --response-field."
            )
        earliest = min((e.time for e in rows if e.time and not e.cached), default=None)
        recorded = None if earliest is None else timestamp(earliest)
        return LogGroup(
            self.labels, tuple(cases), tuple(trials), self.inputs, tuple(notes), recorded
        )

    def _settle_forms(self) -> None:
        groups = list(self.entries.values())
        if not any(entries[0].case.form for entries in groups):
            return
        settled = list(with_references([entries[0].case for entries in groups]))
        self.entries = {
            case.id: [e._replace(case=replace(e.case, id=case.id, form=case.form)) for e in entries]
            for case, entries in zip(settled, groups, strict=True)
        }
        lone = (
            case.id
            for case, (first, *_) in zip(settled, groups, strict=True)
            if first.case.form and not case.form and case.id == first.case.id
        )
        if ids := some_of(list(lone)):
            self.notes[f"These have no rows of another form to be compared with: {ids}."] = None

    def _split_by_system_prompt(self) -> Iterator[tuple[str, list[RecordTrials]]]:
        """Yield each case's id and entries, splitting a case that has several system prompts."""
        for case_id, entries in self.entries.items():
            parts = defaultdict(list)
            for entry in entries:
                parts[entry.system].append(entry)
            if len(parts) == 1:
                yield case_id, entries
                continue
            note = (
                "A prompt that was sent under several system prompts is a case for each of them. "
                "To pool them, give the rows a case_id, or use --case-field."
            )
            self.notes[note] = None
            for system, part in parts.items():
                yield default_case_id(f"{part[0].case.prompt}\n{system or ''}"), part


def _merge_case(entries: Sequence[RecordTrials], named_case: bool) -> tuple[Case, bool]:
    """Merge the rows' descriptions of a case, and return whether their prompts differ."""
    first = with_expected = entries[0]
    reworded = False
    segments: dict[str, RecordTrials] = {}
    for entry in entries:
        case, known = entry.case, first.case
        for name, value in case.fields.items():
            if (other := segments.setdefault(name, entry)).case.fields[name] != value:
                raise _mismatch_error(entry, other, name, f"To part them, use --group-by {name}.")
        if _prompts_conflict(known, case):
            reworded = True
            if not named_case:
                fix = "Give each prompt its own case_id, or separate them with --group-by."
                raise _mismatch_error(entry, first, "prompt", fix)
        if with_expected.case.expected is None:
            with_expected = entry
        elif case.expected not in (None, with_expected.case.expected):
            fix = "Correct one, or check --expected-field."
            raise _mismatch_error(entry, with_expected, "expected answer", fix)
        if not known.prompt and (case.prompt or "prompt_hash" not in known.details):
            first = entry
    fields = {name: entry.case.fields[name] for name, entry in segments.items()}
    details = dict(first.case.details)
    if columns := details.get("columns"):  # keep only the columns that are the same in every row
        rows = [entry.case.details.get("columns", {}) for entry in entries]
        details["columns"] = {
            k: v for k, v in columns.items() if all(r.get(k, v) == v for r in rows)
        }
    case = replace(first.case, expected=with_expected.case.expected, fields=fields, details=details)
    return case, reworded


def _prompts_conflict(a: Case, b: Case) -> bool:
    if a.prompt and b.prompt:
        return a.prompt != b.prompt
    ours, theirs = (case.details.get("prompt_hash") for case in (a, b))
    return bool(ours and theirs and ours != theirs)


def _mismatch_error(entry: RecordTrials, other: RecordTrials, what: str, fix: str) -> Exception:
    cause = f"case '{entry.case.id}' has another {what} at {other.path}, line {other.line}."
    return row_error(entry.path, entry.line, f"{cause} {fix}")


def _trials(case_id: str, entries: Sequence[RecordTrials]) -> Iterator[Trial]:
    fresh = [(*each, e.correct, e.unfinished) for e in entries if not e.cached for each in e.trials]
    if len(fresh) < 2 and any(entry.cached for entry in entries):
        # Add a failed trial, so that the missing repeats do not look like a case asked only once.
        fresh.append((*failed_trial(_ONLY_CACHED), None, None))
    openings = {_opening_user_turns(steps) for steps, error, *_ in fresh if not error}
    for repeat, (steps, error, correct, unfinished) in enumerate(fresh):
        start = len(_opening_user_turns(steps)) if len(openings) == 1 else 0
        yield Trial(case_id, repeat, steps[start:], error, correct, unfinished)


def _opening_user_turns(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(takewhile(lambda step: isinstance(step, UserTurn), steps))


def _mixed_settings(entries: Sequence[RecordTrials]) -> Iterator[str]:
    first: dict[str, str] = {}
    for entry in entries:
        yield from (k for k, value in entry.settings.items() if first.setdefault(k, value) != value)
