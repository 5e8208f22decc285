"""Collects the MLflow spans of one call, and never those of a call beside it.

MLflow is used only if the application has imported it. Each span is handed over as it ends, after
the application's own span processors, so what they mask stays masked.
"""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from typing import Any

MOST_SPANS = 2000  # of one call
_MOST_WAITING_TRACES = 1000

_CURRENT: ContextVar[SpanCollector | None] = ContextVar("driftlab_spans", default=None)
_LOCK = threading.Lock()
# A span may end in a thread that has lost the call's context. It then waits here for another span
# of its trace, such as its parent, to show which call it belongs to.
_waiting: dict[str, list[Any]] = {}
_collectors: set[SpanCollector] = set()


class SpanCollector:
    """Collects the spans that end within its `with` block, and the others of their traces."""

    def __init__(self) -> None:
        self.spans: list[Any] = []

    def __enter__(self) -> SpanCollector:
        self._token = _CURRENT.set(self)
        if config := sys.modules.get("mlflow.tracing.config"):  # since MLflow 3.2
            with _LOCK:
                _collectors.add(self)
                processors = config.get_config().span_processors
                if _on_span_end not in processors[-1:]:
                    others = [each for each in processors if each is not _on_span_end]
                    config.configure(span_processors=[*others, _on_span_end])
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)
        with _LOCK:
            _collectors.discard(self)
            if not _collectors:
                _waiting.clear()

    def as_dicts(self) -> list[dict[str, Any]]:
        return [span.to_dict() for span in self.spans[-MOST_SPANS:]]


def _on_span_end(span: Any) -> None:
    collector = _CURRENT.get()
    with _LOCK:
        if collector is not None and collector in _collectors:
            collector.spans += [*_waiting.pop(span.trace_id, ()), span]
        elif _collectors and span.parent_id is not None:
            _waiting.setdefault(span.trace_id, []).append(span)
            if len(_waiting) > _MOST_WAITING_TRACES:
                del _waiting[next(iter(_waiting))]
