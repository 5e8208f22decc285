"""`driftlab rescore`: score a stored run's replies again, into a new bundle."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from driftlab.bundle import layout, writer
from driftlab.bundle.reader import Plan
from driftlab.bundle.reading_rules import READING_RULES
from driftlab.bundle.storage import read_lines
from driftlab.config.task_settings import split_task
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_file
from driftlab.core.human_labels import LabelIndex
from driftlab.core.phrases import count_of, some_of
from driftlab.core.records import Rescoring, Run, RunInfo, Tool, dataset_hash
from driftlab.core.records.labels import CORRECT
from driftlab.core.settings import Functions
from driftlab.files.text import encoding_notes
from driftlab.files.tools import tools_hash
from driftlab.protocols.request_labels import sent_labels
from driftlab.reports.wording.run_names import run_name
from driftlab.scoring.judging import BUILT_IN
from driftlab.scoring.levels import MEANING
from driftlab.scoring.user_functions import case_columns
from driftlab.stats.counting.segment_members import segment_value
from driftlab.tasks.decision_settings import require_a_score
from driftlab.tracking.entries import run_entry
from driftlab.workflows.run.finish import RunFinisher
from driftlab.workflows.run.jobs import versions
from driftlab.workflows.run.outcome import Observer, Outcome, summary_of
from driftlab.workflows.run.outputs import clearing_gate_files, write_gate_files
from driftlab.workflows.run.overrides import require_allowed_overrides
from driftlab.workflows.run.perturbing import check_forms
from driftlab.workflows.run.planning import check_gates
from driftlab.workflows.run.scorers import LoadedScorers, columns_of, load_user_functions
from driftlab.workflows.run.session import Session, top_level_ref
from driftlab.workflows.stored.baseline import load_baseline, reader_from_settings
from driftlab.workflows.stored.corrected_cases import with_corrected_cases
from driftlab.workflows.stored.find import RunName, find_bundles, only_one, require_outside_bundles
from driftlab.workflows.stored.given_labels import with_given_labels
from driftlab.workflows.stored.rescoring_settings import JUDGE_KINDS, SETTINGS, RescoringSettings
from driftlab.workflows.stored.sealed import load_for_rescoring, load_sealed


def rescore(
    run: RunName,
    overrides: Sequence[str] = (),
    *,
    levels: Functions | None = None,
    checks: Functions | None = None,
    observer: Observer | None = None,
) -> Outcome:
    """Score a stored run again, without calling its model, function or service.

    Args:
        run: A bundle folder, a zip or an MLflow run id. It is left as it is.
        overrides: What to change, such as "labels=sheet.csv" or "task.cases=corrected.csv".
        levels: Your own rules for sameness, as functions by name.
        checks: Your own checks of one reply, as functions by name.
        observer: Receives notes and progress.

    Returns:
        The `Outcome` of a new bundle, which has the same trials and names the first.

    Example:
        driftlab.rescore("runs/run_20261225T093000123Z_4f9a1c", ["labels=sheet.csv"]).verdict
    """
    with Session(observer) as session, clearing_gate_files(overrides):
        require_allowed_overrides(overrides, SETTINGS, "rescore")
        with find_bundles([run], session.tracker, in_place=True) as found:
            source = only_one(found.bundles, run).folder
            sealed = load_sealed(source)
            others = [
                o for o in overrides if not o.lstrip("+").startswith(("labels=", "reviewer="))
            ]
            settings = RescoringSettings(sealed[0].info, others, levels or {}, checks or {})
            named = split_task(settings.whole.task)[1]
            stored = load_for_rescoring(source, sealed, given=named)[0]
            write_gate_files(settings.whole.gate, None)
            if settings.whole.tracking.enabled:
                session.tracker.start()
            sheets, reviewers = _values(overrides, "labels"), _values(overrides, "reviewer")
            if len(set(reviewers)) > 1:
                raise DriftlabError(
                    "reviewer= has several names, but it stands for all the sheets. Give each "
                    "sheet a column named reviewer, or rescore with one sheet at a time."
                )
            with encoding_notes() as encodings:
                stored = with_given_labels(stored, sheets, reviewers[-1] if reviewers else None)
            for note in encodings.values():
                session.observer.note(note)
            outcome = _rescore(source, stored, settings, session)
        write_gate_files(settings.whole.gate, [outcome])
        return session.with_mlflow_ids([outcome])[0]


def _values(overrides: Sequence[str], name: str) -> list[str]:
    given = (each.lstrip("+").partition("=") for each in overrides)
    values = [value.strip().strip("'\"") for key, _, value in given if key == name]
    if not all(values):
        raise DriftlabError(f"{name}= is blank. Give it a value, or leave it out.")
    return values


def _rescore(source: Path, stored: Run, settings: RescoringSettings, session: Session) -> Outcome:
    whole = settings.whole
    require_outside_bundles(Path(whole.output_dir))
    scored = columns_of(load_user_functions(settings.to_load))
    run, check = with_corrected_cases(stored, whole, scored)
    run = _with_new_info(run, source, settings)
    _check_settings(stored, run, settings)
    cases = [result.case for result in run.cases]
    try:
        baseline = load_baseline(whole, cases, run.info.reader)
    except DriftlabError as error:
        if "baseline" in settings.given or whole.baseline is None:
            raise
        advice = "The first run had this baseline. Give baseline=RUN, or baseline=null."
        raise type(error)(f"{error} {advice}") from None
    has_its_judge = settings.keeps_its_judge and stored.info.judge is not None
    finisher = RunFinisher.of(settings.to_load, baseline, has_rulings=has_its_judge)
    finisher.scorers.require_fillable(cases)
    info = finisher.with_scorers(run.info)
    info = replace(info, judge=stored.info.judge) if has_its_judge else info
    run = _without_stale_scoring(replace(run, info=info), stored.info, finisher.scorers)
    run = replace(run, info=replace(info, notes=(*info.notes, *_lapsed(stored, run))))

    folder = _copy_trials(source, run, Path(whole.output_dir), info.judge == stored.info.judge)
    with finisher.scorers.in_use(folder / layout.JUDGE_CALLS) as scoring:
        run, outcome = finisher.finish(folder, run, scoring, check)
    summary, name = summary_of(outcome), f"rescored · {run_name(info.labels)}".strip(" ·")
    assert summary is not None
    ref = top_level_ref(whole.tracking, info.id, name, "run")
    session.log(ref, partial(run_entry, folder, run, summary))
    if outcome.error:
        session.observer.note(outcome.error)
    return outcome


def _with_new_info(run: Run, source: Path, settings: RescoringSettings) -> Run:
    info, whole = run.info, settings.whole
    given = reader_from_settings(whole)
    tools = given.tools or info.reader.tools
    if given.tools and info.max_steps and _as_sent(tools) != _as_sent(info.reader.tools):
        raise DriftlabError(
            "task.tools differs from the tools that this agent ran with. Change only their "
            "`writes` and `ignore_arguments`, or start a new run."
        )
    requests = [result.request for result in run.cases_and_forms if result.request]
    cases = (result.case for result in run.cases)
    info = replace(
        info,
        id=layout.new_id("run"),
        rescored=Rescoring(info.id, hash_file(source / layout.MANIFEST), info.first_id),
        config=settings.config(),
        labels={**info.labels, **(sent_labels(requests) if requests else {})},
        tolerance_pct=whole.tolerance_pct,
        reader=replace(info.reader, decisions=given.decisions, tools=tools, locale=whole.locale),
        rules=READING_RULES,
        inputs={**info.inputs, **tools_hash(given.tools), "dataset_hash": dataset_hash(cases)},
        versions=versions(),
        parent=None,
        levels={n: s for n, s in info.levels.items() if s == BUILT_IN or n in whole.levels},
        checks={name: each for name, each in info.checks.items() if name in whole.checks},
    )
    return replace(run, info=info)


def _as_sent(tools: Sequence[Tool]) -> list[Tool]:
    return [replace(tool, writes=None, ignore_arguments=()) for tool in tools]


def _check_settings(stored: Run, run: Run, settings: RescoringSettings) -> None:
    whole = settings.whole
    if whole.gate.stop_early:
        raise DriftlabError("The trials are all made, so remove gate.stop_early.")
    if not settings.keeps_its_judge and settings.given.isdisjoint(JUDGE_KINDS):
        raise DriftlabError(
            "A judge's setting takes effect only if the judge reads the replies again. Give "
            "judge_provider or judge_model with it."
        )
    check_gates(whole)
    check_forms(whole, bool(run.forms))
    require_a_score(run.info.reader.decisions, is_gated=whole.gate.max_score_sd is not None)
    for name in whole.segments:
        if all(segment_value(result.case, name) is None for result in run.cases):
            raise DriftlabError(f"The run did not keep the column {name}. Add task.cases=FILE.")
    remarked = (
        a.case.id
        for a, b in zip(stored.cases, run.cases, strict=True)
        if a.case.expected != b.case.expected and any(r.question == CORRECT for r in a.rulings)
    )
    if settings.keeps_its_judge and (ids := list(remarked)):
        raise DriftlabError(
            f"A judge marked the replies to {some_of(ids, 3)} against their earlier `expected`. "
            "Give judge_provider or judge_model again, or judge_model=null for the rules alone."
        )
    recorded = [f"{s}.{name}" for s in ("levels", "checks") for name in getattr(whole, s)]
    is_corrected = any(
        a.case.expected != b.case.expected
        or any(value != case_columns(b.case)[name] for name, value in case_columns(a.case).items())
        for a, b in zip(stored.cases, run.cases, strict=True)
    )
    if is_corrected and (stale := [key for key in recorded if key not in settings.given]):
        raise DriftlabError(
            f"The cases have changed, so what {some_of(stale)} found may not hold. Give each "
            f"again, as in {stale[0]}=module:function, or remove it with {stale[0]}=null."
        )


def _without_stale_scoring(run: Run, before: RunInfo, scorers: LoadedScorers) -> Run:
    """Drop what a judge that is replaced had found, and a log's marks if a check replaces them."""
    if "correct" in scorers.checks:
        run = run.with_results(
            replace(r, trials=tuple(replace(trial, correct=None) for trial in r.trials))
            for r in run.cases_and_forms
        )
    if run.info.judge == before.judge:
        return run
    return replace(run, judge_calls=()).with_results(
        replace(r, judgements={n: j for n, j in r.judgements.items() if n != MEANING.name})
        for r in run.cases_and_forms
    )


