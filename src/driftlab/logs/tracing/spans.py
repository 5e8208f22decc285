"""Parses a span that follows the MLflow, OpenInference or OpenTelemetry GenAI conventions."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from driftlab.files.limits import too_deep
from driftlab.logs.times import epoch_seconds
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, read_usage, text_of
from driftlab.protocols.tool_calls import NOT_LOGGED
from driftlab.protocols.transcripts import read_samples
from driftlab.protocols.trial_steps import TrialSteps

Kind = Literal["model", "tool", "app"]


class Operation(NamedTuple):
    """What a span did. For a model call, `inputs` is the request and `outputs` the response."""

    kind: Kind | None = None
    inputs: Any = None
    outputs: Any = None
    tool: str | None = None
    replies: list[TrialSteps] | None = None  # set if the attributes list the output messages


class TraceSpan(NamedTuple):
    trace: str | None
    id: str | None
    parent: str | None
    name: str
    started: float | None
    error: str | None
    attributes: Fields
    operation: Operation


_MODEL_KINDS = ("LLM", "CHAT_MODEL", "chat", "text_completion", "generate_content", "completion")
_KINDS_WITHOUT_REPLY = (
    "EMBEDDING",
    "RETRIEVER",
    "RERANKER",
    "EVALUATOR",
    "GUARDRAIL",
    "embeddings",
)
_UNFLATTENED_KEYS = ("value", "arguments", "result", "tool_arguments", "args", "tool_call_args")
_INPUTS = (
    *("gen_ai.tool.call.arguments", "traceloop.entity.input", "gen_ai.tool.arguments"),
    *("gen_ai.tool.input", "tool_arguments", "ai.toolCall.args", "gcp.vertex.agent.tool_call_args"),
)
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name")
_GEN_AI_CALL_PREFIXES = tuple(
    f"gen_ai.{name}" for name in ("request.", "input.", "output.", "prompt", "completion")
)


def read_span(span: Fields, resource: Fields) -> TraceSpan:
    attributes = resource | attributes_of(span)
    for event in map(fields_of, items_of(span.get("events"))):  # content may be kept in an event
        attributes = attributes_of(event) | attributes
    span = fields_of(span.get("context")) | span
    parents = (fields_of(reference).get("spanID") for reference in items_of(span.get("references")))
    parent = _first(span, "parentSpanId", "parent_span_id", "parent_id") or next(parents, None)
    trace = _first(span, "traceId", "traceID", "trace_id", "context.trace_id")
    id_ = _first(span, "spanId", "spanID", "span_id", "context.span_id")
    started = _first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
    operations = (convention(attributes) for convention in _CONVENTIONS)
    return TraceSpan(
        trace=text_of(trace),
        id=text_of(id_),
        parent=text_of(parent),
        name=str(_first(span, "name", "operationName")),
        started=epoch_seconds(started),
        error=_error(span, attributes),
        attributes=attributes,
        operation=next((operation for operation in operations if operation), Operation()),
    )


def attributes_of(holder: Fields) -> Fields:
    """Return attributes by dotted name, from a key-value list, a nested object or table columns."""
    given = parse_if_structured(holder.get("attributes") or holder.get("tags"))
    if isinstance(given, list):
        return {str(p.get("key")): _otlp_value(p.get("value")) for p in map(fields_of, given)}
    prefix = "attributes."
    columns = {k.removeprefix(prefix): v for k, v in holder.items() if k.startswith(prefix)}
    return _flatten(fields_of(given) | {k: v for k, v in columns.items() if v not in (None, "")})


def _otlp_value(value: Any) -> Any:
    """Decode an OTLP value, which is wrapped in its type's name and has integers as text."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    values = items_of(fields_of(inner).get("values"))
    if kind.startswith("kvlist"):
        return {p.get("key"): _otlp_value(p.get("value")) for p in map(fields_of, values)}
    if kind.startswith("int"):
        return _decode_json(inner)
    return list(map(_otlp_value, values)) if kind.startswith("array") else inner


def _flatten(nested: Fields, prefix: str = "") -> Fields:
    found: Fields = {}
    for key, value in nested.items():
        is_value = key.startswith("mlflow.") or key.rpartition(".")[2] in _UNFLATTENED_KEYS
        if isinstance(value, dict) and not is_value:
            found |= _flatten(value, f"{prefix}{key}.")
        else:
            found[prefix + key] = value
    return found


def _error(span: Fields, attributes: Fields) -> str | None:
    status = fields_of(span.get("status"))
    codes = (status.get("code"), status.get("status_code"), span.get("status_code"))
    marked = attributes.get("error") is True or attributes.get("error.type")
    if not (marked or any(code == 2 or str(code).endswith("ERROR") for code in codes)):
        return None
    why = _first(status | span | attributes, "exception.message", "message", "description")
    return str(why or span.get("status_message") or "The span ended in an error.")


def _mlflow(attributes: Fields) -> Operation | None:
    keys = ("mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs")
    if attributes.keys().isdisjoint(keys):
        return None
    kind, inputs, outputs = (_decode_json(attributes.get(key)) for key in keys)
    model = _decode_json(attributes.get("mlflow.llm.model"))
    if model and isinstance(inputs, dict) and "messages" in inputs:
        inputs = {"model": model} | inputs
    if "mlflow.chunk.value" in attributes and all(type(part) is str for part in items_of(outputs)):
        outputs = "".join(items_of(outputs)) or outputs  # chunk boundaries are not output
    return Operation(_kind(kind), inputs, outputs)


