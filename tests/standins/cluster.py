"""A sweep on two Ray nodes, logging to MLflow on PostgreSQL. Writes what it saw to facts.json.

It runs in namespaces of its own. The network has only loopback, since Ray probes a public address
to learn its own; each node sees an empty disk where the driver keeps its files; and every process
ends with this one.
"""

import json
import os
import re
import secrets
import shlex
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from mlflow import MlflowClient

from tests.standins.chat_server import ChatServer, Response
from tests.standins.mlflow_server import real_postgres, served
from tests.support import ROOT, bundles, cases_file, cli, endpoint, wait_until

# PostgreSQL refuses to run as root, even in a namespace.
ISOLATE = [
    *("unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--net", "--mount"),
    *("--pid", "--fork", "--kill-child", "--mount-proc"),
]
MLFLOW = "http://mlflow.internal:5000"
HEAD, DOOMED_SEED = "127.0.0.1:6379", 3


def documented_server(root, database):
    """The command in the docs, with our database and folder, and its host name on loopback."""
    (root / "hosts").write_text(f"127.0.0.1 localhost mlflow.internal {socket.gethostname()}\n")
    subprocess.run(["mount", "--bind", root / "hosts", "/etc/hosts"], check=True)
    os.environ["no_proxy"] = "*"
    page = (ROOT / "docs/mlflow.md").read_text().replace("\\\n", "")
    command = shlex.split(re.search("^mlflow server .*", page, re.M)[0])
    command[command.index("--backend-store-uri") + 1] = database
    command[command.index("--artifacts-destination") + 1] = f"{root}/artifacts"
    return served([sys.executable, "-m", *command], 5000)


def search_as_the_ui_does():
    address = f"{MLFLOW}/ajax-api/2.0/mlflow/runs/search"
    headers = {"Origin": MLFLOW, "Content-Type": "application/json"}
    with urlopen(Request(address, b'{"experiment_ids": ["0"]}', headers)) as response:
        return response.status


def start_node(driver_folder, *options):
    own_disk = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        driver_folder,
    ]
    ray = [
        sys.executable,
        "-m",
        "ray.scripts.scripts",
        "start",
        "--num-cpus=1",
        "--disable-usage-stats",
    ]
    sizes = ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    subprocess.run([*own_disk, *ray, *sizes, *options], check=True)


def workers_of(seed):
    """The processes that hold the bundle of a job with this seed, which shows in their own disk."""
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):
            if "/run_" in str(descriptor.readlink()):
                config = json.loads((descriptor / "config.json").read_text())
                if config["seed"] == seed:
                    yield int(descriptor.parts[2])


def main(root):
    assert os.getpid() == 1, "This changes mounts, so run it only under ISOLATE"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    (driver := root / "driver").mkdir()
    with (
        tempfile.TemporaryDirectory() as short_path,
        real_postgres(root / "pg") as database,
        documented_server(root, database),
    ):
        os.environ["OPENAI_API_KEY"] = "only-the-workers-have-this"
        start_node(driver, "--head", "--include-dashboard=false", f"--temp-dir={short_path}")
        start_node(driver, f"--address={HEAD}")
        del os.environ["OPENAI_API_KEY"]
        os.environ["MLFLOW_TRACKING_URI"] = MLFLOW
        os.chdir(driver)
        facts = sweep(MlflowClient(MLFLOW))
        (root / "facts.json").write_text(json.dumps(facts))
        os._exit(0)  # the namespace ends Ray and PostgreSQL


def sweep(client):
    with closing(sqlite3.connect("bank.db")) as database:
        database.executescript("CREATE TABLE loans(amount); INSERT INTO loans VALUES (5), (7);")
    case = cases_file([{"prompt": "Total?", "expected": "SELECT 12"}])
    killed, disks = [], set()

    def runs():
        return client.search_runs([e.experiment_id for e in client.search_experiments()])

    def respond(request):
        (worker,) = set(workers_of(request.json["seed"]))
        disks.add(str(Path(f"/proc/{worker}/ns/mnt").readlink()))
        if request.json["seed"] == DOOMED_SEED and not killed:
            killed.append(worker)
            folder = next(
                p.readlink().name
                for p in Path(f"/proc/{worker}/fd").iterdir()
                if "/run_" in str(p.readlink())
            )
            wait_until(
                lambda: any(r.data.tags["driftlab.run_id"] == folder for r in runs()), "its run"
            )
            os.kill(worker, signal.SIGKILL)
            return Response(drop=True)
        return "SELECT SUM(amount) FROM loans"

    with ChatServer(respond) as server:
        launcher = ["hydra/launcher=ray", f"hydra.launcher.ray.init.address={HEAD}"]
        task = ["task=sql", "task.database=bank.db", case, "repeats=5", "seed=range(16)"]
        done = cli(
            "run", "-m", *endpoint(server), *task, *launcher, "provider.api_key_env=OPENAI_API_KEY"
        )
    print(done.stdout, done.stderr)
    (parent,) = (run for run in runs() if run.data.tags["driftlab.kind"] == "sweep")
    children = [
        run for run in runs() if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    finished = [run for run in children if run.info.status == "FINISHED"]
    return {
        "exit_code": done.returncode,
        "statuses": Counter(run.info.status for run in children),
        "seeds": sorted(int(run.data.params["seed"]) for run in finished),
        "accuracy": list({run.data.metrics["accuracy"] for run in finished}),
        "nodes": len(disks),
        "keys": list({request.headers.get("authorization") for request in server.requests}),
        "proxied": all(run.info.artifact_uri.startswith("mlflow-artifacts:") for run in children),
        "ui_search": search_as_the_ui_does(),
        "brought_back": len(bundles()),
        "verified": [
            b["ok"]
            for b in json.loads(cli("verify", parent.info.run_id, "--json").stdout)["bundles"]
        ],
        "compared": json.loads(
            cli("compare", *(run.info.run_id for run in finished[:2]), "--json").stdout
        )["verdict"],
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
