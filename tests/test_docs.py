"""The guides' examples run as written, and the docs match the product."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import driftlab
from driftlab.cli.reference import reference
from driftlab.reports.wording.definitions import definition
from tests.support import ROOT

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
PAGES = [*GUIDES, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(page, folder=Path(sys.executable).parent):
    """Run a page's examples in order, and hold each to the lines of output that follow it."""
    blocks = re.findall(r"^```(\w+) (?:example|output)\n(.*?)^```", page.read_text(), re.S | re.M)
    variables, printed = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}, ""
    for language, text in blocks:
        if language == "text":
            lines = iter(line.split() for line in printed.splitlines())
            assert all(line.split() in lines for line in text.splitlines() if line), printed
        else:
            command = ["sh", "-ec"] if language == "sh" else [folder / "python", "-c"]
            done = subprocess.run([*command, text], env=variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed = done.stdout
    assert "text" in dict(blocks), "a guide shows its output"


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guides_examples_run_as_written_and_print_what_it_shows(page):
    run_examples(page)


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_setting_has_a_meaning_and_every_page_a_link():
    config = yaml.safe_load((ROOT / "conf/config.yaml").read_text())
    names = [key for key, value in config.items() if not isinstance(value, dict | list)]
    names += [f"{s}.{key}" for s in ("gate", "retry", "tracking", "diagnose") for key in config[s]]
    described = re.findall(r"^\| `([\w.]+)` \|[^|]*\| \S[^|]* \|", reference(), re.M)
    minimums = {name for name in names if name.startswith("gate.min_")}  # which share one row
    assert set(names) - minimums <= set(described) and "`min_METRIC`" in reference()
    unknown = [name for name in minimums if not definition(name.removeprefix("gate.min_"))]
    assert all(f"`{name.removeprefix('gate.')}`" in reference() for name in unknown)
    assert not re.findall(r"^\| `\w+\.\w+` \|[^|]*\|  \|", reference(), re.M)
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_metric_in_the_golden_bundles_has_a_definition():
    summaries = (ROOT / "tests/bundle/golden/format3").glob("*/summary.json")
    names = {name for path in summaries for name in json.loads(path.read_text())["metrics"]}
    undefined = {n for n in names if not (n.endswith(("_low", "_high")) or definition(n))}
    assert undefined == {"risk_agreement", "low_rate"}  # which are a user's own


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
