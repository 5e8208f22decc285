"""A run's traces: one for each distinct reply, with the real times of its steps."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice, zip_longest
from typing import Any

from driftlab.analysis.variants import variant_label
from driftlab.answers.json_text import parse_json
from driftlab.records import (
    Answer,
    CaseResult,
    Run,
    Span,
    ToolResult,
    Trial,
    UserTurn,
    Variant,
    as_sent,
    cost_usd,
)
from driftlab.tracking.messages import SpanEntry, TraceEntry
from driftlab.tracking.values import storable

_MESSAGES_SHOWN = (
    40  # of each call, the last: whole histories would grow with the square of the steps
)


def run_traces(run: Run, varying_cases: list[str], most: int) -> tuple[TraceEntry, ...]:
    """Up to `most`: the two commonest replies of each varying case, worst first, then the rest."""
    if not run.info.subject.called:  # nothing was timed
        return ()
    rank = {case_id: position for position, case_id in enumerate(varying_cases)}
    cases = sorted(run.cases, key=lambda result: rank.get(result.case.id, len(rank)))[:most]
    ranked = [[(r, *item) for item in enumerate(r.ranked[:most])] for r in cases]
    leading = [item for items in ranked for item in items[:2]]
    others = [item for row in zip_longest(*(items[2:] for items in ranked)) for item in row if item]
    return tuple(
        _trace(run, result, number, *counted)
        for result, number, counted in islice([*leading, *others], most)
    )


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
    case, answer = result.case, variant.answer
    if case.retrieval:
        documents = [
            {"id": s.id, "page_content": s.text, "metadata": {"doc_uri": s.id, **s.metadata}}
            for s in case.snippets
        ]
        yield _span("retrieval", "RETRIEVER", case.retrieval, {"query": case.prompt}, documents)

    yield from _trial_spans(
        run, result, next(t for t in result.trials if t.output == variant.output)
    )

    if variant.validation:
        checks = {
            **_checks(answer),
            "answer": answer.value,
            "decision": answer.decision,
            "rows": answer.result and answer.result.rows[:20],
        }
        outputs = {name: value for name, value in checks.items() if value is not None}
        inputs = {"response": variant.text, "expected": case.expected}
        yield _span(
            "validation", "PARSER", variant.validation, inputs, {**outputs, **answer.details}
        )


def _trial_spans(run: Run, result: CaseResult, trial: Trial) -> Iterator[SpanEntry]:
    """One for each model call and tool. Those that a function only told of take no time."""
    messages = list(map(as_sent, result.case.messages))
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
