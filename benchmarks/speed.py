"""Times whole commands against a loopback server: make bench

python -m benchmarks.speed [PART...] runs only some of calls, agents, responses, function, start,
latency, spans and scale. Linux only.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import chdir, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import contenders
from benchmarks.contenders import CASES
from benchmarks.loopback import reply_text
from driftlab.core.serving import serving

PORT, ROUNDS = 18642, 3
DRIFTLAB = [sys.executable, "-m", "driftlab"]
_ISOLATED = "DRIFTLAB_BENCH_ISOLATED"


class Cost(NamedTuple):
    seconds: float
    largest_mb: float  # the peak of the command's largest process
    total_mb: float  # and of all its processes together

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s {self.largest_mb:4.0f} MB ({self.total_mb:.0f} in all)"


def measure(command: list[str], exit_code: int = 0) -> Cost:
    with tempfile.TemporaryFile() as output:
        started, largest, total = time.perf_counter(), 0.0, 0.0
        process = subprocess.Popen(command, stdout=output, stderr=output)
        ended = ThreadPoolExecutor(1).submit(process.wait)  # a wait with a timeout only polls
        while wait([ended], 0.1).not_done:
            sizes = _resident(process.pid)
            largest, total = max([largest, *sizes]), max(total, sum(sizes))
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.wait() != exit_code or b"Not logged" in output.read():
            output.seek(0)
            raise SystemExit(f"{command[:4]} failed:\n{output.read()[-2000:].decode()}")
    return Cost(seconds, largest, total)


def _resident(pid: int) -> list[float]:
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
        own = pages * os.sysconf("SC_PAGESIZE") / 1e6
        return [own, *(size for child in children for size in _resident(child))]
    return []


def url(delay_ms: int = 0, size: int = 200, variants: int = 3) -> str:
    return f"http://127.0.0.1:{PORT}/{delay_ms}/{size}/{variants}/v1"


def counted(command: list[str], calls: int) -> tuple[Cost, int]:
    """The cost, and the most calls open at once, if the server saw exactly `calls`."""
    cost = measure(command)
    with urllib.request.urlopen(f"http://127.0.0.1:{PORT}/count") as response:
        seen = json.load(response)
    if seen["requests"] != calls:
        raise SystemExit(f"{command[:4]} made {seen['requests']} calls, not {calls}")
    return cost, seen["peak"]


def medians(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def newest_bundle() -> Path:
    return max(Path("runs").glob("run_*"))


def calls() -> None:
    peers = contenders.installed_peers() if os.environ.get(_ISOLATED) else []
    for total, delay_ms in ((2000, 0), (960, 100), (20_000, 0)):
        tools = [contenders.bare, contenders.driftlab, *(peers if total < 20_000 else [])]
        print(f"{total:,} calls of {delay_ms} ms, concurrency 16")
        side_by_side(tools, delay_ms, total, total)


def agents() -> None:
    print("500 trials of four steps, concurrency 16")
    side_by_side([contenders.bare_agent, contenders.driftlab_agent], 0, 500, 2000)


def responses() -> None:
    print("4,000 calls of 0 ms on each of OpenAI's two APIs, concurrency 16")
    side_by_side([contenders.driftlab, contenders.driftlab_responses], 0, 4000, 4000)


def side_by_side(tools: list, delay_ms: int, trials: int, total: int) -> None:
    costs: dict[str, list[Cost]] = {tool.__name__: [] for tool in tools}
    for _ in range(ROUNDS):  # in turn, so that a slow minute hits all alike
        for tool in tools:
            costs[tool.__name__].append(counted(tool(url(delay_ms), trials // CASES, 16), total)[0])
    for name, found in costs.items():
        ratio = medians(found).seconds / medians(costs[tools[0].__name__]).seconds
        print(f"  {name:14} {medians(found)}  {ratio:.2f} x")


def function() -> None:
    call = "driftlab.measure(str.upper, cases, repeats=500, tracking={'enabled': False})"
    script = f"import driftlab; cases = [f'case {{n}}' for n in range(20)]; {call}.assert_passed()"
    whole = medians([measure([sys.executable, "-c", script]) for _ in range(ROUNDS)])
    print(f"measure, 10,000 instant trials: {whole}, {whole.seconds / 10:.2f} ms a trial")
    Path("prompts.json").write_text(json.dumps([f"case {number}" for number in range(20)]))
    command = [*DRIFTLAB, "run", "provider=python", "provider.function=string:capwords"]
    command += ["task.cases=prompts.json", "repeats=500", "tracking.enabled=false"]
    whole = medians(
        [measure([*command, f"provider.python={sys.executable}"]) for _ in range(ROUNDS)]
    )
    print(f"The same through provider.python: {whole}, {whole.seconds / 10:.2f} ms a trial")


def start() -> None:
    for arguments, code in (
        (["--help"], 0),
        (["run", "temprature=0"], 2),
        (["run", "temperature=hot"], 2),
    ):
        costs = [measure([*DRIFTLAB, *arguments], code) for _ in range(5)]
        print(f"driftlab {' '.join(arguments):20} {medians(costs).seconds:.2f} s")
    counted(contenders.driftlab(url(), 16, 16), 16 * CASES)
    costs = [measure([*DRIFTLAB, "verify", str(newest_bundle())]) for _ in range(5)]
    print(f"driftlab verify, 320 trials   {medians(costs).seconds:.2f} s")


def scale() -> None:
    for name, variants in (("3 variants a case", 3), ("every reply different", 10**9)):
        for total in (10_000, 100_000):
            command = contenders.driftlab(url(0, 1000, variants), total // CASES, 16)
            run, bundle = counted(command, total)[0], newest_bundle()
            verify = measure([*DRIFTLAB, "verify", str(bundle)])
            analyze = measure([*DRIFTLAB, "analyze", str(bundle / "trace.jsonl")])
            print(
                f"{total:7,} trials of 1 KB, {name}: run {run}, verify {verify}, analyze {analyze}"
            )
            shutil.rmtree("runs")
    rows = ({"prompt": "q", "response": reply_text(number, 2000)} for number in range(1000))
    Path("distinct.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    whole = measure([*DRIFTLAB, "analyze", "distinct.jsonl", "tracking.enabled=false"])
    print(f"One case with 1,000 different 2 KB replies: analyze {whole}")


def spans() -> None:
    def span(trace: int, number: int) -> str:
        kind, given = ("TOOL", {"page": number}) if number else ("AGENT", f"Case {trace % CASES}")
        values = {"openinference.span.kind": kind, "input.value": json.dumps(given)}
        place = {"trace_id": f"t{trace}", "span_id": f"s{number}", "start_time": 1e9 + number}
        place["parent_id"] = "s0" if number else None
        return json.dumps(place | {"name": kind, "attributes": values | {"output.value": "Done"}})

    for traces, each in ((400, 10), (4000, 10), (400, 100)):
        lines = (span(trace, number) for trace in range(traces) for number in range(each))
        Path("spans.jsonl").write_text("\n".join(lines))
        whole = measure([*DRIFTLAB, "analyze", "spans.jsonl", "tracking.enabled=false"])
        print(f"analyze, {traces:5,} traces of {each:3} spans: {whole}")


def latency() -> None:
    for delay_ms, concurrency, repeats in ((100, 1, 2), (100, 16, 48), (1000, 256, 64)):
        command = contenders.driftlab(url(delay_ms), repeats, concurrency)
        _, peak = counted(command, repeats * CASES)
        metrics = json.loads((newest_bundle() / "summary.json").read_text())["metrics"]
        recorded = ", ".join(f"p{p} {metrics[f'latency_p{p}_ms']:.1f}" for p in (50, 95, 99))
        print(f"Server delay {delay_ms} ms, concurrency {concurrency} ({peak} reached): {recorded}")


def main(names: list[str]) -> None:
    isolate = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    if not os.environ.get(_ISOLATED):
        if shutil.which("unshare") and subprocess.run([*isolate, "true"]).returncode == 0:
            os.environ[_ISOLATED] = "1"
            os.execvp("unshare", [*isolate, sys.executable, "-u", "-m", "benchmarks.speed", *names])
        print("No network namespace here, so promptfoo and Inspect are left out.")
    os.environ.update(contenders.ENVIRONMENT)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    parts = {
        part.__name__: part
        for part in (calls, agents, responses, function, start, latency, spans, scale)
    }
    server = [sys.executable, "-m", "benchmarks.loopback", str(PORT)]
    with (
        serving(server, os.environ, PORT),
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
    ):
        counted(contenders.driftlab(url(), 2, 1), 2 * CASES)  # creates the MLflow store
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
