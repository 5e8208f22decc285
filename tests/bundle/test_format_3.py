"""The golden bundles of format 3 open, whole, in every command."""

import json
import shutil

import pytest

import driftlab
from tests.bundle.test_format_1 import unpack_store
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED

GOLDEN = ROOT / "tests/bundle/golden/format3"


@pytest.mark.parametrize("name", sorted(p.parent.name for p in GOLDEN.glob("*/manifest.json")))
def test_a_golden_bundle_verifies_reports_and_compares(name):
    assert driftlab.verify([GOLDEN / name])["ok"]
    assert "What to do next" in driftlab.report([GOLDEN / name])[0].read_text()
    assert driftlab.compare([GOLDEN / name] * 2, [UNTRACKED])["verdict"] != "changed"


@pytest.mark.parametrize(
    ("name", "metric", "shown"),
    [
        ("judged", "meaning_agreement", "True is not False"),
        ("labelled", "answer_agreement_corrected", "People read"),
        ("own-level", "risk_agreement", "It must be under 0.3."),
        ("fields", "score_sd", "Fields, worst first"),
        ("steps", "agreement", "The step planner differs first"),
        ("perturbed", "worst_excess_flip_rate", "With name=Jamal"),
        ("responses", "cost_usd", "get_account"),
    ],
)
def test_what_a_bundle_recorded_is_still_counted_and_shown(name, metric, shown):
    sealed = json.loads((GOLDEN / name / "summary.json").read_text())["metrics"][metric]
    assert driftlab.load([GOLDEN / name]).runs[metric][0] == pytest.approx(sealed)
    assert shown in driftlab.report([GOLDEN / name])[0].read_text()


@pytest.mark.parametrize("name", ["open-prompt", "open-summary", "open-agent", "failed"])
def test_an_unfinished_golden_bundle_resumes_without_its_input_files(name):
    with ChatServer() as server:
        settings = [f"provider.base_url={server.url}", "max_calls=null"]
        outcome = driftlab.resume(shutil.copytree(GOLDEN / name, name), settings)
    assert outcome.summary["trials"]["failed"] == 0 and driftlab.verify([outcome.bundle])["ok"]


def test_a_golden_pack_and_store_open_with_their_approval():
    pack, key = shutil.copy(GOLDEN / "audit.zip", "."), GOLDEN / "approver.pub"
    unpack_store(GOLDEN)

    assert driftlab.verify([pack], baseline_key=key)["ok"]
    compared = driftlab.compare(["approved:driftlab", pack], [f"baseline_key={key}"])
    assert compared["verdict"] == "changed"
