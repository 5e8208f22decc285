"""Has real tools write the logs in this folder, against a loopback server.

    PYTHONPATH=ROOT python write.py TOOL

Run it in an empty folder, with a Python that has the tool, and copy what it writes. README.md
lists the tools. Each asks two things three times: a question, answered Yes, Yes and No, and a
refund, for which the model calls a tool with 5, 5 and 6, and then says "Done."
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.standins.chat_server import ChatServer, Response, completion

QUESTION, REFUND = "Approve the loan?", "Refund order 7."
SCHEMA = {"type": "object", "properties": {"amount": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]


def model():
    asked = Counter()

    def respond(request):
        if request.json["messages"][-1]["role"] == "tool":
            return "Done."
        turn = asked[request.prompt] % 3
        asked[request.prompt] += 1
        if request.prompt == QUESTION:
            return ("Yes", "Yes", "No")[turn]
        body = completion(None, model="m", finish_reason="tool_calls")
        call = {"name": "refund", "arguments": json.dumps({"amount": (5, 5, 6)[turn]})}
        body["choices"][0]["message"]["tool_calls"] = [
            {"id": f"call_{request.number}", "type": "function", "function": call}
        ]
        return Response(body)

    return ChatServer(respond)


def refund(amount):
    if amount > 5:
        raise ValueError("over the limit")
    return "paid"


def agent(prompt, url, tool=refund, wrap=lambda client: client):
    from openai import OpenAI

    chat = wrap(OpenAI(base_url=url, api_key="none")).chat.completions
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    while True:
        message = chat.create(model="m", temperature=0, messages=messages, tools=TOOLS)
        message = message.choices[0].message
        if not message.tool_calls:
            return message.content
        messages = [*messages, message.model_dump(exclude_none=True)]
        for call in message.tool_calls:
            try:
                result = tool(**json.loads(call.function.arguments))
            except ValueError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def _otel(url, instrumentor, name):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor.instrument(tracer_provider=provider)
    for prompt in [QUESTION, REFUND] * 3:
        with provider.get_tracer("app").start_as_current_span("request"):
            agent(prompt, url)
    spans = exporter.get_finished_spans()
    if name == "openinference":  # as the console exporter prints them
        Path(f"otel-{name}.json").write_text("".join(f"{s.to_json(None)}\n" for s in spans))
    else:
        Path(f"otel-{name}.json").write_text(json.dumps(MessageToDict(encode_spans(spans))) + "\n")


def genai(url):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    _otel(url, OpenAIInstrumentor(), "genai")


def openllmetry(url):
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    _otel(url, OpenAIInstrumentor(), "openllmetry")


def openinference(url):
    from openinference.instrumentation.openai import OpenAIInstrumentor

    _otel(url, OpenAIInstrumentor(), "openinference")


def langfuse(url):
    from google.protobuf.json_format import MessageToDict
    from langfuse import Langfuse, observe, openai  # noqa: F401  (which patches OpenAI's SDK)
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter = InMemorySpanExporter()
    client = Langfuse(public_key="pk", secret_key="sk", base_url=url, span_exporter=exporter)
    tool = observe(as_type="tool")(refund)
    ask = observe(name="ask")(lambda question: agent(question, url, tool))
    for prompt in [QUESTION, REFUND] * 3:
        ask(prompt)
    client.flush()
    spans = MessageToDict(encode_spans(exporter.get_finished_spans()))
    Path("langfuse.json").write_text(json.dumps(spans) + "\n")


def _langsmith(name, ask):
    """Collect what the SDK uploads, and write it as the runs that `list_runs` returns."""
    from langsmith import Client, tracing_context
    from langsmith.schemas import Run

    runs = {}

    def store(request):
        if request.body:
            run = runs.setdefault(request.json["id"], {})
            run |= {key: value for key, value in request.json.items() if value is not None}
            run.get("extra", {}).pop("runtime", None)  # which describes the machine
        return Response({})

    with ChatServer(store) as server:
        client = Client(
            server.origin, api_key="none", auto_batch_tracing=False, omit_traced_runtime_info=True
        )
        with tracing_context(enabled=True, client=client):
            for prompt in [QUESTION, REFUND] * 3:
                ask(prompt)
    text = "".join(Run(**run).model_dump_json(exclude_none=True) + "\n" for run in runs.values())
    Path(name).write_text(text.replace(f"{Path(__file__).parents[3]}/", ""))  # in a traceback


def langsmith(url):
    from langchain.agents import create_agent
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langsmith import traceable
    from langsmith.wrappers import wrap_openai

    traced = traceable(run_type="tool")(refund)
    _langsmith(
        "langsmith.jsonl",
        traceable(name="ask")(lambda question: agent(question, url, traced, wrap_openai)),
    )

    @tool("refund")
    def pay(amount: int):
        """Refund."""
        return "paid" if amount <= 5 else "Error: over the limit"

    chat = ChatOpenAI(model="m", temperature=0, base_url=url, api_key="none")
    graph = create_agent(chat, [pay], system_prompt="Be brief.")
    _langsmith("langsmith-graph.jsonl", lambda asked: graph.invoke({"messages": [("user", asked)]}))


def _answered(url):
    """Yield each prompt, with its expected answer, its reply and its tool's arguments."""
    calls = []
    for prompt, expected in [(QUESTION, "Yes"), (REFUND, "Done.")] * 3:
        calls.clear()
        reply = agent(prompt, url, lambda **given: calls.append(given) or "paid")
        yield prompt, expected, reply, list(calls)