def _lapsed(before: Run, after: Run) -> Iterator[str]:
    """Warn of the labels, and of a log's own marks, that no longer count."""
    index = LabelIndex(after.human_labels)
    if lost := set(index.used_in(before.cases)) - set(index.used_in(after.cases)):
        cases = some_of(sorted({label.case_id for label in lost}))
        yield f"{count_of(len(lost), 'label')} lapsed, since `expected` has changed in: {cases}."
    marked = (sum(trial.correct is not None for trial in run.trials) for run in (before, after))
    if dropped := next(marked) - next(marked):
        yield f"The log's own marks no longer count for {count_of(dropped, 'reply')}."


def _copy_trials(source: Path, run: Run, output_dir: Path, with_judge_calls: bool) -> Path:
    """Open the new bundle, with the trials in their order and with their raw responses."""
    results = {result.case.id: result for result in run.cases_and_forms}
    requests = {id_: result.request for id_, result in results.items() if result.request}
    plan = Plan(run.info, {id_: result.case for id_, result in results.items()}, requests)
    folder = writer.create(output_dir, plan, files_from=source)
    trials = {(trial.case_id, trial.repeat): trial for trial in run.trials}
    with writer.Appender(folder, plan) as appender:
        for _, line in read_lines(source / layout.TRACE):
            appender.add_trial(trials[line["case_id"], line["repeat"]], line["raw_response"])
    for name in (layout.WARMUP, layout.REPLACED, *[layout.JUDGE_CALLS] * with_judge_calls):
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)
    return folder
