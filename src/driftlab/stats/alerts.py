"""Signs that a run is faulty even though its replies agree, such as one error for every prompt."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from statistics import fmean

from driftlab.core.names import Alert
from driftlab.core.reasoning import final_text
from driftlab.core.records import CaseResult, Output, Run, ToolResult, Trial, Variant
from driftlab.core.records.trials import CALLS_LEFT_OUT
from driftlab.protocols.non_replies import has_masked_words, is_marked_cut
from driftlab.stats.counting.doubts import Doubt, out_of_steps
from driftlab.stats.counting.rates import ACCURACY
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.error_text import is_error_text, leak_finder

_FEWEST_PROMPTS = 3
_MOST = 0.9  # of the cases, or of the trials
_REFUSAL = re.compile(r"\b(?:sorry|can(?:not|['’]t)|unable|unavailable)\b", re.IGNORECASE)


def find_alerts(run: Run) -> list[Alert]:
    """Return the alerts of a run whose outputs have been through `read_outputs`."""
    marks = [  # with a half for each undecided reply
        mark
        for result in run.cases
        for mark in ACCURACY.values(result, run.info.reader, undecided_as=0.5)
        if mark is not None
    ]
    counted = [item for result in run.cases for item in result.ranked]
    found: dict[Alert, bool] = {
        "one_reply": _has_one_reply(run),
        "error_replies": bool(cases_with_error_replies(run)),
        "no_answers": _mostly(is_unusable, counted),
        "all_wrong": bool(marks and counted) and 1 not in marks and 2 * marks.count(0) > len(marks),
        "went_blank": bool(cases_gone_blank(run)),
        "leaked_calls": bool(cases_with_leaked_calls(run)),
        "failed_tools": bool(failing_tools(run)),
        "truncated": any(trial.truncated for trial in run.trials),
        "out_of_steps": bool(out_of_steps(run)),
        "cut_off": any(trial.cut_off for trial in run.trials),
        "partial_log": bool(cases_logged_in_part(run)),
    }
    return [alert for alert, holds in found.items() if holds]


def blocking_alerts(summary: Summary) -> list[Alert]:
    return [alert for alert in summary["alerts"] if alert not in summary.get("allowed_alerts", ())]


def why_blocked(alerts: Iterable[Alert], allowed: Collection[Alert] = ()) -> Doubt | None:
    """Return a doubt that lists the alerts that are not allowed, if there are any."""
    blocking = [alert for alert in alerts if alert not in allowed]
    return Doubt("alert", names=blocking) if blocking else None


def is_unusable(variant: Variant) -> bool:
    """Whether a reply has text but no answer (as with a failed query), or lacks a due decision."""
    answer = variant.answer
    rows = answer.result is not None and not variant.declared
    undecided = answer.decides and answer.decision is None and not rows
    return answer.value is None or undecided


def cases_with_error_replies(run: Run) -> list[str]:
    decisions = run.info.reader.decisions
    # The user has said what a reply may be, or has named the field that would mark an error.
    named = (decisions.decision_field or "", *(decisions.ignore_fields or ()))
    trusts_decisions = bool(decisions.choices or decisions.decision_pattern)
    trusts_json = any(name.rpartition(".")[2] == "error" for name in named)

    def is_an_error(variant: Variant) -> bool:
        answer, text = variant.answer, final_text(variant.text)
        if answer.correct or (trusts_decisions and answer.decision is not None):
            return False
        texts = (*map(final_text, variant.output.earlier), text)
        return any(is_error_text(t) for t in texts if not (trusts_json and t.startswith("{")))

    return [r.case.id for r in run.cases_and_forms if _mostly(is_an_error, r.ranked)]


def cases_gone_blank(run: Run) -> list[str]:
    """A trial may end in silence once it has used a tool that the user marked as writing."""
    writing = {tool.name for tool in run.info.reader.tools if tool.writes}

    def went_blank(trial: Trial) -> bool:
        output, reply = trial.output, trial.reply
        if not (output and reply) or reply.actions or final_text(output.text).strip():
            return False
        done = (call for place, call in enumerate(output.actions) if place not in output.failed)
        return not any(call.name in writing for call in done)

    return [r.case.id for r in run.cases_and_forms if any(map(went_blank, r.replies))]


def failing_tools(run: Run) -> list[str]:
    """Return the writing tools that mostly failed, or every tool called if no call worked.

    A tool mostly failed if its last call failed in half of the trials that used it, or if it ran
    and failed at least once in nearly all of them, since a later success may be a second write.
    """
    used, ended_badly, ran_badly = Counter[str](), Counter[str](), Counter[str]()
    any_worked = False
    calls = [[call for reply in t.responses for call in reply.actions] for t in run.trials]
    hosted = {call.name for made in calls for call in made if call.failed_at_the_vendor}
    for trial, made in zip(run.trials, calls, strict=True):
        results = [step for step in trial.steps if isinstance(step, ToolResult) and step.name]
        results += (
            ToolResult(c.name, "", failed=c.failed_at_the_vendor) for c in made if c.name in hosted
        )
        faults = [(step, step.failed or is_error_text(step.result)) for step in results]
        last = {str(step.name): is_fault for step, is_fault in faults}
        used.update(last.keys())
        ended_badly.update(name for name, is_fault in last.items() if is_fault)
        ran_badly.update({str(s.name) for s, is_fault in faults if is_fault and not s.never_ran})
        any_worked |= not all(is_fault for _, is_fault in faults)
    if not any_worked:
        return sorted(used)
    tools = run.info.reader.tools
    writing = {tool.name for tool in tools if tool.may_write} if tools else set(used)
    return sorted(
        name
        for name in writing & used.keys()
        if 2 * ended_badly[name] >= used[name] or ran_badly[name] >= _MOST * used[name]
    )


def cases_with_leaked_calls(run: Run) -> list[str]:
    """Where no tools were offered, such text is what the prompt asked for, and is compared."""
    offered = [tool.name for tool in run.info.reader.tools]
    if not (offered or any(o.actions for result in run.cases for o in result.variants)):
        return []
    holds_a_call = leak_finder(offered)

    def leaks(result: CaseResult) -> bool:
        said = (text for o in result.variants for text in (o.text, *o.earlier, *o.asides))
        return any(holds_a_call(final_text(text)) for text in said)

    return [result.case.id for result in run.cases_and_forms if leaks(result)]


def cases_logged_in_part(run: Run) -> list[str]:
    """Return the cases of a log that may lack calls, or has a cut or masked reply or argument."""
    if run.info.subject.called:
        return []
    lacks_calls = any(CALLS_LEFT_OUT in note for note in run.info.notes)

    def lacks_a_part(output: Output) -> bool:
        texts = (output.text, *output.earlier, *(call.arguments for call in output.actions))
        return any(has_masked_words(text) or is_marked_cut(text) for text in texts)

    results = run.cases_and_forms
    return [r.case.id for r in results if lacks_calls or any(map(lacks_a_part, r.variants))]


def _mostly(holds: Callable[[Variant], bool], counted: Collection[tuple[Variant, int]]) -> bool:
    return 2 * sum(n for variant, n in counted if holds(variant)) > sum(n for _, n in counted)


def _has_one_reply(run: Run) -> bool:
    """A decision, a write or the expected answer may well be the same for most prompts."""
    usual = {r.case.prompt or r.case.id: r.ranked[0][0] for r in run.cases if r.ranked}
    if len(usual) < 2:
        return False
    ((output, prompts),) = Counter(variant.output for variant in usual.values()).most_common(1)
    alike = [variant for variant in usual.values() if variant.output == output]
    expected = fmean(bool(variant.answer.correct) for variant in alike) >= _MOST
    refuses = bool(_REFUSAL.search(output.text))
    if expected or alike[0].answer.decision is not None or (alike[0].writes and not refuses):
        return False
    telling = prompts >= _FEWEST_PROMPTS or refuses
    return telling and prompts >= _MOST * len(usual)
