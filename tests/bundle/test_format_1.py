"""What the release that wrote format 1 left behind must work for ever.

Past the first section, these tests use the public API alone, and no later change may loosen them.
"""

import json
import shutil
import sqlite3
import tarfile
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab.bundle.checklist import Checklist
from driftlab.bundle.v1.check import check
from tests.standins.chat_server import ChatServer, Response
from tests.standins.vendors import URL_VARIABLES, VENDORS, loopback_tls, set_up_response
from tests.support import ROOT, UNTRACKED, lines, trace

GOLDEN = ROOT / "tests/bundle/golden/format1"
OPEN = ["open-prompt", "open-summary"]
SEALED = [
    *("cached", "changed", "failed", "imported", "plugin", "prompt", "rag", "signed", "sql"),
    *("summary", "sweep-1", "sweep-2", "truncated", "unusual"),
]
# Evidence that is missing, replayed, cut short or without its requests need clear no comparison.
DOUBTFUL = ("cached", "failed", "imported", "truncated")


def copy(name):
    return Path(shutil.copytree(GOLDEN / name, Path("golden", name))).absolute()


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_untouched(bundle):
    assert contents(bundle) == contents(GOLDEN / bundle.name)


# The frozen checks


def checked(bundle):
    found, manifest = Checklist(), bundle / "manifest.json"
    sealed = manifest.exists()
    check(bundle, found, sealed=sealed, manifest=read(manifest) if sealed else {})
    return found


@pytest.mark.parametrize("name", SEALED + OPEN)
def test_the_frozen_checks_pass(name):
    found = checked(GOLDEN / name)
    made = {key for key, result in found.checks.items() if result.status == "ok"}
    assert found.problems == []
    skipped = (
        {"counts", "metrics"} if name in OPEN else {"replies"} if name == "imported" else set()
    )
    assert made == {"hashes", "replies", "counts", "metrics"} - skipped


# A file, its text and what replaces it once, and the check that must then say this.
EDITS = [
    ("prompt/requests.jsonl", "How long", "How soon", "hashes", "not the hash of the request"),
    ("prompt/cases.jsonl", "How long", "How soon", "hashes", "line 1: prompt does not follow"),
    ("prompt/trace.jsonl", '"model":"small"', '"model":"big"', "hashes", "line 1: model"),
    ("imported/trace.jsonl", "14 days", "30 days", "hashes", "line 6: response_hash"),
    ("open-prompt/trace.jsonl", "30 days", "14 days", "replies", "line 1: response not as"),
    ("rag/trace.jsonl", "end_turn", "stop_sequence", "replies", "line 1: finish_reason"),
    ("sql/trace.jsonl", '"input_tokens":7', '"input_tokens":1', "replies", "line 1: usage"),
    ("summary/trace.jsonl", 'logprobs":true', 'logprobs":false', "replies", "has_logprobs"),
    ("truncated/trace.jsonl", 'truncated":true', 'truncated":false', "replies", "3: truncated"),
    ("plugin/trace.jsonl", 'raw_response":"HELLO', 'raw_response":"BYE', "replies", "response"),
    ("unusual/trace.jsonl", '"blank"', '"refused"', "replies", "line 1: empty_reason"),
    ("prompt/trace.jsonl", '"repeat":1', '"repeat":0', "counts", "repeat 0 of refund is doubled"),
    ("prompt/trace.jsonl", '"sequence":1,', '"sequence":2,', "counts", "was sealed as line 2"),
    ("failed/run.json", '"planned": 6', '"planned": 5', "counts", "has 6 trials, not 5"),
    ("failed/manifest.json", '"failed": 1', '"failed": 0', "counts", "manifest.json counts"),
    ("prompt/manifest.json", '"run_2', '"run_1', "files", "run_id differs from run.json"),
    ("failed/summary.json", '"incomplete"', '"pass"', "metrics", "verdict is 'pass'"),
    ("cached/trace.jsonl", '"HIT"', '"MISS"', "metrics", "replayed_cases"),
    ("summary/config.json", "0.99", "0.01", "metrics", "gate.verdict is 'fail'"),
    ("sql/run.json", 'tolerance_pct": 5', 'tolerance_pct": 1', "metrics", "decision_flip_rate"),
    ("rag/answers.jsonl", '["up"]', '["not"]', "metrics", "answer_agreement"),
    ("plugin/answers.jsonl", '"correct":true', '"correct":false', "metrics", "accuracy"),
    ("changed/trace.jsonl", 'drift":true', 'drift":false', "metrics", "compliance_metrics"),
    ("changed/baseline.jsonl", '"refund"', '"other"', "metrics", "compliance_metrics"),
]


