"""`mlflow run`, and the joblib launcher."""

import os
import shlex
import subprocess
import sys
import threading
from pathlib import Path

from mlflow.projects._project_spec import load_project

from driftlab.cli.parser import parse
from driftlab.config.compose import compose
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED, bundles, cli, endpoint


def mlflow_run(*arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", "mlflow", "run", ROOT, "--env-manager", "local", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_each_entry_point_fills_the_run_that_mlflow_opened(store):
    with ChatServer(lambda request: "SELECT 1") as server:
        common = " ".join([*endpoint(server), f"output_dir={Path('runs').absolute()}", "task=sql"])
        done = mlflow_run(
            "-P",
            f"overrides={common} task.prompt='How many, in all?'",
            "-P",
            "repeats=3",
            "--experiment-name",
            "x",
        )
        assert done.returncode == 0, done.stderr
        (run,) = store.runs()
        assert store.client.get_experiment(run.info.experiment_id).name == "x"
        assert (run.data.metrics["trials_ok"], run.data.params["task.prompt"]) == (
            3,
            "How many, in all?",
        )

        assert (
            mlflow_run("-e", "sweep", "-P", f"overrides={common} repeats=2 seed=1,2").returncode
            == 0
        )
    assert (len(store.runs("sweep")), len(store.runs())) == (1, 4)
    assert mlflow_run("-e", "verify", "-P", f"run={run.info.run_id}").returncode == 0

    runs = f"runs={store.runs('run')[1].info.run_id} {bundles()[2]}"
    done = mlflow_run("-e", "compare", "-P", runs, "-P", f"output_dir={Path('runs').absolute()}")
    assert store.runs("comparison"), done.stderr
    (comparison,) = store.runs("comparison")
    assert comparison.data.tags["mlflow.project.entryPoint"] == "compare"
    assert comparison.data.tags["baseline"] == bundles()[1].name


def test_the_analyze_and_diagnose_entry_points_pass_on_files_flags_and_settings():
    def parsed(entry_point, **parameters):
        command = load_project(ROOT).get_entry_point(entry_point).compute_command(parameters, None)
        return parse(shlex.split(command.removeprefix("python -m driftlab")))

    found = parsed("analyze", files="a.csv 'b c.csv'", response_field="answer", baseline="old")
    assert (found.command, found.items) == ("analyze", ["a.csv", "b c.csv"])
    assert (found.response_field, found.overrides) == ("answer", ["baseline=old"])
    found = parsed("diagnose", overrides="task=sql", **{"diagnose.budget": 50})
    assert (found.command, found.overrides) == ("diagnose", ["task=sql", "diagnose.budget=50"])


def test_joblib_runs_jobs_side_by_side_under_one_parent_and_records_it(store):
    with ChatServer() as server:
        launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
        done = cli(
            "run", "-m", *endpoint(server), "task=sql", "task.limit=1", "seed=1,2,3", *launcher
        )
    (parent,), children = store.runs("sweep"), store.runs("run")

    assert done.returncode == 0, done.stderr
    assert [(c.info.status, c.data.tags["mlflow.parentRunId"]) for c in children] == [
        ("FINISHED", parent.info.run_id)
    ] * 3
    assert "Up to 2 jobs of this sweep ran at once" in done.stdout
    assert len(bundles()) == 3 and cli("verify", parent.info.run_id).returncode == 0
    assert not Path("multirun").exists()


def test_a_launcher_named_in_an_experiment_file_runs_jobs_side_by_side():
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/cores.yaml").write_text(
        "# @package _global_\n"
        "defaults: [override /hydra/launcher: joblib]\n"
        "hydra: {launcher: {n_jobs: 1}}\n"
    )
    Path("conf/hydra/launcher").mkdir(parents=True)
    Path("conf/hydra/launcher/mine.yaml").write_text("defaults: [joblib]\n")
    own = compose(["hydra/launcher=mine"], sweep=True, config_dir="conf")
    assert own.launcher.name == "joblib"
    both = threading.Barrier(2, timeout=60)

    def respond(request):
        both.wait()
        return "A"

    with ChatServer(respond) as server:
        settings = [*endpoint(server), UNTRACKED, "task.prompt=Hi", "repeats=2", "seed=1,2"]
        chosen = ["--config-dir", "conf", "experiment=cores", "hydra.launcher.n_jobs=2"]
        done = cli("run", "-m", *chosen, *settings, "retry.max_attempts=1")
    assert done.returncode == 0 and not both.broken, done.stderr
    assert "Up to 2 jobs of this sweep ran at once" in done.stdout
