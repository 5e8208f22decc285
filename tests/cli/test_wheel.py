"""The built wheel, installed away from the checkout."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.standins.chat_server import ChatServer
from tests.support import ROOT, bundles, endpoint
from tests.test_docs import run_examples


def link_core_dependencies(wheel_site):
    """Make only the core's dependencies importable, without downloading them again."""
    wanted, seen = [Requirement("driftlab")], set()
    while wanted:
        requirement = wanted.pop()
        name = canonicalize_name(requirement.name)
        if (key := (name, frozenset(requirement.extras))) in seen:
            continue
        seen.add(key)
        found = next(importlib.metadata.distributions(name=name, path=[str(wheel_site), *sys.path]))
        for needed in map(Requirement, found.requires or ()):
            extras = ["", *requirement.extras]
            if not needed.marker or any(
                needed.marker.evaluate({"extra": extra}) for extra in extras
            ):
                wanted.append(needed)
        # Hydra's plug-ins share one folder, and only the core's must be in it.
        for top in {Path(*f.parts[: 1 + (f.parts[0] == "hydra_plugins")]) for f in found.files}:
            if top.name not in ("..", "__pycache__") and not (wheel_site / top).exists():
                (wheel_site / top).parent.mkdir(exist_ok=True)
                (wheel_site / top).symlink_to(found.locate_file(top))


def test_the_wheel_runs_from_any_folder_and_names_a_missing_extra(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    venv.create("env")
    (wheel,) = Path("dist").glob("*.whl")
    install = ["--python", "env/bin/python", "install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    link_core_dependencies(Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"})))

    def driftlab(*arguments):
        return subprocess.run(["env/bin/driftlab", *arguments], capture_output=True, text=True)

    with ChatServer() as server:
        done = driftlab(
            "run", "-m", *endpoint(server), "task=rag,sql,summary", "repeats=2", "sign_key=null"
        )
    assert done.returncode == 0, done.stderr
    assert "Not logged" not in done.stderr and Path("mlflow.db").exists()
    assert driftlab("verify", "runs").stdout.count("verifies") == 3

    for arguments, extra in [(["run"], "local"), (["app"], "app")]:
        done = driftlab(*arguments)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert f'pip install "driftlab[{extra}]"' in done.stderr

    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"), prepend=os.pathsep)
    assert driftlab("init", "mine").returncode == 0
    assert wheel.name in Path("mine/python_env.yaml").read_text()
    assert all(Path("mine", p.relative_to(ROOT)).exists() for p in (ROOT / "data").rglob("*"))
    for command in [
        ["driftlab", "run", "tracking.enabled=false"],
        ["python", "-m", "mlflow", "run", ".", "--env-manager", "local"],
    ]:
        done = subprocess.run(command, cwd="mine", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert len(bundles("mine/runs")) == 2
    monkeypatch.chdir(tmp_path / "mine")
    run_examples(ROOT / "docs/guides/first-steps.md", tmp_path / "env/bin")
