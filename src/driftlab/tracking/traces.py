"""A run's traces: one for each distinct reply, with the real times of its calls."""

from collections.abc import Iterator
from dataclasses import asdict
from heapq import nsmallest
from itertools import islice
from typing import Any

from driftlab.answers.json_text import parse_json
from driftlab.core.records import (
    Answer,
    CaseResult,
    Run,
    Span,
    ToolResult,
    Trial,
    UserTurn,
    Variant,
    as_openai_message,
    cost_usd,
)
from driftlab.reports.run_parts import DIFFS_PER_CASE
from driftlab.stats.counting.summary_types import CaseSummary, Summary
from driftlab.stats.counting.tallies import variant_label
from driftlab.tracking.messages import SpanEntry, TraceEntry
from driftlab.tracking.values import storable

# Of each call, the last: whole histories would grow with the square of the steps.
_MESSAGES_SHOWN = 40


def run_traces(run: Run, summary: Summary, most: int) -> tuple[TraceEntry, ...]:
    """Up to `most`. Differences of substance come first, and then what else the report shows."""
    if not run.info.subject.called:  # nothing was timed
        return ()
    changes = summary["comparison"]["cases"] if summary["comparison"] else []
    found = {r.case.id: (r, case) for r, case in zip(run.cases, summary["cases"], strict=True)}
    changed = {
        change.get("candidate_id", change["id"]): change["example"][1]["text"]
        for change in changes
        if change["significant"]
    }
    order = dict.fromkeys([*filter(found.get, changed), *summary["varying_cases"], *found])
    ranked = [
        (urgency, place, rank, found[case_id][0])
        for place, case_id in enumerate(islice(order, most))
        for rank, urgency in enumerate(_urgencies(*found[case_id], changed.get(case_id)))
    ]
    return tuple(
        _trace(run, result, rank, *result.ranked[rank])
        for *_, rank, result in nsmallest(most, ranked, key=lambda each: each[:3])
    )


def _urgencies(result: CaseResult, case: CaseSummary, changed_to: str | None) -> Iterator[int]:
    """For each of its variants. The lowest is the most urgent."""
    forks = case["divergence"]["forks"] if case["divergence"] else []
    grave = [f["variant"] for f in forks if f["kind"] not in ("format", "wording", "undecided")]
    shown = ["A", *(fork["variant"] for fork in forks[:DIFFS_PER_CASE])]
    for rank, (variant, _) in enumerate(result.ranked):
        label, usual = variant_label(rank), result.ranked[0][0].answer
        if variant.output.shown == changed_to or (grave and label in ("A", grave[0])):
            yield 0
        elif label in grave or (grave and variant.answer.figures != usual.figures):
            yield 1
        else:
            yield 2 if label in shown else 3 + rank


def _trace(run: Run, result: CaseResult, rank: int, variant: Variant, count: int) -> TraceEntry:
    children = tuple(_steps(run, result, variant))
    label = variant_label(rank)
    root = SpanEntry(
        storable(f"{result.case.id} · variant {label}")[:200],
        "CHAIN",
        min(child.start_ns for child in children),
        max(child.end_ns for child in children),
        storable({"prompt": result.case.prompt}),
        storable({"response": variant.output.shown}),
    )
    tags = {
        "case_id": storable(result.case.id)[:200],
        "variant": label,
        "count": f"{count} of {len(result.replies)}",
        "response_hash": variant.output.hash,
    }
    return TraceEntry(root, children, tags, _checks(variant.answer), storable(result.case.expected))


def _checks(answer: Answer) -> dict[str, bool | float]:
    checks = {
        "correct": answer.correct,
        "schema_valid": answer.schema_valid,
        "citation_accuracy": answer.citation_accuracy,
    }
    return {name: value for name, value in checks.items() if value is not None}


def _steps(run: Run, result: CaseResult, variant: Variant) -> Iterator[SpanEntry]:
    """A run retrieves before its first call and validates after its last.

    Those two spans keep their length but are set beside the call, whose time they would swamp.
    """
    case, answer = result.case, variant.answer
    trial = next(t for t in result.trials if t.output == variant.output)
    calls = list(_trial_spans(run, result, trial))
    if case.retrieval:
        documents = [
            {"id": s.id, "page_content": s.text, "metadata": {"doc_uri": s.id, **s.metadata}}
            for s in case.snippets
        ]
        length = case.retrieval.duration_ms
        before = Span(min(call.start_ns for call in calls) / 1e9 - length / 1e3, length)
        asked, when = {"query": case.prompt}, {"started": case.retrieval.started}
        yield _span("retrieval", "RETRIEVER", before, asked, documents, when)

    yield from calls

    if variant.validation:
        checks = {
            **_checks(answer),
            "answer": answer.value,
            "decision": answer.decision,
            "rows": answer.result and answer.result.rows[:20],
        }
        outputs = {name: value for name, value in checks.items() if value is not None}
        inputs = {"response": variant.text, "expected": case.expected}
        after = Span(max(call.end_ns for call in calls) / 1e9, variant.validation.duration_ms)
        when = {"started": variant.validation.started}
        yield _span("validation", "PARSER", after, inputs, {**outputs, **answer.details}, when)


def _trial_spans(run: Run, result: CaseResult, trial: Trial) -> Iterator[SpanEntry]:
    """One for each model call and tool. Those that a function only told of take no time."""
    messages = list(map(as_openai_message, result.case.messages))
    untimed = Span(trial.exchange.attempts[-1].started, 0.0)
    for step in trial.steps:
        if isinstance(step, UserTurn):
            messages.append({"role": "user", "content": step.said})
        elif isinstance(step, ToolResult):
            messages.append({"role": "tool", "name": step.name, "content": step.result})
            parsed, name = parse_json(step.arguments or ""), storable(step.name or "tool")[:200]
            given = parsed.value if parsed else step.arguments
            yield _span(
                name, "TOOL", step.ran or untimed, given, step.result, {"failed": step.failed}
            )
        elif reply := step.reply:
            last = step.attempts[-1] if step.attempts else None
            said: dict[str, Any] = {"role": "assistant", "content": reply.text}
            if reply.actions:
                said["tool_calls"] = [
                    {"type": "function", "function": a._asdict()} for a in reply.actions
                ]
            first = result.request and result.request.hash
            attributes = {
                "mlflow.message.format": "openai",
                "request_hash": step.wire.request_hash if step.wire else first,
                "system_fingerprint": reply.fingerprint,
                "served_model": reply.served_model,
                "repeat": trial.repeat,
            }
            # Not under MLflow's own key: it would add these up and price them, as if every call
            # had a trace.
            tokens = (
                {"tokens": asdict(reply.usage), "cost_usd": cost_usd(run.info.price, [step])}
                if reply.usage
                else {}
            )
            yield _span(
                "generation",
                "CHAT_MODEL",
                Span(last.started, last.duration_ms) if last else untimed,
                {"messages": messages[-_MESSAGES_SHOWN:], "model": run.info.labels["model"]},
                {"choices": [{"index": 0, "message": said, "finish_reason": reply.finish_reason}]},
                attributes | tokens,
            )
            messages.append(said)


def _span(
    name: str, kind: str, span: Span, inputs: Any, outputs: Any, attributes: Any = None
) -> SpanEntry:
    start = int(span.started * 1e9)
    end = start + int(span.duration_ms * 1e6)
    return SpanEntry(name, kind, start, end, *map(storable, (inputs, outputs, attributes or {})))
