"""Writes finished traces, with their recorded times, to MLflow."""

import base64
import json
import secrets
from collections.abc import Callable, Sequence

from mlflow import MlflowClient
from mlflow.entities import Run, Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient

from driftlab.tracking.messages import SpanEntry, TraceEntry

_PREVIEW = 500


def log_traces(
    client: MlflowClient, run: Run, traces: Sequence[TraceEntry], progress: Callable[[], None]
) -> None:
    """All spans go in one batch. Through the live tracing API, each would be a write of its own."""
    if not traces:
        return
    tracing, experiment = TracingClient(client.tracking_uri), run.info.experiment_id
    ids = [secrets.token_bytes(16) for _ in traces]
    spans = [span for id_, trace in zip(ids, traces, strict=True) for span in _spans(id_, trace)]
    tracing.log_spans(experiment, spans)
    for id_, trace in zip(ids, traces, strict=True):
        root = trace.root
        tracing.start_trace(
            TraceInfo(
                trace_id=f"tr-{id_.hex()}",
                trace_location=TraceLocation.from_experiment_id(experiment),
                request_time=root.start_ns // 1_000_000,
                execution_duration=(root.end_ns - root.start_ns) // 1_000_000,
                state=TraceState.OK,
                request_preview=root.inputs["prompt"][:_PREVIEW],
                response_preview=root.outputs["response"][:_PREVIEW],
                trace_metadata={
                    "mlflow.sourceRun": run.info.run_id,
                    "mlflow.trace_schema.version": "3",
                },
                tags={**trace.tags, "mlflow.traceName": root.name},
            )
        )
        progress()


def delete_traces(client: MlflowClient, run: Run) -> None:
    experiment = run.info.experiment_id
    while found := client.search_traces(
        locations=[experiment], run_id=run.info.run_id, include_spans=False
    ):
        if not client.delete_traces(experiment, trace_ids=[t.info.trace_id for t in found]):
            return


def _spans(trace_id: bytes, trace: TraceEntry) -> list[Span]:
    root_id = secrets.token_bytes(8)
    children = [_span(child, trace_id, secrets.token_bytes(8), root_id) for child in trace.children]
    return [_span(trace.root, trace_id, root_id, b""), *children]


def _span(entry: SpanEntry, trace_id: bytes, span_id: bytes, parent_id: bytes) -> Span:
    attributes = {
        "mlflow.traceRequestId": f"tr-{trace_id.hex()}",
        "mlflow.spanType": entry.span_type,
        "mlflow.spanInputs": entry.inputs,
        "mlflow.spanOutputs": entry.outputs,
        **entry.attributes,
    }
    ids = {"trace_id": trace_id, "span_id": span_id, "parent_span_id": parent_id}
    return Span.from_dict(
        {
            **{name: base64.b64encode(value).decode() for name, value in ids.items()},
            "name": entry.name,
            "start_time_unix_nano": entry.start_ns,
            "end_time_unix_nano": entry.end_ns,
            "status": {"code": "STATUS_CODE_OK"},
            "attributes": {k: json.dumps(v, ensure_ascii=False) for k, v in attributes.items()},
        }
    )
