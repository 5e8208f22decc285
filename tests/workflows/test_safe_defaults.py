"""Defaults that keep a wrong result, a loss or a leak from passing unseen."""

import html
import json
import re
import shlex
import shutil
import subprocess
import zipfile
from itertools import cycle
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr

import driftlab
from driftlab import DriftlabError
from driftlab.bundle.signing import generate_keys
from driftlab.core.hashing import hash_file
from driftlab.workflows.run import execute, finish
from tests.bundle.test_verify import GOLDEN, edit_json, problems, rehash
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import UNTRACKED, cases_file, cli, endpoint, in_turn, mark, run_on, run_with

ERROR = "Error: upstream unavailable (503)"
GATE = "gate.min_answer_agreement=0.5"
KEY = "sk-0123456789abcdef"


def measure(app, cases=("Hi",), **settings):
    return driftlab.measure(app, list(cases), **{"tracking": {"enabled": False}} | settings)


def analyze(rows, **flags):
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return driftlab.analyze(["log.jsonl"], [UNTRACKED], **flags)[0]


def test_an_alert_fails_assert_passed_and_approve_until_it_is_allowed():
    generate_keys(key := Path("approver"))
    outcome, allowed = run_with(in_turn(ERROR)), "gate.allow_alerts=[error_replies]"
    with pytest.raises(AssertionError, match=re.escape(allowed)):
        outcome.assert_passed()
    with pytest.raises(DriftlabError, match=re.escape(allowed)):
        driftlab.approve(outcome.bundle, [UNTRACKED], key=key)
    assert not list(Path("runs").glob("approval_*"))

    assert driftlab.approve(outcome.bundle, [UNTRACKED, allowed], key=key)["file"]
    meant = run_with(in_turn(ERROR), allowed, GATE, "repeats=16")
    meant.assert_passed()
    assert driftlab.approve(meant.bundle, [UNTRACKED], key=key)["verdict"] == "pass"


def test_a_classifier_that_always_gives_one_of_its_declared_labels_raises_no_alert():
    assert run_with(in_turn("approve"), cases_file(5)).summary["alerts"] == ["one_reply"]
    declared = run_with(in_turn("approve"), cases_file(5), "task.choices=[approve,decline]")
    assert declared.summary["alerts"] == []


def test_a_pass_that_an_alert_blocked_cannot_be_edited_back():
    bundle = run_with(in_turn(ERROR), GATE, "repeats=16").bundle

    def set_verdicts(verdict):
        def change(summary):
            for part in (summary, summary["gate"], *summary["gate"]["checks"]):
                part["verdict"] = verdict

        edit_json(bundle / "summary.json", change)
        rehash(bundle)

    set_verdicts("pass")
    assert "gate.checks[0].verdict is 'pass'" in problems(bundle)["metrics"]
    set_verdicts("fail")
    assert problems(bundle) == {}


@pytest.mark.parametrize("name", ["alert", "alert-stopped", "unmarked-writes", "returned-error"])
def test_a_stored_pass_of_a_broken_system_verifies_and_is_no_longer_cleared(name):
    assert driftlab.verify([GOLDEN / name])["ok"]
    assert json.loads((GOLDEN / name / "summary.json").read_text())["verdict"] == "pass"
    page = driftlab.report([GOLDEN / name])[0].read_text()
    assert "sealed this run, with the verdict pass" in page
    assert "Passed" not in re.search("<h1>.*?</h1>", page)[0]


@pytest.mark.parametrize(
    ("reply", "expected", "at_0", "at_5"),
    [
        ("94107", 90210, False, False),
        ("Account 88412345", "85000001", False, False),
        ('{"account": "88412345"}', {"account": "85000001"}, False, False),
        ("$1,040", "$1,000", False, True),
        ("Answer: 205", "204", False, True),
        ("Answer: 42.3", "42", False, True),
        ("About $1.6 billion", "$1,577 million", True, True),
        ("$1,577 million", "$1.6 billion", True, True),
        ("$1.5 billion", "$1,577 million", False, True),
        ("Answer: 3.3333", "3.33", True, True),
    ],
)
def test_by_default_only_rounding_is_forgiven(reply, expected, at_0, at_5):
    assert (mark(reply, expected, 0), mark(reply, expected, 5)) == (at_0, at_5)


