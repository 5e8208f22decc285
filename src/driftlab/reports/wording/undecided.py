"""What a reader is told about undecided pairs and replies, and about the judge."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from driftlab.core.phrases import count_of, percent, some_of
from driftlab.core.records import Run
from driftlab.reports.wording.doubts import HOW_TO_DECIDE
from driftlab.scoring.chat_judge import FAILED_CALL, UNREADABLE
from driftlab.scoring.judging import recorded_levels
from driftlab.stats.counting.metric_names import undecided_share

_WITH_A_JUDGE = "The judge left them open: `judgements.jsonl` has its reasons."
_STEADY_JUDGE = 0.9


def undecided_warnings(run: Run, metrics: Mapping[str, float | None]) -> Iterator[str]:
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


def blind_cases_warning(case_ids: Sequence[str]) -> str:
    return (
        f"Most pairs are undecided, so a change may go unseen, in: {some_of(case_ids)}. "
        f"{HOW_TO_DECIDE}"
    )
