"""The warnings that a reader must see before trusting a run's numbers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from driftlab.core.credentials import REDACTED
from driftlab.core.names import Alert
from driftlab.core.pair_sums import EXACT_UP_TO, SAMPLE_SEED, SAMPLED_PAIRS
from driftlab.core.phrases import count_of, ordinal, percent, some_of
from driftlab.core.records import MODEL_CALL, Run, ToolResult
from driftlab.protocols.model_names import ignores_sampling, is_deployment, is_served_as
from driftlab.reports.wording.doubts import ALERTS, HOW_TO_DECIDE, explain
from driftlab.reports.wording.sensitivity import untested_forms
from driftlab.scoring.chat_judge import FAILED_CALL, UNREADABLE
from driftlab.scoring.judging import recorded_levels
from driftlab.scoring.pairs import MOST_JUDGED_CLASSES
from driftlab.stats.alerts import (
    cases_gone_blank,
    cases_logged_in_part,
    cases_with_error_replies,
    cases_with_leaked_calls,
    failing_tools,
)
from driftlab.stats.counting.case_score import CaseScore, Metrics
from driftlab.stats.counting.doubts import out_of_steps, why_unscored
from driftlab.stats.counting.metric_names import undecided_share
from driftlab.stats.counting.metrics import failed_attempt_rate

_DETAILS = {
    "error_replies": (cases_with_error_replies, "Look for an error that is returned as a reply"),
    "went_blank": (cases_gone_blank, "If a call is the whole job, give its tool `writes: true`"),
    "failed_tools": (failing_tools, "Read their results in trace.jsonl"),
    "leaked_calls": (cases_with_leaked_calls, "Check the server's parser of tool calls"),
    "partial_log": (cases_logged_in_part, "Export it whole and unmasked"),
}
_WITH_A_JUDGE = "The judge left them open: `judgements.jsonl` has its reasons."
_STEADY_JUDGE = 0.9


def find_warnings(
    run: Run,
    scores: Sequence[CaseScore],
    metrics: Metrics,
    replayed: Mapping[str, int],
    alerts: Sequence[Alert],
) -> list[str]:
    return [
        *(_alert_warning(alert, run) for alert in alerts if alert != "truncated"),
        *_missing_evidence(run, scores),
        *untested_forms(run),
        *_replays(replayed),
        *_backends(run),
        *_served_models(run),
        *_replies(run),
        *_decisions(run),
        *_tools(run),
        *_answers(run),
        *_conditions(run, scores),
        *_undecided(run, metrics),
    ]


def _alert_warning(alert: Alert, run: Run) -> str:
    if alert in ("out_of_steps", "cut_off"):
        trials = [t for t in run.trials if t.cut_off] if alert == "cut_off" else out_of_steps(run)
        named = some_of(
            [f"the {ordinal(trial.repeat + 1)} repeat of {trial.case_id}" for trial in trials], 20
        )
        fix = "Check whether it acted" if alert == "cut_off" else "Raise task.max_steps"
        return f"{ALERTS[alert]} They are: {named}. {fix}."
    if alert in _DETAILS:
        find, fix = _DETAILS[alert]
        return f"{ALERTS[alert]} See: {some_of(find(run))}. {fix}."
    variants = [result.ranked[0][0] for result in run.cases if result.ranked]
    if alert == "one_reply":
        return f"{ALERTS[alert]} It is: {_commonest(v.output.shown for v in variants)}"
    errors = [str(error) for v in variants if (error := v.answer.details.get("error"))]
    return ALERTS[alert] + (f" Most often: {_commonest(errors)}" if errors else "")


def _decisions(run: Run) -> Iterator[str]:
    settings = run.info.reader.decisions
    lacking = [
        (result.case.id, count)
        for result in run.cases
        for variant, count in result.ranked
        if variant.declared and variant.answer.decision is None
    ]
    if lacking:
        names = ("decision_field", "decision_pattern", "choices", "thresholds")
        where = " and ".join(f"task.{name}" for name in names if getattr(settings, name))
        yield (
            f"No decision was found in {count_of(sum(n for _, n in lacking), 'reply')} "
            f"({some_of(dict(lacking))}), and such a reply agrees with nothing. Check {where}."
        )
    if unscored := why_unscored(run):
        where = " and ".join(
            f"task.{n}" for n in ("score_field", "score_pattern") if getattr(settings, n)
        )
        yield (
            f"No score could be read in {count_of(unscored.number, 'reply')} "
            f"({some_of(unscored.names)}), so no gate passes. A score is one plain number. Check "
            f"{where}, and `locale` if it has a decimal comma."
        )
    for name in settings.ignore_fields or ():
        quoted = f'"{name.rpartition(".")[2]}"'
        if not any(quoted in output.shown for result in run.cases for output in result.variants):
            yield f"No reply has the field {name}. Check task.ignore_fields."


def _tools(run: Run) -> Iterator[str]:
    if not (tools := run.info.reader.tools):
        return
    called = {a.name for trial in run.trials for reply in trial.responses for a in reply.actions}
    if not called:
        yield "No trial called a tool. Check that the model can, and read its replies."
    if unknown := sorted(called - {tool.name for tool in tools}):
        yield f"Trials called tools that the tools file lacks: {some_of(unknown)}."
    steps = (step for trial in run.trials for step in trial.steps)
    if errors := [s.result for s in steps if isinstance(s, ToolResult) and s.failed]:
        yield f"{count_of(len(errors), 'tool call')} failed. Most often: {_commonest(errors)}"


def tolerance_in_force(run: Run) -> list[str]:
    """The sentence that goes on every page with this run's accuracy, if it has a tolerance."""
    if not run.info.tolerance_pct or all(result.case.expected is None for result in run.cases):
        return []
    return [f"accuracy forgives figures within {run.info.tolerance_pct:g}% (`tolerance_pct`)."]


