"""Writes finished traces, with their recorded times, to any MLflow from 2.22 on."""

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
    TraceInfo,
    TraceLocation,
    TraceState,
)

from driftlab.tracking.lookup import all_pages, in_experiment
from driftlab.tracking.messages import TraceEntry
from driftlab.tracking.mlflow_internals import TRACE_NAME_TAG, trace_metadata, upload_traces

_PREVIEW_LENGTH = 500


def log_traces(
    client: MlflowClient, run: Run, traces: Sequence[TraceEntry], progress: Callable[[], None]
) -> bool:
    """Log the traces, and return whether the store kept their feedback and expectations."""
    described = [(_trace_info(run, trace), trace) for trace in traces]
    return upload_traces(client.tracking_uri, described, progress)


def delete_traces(client: MlflowClient, run: Run) -> None:
    """Delete only driftlab's traces. Under `mlflow run`, the user's own may be in the same run."""
    experiment = run.info.experiment_id
    search = partial(
        client.search_traces,
        **in_experiment(experiment),
        run_id=run.info.run_id,
        include_spans=False,
    )
    if ours := [t.info.trace_id for t in all_pages(search) if "response_hash" in t.info.tags]:
        client.delete_traces(experiment, trace_ids=ours)


def _trace_info(run: Run, trace: TraceEntry) -> TraceInfo:
    root, trace_id = trace.root, f"tr-{secrets.token_hex(16)}"
    prompt, response = root.inputs["prompt"], root.outputs["response"]
    return TraceInfo(
        trace_id=trace_id,
        trace_location=TraceLocation.from_experiment_id(run.info.experiment_id),
        request_time=root.start_ns // 1_000_000,
        execution_duration=(root.end_ns - root.start_ns) // 1_000_000,
        state=TraceState.OK,
        request_preview=prompt[:_PREVIEW_LENGTH],
        response_preview=response[:_PREVIEW_LENGTH],
        trace_metadata=trace_metadata(run.info.run_id, prompt, response),
        tags={**trace.tags, TRACE_NAME_TAG: root.name},
        assessments=_assessments(trace_id, trace),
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
