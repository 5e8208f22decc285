"""Inspect's logs, as `.json` or as the `.eval` archive. Each epoch of a sample is a repeat."""

import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from driftlab.core.errors import DriftlabError
from driftlab.files.limits import MAX_FILE_BYTES, TOO_DEEP, too_deep
from driftlab.files.row import Row
from driftlab.files.text import read_bytes
from driftlab.logs.record import LogRecord
from driftlab.logs.requests import request_fields
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, text_of

_GRADES = {"C": True, "I": False, "N": False, "P": False, "1": True, "0": False}
_GRADES |= {"True": True, "False": False, "1.0": True, "0.0": False}
_EVENT_FIELDS = ("event", "cache", "type", "id", "function", "arguments")


def read_archive(path: Path) -> Iterator[Row]:
    """Yield an `.eval` archive as the single record that the same log would be in JSON."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:  # the standard zipfile cannot read Zstandard before 3.14
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(path))) as archive:
            # a sample that was logged again is listed twice
            names = dict.fromkeys(archive.namelist())
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_FILE_BYTES:
                limit = f"{4 * MAX_FILE_BYTES >> 30} GB"
                raise DriftlabError(f"{path} unpacks to over {limit}. Log fewer samples in a file.")
            header = "header.json" if "header.json" in names else "_journal/start.json"
            log = fields_of(json.loads(archive.read(header)))
            files = (name for name in names if name.startswith("samples/") and name[-1] != "/")
            log["samples"] = [_trim_events(json.loads(archive.read(name))) for name in files]
    except (
        *(zipfile.BadZipFile, ZstdError, zlib.error),
        *(KeyError, ValueError, EOFError, RuntimeError),
    ) as error:
        raise DriftlabError(
            f"{path} is not a whole Inspect log ({error}). Copy it again, once Inspect has ended."
        ) from error
    if too_deep(log):
        raise DriftlabError(f"{path}: {TOO_DEEP}")
    yield Row.of(path, 1, log.items())


def _trim_events(sample: Any) -> Fields:
    """Keep only the tool and cache fields of a sample's events, which are most of its size."""
    events = map(fields_of, items_of(fields_of(sample).get("events")))
    kept = [{key: event.get(key) for key in _EVENT_FIELDS} for event in events]
    return fields_of(sample) | {"events": kept, "events_data": None}


def recognises(row: Row) -> bool:
    return fields_of(row.fields.get("eval")).keys() >= {"task", "model"}


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    for row in rows:
        run = fields_of(row.fields.get("eval"))
        samples = list(map(fields_of, items_of(row.fields.get("samples"))))
        if not samples:
            raise row.error("this Inspect log holds no samples. Run it without --no-log-samples.")
        temperatures = ("plan.config.temperature", "eval.model_generate_config.temperature")
        shared = {
            "model": run.get("model"),
            "task_type": run.get("task"),
            "temperature": row.label(*temperatures),
            "timestamp": run.get("created"),
        }
        samples.sort(key=lambda sample: str(sample.get("epoch")).zfill(9))
        yield from (_sample_record(row, run, shared, sample) for sample in samples)
        if row.label("status") != "success":
            error = "Inspect stopped before this sample."
            for id_ in _missing_samples(run, samples):
                yield LogRecord(row, shared | {"case_id": id_, "error": error})


def _missing_samples(run: Fields, samples: list[Fields]) -> Iterator[str]:
    """Yield a sample's id once for each planned epoch that the log lacks."""
    done = {(str(sample.get("id")), sample.get("epoch")) for sample in samples}
    epochs = fields_of(run.get("config")).get("epochs")
    for id_ in map(str, items_of(fields_of(run.get("dataset")).get("sample_ids"))):
        planned = range(1, min(epochs, 1000) + 1 if isinstance(epochs, int) else 2)
        yield from (id_ for epoch in planned if (id_, epoch) not in done)