def _answers(run: Run) -> Iterator[str]:
    near = [
        (result.case.id, count)
        for result in run.cases
        for variant, count in result.ranked
        if variant.answer.correct and variant.answer.exact is False and not variant.answer.unproven
    ]
    for sentence in tolerance_in_force(run):
        replies = count_of(sum(count for _, count in near), "reply")
        only = f" It counts {replies} as correct that exact_accuracy does not: "
        yield sentence + (f"{only}{some_of(dict(near))}." if near else "")
    if marked := [
        trial.case_id
        for result in run.cases
        for trial in result.trials
        if trial.correct and (v := result.variant_of(trial)) and v.answer.correct is False
    ]:
        yield (
            f"`accuracy` follows the log's own marks, which pass {count_of(len(marked), 'reply')} "
            f"that the rules find unlike `expected`: {some_of(dict.fromkeys(marked), 3)}. If the "
            "marks grade something else, give --expected-field."
        )


def _missing_evidence(run: Run, scores: Sequence[CaseScore]) -> Iterator[str]:
    if errors := [trial.error or "no reply" for trial in run.trials if trial.reply is None]:
        yield (
            f"{len(errors)} of {run.info.planned} trials failed and are left out, so the run is "
            f"incomplete. Most often: {_commonest(errors)}"
        )
    raised = (t.exchange.attempts[-1].body for t in run.trials if t.error and t.exchange.attempts)
    if tracebacks := [body for body in raised if body and body.startswith("Traceback ")]:
        yield f"The first exception:\n{tracebacks[0][-2500:]}"
    if cases := [f"{s.id} ({explain(s.unmeasurable)})" for s in scores if s.unmeasurable]:
        yield f"Not measurable: {count_of(len(cases), 'case')}: {some_of(cases, 20)}."


def _replays(replayed: Mapping[str, int]) -> Iterator[str]:
    if replayed:
        yield (
            f"A cache may be answering: {count_of(sum(replayed.values()), 'reply')} repeated an "
            f"earlier response's id or time, or came marked as a cache hit ({some_of(replayed)}). "
            "Agreement may not be real, and no gate passes. Switch the response cache off."
        )


def _replies(run: Run) -> Iterator[str]:
    replies = [trial.reply for trial in run.trials if trial.reply]
    total = count_of(len(replies), "reply")
    if reasons := [reply.empty_reason for reply in replies if reply.empty_reason]:
        yield (
            f"{len(reasons)} of {total} came back empty, and an empty reply agrees with nothing. "
            f"Most often: {_commonest(reasons)}"
        )
    if truncated := sum(trial.truncated for trial in run.trials):
        yield (
            f"{truncated} of {total} were truncated by the token limit, so any later difference "
            "is unseen. Raise max_tokens."
        )
    if redacted := sum(REDACTED in reply.text for reply in replies):
        yield f"{redacted} of {total} hold {REDACTED}, which stands in for a credential."
    if notices := sorted({notice for reply in replies for notice in reply.notices}):
        yield f"The server warned: {some_of(notices, 3)}"
    if run.info.labels.get("logprobs") and replies and not any(r.tokens for r in replies):
        yield "Log-probabilities were asked for, but the server returned none."
    unsupported = [
        result.case.id
        for result in run.cases
        if any(v.answer.details.get("unsupported_figures") for v in result.variants.values())
    ]
    if unsupported:
        yield f"Some replies give figures found in no retrieved snippet: {some_of(unsupported)}."


def _served_models(run: Run) -> Iterator[str]:
    labels = run.info.labels
    asked = str(labels.get("model"))
    served = sorted({r.served_model for t in run.trials for r in t.responses if r.served_model})
    others = [model for model in served if not is_served_as(asked, model)]
    called = run.info.subject == MODEL_CALL
    if others and called and not is_deployment(asked, labels.get("provider")):
        yield (
            f"The run asked for {asked}, but the server answered with {some_of(others)}, which is "
            "what these results describe. Check provider.model, and any alias or fallback."
        )
    sent = " and ".join(name for name in ("temperature", "top_p") if labels.get(name) is not None)
    if sent and (ignoring := [model for model in served if ignores_sampling(model)]):
        yield f"{some_of(ignoring)} ignores {sent}, so the run's label for it did not apply."


