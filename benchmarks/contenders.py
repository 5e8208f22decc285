"""The same work as a command for each tool, with its caches and telemetry off."""

import json
import shutil
import sys
from pathlib import Path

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