def _sample_record(row: Row, run: Fields, shared: Fields, sample: Fields) -> LogRecord:
    attachments, output = fields_of(sample.get("attachments")), fields_of(sample.get("output"))
    given, messages, choices = (
        _resolve_attachments(value, attachments)
        for value in (sample.get("input"), sample.get("messages"), output.get("choices"))
    )
    choice = fields_of(next(iter(items_of(choices)), None))
    # Few-shot examples that a solver put before the question are not the model's output.
    generated = [m for m in map(fields_of, items_of(messages)) if m.get("source") != "input"]
    start = next((i for i, m in enumerate(generated) if m.get("source") == "generate"), 0)
    steps, last = generated[start:], fields_of(choice.get("message"))
    assistant_contents = [
        message.get("content") for message in steps if message.get("role") == "assistant"
    ]
    # An agent's final answer may be missing from its messages.
    if last and last.get("content") not in assistant_contents[-1:]:
        steps.append(last | {"tool_calls": None} if assistant_contents else last)
    completion = text_of(_resolve_attachments(output.get("completion"), attachments))
    if completion and completion.split() != _text(last).split():  # a solver overrode the completion
        steps.append({"role": "assistant", "content": completion})
    system = [m.get("content") for m in generated if m.get("role") == "system"]
    usage, error = fields_of(output.get("usage")), sample.get("error") or output.get("error")
    events = list(_before_scoring(sample))
    calls = _resolve_attachments(_calls_missing_from_messages(events, messages), attachments)
    unseen = [{"role": "assistant", "tool_calls": [call]} for call in calls]
    fields = {
        "case_id": sample.get("id"),
        "settings": fields_of(row.find(["plan.config"])[1]) | {"system": system or None},
        "response": [*unseen, *steps] if steps else None,
        "error": fields_of(error).get("message") or error,
        "cached": any(e.get("event") == "model" and e.get("cache") == "read" for e in events),
        "finish_reason": choice.get("stop_reason"),
        "truncated": bool(sample.get("limit")),
        "served_model": output.get("model"),
        "response_id": output.get("response_id"),
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
    }
    scores = [fields_of(score).get("value") for score in fields_of(sample.get("scores")).values()]
    correct = _GRADES.get(str(scores[0])) if scores else None
    # If the score is on a scale, the target is a rubric and not an expected answer.
    target = sample.get("target") if correct is not None or not scores else None
    return LogRecord(
        row.nested(fields_of(sample.get("metadata")) | {"eval": run} | sample),
        request_fields(given) | shared | fields,
        text_of(sample.get("uuid")) or f"{run.get('run_id')} {sample.get('epoch')}",
        expected=target if target and isinstance(target, str) else None,
        correct=correct,
    )


def _text(message: Fields) -> str:
    blocks = map(fields_of, items_of(content := message.get("content")))
    texts = (str(block.get("text")) for block in blocks if block.get("type") == "text")
    return content if isinstance(content, str) else "\n".join(texts)


def _before_scoring(sample: Fields) -> Iterator[Fields]:
    """Return the sample's events up to the first scorer event."""
    events = map(fields_of, items_of(sample.get("events")))
    return takewhile(lambda event: event.get("type") not in ("scorers", "scorer"), events)


def _calls_missing_from_messages(events: list[Fields], messages: Any) -> list[Fields]:
    """Return the tool calls that no message shows: a sub-agent's, or those trimmed from history."""
    shown = (call for m in items_of(messages) for call in items_of(fields_of(m).get("tool_calls")))
    ids = {str(fields_of(call).get("id")) for call in shown}
    return [
        {"name": event.get("function"), "arguments": event.get("arguments")}
        for event in events
        # Inspect's agents call `submit` to give their answer, so it is not a real tool call.
        if event.get("event") == "tool"
        and event.get("function") != "submit"
        and str(event.get("id")) not in ids
    ]


def _resolve_attachments(value: Any, attachments: Fields) -> Any:
    """Resolve `attachment://` references, by which Inspect stores a long text only once."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    if isinstance(value, dict):
        return {key: _resolve_attachments(inner, attachments) for key, inner in value.items()}
    return (
        [_resolve_attachments(inner, attachments) for inner in value]
        if isinstance(value, list)
        else value
    )
