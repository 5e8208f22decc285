"""The sentence for each alert, and the clause for each kind of `Doubt` that `stats` returns."""

from collections.abc import Callable

from driftlab.core.names import Alert
from driftlab.core.phrases import clipped, count_of, percent, some_of
from driftlab.scoring.levels import noun_of
from driftlab.stats.counting.doubts import Doubt

# These quote none of the user's text, since they also go into headlines.
ALERTS: dict[Alert, str] = {
    "one_reply": "Different prompts got one and the same reply, as from a canned refusal or error.",
    "error_replies": "The usual reply to a case is an error message.",
    "no_answers": "Most replies hold no usable answer or decision.",
    "all_wrong": "No reply gave the expected answer.",
    "went_blank": "The agent called tools, and then ended without a reply or a write.",
    "leaked_calls": "Tool calls came back as text, so they were never made.",
    "failed_tools": "A tool that writes mostly failed, or every tool call did.",
    "truncated": "Replies were cut short by the token limit.",
    "out_of_steps": "Some trials ran out of steps before they answered.",
    "cut_off": "Some trials were cut off inside a tool that writes.",
    "partial_log": "The log lacks tool calls, or parts of replies, so a difference may be unseen.",
}
HOW_TO_DECIDE = (
    "To settle such replies, set `judge_provider` or `judge_model`, or say what the answer is with "
    "`task.answer`, `task.choices` or `task.decision_field`."
)
_ADVICE = HOW_TO_DECIDE.removesuffix(".")
_RESTORE = "Restore them, or set allow_missing_cases=true"
_WHERE = {
    None: "",
    "baseline": "in the baseline, ",
    "candidate": "in the new run, ",
    "one_run": "in one run only, ",
    "latest_check": "in the latest check, ",
    "empty_latest_check": "the latest check holds no evidence, as ",
}


def explain(doubt: Doubt) -> str:
    """Return the doubt as a clause, such as "in the baseline, 2 of 16 trials have no reply"."""
    return _WHERE[doubt.where] + _CLAUSES[doubt.kind](doubt)


def _alert(doubt: Doubt) -> str:
    sentence = next(text for alert, text in ALERTS.items() if alert == doubt.names[0])
    cause = sentence[0].lower() + sentence[1:].rstrip(".")
    return f"{cause} (if that is intended, set gate.allow_alerts=[{','.join(doubt.names)}])"


def _unjudged_write(doubt: Doubt) -> str:
    assert doubt.write
    call = clipped(f"{doubt.write.name}({doubt.write.arguments})", 120)
    return f"a trial of case {doubt.name} called {call} and then ended with no answer"