def _openinference(attributes: Fields) -> Operation | None:
    kind = attributes.get("openinference.span.kind")
    if not kind and not any(key.startswith("llm.input_messages") for key in attributes):
        return None
    inputs, outputs = (
        parse_if_structured(attributes.get("input.value")),
        attributes.get("output.value"),
    )
    if (kind := _kind(kind or "LLM")) != "model":
        return Operation(kind, inputs, parse_if_structured(outputs), attributes.get("tool.name"))
    settings = fields_of(parse_if_structured(attributes.get("llm.invocation_parameters")))
    request = {"model": attributes.get("llm.model_name")} | settings
    if sent := _numbered_list(attributes, "llm.input_messages"):
        inputs = request | {"messages": list(map(_numbered_message, sent))}
    elif isinstance(inputs, str):
        inputs = request | {"input": inputs}
    received = list(map(_numbered_message, _numbered_list(attributes, "llm.output_messages")))
    if received and "choices" not in fields_of(parse_if_structured(outputs)):
        return Operation(kind, inputs, received, replies=_replies(attributes, received))
    return Operation(kind, inputs, outputs)


def _gen_ai(attributes: Fields) -> Operation | None:
    """Read the current GenAI conventions, or OpenLLMetry's older numbered attributes."""
    operation = _first(
        attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"
    ) or (_first(attributes, *_TOOL_NAMES) and "tool")
    if not operation and not any(key.startswith(_GEN_AI_CALL_PREFIXES) for key in attributes):
        return None
    inputs = parse_if_structured(_first(attributes, *_INPUTS))
    outputs = parse_if_structured(
        _first(attributes, "gen_ai.tool.call.result", "traceloop.entity.output")
    )
    if "traceloop.entity.input" in attributes and "kwargs" in fields_of(inputs):
        inputs = dict(enumerate(items_of(inputs.get("args")))) | fields_of(inputs["kwargs"])
        inputs = {str(key): value for key, value in inputs.items()}
    sent, received = (
        _decode_json(_first(attributes, new, old))
        or list(map(_numbered_message, _numbered_list(attributes, old)))
        for new, old in (
            ("gen_ai.input.messages", "gen_ai.prompt"),
            ("gen_ai.output.messages", "gen_ai.completion"),
        )
    )
    if (kind := _kind(operation or "chat")) == "tool":
        tool = _first(attributes, *_TOOL_NAMES, "traceloop.entity.name")
        return Operation(kind, inputs, outputs, tool)
    if sent:
        instructions = _decode_json(attributes.get("gen_ai.system_instructions"))
        system = chat_messages([{"role": "system", "parts": instructions}]) or [{}]
        inputs = {"model": attributes.get("gen_ai.response.model")} | _with_prefix(
            attributes, "gen_ai.request"
        )
        inputs |= {"messages": sent, "system": content_text(system[0].get("content", instructions))}
    replies = _replies(attributes, received) if kind == "model" else None
    return Operation(kind, inputs, received or outputs, replies=replies)


_CONVENTIONS: tuple[Callable[[Fields], Operation | None], ...] = (_mlflow, _openinference, _gen_ai)


def _kind(name: Any) -> Kind | None:
    if name in ("TOOL", "tool", "execute_tool"):
        return "tool"
    return "model" if name in _MODEL_KINDS else None if name in _KINDS_WITHOUT_REPLY else "app"


def _replies(attributes: Fields, received: Any) -> list[TrialSteps] | None:
    """Return one trial per output message, since each is a separate sample."""
    if not (messages := chat_messages(received)):
        return None
    reasons = parse_if_structured(
        _first(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")
    )
    finish = reasons[0] if isinstance(reasons, list) and reasons else reasons
    counts = _with_prefix(attributes, "llm.token_count") | _with_prefix(attributes, "gen_ai.usage")
    usage = read_usage(
        [_first(counts, "input_tokens", "prompt_tokens", "prompt")],
        [_first(counts, "output_tokens", "completion_tokens", "completion")],
    )
    id_, model = (text_of(attributes.get(f"gen_ai.response.{key}")) for key in ("id", "model"))
    return read_samples(messages, finish, id_, model, usage)


def _numbered_message(fields: Fields) -> Fields:
    fields = {key.removeprefix("message."): value for key, value in fields.items()}
    calls = [
        {
            "id": _first(call, "id", "tool_call.id"),
            "function": {
                "name": _first(call, "name", "function.name", "tool_call.function.name"),
                "arguments": _numbered_arguments(call),
            },
        }
        for call in _numbered_list(fields, "tool_calls")
    ]
    blocks = [
        _with_prefix(block, "message_content") for block in _numbered_list(fields, "contents")
    ]
    kept = {k: fields[k] for k in ("tool_call_id", "finish_reason", "refusal") if k in fields}
    return kept | {
        "role": fields.get("role") or ("assistant" if "finish_reason" in fields else "user"),
        "content": fields.get("content", blocks or None),
        "tool_calls": calls,
        "function_call": _with_prefix(fields, "function_call") or None,
    }


def _numbered_arguments(call: Fields) -> Any:
    return next((value for key, value in call.items() if key.endswith("arguments")), NOT_LOGGED)


def _numbered_list(attributes: Fields, prefix: str) -> list[Fields]:
    """Rebuild the list that numbered attributes such as `prefix.0.role` describe."""
    if isinstance(whole := parse_if_structured(attributes.get(prefix)), list):
        return [_flatten(fields_of(item)) for item in whole]
    items: dict[int, Fields] = {}
    for key, value in _with_prefix(attributes, prefix).items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]


def _with_prefix(attributes: Fields, prefix: str) -> Fields:
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in attributes.items() if k.startswith(start)}


def _first(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _decode_json(value: Any) -> Any:
    """Decode an attribute that holds JSON text. Return any other value unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return value if too_deep(found := json.loads(value)) else found
    return value