def test_a_query_may_round_its_result():
    average = "AVG(amount) FROM transactions"
    cases = cases_file([{"prompt": "Mean?", "expected": f"SELECT {average}"}])
    replies = [f"SELECT ROUND(AVG(amount){more}, 2) FROM transactions" for more in ("", " + 0.02")]
    outcome = run_with(in_turn(*replies), "task=sql", cases, "repeats=4")
    assert outcome.summary["metrics"]["accuracy"] == 0.5


def test_every_page_with_accuracy_names_a_tolerance_in_force():
    cases = cases_file([{"prompt": "Fee?", "expected": "$25"}])
    bundles = [run_with(in_turn("$25"), cases, "tolerance_pct=2").bundle for _ in range(2)]
    pages = [
        bundles[0] / "report.html",
        driftlab.compare(bundles, [UNTRACKED])["report"],
        driftlab.history(bundles, [UNTRACKED])["report"],
    ]
    assert all("within 2%" in Path(page).read_text() for page in pages)


def test_accuracy_excuses_other_words_but_not_other_writes():
    Path("tools.json").write_text('[{"name": "refund", "result": "ok", "writes": true}]')
    cases = cases_file([{"prompt": f"Refund {n}", "expected": f"order {n}"} for n in range(40)])

    def run(amount, words, *more):
        def script(heard):
            number = heard.prompt.split()[1]
            return f"{words} order {number}." if heard.results else [("refund", {"n": amount})]

        settings = "task=agent", "task.tools=tools.json", cases, "repeats=2"
        return run_with(AgentModel(script), *settings, *more)

    switch = f"baseline={run(10, 'Refunded').bundle}", "gate.max_accuracy_drop=0.2"
    assert run(10, "I refunded", *switch).verdict == "pass"
    assert (dearer := run(1000, "Refunded", *switch)).verdict == "changed"
    assert problems(dearer.bundle) == {}


def test_a_gated_sweep_whose_jobs_contradict_each_other_fails_in_junit_too():
    with ChatServer(lambda r: "Approve" if r.json["model"] == "a" else "Decline") as server:
        sweep = *endpoint(server, "a,b"), "task.prompt=Hi", UNTRACKED
        assert cli("run", "-m", *sweep, GATE, "gate.junit=out.xml").returncode == 1
    assert 'failures="1"' in Path("out.xml").read_text()


def test_a_history_finds_that_calls_began_to_fail_and_a_figure_late_in_a_reply():
    def days(*responders):
        shutil.rmtree("runs", ignore_errors=True)
        for respond in responders:
            run_with(respond, "repeats=20", "retry.max_attempts=1")
        (change,) = driftlab.history(["runs"], [UNTRACKED])["changes"]
        return change["cases"][0]

    failing = in_turn("Yes", Response(status=500))
    assert days(*[in_turn("Yes")] * 4, *[failing] * 4)["change"] == "failed trials 0% to 50%"
    old, new = (in_turn("We have read it all. " * 12 + f"You get ${n},000.") for n in (5, 9))
    case = days(*[old] * 4, *[new] * 4)
    assert case["change"] == "$5,000 to $9,000"
    old, new = (
        in_turn("We have read it all. " * 12 + f"It is {w}.") for w in ("approved", "denied")
    )
    case = days(*[old] * 4, *[new] * 4)
    assert "approve" in case["change"] and "den" in case["change"]
    assert case["outcomes"][0]["text"] != case["outcomes"][1]["text"]


class Login(BaseModel):
    password: SecretStr


def test_a_returned_secret_is_compared_and_never_stored():
    secrets = cycle(["first-secret", "second-secret"])
    varying = measure(lambda prompt: Login(password=next(secrets)), repeats=4)
    steady = measure(lambda prompt: {"key": SecretStr("first-secret")}, repeats=4)
    assert varying.summary["metrics"]["answer_agreement"] < 1
    assert steady.verdict == "no_drift_observed"
    assert not any(b"-secret" in file.read_bytes() for file in Path("runs").glob("*/*"))


