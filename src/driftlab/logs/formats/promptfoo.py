"""The results that `promptfoo eval -o` writes, as JSON or JSON Lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from driftlab.core.cache_headers import reports_cache_hit
from driftlab.files.row import Row, as_text
from driftlab.logs.record import LogRecord
from driftlab.logs.requests import request_fields
from driftlab.protocols.messages import chat_messages, parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, text_of

_ASSERTION_FAILED, _ERROR = 1, 2
_NO_OUTPUTS = {
    "[output stripped]": "promptfoo stripped the output. Unset PROMPTFOO_STRIP_RESPONSE_OUTPUT.",
    "[object Object]": "promptfoo logged an object as '[object Object]'. Return it as JSON.",
}


def recognises(row: Row) -> bool:
    results = _results(row)
    return bool(results) and results[0].keys() >= {"provider", "prompt", "success"}


def read(rows: Iterable[Row]) -> Iterator[LogRecord]:
    found = [(row, result) for row in rows for result in _results(row)]
    # A provider may be listed twice with different settings. Only its column tells the two apart.
    columns = {(row.path, *_column(result), str(result.get("promptIdx"))) for row, result in found}
    listed = Counter(column[:3] for column in columns)
    for row, result in found:
        twice = listed[row.path, *_column(result)] > 1
        yield _result_record(row, result, {"column": str(result.get("promptIdx"))} if twice else {})


def _results(row: Row) -> list[Fields]:
    if "results" not in row.fields:
        return [row.as_written()] if "success" in row.fields else []
    results = row.fields["results"]
    return list(map(fields_of, items_of(fields_of(results).get("results", results))))


def _column(result: Fields) -> tuple[str, str]:
    provider = fields_of(result.get("provider"))
    prompt = result.get("promptId") or fields_of(result.get("prompt")).get("label")
    return str(provider.get("label") or provider.get("id") or result.get("provider")), str(prompt)


def _result_record(row: Row, result: Fields, labels: Fields) -> LogRecord:
    response, name = fields_of(result.get("response")), _column(result)[0]
    usage, output = fields_of(response.get("tokenUsage")), response.get("output")
    # `error` also explains a failed assertion, in which case the reply is still valid.
    reason = result.get("failureReason")
    graded = reason == _ASSERTION_FAILED or (output is not None and reason != _ERROR)
    headers = fields_of(row.nested(response).find(["metadata.http.headers"])[1])
    configured = [
        fields_of(provider.get("config"))
        for provider in map(fields_of, items_of(row.find(["config.providers"])[1]))
        if name == (provider.get("label") or provider.get("id"))
    ]
    fields = request_fields(_prompt(result)) | {
        "model": name,
        "temperature": configured[0].get("temperature") if len(configured) == 1 else None,
        "response": output,
        # set by agent providers
        "tool_calls": fields_of(response.get("metadata")).get("toolCalls"),
        "error": response.get("error")
        or _why_no_reply(result, output)
        or (None if graded else result.get("error")),
        "status": "empty" if response.get("isRefusal") else None,
        "cached": response.get("cached")
        or _only_cached_tokens(usage)
        or reports_cache_hit(headers),
        "finish_reason": response.get("finishReason"),
        "input_tokens": usage.get("prompt"),
        "output_tokens": usage.get("completion"),
        "timestamp": row.find(["results.timestamp", "timestamp"])[1],
    }
    grading = fields_of(result.get("gradingResult"))
    checked = fields_of(result.get("testCase")).get("assert") or grading.get("componentResults")
    correct = bool(result.get("success")) if checked else None
    source = row.nested(fields_of(result.get("vars")) | result)
    return LogRecord(source, fields, text_of(result.get("id")), labels, correct=correct)


def _why_no_reply(result: Fields, output: Any) -> str | None:
    if fields_of(result.get("testCase")).get("providerOutput"):
        return "The test gives its own providerOutput, so no model was asked. Remove it."
    return _NO_OUTPUTS.get(output) if isinstance(output, str) else None


def _only_cached_tokens(usage: Fields) -> bool:
    """Detect a hit in promptfoo's cache from token counts, for providers that omit `cached`."""
    fresh = usage.get("prompt") or usage.get("completion")
    return bool(usage.get("cached")) and usage["cached"] == usage.get("total") and not fresh


def _prompt(result: Fields) -> Any:
    """Return the prompt, plus any variables missing from it that the provider may have sent."""
    raw = as_text(fields_of(result.get("prompt")).get("raw", ""))
    unseen = {
        name: value
        for name, value in fields_of(result.get("vars")).items()
        if not name.startswith("_") and name != "sessionId" and not _contains(raw, value)
    }
    provider = str(fields_of(result.get("provider")).get("id"))
    sends_them = provider.startswith(("http", "file:", "python:", "exec:", "webhook:"))
    if unseen and (sends_them or raw == "[prompt stripped]"):
        return {"prompt": raw, "vars": unseen}
    return chat_messages(parse_if_structured(raw)) or raw


def _contains(prompt: str, value: Any) -> bool:
    return isinstance(value, str) and value in prompt
