"""The README's offline commands and Python run as written, and the docs match the product."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from driftlab.analysis.summary import summarize
from driftlab.analysis.verdicts import EXIT_CODES
from tests.standins.chat_server import ChatServer, Response
from tests.support import ROOT, bundles, run_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = re.findall(rf"^```{language}\n(.*?)^```", PAGES[0].read_text(), re.S | re.M)
    assert found
    return found


def test_the_readmes_offline_commands_and_python_run():
    shutil.copytree(ROOT / "data", "data")
    for script in blocks("sh offline"):
        subprocess.run(["sh", "-ec", script], check=True, env=with_driftlab_on_path())
    for script in blocks("python"):
        subprocess.run([sys.executable, "-c", script], check=True)
    assert "Replies differ" in Path("review/report.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_setting_metric_verdict_and_page_is_documented():
    manual = " ".join(page.read_text() for page in PAGES)
    config = yaml.safe_load((ROOT / "conf/config.yaml").read_text())
    names = [key for key, value in config.items() if not isinstance(value, dict | list)]
    names += [f"{s}.{key}" for s in ("gate", "retry", "tracking", "diagnose") for key in config[s]]
    names = [re.sub(r"hat_\d", "hat_<k>", name) for name in names]
    metrics = summarize(run_of({"c": "AB"}))["metrics"]
    names += [name for name in metrics if not name.endswith(("_low", "_high", "_ms"))]

    assert [name for name in [*names, *EXIT_CODES] if f"`{name}`" not in manual] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in manual] == []


def test_the_examples_of_measuring_your_own_system_run_as_written():
    page = (ROOT / "docs/own-system.md").read_text()
    examples = re.findall(r"^```(sh|python) example\n(.*?)^```", page, re.S | re.M)
    with ChatServer(lambda request: Response({"data": {"answer": "30 days"}})) as service:
        env = with_driftlab_on_path() | {"SERVICE": service.origin, "SERVICE_TOKEN": "token-0123"}
        for language, script in examples:
            command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            subprocess.run([*command, script], check=True, env=env)
    assert service.requests[0].headers["authorization"] == "Bearer token-0123"
    assert len(examples) == page.count("```") // 2 and len(bundles()) >= 5


def with_driftlab_on_path():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
