"""Every use of a private or undocumented part of MLflow, each with the reason for it.

pyproject.toml caps MLflow's version for this module's sake. Before raising the cap, run
tests/tracking/test_mlflow_internals.py, which names whatever has moved.
"""

import inspect
import json
import secrets
from collections.abc import Callable
from typing import Any

from mlflow.entities import Span, TraceInfo
from mlflow.exceptions import MlflowException
from mlflow.tracing.client import TracingClient

from driftlab.tracking.environment import is_databricks
from driftlab.tracking.messages import SpanEntry, TraceEntry

# The UI shows the artifacts that this tag lists as tables. The public `log_table` sets it too,
# but appends to the table, which would double the rows of a resumed run.
TABLES_TAG = "mlflow.loggedArtifacts"
# Without this tag, the UI opens an experiment on an empty GenAI overview. No function sets it.
EXPERIMENT_KIND_TAGS = {"mlflow.experimentKind": "custom_model_development"}
# The next three are keys that MLflow's live tracing API would write. See `upload_traces`.
TRACE_NAME_TAG = "mlflow.traceName"
SPANS_LOCATION_TAG = "mlflow.trace.spansLocation"
SOURCE_RUN_KEY = "mlflow.sourceRun"

_MLFLOW_2_PREVIEW_LENGTH = 250


def schema_revisions() -> tuple[str | None, set[str]]:
    """Return the database schema revision that this MLflow needs, and all that it knows.

    MLflow's only public check is to open the database, which may migrate it.
    """
    # These are slow to import, and a client of a tracking server does not need them.
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(""))
    return scripts.get_current_head(), {script.revision for script in scripts.walk_revisions()}


def upload_traces(
    uri: str, traces: list[tuple[TraceInfo, TraceEntry]], progress: Callable[[], None]
) -> bool:
    """Store finished traces, and return whether the store kept their feedback and expectations.

    The public tracing API is made for live calls. It only logs a warning when a write fails, so a
    lost trace would go unnoticed, and it writes spans in a format that MLflow 2 cannot read.
    """
    if "trace_info" not in inspect.signature(TracingClient.start_trace).parameters:
        raise MlflowException("Storing finished traces needs MLflow 3.2 beside driftlab.")
    client, stored, spans, kept_assessments = TracingClient(uri), [], [], True
    for sent, trace in traces:
        hex_id = sent.trace_id.removeprefix("tr-")
        stored.append(info := client.start_trace(sent))  # some stores assign an id of their own
        spans.append(_span_dicts(hex_id, info.trace_id, trace))
        kept_assessments &= len(info.assessments) == len(sent.assessments)
        progress()
    if not _log_spans(client, stored[0], [span for group in spans for span in group]):
        for info, group in zip(stored, spans, strict=True):
            text = json.dumps({"spans": group}, ensure_ascii=False)
            client._get_artifact_repo_for_trace(info).upload_trace_data(text)
            progress()
    return kept_assessments


def trace_metadata(run_id: str, prompt: str, response: str) -> dict[str, str]:
    """Return the metadata that links a trace to its run, and gives MLflow 2 its previews."""
    return {
        SOURCE_RUN_KEY: run_id,
        "mlflow.trace_schema.version": "3",
        "mlflow.traceInputs": json.dumps(prompt, ensure_ascii=False)[:_MLFLOW_2_PREVIEW_LENGTH],
        "mlflow.traceOutputs": json.dumps(response, ensure_ascii=False)[:_MLFLOW_2_PREVIEW_LENGTH],
    }


def _log_spans(client: TracingClient, first: TraceInfo, spans: list[dict[str, Any]]) -> bool:
    """Send all spans in one batch. Return False if the store needs them as files instead."""
    if is_databricks(client.tracking_uri):  # it takes spans only for a Unity Catalog table
        return False
    try:
        client.log_spans(str(first.experiment_id), [Span.from_dict(span) for span in spans])
    except (AttributeError, NotImplementedError, MlflowException):  # the first before MLflow 3.3
        return False
    tags = client.get_trace_info(first.trace_id).tags
    return bool(tags.get(SPANS_LOCATION_TAG) == "TRACKING_STORE")


def _span_dicts(hex_id: str, trace_id: str, trace: TraceEntry) -> list[dict[str, Any]]:
    """Return the trace's spans in MLflow 2's format, the only one that every version reads."""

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
            "context": {"trace_id": f"0x{hex_id}", "span_id": f"0x{secrets.token_hex(8)}"},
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
