import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import driftlab
from driftlab import load
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED, bundles, cases_file, endpoint, in_turn

GOLDEN = ROOT / "tests/bundle/golden"


def test_a_sweep_gives_typed_tables_with_its_swept_settings():
    cases = cases_file([{"id": "007", "prompt": "Hi"}])
    swept = ["provider.params.top_k=1,2", "seed=null", "repeats=3"]
    with ChatServer(in_turn("NA", "NA", "1.0")) as server:
        driftlab.run([*endpoint(server), UNTRACKED, cases, *swept], sweep=True)
    shutil.copytree("runs", "copy")

    tables = load(["runs", "copy"])

    assert list(tables.runs["run_id"]) == [bundle.name for bundle in bundles()]
    assert list(tables.runs["provider.params.top_k"]) == [1, 2]
    assert tables.runs["parent_id"].nunique() == 1
    assert list(tables.runs["agreement"]) == list(tables.cases["agreement"]) == [1 / 3] * 2
    assert list(tables.cases["case_id"]) == ["007"] * 2
    assert list(tables.trials["response"]) == ["NA", "NA", "1.0"] * 2
    assert tables.runs["seed"][0] is pd.NA and tables.runs["accuracy"][0] is pd.NA
    wanted = {"seed": "Int64", "accuracy": "Float64", "unload": "boolean", "verdict": "string"}
    assert {name: str(tables.runs[name].dtype) for name in wanted} == wanted
    assert str(tables.runs["created"].dt.tz) == "UTC"


def test_bundles_of_both_formats_load_together():
    names = ["format1/prompt", "format1/imported", "format1/unusual", "format2/changed"]
    sealed = [json.loads((GOLDEN / name / "summary.json").read_text()) for name in names]

    tables = load([GOLDEN / name for name in names])

    assert list(tables.runs["agreement"])[:2] == [s["metrics"]["agreement"] for s in sealed[:2]]
    assert "scored again" in tables.runs["warnings"][2]
    assert len(tables.cases) == sum(len(each["cases"]) for each in sealed)
    assert len(tables.trials) == sum(each["trials"]["planned"] for each in sealed)
    for frame in (tables.runs, tables.cases, tables.trials):
        assert "object" not in set(map(str, frame.dtypes))


def test_a_bundle_that_was_edited_is_refused():
    shutil.copytree(GOLDEN / "format2/changed", "run")
    with Path("run/trace.jsonl").open("a") as file:
        file.write("{}\n")
    with pytest.raises(driftlab.DriftlabError, match="does not verify"):
        load(["run"])