_CLAUSES: dict[str, Callable[[Doubt], str]] = {
    # A case, a run or its gate.
    "too_few_replies": lambda d: f"it has {d.number} of the two replies needed",
    "all_blank": lambda d: "every reply is blank, refused or blocked",
    "unanswered": lambda d: f"{d.number} of {d.total} trials have no reply",
    "unmeasurable_case": lambda d: f"case {d.name} is not measurable",
    "all_empty": lambda d: "every reply is empty",
    "cached": lambda d: "a cache may be answering",
    "out_of_steps": lambda d: f"{count_of(d.number, 'trial')} ran out of steps",
    "truncated": lambda d: f"the token limit cut {count_of(d.number, 'reply')} short",
    "alert": _alert,
    "case_lacks_metric": lambda d: f"case {d.names[0]} has no {d.name}",
    "replies_lack_metric": lambda d: f"some replies to case {d.names[0]} have no {d.name}",
    "unreadable_scores": lambda d: (
        f"no score could be read in {count_of(d.number, 'reply')} ({some_of(d.names, 3)})"
    ),
    "not_json": lambda d: f"no reply to {some_of(d.names, 3)} is a JSON object or list",
    "outcomes_shifted": lambda d: "the outcomes shift beyond chance",
    "undecided_forms": lambda d: (
        f"the forms get other replies, and it is undecided whether the answers differ. {_ADVICE}"
    ),
    "repeats_never_agree": lambda d: (
        f"repeats hardly ever agree in {count_of(len(d.names), 'case')} ({some_of(d.names, 3)}), "
        "so a flip could not show there. Say what the decision is, with task.decision_field, "
        "task.choices or task.thresholds"
    ),
    "misjudged": lambda d: (
        f"people's labels put {d.name} {100 * abs(d.value):.1f} points "
        f"{'lower' if d.value < 0 else 'higher'} than the rules or the judge do"
    ),
    "unmarked_case": lambda d: f"case {d.name} lacks a mark of right or wrong",
    "slow_attempts": lambda d: (
        f"{d.number:,} attempts took longer than that, failed, and were made again"
    ),
    "quoted": lambda d: d.name,  # the `doubt` that a comparison's result already states
    # A comparison or a history.
    "unjudged_write": _unjudged_write,
    "mostly_truncated": lambda d: (
        "the token limit cut most replies short. Raise max_tokens, or set gate.allow_truncated=true"
    ),
    "undecided_check": lambda d: f"the check {d.name} is undecided on most replies",
    "mostly_undecided": lambda d: (
        f"for {percent(d.value)} of pairs, it is undecided whether the {noun_of(d.name)} is the "
        f"same. {_ADVICE}"
    ),
    # A comparison. Those that start with a capital letter open its `reason`.
    "actions_unrecorded": lambda d: (
        f"{d.name} was imported without its tool calls. Analyze its log again"
    ),
    "shared_responses": lambda d: (
        f"{count_of(d.number, 'response')} appear in both runs, so a cache may be answering"
    ),
    "missing_cases": lambda d: (
        f"the new run lacks {count_of(len(d.names), 'case')} of the baseline "
        f"({some_of(d.names, 3)}). {_RESTORE}"
    ),
    "only_in_labels": lambda d: (
        "the runs differ only by what people found in the replies of one of them. Label a sample "
        "of the same size in the other"
    ),
    "unusable_cases": lambda d: (
        f"replies to {some_of(d.names, 3)} vary, and most hold no usable {noun_of(d.name)}"
    ),
    "undecided_change": lambda d: (
        f"The replies changed{f' in {some_of(d.names, 3)}' * bool(d.names)} (p = {d.value:.2g}), "
        f"and it is undecided whether the {noun_of(d.name)} did. {_ADVICE}"
    ),
    "possible_reversal": lambda d: (
        f"One run always gave one {d.name}, and the other mostly did not ({some_of(d.names)}), "
        "but chance could explain it"
    ),
    "possibly_less_stable": lambda d: (
        f"The baseline always gave one {d.name} to each case, and the new run did not, but chance "
        "could explain it"
    ),
    "sample_too_small": lambda d: (
        f"So few replies could never have shown a change (p could not go below {d.value:.2g})"
    ),
    "single_replies_differ": lambda d: (
        f"Replies to {count_of(len(d.names), 'case')} differ ({some_of(d.names, 3)}), and with one "
        "reply on each side, noise cannot be told from change"
    ),
    # One case across several runs.
    "run_mostly_empty": lambda d: f"{d.name} mostly gave no reply",
    "run_has_failures": lambda d: f"{d.name} has failed trials",
    "run_mostly_truncated": lambda d: f"most replies of {d.name} were cut short",
    "run_mostly_unusable": lambda d: f"{d.name} mostly gave no usable answer",
    "run_cached": lambda d: f"a cache may be answering for {d.name}",
    # A history, or one of its checks.
    "unfinished": lambda d: "it never finished",
    "mostly_unanswered": lambda d: f"{d.number:,} of its {d.total:,} trials have no reply",
    "repeats_previous": lambda d: (
        "it repeats responses of the check before, so a cache may be answering"
    ),
    "few_usable_checks": lambda d: (
        f"only {d.number:,} of {count_of(d.total, 'check')} hold evidence"
    ),
    "too_few_checks": lambda d: (
        f"it takes {d.total} checks to confirm a change, and there "
        f"{'is' if d.number == 1 else 'are'} {d.number}"
    ),
    "latest_mostly_blank": lambda d: (
        "most cases of the latest check have no reply with any "
        + ("text" if d.name == "output" else f"usable {d.name}")
    ),
    "latest_incomplete": lambda d: (
        f"the latest check is incomplete, as it has {count_of(d.number, 'failed trial')}"
    ),
    "labels_moved": lambda d: (
        f"people's labels put {d.name} at {percent(d.value)} on {d.names[-1]}, which does not fit "
        f"the check of {d.names[0]}. Compare the two, with a sample of each labelled"
    ),
    "latest_failed_gate": lambda d: "the latest check failed its own gate",
    "lost_cases": lambda d: (
        f"the latest checks have no reply for {count_of(len(d.names), 'earlier case')} "
        f"({some_of(d.names, 3)}). {_RESTORE}"
    ),
    "latest_are_outliers": lambda d: (
        f"the latest {'check departs' if d.number == 1 else f'{d.number} checks depart'} from the "
        "earlier ones, and no change is confirmed yet"
    ),
    "frequent_outliers": lambda d: (
        f"{d.number} of the latest {d.total} checks departed from the others"
    ),
    "no_shared_case": lambda d: "the latest check shares no case with the earlier ones",
    "undecided_shift": lambda d: (
        f"the replies have moved, and it is undecided whether their answers have. {_ADVICE}"
    ),
    "unconfirmed_shift": lambda d: (
        f"the latest checks differ from those up to {d.name}, though not by enough to confirm a "
        "change. Compare a check from each side; to accept the difference, give a later date as "
        "--since"
    ),
    "nothing_detectable": lambda d: (
        "the checks share too few replies to show any change. Raise repeats, or add cases"
    ),
}
