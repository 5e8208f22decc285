import json
import shutil
import subprocess
import sys

import pytest

from tests.standins.cluster import ISOLATE
from tests.support import ROOT


@pytest.mark.server
def test_sixteen_jobs_on_two_ray_nodes_survive_a_killed_worker(tmp_path):
    for program in ("initdb", "pg_ctl", "unshare", "ip"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")
    if subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow user namespaces")

    command = [*ISOLATE, sys.executable, "-m", "tests.standins.cluster", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, timeout=600)

    assert json.loads((tmp_path / "facts.json").read_text()) == {
        "exit_code": 0,
        "statuses": {"FINISHED": 16, "KILLED": 1},  # Ray runs the killed job again
        "seeds": list(range(16)),
        "accuracy": [1],
        "nodes": 2,
        "keys": ["Bearer only-the-workers-have-this"],
        "proxied": True,
        "ui_search": 200,
        "brought_back": 16,
        "verified": [True] * 16,
        "compared": "no_change_detected",
    }