@pytest.mark.parametrize(
    "returned",
    [{"success": False}, {"status": "error"}, {"error": "none found"}, {"code": 500, "why": "Odd"}],
)
def test_a_field_that_is_declared_as_the_decision_is_no_mark_of_error(returned):
    assert measure(lambda prompt: returned).verdict == "incomplete"
    declared = measure(lambda prompt: returned, task={"decision_field": next(iter(returned))})
    assert declared.summary["metrics"]["decision_agreement"] == 1
    assert problems(declared.bundle) == {}


def test_a_decision_in_a_messages_metadata_counts():
    decisions = cycle(["approve", "decline"])

    def app(prompt):
        return {"role": "assistant", "content": "Done", "metadata": {"decision": next(decisions)}}

    outcome = measure(app, repeats=4, task={"decision_field": "metadata.decision"})
    assert outcome.summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)


def test_the_prompt_goes_to_the_parameter_of_that_name():
    def app(model="gpt-5", prompt=""):
        return f"{model} heard {prompt}"

    assert measure(app).summary["cases"][0]["variants"][0]["text"] == "gpt-5 heard Hi"
    with pytest.raises(DriftlabError, match="unclear which one takes the prompt"):
        measure(lambda model="gpt-5", text="": text)


def test_a_log_with_two_reply_columns_that_differ_is_refused():
    rows = [{"prompt": "Hi", "output": "A", "model_output": text} for text in "ABAB"]
    with pytest.raises(DriftlabError, match=r"'output' and 'model_output'.*--response-field"):
        analyze(rows)
    assert analyze(rows, response_field="model_output").verdict == "drift"
    assert analyze([row | {"output": row["model_output"]} for row in rows]).verdict == "drift"


def test_an_unread_column_that_varies_within_a_case_is_named():
    rows = [{"prompt": p, "output": "A", "route": r, "team": p} for p in "xy" for r in "12"]
    assert "were not compared: route." in " ".join(analyze(rows).summary["warnings"])


def test_a_cap_on_cost_holds_behind_a_gateway_that_adds_tokens():
    def respond(request):
        usage = {"prompt_tokens": 5010, "completion_tokens": 1}
        return Response(
            completion("Yes") | {"usage": usage, "id": f"chatcmpl-{request.number:020}"}
        )

    price = "provider.price.input=80", "provider.price.output=1"
    with ChatServer(respond) as server:
        outcome = run_on(server, *price, "max_cost_usd=1", "concurrency=32", "repeats=64")
    assert outcome.verdict == "incomplete" and len(server.requests) == 2  # $0.40 each


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_vendors_key_goes_to_another_server_only_when_it_is_named(provider, monkeypatch):
    monkeypatch.setenv(variable := f"{provider.upper()}_API_KEY", KEY)

    def is_sent(*more):
        with ChatServer(lambda request: Response("", 401)) as server:
            place = f"provider={provider}", f"provider.base_url={server.url}"
            driftlab.run([*place, "task.prompt=Hi", UNTRACKED, *more])
        return KEY in str(server.requests[0].headers)

    assert not is_sent() and is_sent(f"provider.api_key_env={variable}")


def test_a_stored_run_is_resumed_with_the_key_that_is_named(monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    bundle = shutil.copytree(GOLDEN / "open-prompt", "open")
    with ChatServer() as server:
        named = f"provider.base_url={server.url}", "provider.api_key_env=GATEWAY_KEY"
        driftlab.resume(bundle, [*named, "max_calls=null"])
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "setting",
    ["provider.headers.Authorization=Bearer {{token}}", "provider.url=http://a.test?key={{token}}"],
)
def test_a_column_cannot_fill_in_a_credential(setting):
    cases = cases_file([{"prompt": "Hi", "token": KEY}])
    with pytest.raises(DriftlabError, match="from the column 'token'"):
        driftlab.run(["provider=http", "provider.url=http://a.test", cases, setting, UNTRACKED])
    assert not Path("runs").exists()


