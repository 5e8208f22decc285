"""What a reader must know before trusting a run's numbers, as sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from driftlab.analysis.metrics import CaseScore
from driftlab.analysis.pairs import EXACT_UP_TO, SAMPLE_SEED, SAMPLED_PAIRS
from driftlab.credentials import REDACTED
from driftlab.phrases import count_of, some_of
from driftlab.records import Run


def find_warnings(run: Run, scores: Sequence[CaseScore], replayed: Mapping[str, int]) -> list[str]:
    return [
        *_missing_evidence(run, scores),
        *_replays(replayed),
        *_replies(run),
        *_backends(run),
        *_conditions(run, scores),
    ]


def _missing_evidence(run: Run, scores: Sequence[CaseScore]) -> Iterator[str]:
    if errors := [trial.error or "no reply" for trial in run.trials if trial.reply is None]:
        yield (
            f"{len(errors)} of {run.info.planned} trials failed and are left out, so the run is "
            f"incomplete. Most often: {_commonest(errors)}"
        )
    if unmeasurable := [f"{s.id} ({s.unmeasurable})" for s in scores if s.unmeasurable]:
        yield f"Not measurable: {count_of(len(unmeasurable), 'case')}: {some_of(unmeasurable, 20)}."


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
    if truncated := sum(reply.truncated for reply in replies):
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


def _backends(run: Run) -> Iterator[str]:
    replies = [trial.reply for trial in run.trials if trial.reply]
    if len(models := sorted({r.served_model for r in replies if r.served_model})) > 1:
        yield f"The served model changed during the run: {some_of(models)}. Pin a dated snapshot."
    if len(prints := sorted({r.fingerprint for r in replies if r.fingerprint})) > 1:
        yield f"The backend changed during the run: fingerprints {some_of(prints)}."


def _conditions(run: Run, scores: Sequence[CaseScore]) -> Iterator[str]:
    info = run.info
    yield from info.notes
    if info.not_sent:
        settings = ", ".join(f"{name}={value}" for name, value in info.not_sent.items())
        yield f"Not sent, as this provider does not support it: {settings}."
    if retried := sum(len(trial.attempts) > 1 for trial in run.trials):
        yield f"{count_of(retried, 'trial')} took more than one attempt; all are in trace.jsonl."
    for note in info.resumes:
        changed = f" Changed on resuming: {some_of(note['changed'])}." if note["changed"] else ""
        kept = count_of(note["trials_kept"], "trial")
        yield f"The run broke off with {kept} done, and was resumed at {note['at']}.{changed}"
    if info.parallel_jobs > 1:
        yield (
            f"Up to {info.parallel_jobs} jobs of this sweep ran at once, so the endpoint's load "
            "may have been higher than this run's concurrency."
        )
    if sampled := [score.id for score in scores if score.sampled]:
        yield (
            f"Cases with over {EXACT_UP_TO} distinct replies have some metrics estimated from "
            f"{SAMPLED_PAIRS:,} sampled pairs (seed {SAMPLE_SEED}): {some_of(sampled)}. "
            "Agreement is exact."
        )


def _commonest(reasons: Iterable[str]) -> str:
    return Counter(reasons).most_common(1)[0][0][:300]
