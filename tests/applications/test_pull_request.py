"""`gate.markdown`, the git commit, and the recipe that compares a branch with main."""

import json
import os
import re
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from mlflow import MlflowClient

import driftlab
from driftlab import DriftlabError
from tests.applications.support import measure
from tests.support import ROOT, UNTRACKED

MARKUP = "```\n@team [x](http://a.example) ![y](http://a.example/y) <img src=x> ````"


def git(*arguments):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", *author, *arguments], text=True).strip()


def commit_app(fee):
    Path("app.py").write_text(f"def answer(prompt):\n    return f'{{prompt}}: ${fee}'\n")
    Path("cases.csv").write_text("prompt\nWire fee\nCard fee\nCheque fee\n")
    git("add", "app.py", "cases.csv")
    git("commit", "-qm", f"Charge {fee}", "--allow-empty")


def test_the_summary_has_the_verdict_the_worst_case_and_its_diff_with_replies_inert():
    said = cycle([f"Pay 5 {MARKUP}", f"Pay 6 {MARKUP}"])
    gate = {"min_agreement": 0.9, "markdown": "out/summary.md"}
    measure(lambda prompt: next(said), [{"id": MARKUP, "prompt": "Hi"}], repeats=20, gate=gate)
    text = Path("out/summary.md").read_text()
    assert text.startswith("## driftlab: Gate failed") and re.search(
        r"^-.*Pay 5.*\n\+.*Pay 6", text, re.M
    )
    outside = [t.content for t in MarkdownIt().parse(text) if t.type != "fence"]
    assert not re.search("@team|a.example|<img", " ".join(outside))


def test_bad_settings_leave_no_earlier_pass_behind():
    Path("summary.md").write_text("Passed")
    with pytest.raises(DriftlabError):
        driftlab.run(["gate.markdown=summary.md", "temperature=hot"])
    assert "It did not finish." in Path("summary.md").read_text()


def test_the_commit_and_whether_the_tree_was_dirty_are_in_the_bundle_and_in_mlflow():
    git("init", "-q")
    commit_app(35)

    def recorded(outcome):
        return json.loads((outcome.bundle / "run.json").read_text())["git"]

    assert recorded(measure(str.upper)) == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    Path("app.py").write_text("")
    outcome = measure(str.upper, tracking={"enabled": True})
    assert recorded(outcome)["dirty"]
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    tags = client.get_run(outcome.mlflow_run_id).data.tags
    assert tags["mlflow.source.git.commit"] == git("rev-parse", "HEAD")
    assert tags["mlflow.source.git.dirty"] == "true"


@pytest.mark.parametrize(("fee", "code", "title"), [(35, 0, "Identical"), (45, 1, "Changed")])
def test_the_recipes_commands_compare_a_branch_with_main(tmp_path, monkeypatch, fee, code, title):
    (recipe,) = re.findall(
        r"```yaml(.*?)```", (ROOT / "docs/guides/application.md").read_text(), re.S
    )
    (job,) = yaml.safe_load(recipe)["jobs"].values()
    Path("branch").mkdir()
    monkeypatch.chdir("branch")
    git("init", "-qb", "main")
    commit_app(35)
    git("clone", "-q", ".", "../main")
    commit_app(fee)

    page = tmp_path / "page.md"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | job["env"] | {"PATH": path, "GITHUB_STEP_SUMMARY": str(page)}
    codes = [
        subprocess.run(
            ["bash", "-ec", step["run"]],
            cwd=tmp_path / step.get("working-directory", ""),
            env=variables,
        ).returncode
        for step in job["steps"]
        if "run" in step and "pip install" not in step["run"]
    ]
    assert max(codes) == code and page.read_text().startswith(f"## driftlab: {title}")


def test_the_summary_of_a_sweep_names_its_jobs_and_does_not_clear_those_that_differ():
    Path("fee_app.py").write_text("def answer(prompt, fee):\n    return fee\n")
    app = "provider=python", "provider.function=fee_app:answer", "provider.params.fee=1,2"
    driftlab.run([*app, "task.prompt=Hi", "gate.markdown=s.md", UNTRACKED], sweep=True)
    text = Path("s.md").read_text()
    assert text.startswith("## driftlab: Replies differ") and "fee=1 and fee=2 differ" in text
