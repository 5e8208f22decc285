"""Writes finished traces, with their recorded times, to any MLflow from 2.22 on."""

import json
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import (
    Assessment,
    AssessmentSource,
    Expectation,
    Feedback,
    Run,
    Span,
    TraceInfo,
    TraceLocation,
    TraceState,
)
from mlflow.exceptions import MlflowException
from mlflow.tracing.client import TracingClient

from driftlab.tracking.environment import is_databricks
from driftlab.tracking.lookup import pages
from driftlab.tracking.messages import SpanEntry, TraceEntry

_PREVIEW = 500
_OLD_PREVIEW = 250


def log_traces(
    client: MlflowClient, run: Run, traces: Sequence[TraceEntry], progress: Callable[[], None]
) -> bool:
    """Returns whether the store kept their feedback and expectations.

    Those go with their trace, and all spans in one batch. Through the live tracing API, each
    would be a write of its own.
    """
    tracing, stored, spans, kept = TracingClient(client.tracking_uri), [], [], True
    for trace in traces:
        id_ = secrets.token_hex(16)
        sent = _info(id_, run, trace)
        stored.append(info := tracing.start_trace(sent))  # some stores give it an id of their own
        spans.append(_spans(id_, info.trace_id, trace))
        kept &= len(info.assessments) == len(sent.assessments)
        progress()
    if not _took_spans(tracing, stored[0], [span for group in spans for span in group]):
        for info, group in zip(stored, spans, strict=True):
            text = json.dumps({"spans": group}, ensure_ascii=False)
            tracing._get_artifact_repo_for_trace(info).upload_trace_data(text)
            progress()
    return kept


def delete_traces(client: MlflowClient, run: Run) -> None:
    """Only driftlab's: under `mlflow run`, the user's program may have traces in the same run."""
    experiment = run.info.experiment_id
    search = partial(
        client.search_traces, locations=[experiment], run_id=run.info.run_id, include_spans=False
    )
    if ours := [t.info.trace_id for t in pages(search) if "response_hash" in t.info.tags]:
        client.delete_traces(experiment, trace_ids=ours)


def _took_spans(tracing: TracingClient, first: TraceInfo, spans: list[dict[str, Any]]) -> bool:
    """False for a store that reads a trace's spans from a file, as older ones do."""
    if is_databricks(tracing.tracking_uri):  # it takes spans only for a Unity Catalog table
        return False
    try:
        tracing.log_spans(str(first.experiment_id), [Span.from_dict(span) for span in spans])
    except (NotImplementedError, MlflowException):
        return False
    tags = tracing.get_trace_info(first.trace_id).tags
    return bool(tags.get("mlflow.trace.spansLocation") == "TRACKING_STORE")


def _info(id_: str, run: Run, trace: TraceEntry) -> TraceInfo:
    root = trace.root
    prompt, response = root.inputs["prompt"], root.outputs["response"]
    return TraceInfo(
        trace_id=f"tr-{id_}",
        trace_location=TraceLocation.from_experiment_id(run.info.experiment_id),
        request_time=root.start_ns // 1_000_000,
        execution_duration=(root.end_ns - root.start_ns) // 1_000_000,
        state=TraceState.OK,
        request_preview=prompt[:_PREVIEW],
        response_preview=response[:_PREVIEW],
        trace_metadata={
            "mlflow.sourceRun": run.info.run_id,
            "mlflow.trace_schema.version": "3",
            # MLflow 2 shows these two as the previews.
            "mlflow.traceInputs": json.dumps(prompt, ensure_ascii=False)[:_OLD_PREVIEW],
            "mlflow.traceOutputs": json.dumps(response, ensure_ascii=False)[:_OLD_PREVIEW],
        },
        tags={**trace.tags, "mlflow.traceName": root.name},
        assessments=_assessments(f"tr-{id_}", trace),
    )


def _assessments(trace_id: str, trace: TraceEntry) -> list[Assessment]:
    at = trace.root.end_ns // 1_000_000
    common: dict[str, Any] = {
        "source": AssessmentSource("CODE", "driftlab"),
        "trace_id": trace_id,
        "create_time_ms": at,
        "last_update_time_ms": at,
    }
    found: list[Assessment] = [Feedback(*check, **common) for check in trace.checks.items()]
    if trace.expected is not None:
        found.append(Expectation("expected", trace.expected, **common))
    return found


def _spans(id_: str, trace_id: str, trace: TraceEntry) -> list[dict[str, Any]]:
    """In MLflow 2's form, which is the one that every version reads."""

    def span(entry: SpanEntry, parent_id: str | None) -> dict[str, Any]:
        attributes = {
            "mlflow.traceRequestId": trace_id,
            "mlflow.spanType": entry.span_type,
            "mlflow.spanInputs": entry.inputs,
            "mlflow.spanOutputs": entry.outputs,
            **entry.attributes,
        }
        return {
            "name": entry.name,
            "context": {"trace_id": f"0x{id_}", "span_id": f"0x{secrets.token_hex(8)}"},
            "parent_id": parent_id,
            "start_time": entry.start_ns,
            "end_time": entry.end_ns,
            "status_code": "OK",
            "status_message": "",
            "attributes": {k: json.dumps(v, ensure_ascii=False) for k, v in attributes.items()},
            "events": [],
        }

    root = span(trace.root, None)
    return [root, *(span(child, root["context"]["span_id"]) for child in trace.children)]
