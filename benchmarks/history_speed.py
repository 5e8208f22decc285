"""`history` on a year of checks of 320 trials: python -m benchmarks.history_speed [FOLDER]

The checks are real runs against a loopback server, which takes some minutes. A FOLDER keeps them.
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from tests.standins.chat_server import ChatServer
from tests.support import COMMAND, bundles, cases_file, run_on

DAYS, SWAP, CASES, REPEATS = 365, 200, 20, 16
_WORDINGS = ("The fee is ${}, as the filing says.", "By the filing, it comes to ${}.", "It is ${}.")


def record_year() -> None:
    rng, cases = random.Random(1), cases_file(CASES)

    def respond(request):
        case = int(request.prompt[1:])
        figure = case + 100 * (day >= SWAP and case % 2) + 1000 * (rng.random() < 0.1)
        return rng.choice(_WORDINGS).format(figure)

    with ChatServer(respond) as server:
        for day in range(len(bundles()), DAYS):  # noqa: B007
            run_on(server, cases, f"repeats={REPEATS}", "tracking.max_traces=0")
            server.requests.clear()


def timed(*arguments: str) -> str:
    started, before = time.monotonic(), sum(os.times()[2:4])
    done = subprocess.run([*COMMAND, "history", *arguments, "--json"], capture_output=True)
    seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - before
    result = json.loads(done.stdout)
    ids = [check["run_id"] for check in result["checks"]]
    assert [ids.index(change["first_run"]) for change in result["changes"]] == [SWAP]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return f"{seconds:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(sys.argv[1] if sys.argv[1:] else scratch)).mkdir(exist_ok=True)
        with chdir(folder):
            record_year()
            print(f"From folders: {timed('runs')}", flush=True)
            subprocess.run([*COMMAND, "sync", "runs"], capture_output=True, check=True)
            print(f"From MLflow: {timed('mlflow:driftlab')}")
