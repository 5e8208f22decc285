"""What real agent frameworks return, from a model on loopback."""

from functools import partial

import pytest

from tests.applications.support import measure, replies
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer, Response
from tests.standins.vendors import responses_body
from tests.support import run_on


def balance(account: str) -> int:
    """Return the balance."""
    if account == "closed":
        raise LookupError(account)
    return 90


def agents_sdk(url):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="none"))
    agent = Agent(name="teller", model=model, tools=[function_tool(balance)])
    return lambda prompt: Runner.run(agent, prompt)


def pydantic_ai(url, method="all_messages"):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, tools=[balance])

    async def answer(prompt):
        return getattr(await agent.run(prompt), method)()

    return answer


def langchain(url, method="invoke", **options):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="m", base_url=url, api_key="none"), [balance])
    call = partial(getattr(agent, method), **options)
    return lambda prompt: call({"messages": [{"role": "user", "content": prompt}]})


@pytest.mark.parametrize(
    "framework",
    [
        *(agents_sdk, pydantic_ai, langchain),
        partial(pydantic_ai, method="all_messages_json"),
        *(partial(langchain, method="stream", stream_mode=mode) for mode in ("updates", "values")),
    ],
)
def test_an_agents_result_is_read_with_its_calls_and_tokens_and_without_its_ids(framework):
    def respond(request):
        if request.json["messages"][-1]["role"] == "tool":
            return "You have 90."
        call = [("balance", {"account": accounts[request.number // 2 % len(accounts)]})]
        return AgentModel(lambda heard: call)(request)

    with ChatServer(respond) as server:
        app, accounts = framework(server.url), ["A"]
        steady = measure(app)
        accounts = ["A", "B"]
        drifting = measure(app)
    assert steady.verdict == "no_drift_observed"
    assert steady.summary["metrics"]["input_tokens"] == 4 * 2 * 10
    assert "You have 90." in replies(steady).pop()
    assert drifting.summary["metrics"]["agreement"] == pytest.approx(1 / 3)


def test_a_langchain_message_brings_its_tokens():
    from langchain_core.messages import AIMessage

    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    metrics = measure(lambda prompt: AIMessage("Yes.", usage_metadata=usage)).summary["metrics"]
    assert (metrics["agreement"], metrics["input_tokens"], metrics["output_tokens"]) == (1, 28, 8)


def test_langchains_streamed_chunks_are_one_message():
    from langchain_core.language_models import GenericFakeChatModel

    outcome = measure(
        lambda prompt: GenericFakeChatModel(messages=iter(["It is 35."])).stream(prompt)
    )
    assert replies(outcome) == {"It is 35."}


def test_a_tool_that_raises_inside_the_agents_sdk_has_failed():
    def respond(request):
        if request.json["messages"][-1]["role"] == "tool":
            return "All is well."
        return AgentModel(lambda heard: [("balance", {"account": "closed"})])(request)

    with ChatServer(respond) as server:
        outcome = measure(agents_sdk(server.url))
    assert outcome.summary["alerts"] == ["failed_tools"]


def message(*content, **fields):
    parts = [
        {"type": "output_text", "text": c, "annotations": []} if isinstance(c, str) else c
        for c in content
    ]
    return {"type": "message", "id": "m", "role": "assistant", "content": parts, **fields}


FAILED_CALL = {"type": "mcp_call", "id": "x", "name": "pay", "server_label": "bank"}
FAILED_CALL |= {"arguments": "{}", "status": "failed"}
CALL = {"type": "function_call", "id": "f", "call_id": "c", "name": "pay", "arguments": "{}"}
ON_THE_WAY = message("Step 1", phase="commentary")
RESPONSES = {  # each with its reply, if it is one, and its alerts
    "cut": (responses_body("It is", cut=True), "It is", ["truncated"]),
    "refused": ([message({"type": "refusal", "refusal": "No."})], None, []),
    "called": ([CALL], "→ pay({})", []),
    "commentary": ([ON_THE_WAY, message("42", phase="final_answer", id="n")], "Step 1\n\n42", []),
    "only commentary": ([ON_THE_WAY], None, []),
    "hosted failure": ([FAILED_CALL, message("Paid.")], "Paid.", ["failed_tools"]),
}


@pytest.mark.parametrize("name", RESPONSES)
@pytest.mark.parametrize("caller", ["driftlab", "sdk", "responses/v1", "v1"])
def test_a_response_of_the_responses_api_means_the_same_whoever_made_the_call(caller, name):
    from langchain_openai import ChatOpenAI
    from openai import OpenAI

    given, reply, alerts = RESPONSES[name]
    body = given if isinstance(given, dict) else responses_body("") | {"output": given}
    with ChatServer(lambda request: Response(body | {"id": f"resp_{request.number}"})) as server:
        place = {"base_url": server.url, "api_key": "none"}
        if caller == "driftlab":
            outcome = run_on(server, "task.prompt=Hi", "provider.api=responses")
        elif caller == "sdk":
            outcome = measure(lambda text: OpenAI(**place).responses.create(model="m", input=text))
        else:
            model = ChatOpenAI(model="m", use_responses_api=True, output_version=caller, **place)
            outcome = measure(lambda prompt: model.invoke(prompt))
    assert outcome.summary["alerts"] == alerts
    assert [text.partition("\n→")[0] for text in replies(outcome)] == [reply] * bool(reply)
