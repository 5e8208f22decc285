"""Reads what a span did, by the conventions of MLflow, OpenInference, GenAI or Langfuse."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from driftlab.core.records import Usage
from driftlab.protocols.messages import chat_messages, content_text, parse_if_structured
from driftlab.protocols.reply_parts import Fields, fields_of, items_of, read_usage, text_of
from driftlab.protocols.span_attributes import decode_json, first_of, numbered_list, with_prefix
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
    is_pieced_together: bool = False  # `inputs` comes from numbered attributes


_MODEL_KINDS = ("LLM", "CHAT_MODEL", "chat", "text_completion", "generate_content", "completion")


_KINDS_WITHOUT_REPLY = (
    "EMBEDDING",
    "RETRIEVER",
    "RERANKER",
    "EVALUATOR",
    "GUARDRAIL",
    "embeddings",
)


_INPUTS = (
    *("gen_ai.tool.call.arguments", "traceloop.entity.input", "gen_ai.tool.arguments"),
    *("gen_ai.tool.input", "tool_arguments", "ai.toolCall.args", "gcp.vertex.agent.tool_call_args"),
)


_LANGFUSE_KINDS: dict[str, Kind | None] = {
    "generation": "model",
    "tool": "tool",
    **dict.fromkeys(("event", "embedding", "retriever", "evaluator", "guardrail")),
}


_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name")


_GEN_AI_CALL_PREFIXES = tuple(
    f"gen_ai.{name}" for name in ("request.", "input.", "output.", "prompt", "completion")
)


def operation_of(attributes: Fields) -> Operation:
    found = (convention(attributes) for convention in _CONVENTIONS)
    return next((operation for operation in found if operation), Operation())


def _mlflow(attributes: Fields) -> Operation | None:
    keys = ("mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs")
    if attributes.keys().isdisjoint(keys):
        return None
    kind, inputs, outputs = (decode_json(attributes.get(key)) for key in keys)
    model = decode_json(attributes.get("mlflow.llm.model"))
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
        for name in ("retrieval.documents", "reranker.output_documents") if outputs is None else ():
            outputs = outputs or numbered_list(attributes, name) or None
        return Operation(kind, inputs, parse_if_structured(outputs), attributes.get("tool.name"))
    settings = fields_of(parse_if_structured(attributes.get("llm.invocation_parameters")))
    request = {"model": attributes.get("llm.model_name")} | settings
    sent = list(map(_numbered_message, numbered_list(attributes, "llm.input_messages")))
    body = inputs if isinstance(inputs, dict) else {"input": inputs}
    # The request itself is whole, while numbered attributes drop items and are limited in number.
    is_whole = bool(chat_messages(body.get("messages") or body.get("input")))
    if is_whole and isinstance(inputs, list):  # which lacks the instructions
        system = [m["content"] for m in sent[:1] if m["role"] == "system"]
        has_its_own = fields_of(inputs[0]).get("role") == "system"
        body |= {"instructions": system[0]} if system and not has_its_own else {}
    if sent and not is_whole:
        inputs = request | {"messages": sent}
    elif is_whole or isinstance(inputs, str):
        inputs = request | body
    operation = Operation(kind, inputs, outputs, is_pieced_together=bool(sent) and not is_whole)
    response = fields_of(parse_if_structured(outputs))
    received = _numbered_output(attributes)
    if not received or "choices" in response or response.get("object") == "response":
        return operation
    return operation._replace(outputs=received, replies=_replies(attributes, received))


def _numbered_output(attributes: Fields) -> list[Fields]:
    """Return a message for each sample. The Responses API has one, with a message for each item."""
    received = list(map(_numbered_message, numbered_list(attributes, "llm.output_messages")))
    blocks = [
        [{"type": "text", "text": m["content"]}]
        if isinstance(m["content"], str)
        else m["content"] or []
        for m in received
    ]
    is_reasoning = (
        [fields_of(block).get("type") for block in own] == ["reasoning"] for own in blocks
    )
    counts_from_one = (
        "llm.input_messages.1.message.role" in attributes
        and "llm.input_messages.0.message.role" not in attributes
    )
    if len(received) < 2 or not (any(is_reasoning) or counts_from_one):
        return received
    calls = [call for message in received for call in message["tool_calls"]]
    return [
        {"role": "assistant", "content": [b for own in blocks for b in own], "tool_calls": calls}
    ]


def _langfuse(attributes: Fields) -> Operation | None:
    own = with_prefix(attributes, "langfuse.trace") | with_prefix(
        attributes, "langfuse.observation"
    )
    if own.keys().isdisjoint(("type", "input", "output")):
        return None
    return langfuse_operation(
        own | {"model": own.get("model.name"), "parameters": own.get("model.parameters")}
    )


def langfuse_operation(observation: Fields) -> Operation:
    """Read the `type`, `input`, `output`, `model` and `parameters` of a Langfuse observation."""
    inputs, outputs, settings = (
        parse_if_structured(observation.get(key)) for key in ("input", "output", "parameters")
    )
    kind = _LANGFUSE_KINDS.get(str(observation.get("type")).lower(), "app")
    if kind != "model" or inputs is None:
        return Operation(kind, _named_arguments(inputs), outputs)
    is_a_request = not fields_of(inputs).keys().isdisjoint(("messages", "input"))
    request = {"model": observation.get("model")} | fields_of(settings)
    return Operation(kind, request | (inputs if is_a_request else {"input": inputs}), outputs)


def _named_arguments(inputs: Any) -> Any:
    """Flatten a decorated function's `args` and `kwargs`. The former are named by their place."""
    if "kwargs" not in fields_of(inputs) or inputs.keys() - {"args", "kwargs"}:
        return inputs
    return {str(at): value for at, value in enumerate(items_of(inputs.get("args")))} | fields_of(
        inputs["kwargs"]
    )


