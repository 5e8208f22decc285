from pathlib import Path

import pytest

import driftlab
from driftlab import init
from driftlab.config.compose import compose
from driftlab.config.project import with_project_defaults
from tests.standins.chat_server import ChatServer
from tests.support import UNTRACKED, endpoint


def jobs(*overrides, config_dir=None, sweep=False):
    overrides, config_dir = with_project_defaults(overrides, config_dir, lambda note: None)
    return compose(overrides, config_dir=config_dir, sweep=sweep).jobs


def test_init_overwrites_nothing():
    Path("mine").mkdir()
    Path("mine/cases.csv").write_text("prompt\nMine\n")
    Path("mine/MLproject").symlink_to("../elsewhere")

    written = init("mine")

    assert Path("mine/.env.example") in written and Path("mine/cases.csv") not in written
    assert Path("mine/cases.csv").read_text() == "prompt\nMine\n"
    assert not Path("elsewhere").exists()
    assert init("mine") == []


def test_a_file_in_the_folders_place_is_named():
    Path("mine").touch()
    with pytest.raises(driftlab.DriftlabError, match="Cannot write mine: a file has that name"):
        init("mine")


def test_the_projects_experiment_runs_on_another_provider():
    init()
    with ChatServer(lambda request: "30 days") as server:
        (outcome,) = driftlab.run([*endpoint(server), UNTRACKED])
    assert (len(server.requests), outcome.summary["metrics"]["accuracy"]) == (24, 1 / 3)


def test_the_named_endpoints_are_found_and_swept():
    init()
    found = jobs("provider=laptop,gateway", sweep=True)
    assert [(job.provider["name"], job.task["cases"]) for job in found] == [
        ("laptop", "cases.csv"),
        ("gateway", "cases.csv"),
    ]


def test_a_mistyped_setting_lists_those_of_the_named_endpoint():
    init()
    with pytest.raises(driftlab.DriftlabError, match=r"Did you mean provider\.base_url"):
        jobs("provider=gateway", "provider.baseurl=x")


def test_the_projects_experiment_gives_way_to_what_is_asked_for():
    shipped = jobs("task=rag"), jobs("experiment=hosted"), jobs()
    init()
    assert (jobs("task=rag"), jobs("experiment=hosted"), jobs(config_dir="data")) == shipped
    (job,) = jobs("provider=laptop", "task.prompt=Hi")
    assert (job.task["cases"], job.repeats) == (None, 8)


def test_under_mlflow_run_a_missing_file_says_where_paths_start(monkeypatch):
    Path("MLproject").touch()
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)
    for setting in ("task.cases=mine.csv", "task.corpus=mine"):
        with pytest.raises(driftlab.DriftlabError, match=r"start from .* give absolute paths"):
            driftlab.run(["provider=openai", "task=rag", setting, UNTRACKED])
