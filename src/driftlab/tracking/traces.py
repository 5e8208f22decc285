"""A run's traces: one for each distinct reply, with the real times of its steps."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice, zip_longest
from typing import Any

from driftlab.analysis.variants import variant_label
from driftlab.records import Answer, CaseResult, Run, Span, Variant
from driftlab.tracking.messages import SpanEntry, TraceEntry
from driftlab.tracking.values import storable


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
    case, labels, answer = result.case, run.info.labels, variant.answer
    if case.retrieval:
        documents = [
            {"id": s.id, "page_content": s.text, "metadata": {"doc_uri": s.id, **s.metadata}}
            for s in case.snippets
        ]
        yield _span("retrieval", "RETRIEVER", case.retrieval, {"query": case.prompt}, documents)

    trial = next(trial for trial in result.trials if trial.output == variant.output)
    attempt, reply = trial.exchange.attempts[-1], trial.reply
    assert reply is not None
    attributes: dict[str, Any] = {
        "mlflow.message.format": "openai",
        "request_hash": result.request and result.request.hash,
        "system_fingerprint": reply.fingerprint,
        "served_model": reply.served_model,
        "repeat": trial.repeat,
    }
    if reply.usage:
        # Not under MLflow's own key: it would add these up and price them, as if every call
        # had a trace.
        attributes["tokens"] = asdict(reply.usage)
    messages = [{"role": message.role, "content": message.content} for message in case.messages]
    message: dict[str, Any] = {"role": "assistant", "content": variant.text}
    if actions := variant.output.actions:
        message["tool_calls"] = [{"type": "function", "function": a._asdict()} for a in actions]
    yield _span(
        "generation",
        "CHAT_MODEL",
        Span(attempt.started, attempt.duration_ms),
        {"messages": messages, "model": labels["model"]},
        {"choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}]},
        attributes,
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


def _span(
    name: str, kind: str, span: Span, inputs: Any, outputs: Any, attributes: Any = None
) -> SpanEntry:
    start = int(span.started * 1e9)
    end = start + int(span.duration_ms * 1e6)
    return SpanEntry(name, kind, start, end, *map(storable, (inputs, outputs, attributes or {})))