def _gen_ai(attributes: Fields) -> Operation | None:
    """Read the current GenAI conventions, or OpenLLMetry's older numbered attributes."""
    operation = first_of(
        attributes, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind"
    ) or (first_of(attributes, *_TOOL_NAMES) and "tool")
    if not operation and not any(key.startswith(_GEN_AI_CALL_PREFIXES) for key in attributes):
        return None
    inputs = parse_if_structured(first_of(attributes, *_INPUTS))
    outputs = parse_if_structured(
        first_of(attributes, "gen_ai.tool.call.result", "traceloop.entity.output")
    )
    inputs = _named_arguments(inputs) if "traceloop.entity.input" in attributes else inputs
    sent, received = (
        decode_json(first_of(attributes, new, old))
        or list(map(_numbered_message, numbered_list(attributes, old)))
        for new, old in (
            ("gen_ai.input.messages", "gen_ai.prompt"),
            ("gen_ai.output.messages", "gen_ai.completion"),
        )
    )
    if (kind := _kind(operation or "chat")) == "tool":
        tool = first_of(attributes, *_TOOL_NAMES, "traceloop.entity.name")
        return Operation(kind, inputs, outputs, tool)
    if sent:
        instructions = decode_json(attributes.get("gen_ai.system_instructions"))
        system = chat_messages([{"role": "system", "parts": instructions}]) or [{}]
        inputs = {"model": attributes.get("gen_ai.response.model")} | with_prefix(
            attributes, "gen_ai.request"
        )
        inputs |= {"messages": sent, "system": content_text(system[0].get("content", instructions))}
    replies = _replies(attributes, received) if kind == "model" else None
    is_numbered = "gen_ai.prompt.0.role" in attributes
    return Operation(kind, inputs, received or outputs, None, replies, is_numbered)


_CONVENTIONS: tuple[Callable[[Fields], Operation | None], ...] = (
    _mlflow,
    _openinference,
    _gen_ai,
    _langfuse,
)


def _kind(name: Any) -> Kind | None:
    if name in ("TOOL", "tool", "execute_tool"):
        return "tool"
    return "model" if name in _MODEL_KINDS else None if name in _KINDS_WITHOUT_REPLY else "app"


def _replies(attributes: Fields, received: Any) -> list[TrialSteps] | None:
    """Return one trial per output message, since each is a separate sample."""
    if not (messages := chat_messages(received)):
        return None
    reasons = parse_if_structured(
        first_of(attributes, "gen_ai.response.finish_reasons", "llm.finish_reason")
    )
    finish = reasons[0] if isinstance(reasons, list) and reasons else reasons
    id_, model = (text_of(attributes.get(f"gen_ai.response.{key}")) for key in ("id", "model"))
    return read_samples(messages, finish, id_, model, stated_usage(attributes))


def stated_usage(attributes: Fields) -> Usage | None:
    """Return the token counts among a span's attributes."""
    counts = with_prefix(attributes, "llm.token_count") | with_prefix(attributes, "gen_ai.usage")
    counts |= fields_of(decode_json(attributes.get("mlflow.chat.tokenUsage")))
    return read_usage(
        [first_of(counts, "input_tokens", "prompt_tokens", "prompt")],
        [first_of(counts, "output_tokens", "completion_tokens", "completion")],
        first_of(counts, "prompt_details.cache_read", "cache_read.input_tokens"),
        written=first_of(counts, "prompt_details.cache_write", "cache_creation.input_tokens"),
    )


def _numbered_message(fields: Fields) -> Fields:
    fields = {key.removeprefix("message."): value for key, value in fields.items()}
    calls = [
        {
            "id": first_of(call, "id", "tool_call.id"),
            "function": {
                "name": first_of(call, "name", "function.name", "tool_call.function.name"),
                "arguments": _numbered_arguments(call),
            },
        }
        for call in numbered_list(fields, "tool_calls")
    ]
    blocks = [with_prefix(block, "message_content") for block in numbered_list(fields, "contents")]
    kept = {k: fields[k] for k in ("tool_call_id", "finish_reason", "refusal") if k in fields}
    return kept | {
        "role": fields.get("role") or ("assistant" if "finish_reason" in fields else "user"),
        "content": fields.get("content", blocks or None),
        "tool_calls": calls,
        "function_call": with_prefix(fields, "function_call") or None,
    }


def _numbered_arguments(call: Fields) -> Any:
    return next((value for key, value in call.items() if key.endswith("arguments")), NOT_LOGGED)