def _backends(run: Run) -> Iterator[str]:
    replies = [reply for trial in run.trials for reply in trial.responses]
    if len(models := sorted({r.served_model for r in replies if r.served_model})) > 1:
        yield f"The served model changed during the run: {some_of(models)}. Pin a dated snapshot."
    if len(prints := sorted({r.fingerprint for r in replies if r.fingerprint})) > 1:
        yield f"The backend changed during the run: fingerprints {some_of(prints)}."
    if len(hosts := sorted({r.upstream for r in replies if r.upstream})) > 1:
        yield f"A gateway served this run from several hosts: {some_of(hosts)}. Pin it to one."
    if len(addresses := sorted({t.exchange.endpoint or "" for t in run.trials if t.reply})) > 1:
        shown = some_of([address or "an unrecorded one" for address in addresses])
        yield f"Replies came from several addresses, so drift may lie between servers: {shown}."


def _conditions(run: Run, scores: Sequence[CaseScore]) -> Iterator[str]:
    info = run.info
    yield from info.notes
    if info.not_sent:
        settings = ", ".join(f"{name}={value}" for name, value in info.not_sent.items())
        yield f"Not sent, as this provider does not support it: {settings}."
    if retried := sum(any(len(e.attempts) > 1 for e in t.exchanges) for t in run.trials):
        failed = percent(failed_attempt_rate(run.trials) or 0)
        yield (
            f"{count_of(retried, 'trial')} took more than one attempt, and {failed} of all "
            "attempts failed. They are in trace.jsonl."
        )
    for note in info.resumes:
        changed = f" Changed on resuming: {some_of(note['changed'])}." if note["changed"] else ""
        if replaced := note.get("replaced"):
            changed += (
                f" New trials took the place of {some_of(replaced)}; replaced.jsonl has those."
            )
        kept = count_of(note["trials_kept"], "trial")
        yield f"The run broke off with {kept} done, and was resumed at {note['at']}.{changed}"
    most = len(run.cases) * info.stopping.look_every if info.stopping else None
    if most is not None and most < info.labels["concurrency"]:
        yield (
            f"gate.stop_early waits for each round, so at most {most} calls were in flight, and "
            f"not the {info.labels['concurrency']} of `concurrency`."
        )
    whole = info.subject.kind == "service" and not info.config["provider"].get("response_field")
    if whole and any(len(r.ranked) > 1 and r.ranked[0][0].text[:1] == "{" for r in run.cases):
        yield "Whole responses were compared. If they hold ids, set provider.response_field."
    if info.parallel_jobs > 1:
        yield (
            f"Up to {info.parallel_jobs} jobs of this sweep ran at once, so the endpoint's load "
            "may have been higher than this run's concurrency."
        )
    many = {result.case.id for result in run.cases if len(result.ranked) > EXACT_UP_TO}
    if info.judge and (judged := [s.id for s in scores if s.sampled and s.id not in many]):
        yield (
            f"The judge found over {MOST_JUDGED_CLASSES} classes of replies, so it saw a seeded "
            f"sample of pairs, in: {some_of(judged)}."
        )
    if sampled := [score.id for score in scores if score.sampled and score.id in many]:
        yield (
            f"Cases with over {EXACT_UP_TO} distinct replies have some metrics estimated from "
            f"at most {SAMPLED_PAIRS:,} sampled pairs (seed {SAMPLE_SEED}): {some_of(sampled)}. "
            "Agreement is exact."
        )


def _commonest(reasons: Iterable[str]) -> str:
    return Counter(reasons).most_common(1)[0][0][:300]


def _undecided(run: Run, metrics: Metrics) -> Iterator[str]:
    info, own = run.info, {*recorded_levels(run.info), *run.info.checks}
    shares = [
        f"{percent(share)} of {what}"
        for metric, name, what in (
            ("decision_agreement", "decision", "pairs at the decision level"),
            ("answer_agreement", "answer", "pairs at the answer level"),
            ("accuracy", "correct", "replies against `expected`"),
        )
        if name not in own and (share := undecided_share(metrics, metric))
    ]
    if shares:
        advice = _WITH_A_JUDGE if info.judge else HOW_TO_DECIDE
        yield f"Undecided: {', and '.join(shares)}. {advice}"
    if any(v.answer.other_reading for result in run.cases for v in result.variants.values()):
        yield "A number such as 250.000 can be read in two ways in some replies. Set `locale`."
    rulings = [ruling for result in run.cases for ruling in result.rulings]
    if faults := [r.reason for r in rulings if r.reason.startswith((FAILED_CALL, UNREADABLE))]:
        ((commonest, _),) = Counter(faults).most_common(1)
        yield (
            f"The judge gave no verdict on {count_of(len(faults), 'question')}, which stay "
            f"undecided. Most often: {commonest}"
        )
    if (steady := metrics.get("judge_self_agreement")) is not None and steady < _STEADY_JUDGE:
        yield (
            f"With the sides swapped, the judge agreed with itself only {percent(steady)} of the "
            "time. Choose a stronger model, or sharpen `judge_criteria`."
        )


def undecided_cases_warning(case_ids: Sequence[str]) -> str:
    return (
        f"Most pairs are undecided, so a change may go unseen, in: {some_of(case_ids)}. "
        f"{HOW_TO_DECIDE}"
    )