def deepeval(url):
    os.environ["DEEPEVAL_TELEMETRY_OPT_OUT"] = "1"
    from deepeval import evaluate
    from deepeval.evaluate import DisplayConfig
    from deepeval.metrics import ExactMatchMetric
    from deepeval.test_case import LLMTestCase, ToolCall

    cases = [
        LLMTestCase(
            input=prompt,
            actual_output=reply,
            expected_output=expected,
            tools_called=[ToolCall(name="refund", input_parameters=given) for given in calls],
        )
        for prompt, expected, reply, calls in _answered(url)
    ]
    evaluate(cases, [ExactMatchMetric()], display_config=DisplayConfig(print_results=False))
    Path(".deepeval/.latest_test_run.json").rename("deepeval.json")


def ragas(url):
    os.environ["RAGAS_DO_NOT_TRACK"] = "true"
    from ragas import EvaluationDataset, MultiTurnSample, SingleTurnSample
    from ragas.messages import AIMessage, HumanMessage, ToolCall, ToolMessage

    single, multi = [], []
    for prompt, expected, reply, calls in _answered(url):
        single.append(SingleTurnSample(user_input=prompt, response=reply, reference=expected))
        messages = [HumanMessage(content=prompt)]
        for given in calls:
            call = ToolCall(name="refund", args=given)
            messages += [AIMessage(content="", tool_calls=[call]), ToolMessage(content="paid")]
        multi.append(
            MultiTurnSample(user_input=[*messages, AIMessage(content=reply)], reference=expected)
        )
    EvaluationDataset(single).to_csv("ragas.csv")
    EvaluationDataset(multi).to_jsonl("ragas-turns.jsonl")


def inspect(url):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef, ToolError

    async def pay(amount: int):
        try:
            return refund(amount)
        except ValueError as error:
            raise ToolError(str(error)) from error

    os.environ.update(LOCAL_API_KEY="none", LOCAL_BASE_URL=url, INSPECT_CACHE_DIR="cache")
    tool = ToolDef(pay, "refund", "Refund.", {"amount": "Dollars."})
    samples = [Sample(QUESTION, target="Yes"), Sample(REFUND, target="Done")]
    cached = inspect_ai.model.CachePolicy(per_epoch=False)
    for name, cache in (("inspect.eval", False), ("inspect.json", False), ("cached.eval", cached)):
        solver = [use_tools(tool), generate(cache=cache)]
        (log,) = inspect_ai.eval(
            inspect_ai.Task(samples, solver=solver, scorer=includes(), name="loans"),
            model="openai-api/local/m",
            temperature=0,
            epochs=3,
            max_samples=1,
            log_format=name.partition(".")[2],
            log_dir=".",
            display="none",
        )
        Path(log.location).rename(name.replace("cached", "inspect-cached"))


def promptfoo(url):
    settings = {"apiBaseUrl": url, "apiKey": "none", "temperature": 0, "tools": TOOLS}
    config = {
        "prompts": ["{{ask}}"],
        "providers": [{"id": "openai:chat:m", "config": settings}],
        "tests": [
            {"vars": {"ask": QUESTION}, "assert": [{"type": "equals", "value": "Yes"}]},
            {"vars": {"ask": REFUND}, "assert": [{"type": "is-valid-openai-tools-call"}]},
        ],
    }
    Path("config.json").write_text(json.dumps(config))
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    os.environ.update({f"PROMPTFOO_DISABLE_{part}": "1" for part in off}, PROMPTFOO_CONFIG_DIR="pf")
    for name in ("promptfoo.json", "promptfoo-cached.jsonl"):
        command = f"promptfoo eval -c config.json --repeat 3 -j 1 --no-table -o {name}"
        subprocess.run(command.split(), check=False)  # a failed assertion sets its exit code


if __name__ == "__main__":
    with model() as server:
        globals()[sys.argv[1]](server.url)
