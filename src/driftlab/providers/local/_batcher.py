"""Gathers concurrent calls into batches, and answers each as a chat completion."""

import time
import uuid
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from driftlab.core.errors import FatalProviderError, ProviderError
from driftlab.providers.local._generation import BatchRow, generate
from driftlab.providers.local._model import Model, first_line

_BATCH_WINDOW_S = 0.015
_CLOSED = "The provider was closed before the reply was complete."


class Batcher:
    def __init__(self, model: Model, max_batch_size: int) -> None:
        self._model = model
        self._max_batch_size = max_batch_size
        self._waiting: deque[tuple[BatchRow, Future[int]]] = deque()
        # Not a daemon thread: PyTorch aborts the process if one is mid-step at exit.
        self._worker = ThreadPoolExecutor(1, "driftlab-local")
        self._closed = False

    def complete(self, request: Mapping[str, Any]) -> dict[str, Any]:
        row = BatchRow(self._model, request)
        finished: Future[int] = Future()
        self._waiting.append((row, finished))
        try:
            self._worker.submit(self._run_batch)
        except RuntimeError:
            raise ProviderError(_CLOSED) from None
        return self._completion(request, row, batch_size=finished.result())

    def close(self) -> None:
        self._closed = True
        self._worker.shutdown(wait=False)

    def _run_batch(self) -> None:
        batch = self._gather()
        size = len(batch)
        try:
            steps = generate(self._model, list(batch))
            while batch:
                if self._closed:
                    raise ProviderError(_CLOSED)
                for row in next(steps):
                    batch.pop(row).set_result(size)
        except Exception as error:  # whatever it is, no caller may be left waiting
            for finished in batch.values():
                finished.set_exception(_explain(error))

    def _gather(self) -> dict[BatchRow, Future[int]]:
        """Return the next batch, once it is full or calls have stopped arriving."""
        seen = 0
        while seen < len(self._waiting) < self._max_batch_size and not self._closed:
            seen = len(self._waiting)
            time.sleep(_BATCH_WINDOW_S)
        waiting = len(self._waiting)
        size = waiting if self._closed else min(waiting, self._max_batch_size)
        return dict(self._waiting.popleft() for _ in range(size))

    def _completion(
        self, request: Mapping[str, Any], row: BatchRow, batch_size: int
    ) -> dict[str, Any]:
        def scored(token: int, logprob: float) -> dict[str, Any]:
            return {"token": self._model.decode([token], special=True), "logprob": logprob}

        logprobs = [
            {**scored(token, logprob), "top_logprobs": [scored(*other) for other in top]}
            for token, (logprob, top) in zip(row.tokens, row.scores, strict=False)
        ]
        message = self._model.message(request, row.prompt, row.tokens)
        calls_tools = "tool_calls" in message and row.finish_reason == "stop"
        choice = {
            "index": 0,
            "message": message,
            "logprobs": {"content": logprobs} if logprobs else None,
            "finish_reason": "tool_calls" if calls_tools else row.finish_reason,
        }
        return {
            "id": f"local-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "system_fingerprint": self._model.fingerprint,
            "choices": [choice],
            "usage": {"prompt_tokens": len(row.prompt), "completion_tokens": len(row.tokens)},
            "batch_size": batch_size,
        }


def _explain(error: Exception) -> ProviderError:
    if isinstance(error, ProviderError):
        return type(error)(str(error))
    explained = FatalProviderError(
        f"The model failed ({first_line(error)}). If memory ran out, lower concurrency or "
        "provider.max_batch_size; otherwise try another provider.dtype or model."
    )
    explained.__cause__ = error
    return explained
