"""The README's offline commands and Python run as written, and the docs match the product."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import driftlab
from driftlab.reports.results.summary import summarize
from driftlab.stats.counting.verdicts import EXIT_CODES
from tests.standins.chat_server import ChatServer, Response
from tests.support import ROOT, bundles, run_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, **variables):
    """Each block that is marked as an example, in order, in one folder."""
    examples = re.findall(r"^```(sh|python) example\n(.*?)^```", page.read_text(), re.S | re.M)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, script in examples:
        command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        subprocess.run([*command, script], check=True, env=os.environ | variables | {"PATH": path})
    return len(examples)


def test_the_readmes_examples_run_as_written():
    with ChatServer(lambda request: "You have 30 days.") as model:
        assert run_examples(PAGES[0], OPENAI_BASE_URL=model.url) == 7
    assert "Replies differ" in Path("review/report.html").read_text()
    assert {request.json["model"] for request in model.requests} >= {"gpt-5.4-mini", "gpt-5.4"}


def test_the_examples_of_measuring_your_own_system_run_as_written():
    page = ROOT / "docs/own-system.md"
    with ChatServer(lambda request: Response({"data": {"answer": "30 days"}})) as service:
        ran = run_examples(page, SERVICE=service.origin, SERVICE_TOKEN="token-0123")
    assert service.requests[0].headers["authorization"] == "Bearer token-0123"
    assert ran == page.read_text().count("```") // 2 and len(bundles()) >= 5


def test_the_example_of_levels_and_checks_runs_as_written():
    assert run_examples(ROOT / "docs/judges.md") == 1
    assert len(bundles()) == 1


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


def test_every_source_file_that_the_docs_name_exists():
    text = " ".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"`(?:src/driftlab/)?(\w+/[\w/]+\.py)`", text))
    assert len(named) > 20
    assert [
        n for n in named if not any((r / n).exists() for r in (ROOT, ROOT / "src/driftlab"))
    ] == []


def test_everything_that_is_exported_has_an_example():
    lacking = [n for n in driftlab.__all__ if "Example" not in (getattr(driftlab, n).__doc__ or "")]
    assert lacking == []