@pytest.mark.parametrize(("file", "old", "new", "name", "message"), EDITS)
def test_the_frozen_checks_catch_an_edit(file, old, new, name, message):
    bundle, path = copy(Path(file).parent), Path("golden", file)
    path.write_text(path.read_text().replace(old, new, 1))
    assert message in " | ".join(checked(bundle).checks[name].problems)


def test_a_torn_last_line_is_damage_only_in_a_sealed_bundle():
    for name, damaged in (("open-prompt", False), ("prompt", True)):
        with (copy(name) / "trace.jsonl").open("a") as file:
            file.write('{"sequence":')
        assert bool(checked(Path("golden", name)).problems) == damaged


# The public promise


@pytest.mark.parametrize("name", SEALED)
def test_it_verifies_reports_and_compares_with_itself(name):
    bundle = copy(name)
    assert driftlab.verify([bundle], key=GOLDEN / "signed.pub" if name == "signed" else None)["ok"]

    written = {path.name: path.read_text() for path in driftlab.report([bundle])}
    assert read(bundle / "run.json")["id"] in written["report.html"]
    assert all(line["response_hash"] in written["trials.csv"] for line in answered(bundle))

    (comparison,) = driftlab.compare([bundle, bundle], [UNTRACKED])["comparisons"]
    assert_unchanged(name, comparison)
    assert_untouched(bundle)


@pytest.mark.parametrize("name", SEALED)
def test_it_is_the_baseline_of_a_fresh_run_with_the_same_replies(name, monkeypatch):
    bundle = copy(name)
    settings = [f"baseline={bundle}", UNTRACKED]
    if name == "imported":
        (outcome,) = driftlab.analyze([GOLDEN / "inputs/log.jsonl"], settings)
    elif name == "plugin":
        (outcome,) = driftlab.run(
            [
                *("provider=custom", "provider._target_=tests.standins.plugins.Shouter"),
                *("provider.model=v1", "+provider.suffix='!'", "repeats=3", *settings),
                *("task=custom", "task._target_=tests.standins.plugins.Greeting"),
            ]
        )
    else:
        outcome = run_again(bundle, settings, monkeypatch)
    assert_unchanged(name, outcome.summary["comparison"])
    assert driftlab.verify([outcome.bundle])["ok"]
    assert_untouched(bundle)


def test_a_change_that_was_found_is_still_found():
    result = driftlab.compare([GOLDEN / "prompt", GOLDEN / "changed"], [UNTRACKED])
    (comparison,) = result["comparisons"]
    assert (comparison["verdict"], comparison["only_in_candidate"]) == ("changed", ["fee"])


def test_sync_logs_the_sealed_metrics_and_verdict():
    bundles = [copy(name) for name in SEALED]
    outcomes = driftlab.sync(bundles)
    client, parents = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}"), {}
    for bundle, outcome in zip(bundles, outcomes, strict=True):
        sealed, logged = read(bundle / "summary.json"), client.get_run(outcome.mlflow_run_id).data
        metrics = {name: value for name, value in sealed["metrics"].items() if value is not None}
        assert {name: logged.metrics.get(name) for name in metrics} == metrics, bundle.name
        assert logged.tags["verdict"] == outcome.verdict == sealed["verdict"], bundle.name
        assert_untouched(bundle)
        parents[bundle.name] = logged.tags.get("mlflow.parentRunId")
    assert parents["sweep-1"] == parents["sweep-2"] is not None