def unzipped_pack(*overrides):
    driftlab.pack(run_with(in_turn("A", "B"), *overrides).bundle, "audit.zip")
    zipfile.ZipFile("audit.zip").extractall("audit")
    return Path("audit")


def write_sums(pack):
    files = (f for f in sorted(pack.rglob("*")) if f.is_file() and f.name != "SHA256SUMS")
    sums = (f"{hash_file(f).removeprefix('sha256:')}  {f.relative_to(pack)}\n" for f in files)
    (pack / "SHA256SUMS").write_text("".join(sums))


@pytest.mark.parametrize("edit", [lambda page: page.replace("drift<", "pass<"), lambda _: "Passed"])
def test_a_pack_whose_page_was_edited_fails(edit):
    page = (pack := unzipped_pack()) / "README.html"
    assert driftlab.verify([pack])["ok"]
    page.write_text(edit(page.read_text()))
    write_sums(pack)
    assert "README.html is not the page" in str(driftlab.verify([pack]))


def test_an_earlier_releases_pack_says_that_its_page_is_unchecked():
    result = driftlab.verify([GOLDEN / "audit.zip"])
    assert result["ok"] and "unchecked" in result["bundles"][0]["checks"]["pack"]["note"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_packs_script_stops_at_an_edited_trace_and_checks_the_signer():
    generate_keys(Path("signer"))
    pack = unzipped_pack("sign_key=signer")
    page = (pack / "README.html").read_text()
    script = html.unescape(re.search(r'<pre id="without">(.*?)</pre>', page, re.S)[1])

    def passes():
        return not subprocess.run(["sh", "-c", script], cwd=pack, capture_output=True).returncode

    assert passes()
    (bundle,) = pack.glob("run_*")
    (bundle / "trace.jsonl").write_text((bundle / "trace.jsonl").read_text().replace('"B"', '"A"'))
    write_sums(pack)
    assert not passes()
    rehash(bundle)
    write_sums(pack)
    assert not passes()


def test_a_reworded_prompt_with_another_reply_is_compared_and_logged():
    baseline = run_with(in_turn("It is $5."), "repeats=8").bundle
    reworded = "task.prompt=Hello there", f"baseline={baseline}", "tracking.enabled=true"
    outcome = run_with(in_turn("It is $9."), "repeats=8", *reworded)
    assert outcome.verdict == "changed" and outcome.mlflow_run_id


def test_no_fault_in_the_report_or_the_mlflow_run_changes_the_result(monkeypatch):
    def broken(*_):
        raise KeyError("case")

    monkeypatch.setattr(finish, "run_report", broken)
    monkeypatch.setattr(execute, "run_entry", broken)
    outcome = run_with(in_turn("Yes"), GATE, "repeats=16", "tracking.enabled=true")
    assert outcome.verdict == "pass" and problems(outcome.bundle) == {}
    assert "The report could not be made (KeyError" in outcome.summary["warnings"][-1]


def test_a_packs_own_comparison_allows_the_alerts_that_its_run_did():
    baseline = run_with(in_turn(ERROR)).bundle
    run = run_with(in_turn(ERROR), f"baseline={baseline}", "gate.allow_alerts=[error_replies]")
    page = zipfile.ZipFile(driftlab.pack(run.bundle, "a.zip")).read("README.html").decode()
    command = html.unescape(re.search(r"driftlab (compare .*?)</pre>", page)[1])
    assert run.exit_code == cli(*shlex.split(command)).returncode == 0


def test_an_entra_token_does_not_stand_in_for_the_key_of_another_server(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", KEY)
    with ChatServer() as server, pytest.raises(DriftlabError, match="needs GATEWAY_KEY"):
        place = f"provider.base_url={server.origin}", "provider.api_key_env=GATEWAY_KEY"
        driftlab.run(["provider=azure", *place, "task.prompt=Hi", UNTRACKED])
    assert not server.requests
