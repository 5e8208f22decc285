"""The same work as a command for each tool, with its caches and telemetry off."""

import json
import shutil
import sys
from pathlib import Path

import yaml

from driftlab.core.resources import DATA

CASES = 20
ENVIRONMENT = {
    "OPENAI_API_KEY": "none",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_CONFIG_DIR": "promptfoo",
    "DO_NOT_TRACK": "1",
}
_PROMPTS = [f"Summarise quarter {number}." for number in range(CASES)]
_BARE_LOOP = """
import asyncio, openai
async def main(url, prompts, repeats, concurrency):
    client, work = openai.AsyncOpenAI(base_url=url, max_retries=0), iter(prompts * repeats)
    async def worker():
        for prompt in work:
            messages = [{"role": "user", "content": prompt}]
            await client.chat.completions.create(model="bench", messages=messages, temperature=0)
    await asyncio.gather(*(worker() for _ in range(concurrency)))
"""
_BARE_AGENT = """
import asyncio, json, openai
async def main(url, prompts, repeats, concurrency, tools):
    client, work = openai.AsyncOpenAI(base_url=url, max_retries=0), iter(prompts * repeats)
    results = {tool["name"]: json.dumps(tool["result"]) for tool in tools}
    declared = [{key: t[key] for key in ("name", "description", "parameters")} for t in tools]
    offered = [{"type": "function", "function": tool} for tool in declared]
    async def trial(messages):
        while True:
            reply = await client.chat.completions.create(
                model="bench", messages=messages, tools=offered, temperature=0)
            if not (calls := reply.choices[0].message.tool_calls):
                return
            messages.append(reply.choices[0].message.model_dump(exclude_unset=True))
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": results[call.function.name]}
                for call in calls]
    async def worker():
        for prompt in work:
            await trial([{"role": "user", "content": prompt}])
    await asyncio.gather(*(worker() for _ in range(concurrency)))
"""
_TOOLS = DATA / "tools" / "bank.yaml"
_INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
@task
def bench():
    return Task([Sample(prompt, target="income") for prompt in PROMPTS], scorer=includes())
"""


def bare(url: str, repeats: int, concurrency: int) -> list[str]:
    call = f"asyncio.run(main({url!r}, {_PROMPTS!r}, {repeats}, {concurrency}))"
    return [sys.executable, "-c", _BARE_LOOP + call]


def driftlab(url: str, repeats: int, concurrency: int) -> list[str]:
    Path("cases.jsonl").write_text("".join(json.dumps({"prompt": p}) + "\n" for p in _PROMPTS))
    return [
        *(sys.executable, "-m", "driftlab", "run", "provider=openai", f"provider.base_url={url}"),
        *("provider.model=bench", "task.cases=cases.jsonl"),
        *(f"repeats={repeats}", f"concurrency={concurrency}"),
    ]


def driftlab_responses(url: str, repeats: int, concurrency: int) -> list[str]:
    return [*driftlab(url, repeats, concurrency), "provider.api=responses"]


def bare_agent(url: str, repeats: int, concurrency: int) -> list[str]:
    tools = yaml.safe_load(_TOOLS.read_text())
    call = f"asyncio.run(main({url!r}, {_PROMPTS!r}, {repeats}, {concurrency}, {tools!r}))"
    return [sys.executable, "-c", _BARE_AGENT + call]


def driftlab_agent(url: str, repeats: int, concurrency: int) -> list[str]:
    return [*driftlab(url, repeats, concurrency), "task=agent", f"task.tools={_TOOLS}"]


def promptfoo(url: str, repeats: int, concurrency: int) -> list[str]:
    config = {
        "prompts": ["{{prompt}}"],
        "providers": [{"id": "openai:chat:bench", "config": {"apiBaseUrl": url}}],
        "tests": [{"vars": {"prompt": prompt}} for prompt in _PROMPTS],
    }
    Path("promptfoo.json").write_text(json.dumps(config))
    quiet = ["--no-cache", "--no-table", "--no-progress-bar"]
    return [
        "promptfoo",
        "eval",
        "-c",
        "promptfoo.json",
        "--repeat",
        str(repeats),
        "-j",
        str(concurrency),
        *quiet,
    ]


def inspect(url: str, repeats: int, concurrency: int) -> list[str]:
    Path("task.py").write_text(f"PROMPTS = {_PROMPTS!r}{_INSPECT_TASK}")
    return [
        *("inspect", "eval", "task.py", "--model", "openai/bench", "--model-base-url", url),
        *("-M", "responses_api=false", "--epochs", str(repeats), "--display", "none"),
        *("--max-connections", str(concurrency)),
    ]


def installed_peers() -> list:
    return [peer for peer in (promptfoo, inspect) if shutil.which(peer.__name__)]