@pytest.mark.parametrize("inputs", ["moved", "gone"])
@pytest.mark.parametrize(("name", "missing"), [("failed", 1), *((name, 3) for name in OPEN)])
def test_an_unfinished_run_resumes_with_only_its_missing_calls(name, missing, inputs):
    bundle = copy(name)
    (before,) = driftlab.verify([bundle])["bundles"]
    assert not any(result["problems"] for result in before["checks"].values())
    assert before["sealed"] == (name not in OPEN)
    kept = {(t["case_id"], t["repeat"]): t["response"] for t in answered(bundle)}
    bodies = {line["body"] for line in lines(bundle / "requests.jsonl")}

    reply = '{"outcome": "approve", "reason": "Resumed."}'
    with ChatServer(lambda request: reply) as server:
        moved = input_files(bundle) if inputs == "moved" else []
        outcome = driftlab.resume(bundle, [f"provider.base_url={server.url}", *moved])

    assert len(server.requests) == missing
    assert {request.body.decode() for request in server.requests} <= bodies
    after = {(t["case_id"], t["repeat"]): t["response"] for t in trace(bundle)}
    assert len(after) == 6 and after == dict.fromkeys(after, reply) | kept
    assert "The server had an error" in (bundle / "trace.jsonl").read_text()
    assert driftlab.verify([bundle])["ok"]
    if name == "open-summary":  # one stored reply lacks a field that its schema requires
        assert outcome.summary["metrics"]["schema_valid_rate"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("name", OPEN)
def test_an_open_bundle_ends_in_a_later_format(name):
    bundle = copy(name)
    with ChatServer() as server:
        driftlab.resume(bundle, [f"provider.base_url={server.url}", *input_files(bundle)])
    assert read(bundle / "manifest.json")["format_version"] > 1


def test_runs_in_a_released_mlflow_store_are_fetched_by_id():
    ids = unpack_store()
    names = ("prompt", "sweep-1", "sweep-2")
    run, first, second = (ids.pop(read(GOLDEN / name / "run.json")["id"]) for name in names)
    (sweep,) = ids.values()

    verified = driftlab.verify([run, sweep])
    assert verified["ok"] and len(verified["bundles"]) == 3
    compared = driftlab.compare([run, GOLDEN / "prompt", GOLDEN / "changed", first, second])
    verdicts = [comparison["verdict"] for comparison in compared["comparisons"]]
    assert verdicts[:2] == ["identical", "changed"] and len(verdicts) == 4


def answered(bundle):
    return [line for line in trace(bundle) if line["status"] != "failed"]


def assert_unchanged(name, comparison):
    if name in DOUBTFUL:
        assert comparison["verdict"] != "changed"
    else:
        assert comparison["verdict"] == "identical", comparison["reason"]


def input_files(bundle):
    """Overrides for where the files that it read are now."""
    task = read(bundle / "config.json")["task"]
    used = (key for key in ("cases", "schema", "corpus") if task.get(key))
    return [f"task.{key}={GOLDEN / 'inputs' / Path(task[key]).name}" for key in used]


def run_again(bundle, overrides, monkeypatch):
    """A run with the bundle's settings, on a server that gives its responses under new ids."""
    config = read(bundle / "config.json")
    waiting = sorted(trace(bundle), key=lambda line: line["repeat"])
    provider, task = config["provider"], config["task"]
    vendor = VENDORS[provider["name"]]

    def respond(request):
        if not request.path.partition("?")[0].endswith(vendor.route):
            return set_up_response(request)
        waiting.remove(line := next(t for t in waiting if t["prompt"] in request.body.decode()))
        if line["status"] == "failed":
            return Response(status=500)
        body, old_id = line["raw_response"], line["response_id"]
        return Response(body.replace(old_id, uuid.uuid4().hex) if old_id else body)

    authority = Path("authority.pem").absolute()
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("WATSONX_PROJECT_ID", "project-1")
    monkeypatch.setenv(vendor.key_variable, "not-a-real-key-0123456789")
    with ChatServer(respond, tls=loopback_tls(authority)) as server:
        monkeypatch.setenv(URL_VARIABLES[provider["name"]], server.origin)
        (outcome,) = driftlab.run(
            [
                *(f"provider={provider['name']}", f"provider.model={provider['model']}"),
                *(f"provider.base_url={server.origin}{vendor.base_path}", "retry.max_attempts=1"),
                *(f"task={task['name']}", *input_files(bundle), *overrides),
                *(
                    f"task.{key}={task[key]}"
                    for key in ("limit", "decision_field")
                    if task.get(key)
                ),
                *(f"{k}={config[k]}" for k in ("repeats", "temperature", "logprobs") if config[k]),
            ]
        )
    return outcome


def unpack_store(golden=GOLDEN):
    """Make the golden store the launch folder's, and return its run ids by driftlab's own."""
    with tarfile.open(golden / "mlflow.tar.xz") as archive:
        archive.extractall(filter="data")
    with closing(sqlite3.connect("mlflow.db")) as store, store:
        (location,) = store.execute("SELECT artifact_uri FROM runs").fetchone()
        move = location.partition("/mlruns/")[0], str(Path.cwd())
        for table, column in (
            ("experiments", "artifact_location"),
            ("runs", "artifact_uri"),
            ("trace_tags", "value"),
        ):
            store.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", move)
        return dict(store.execute("SELECT value, run_uuid FROM tags WHERE key = 'driftlab.run_id'"))
