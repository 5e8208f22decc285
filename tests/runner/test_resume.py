import json
import random
import resource
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

import driftlab
from driftlab.bundle.lock import exclusive_lock
from driftlab.bundle.signing import generate_keys
from tests.standins.chat_server import ChatServer, Response, error
from tests.support import (
    COMMAND,
    UNTRACKED,
    bundles,
    cases_file,
    cli,
    endpoint,
    in_turn,
    run_on,
    trace,
    wait_until,
)

CASES, REPEATS, CONCURRENCY = 4, 10, 3


def settings(server):
    sizes = [f"repeats={REPEATS}", f"concurrency={CONCURRENCY}"]
    return [*endpoint(server), UNTRACKED, cases_file(CASES), *sizes, "retry.backoff_s=0.01"]


def assert_whole(bundle):
    calls = Counter(
        (line["case_id"], line["repeat"]) for line in trace(bundle) if line["status"] == "ok"
    )
    assert calls == {(f"c{case}", repeat): 1 for case in range(CASES) for repeat in range(REPEATS)}
    assert driftlab.verify([bundle])["ok"]


@pytest.mark.parametrize("seed", range(0, 20, 3))
def test_a_run_killed_at_any_moment_resumes_to_exactly_the_planned_trials(seed):
    rng = random.Random(seed)
    stop = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT][seed % 4]
    faults = [error(500, "oops"), error(429, "slow"), Response(drop=True), Response("{}")]
    script = [rng.choice(faults) if rng.random() < 0.25 else None for _ in range(400)]
    moment, resumed, answered = 1 + 2 * seed, threading.Event(), []

    def respond(request):
        if request.number == moment:
            process.send_signal(stop)
        if not resumed.is_set() and script[request.number]:
            return script[request.number]
        answered.append(request.number)
        return f"reply {request.number}"

    with ChatServer(respond) as server:
        with subprocess.Popen(
            [*COMMAND, "run", *settings(server)], stderr=subprocess.PIPE
        ) as process:
            process.communicate()
        assert process.returncode == (-stop if stop == signal.SIGKILL else 3)
        (bundle,) = bundles()
        kept = {line["response"] for line in trace(bundle)} - {None}
        resumed.set()
        outcome = driftlab.resume(bundle)

    assert_whole(bundle)
    final = trace(bundle)
    assert outcome.exit_code == 0
    assert kept <= {line["response"] for line in final}
    assert len(answered) <= CASES * REPEATS + CONCURRENCY
    assert sum(len(line["attempts"]) for line in final) >= len(server.requests) - CONCURRENCY
    assert any("resumed" in warning for warning in outcome.summary["warnings"])


@pytest.mark.parametrize("step", range(1, 12))
def test_a_crash_at_any_step_of_sealing_or_reopening_loses_nothing(step, monkeypatch):
    replace, steps = Path.replace, iter(range(1, 100))

    def crashing(path, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return replace(path, target)

    with ChatServer(lambda request: error(500, "oops") if request.number == 7 else "A") as server:
        (first,) = driftlab.run([*settings(server), "retry.max_attempts=1"])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "replace", crashing)
            driftlab.resume(first.bundle)
            raise KeyboardInterrupt  # every step was passed
        driftlab.resume(first.bundle)
    assert_whole(first.bundle)
    assert len(server.requests) == CASES * REPEATS + 1
    assert sum(len(line["attempts"]) for line in trace(first.bundle)) == len(server.requests)


def test_a_full_disk_leaves_a_torn_line_that_resume_repairs():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with ChatServer() as server:
        done = cli(
            "run", *settings(server), preexec_fn=small_disk, env={"PYTHONDONTWRITEBYTECODE": "1"}
        )
        (bundle,) = bundles()
        assert done.returncode == 3 and "driftlab resume" in done.stderr
        assert not (bundle / "trace.jsonl").read_bytes().endswith(b"\n")
        assert cli("verify", bundle).returncode == 3
        assert cli("resume", bundle).returncode == 0
    assert_whole(bundle)
    assert len(server.requests) <= CASES * REPEATS + CONCURRENCY


@pytest.fixture
def server():
    with ChatServer(in_turn(error(500, "oops"), *["A"] * 99)) as running:
        yield running


def incomplete(server, *overrides):
    return run_on(server, cases_file(1), "retry.max_attempts=1", *overrides).bundle


def test_only_the_failed_call_is_made_again_and_a_whole_run_makes_none(server):
    bundle = incomplete(server)
    assert driftlab.resume(bundle).exit_code == 0
    sealed = (bundle / "manifest.json").read_bytes()
    assert driftlab.resume(bundle).exit_code == 0

    assert (len(server.requests), (bundle / "manifest.json").read_bytes()) == (6, sealed)
    assert [a["http_status"] for a in trace(bundle)[-1]["attempts"]] == [500, 200]


def test_changed_inputs_are_refused_by_name(server):
    bundle = incomplete(server)
    cases_file([{"id": "c0", "prompt": "reworded"}])
    with pytest.raises(driftlab.DriftlabError, match="the request for c0 differs"):
        driftlab.resume(bundle)
    with pytest.raises(driftlab.DriftlabError, match="does not take temperature"):
        driftlab.resume(bundle, ["temperature=1"])
    assert len(server.requests) == 5
    assert driftlab.verify([bundle])["ok"]


def test_a_bundle_in_use_or_damaged_is_refused(server):
    bundle = incomplete(server)
    with exclusive_lock(bundle):
        done = cli("resume", bundle)
    assert done.returncode == 2 and "Another process holds" in done.stderr
    (bundle / "summary.json").write_text("{}")
    assert cli("resume", bundle).returncode == 1


def test_a_running_run_holds_its_bundle():
    with ChatServer(in_turn(Response(delay_s=120))) as server:
        process = subprocess.Popen([*COMMAND, "run", *settings(server)], stderr=subprocess.DEVNULL)
        try:
            wait_until(lambda: server.requests, "the first call")
            with pytest.raises(driftlab.DriftlabError, match="Another process holds"):
                driftlab.resume(bundles()[0])
        finally:
            process.kill()
            process.wait()


def test_a_signed_bundle_needs_its_own_key_again(server):
    for name in ("team", "other"):
        generate_keys(Path(name))
    bundle = incomplete(server, "sign_key=team")
    for key in ("other", "null"):
        with pytest.raises(driftlab.DriftlabError, match="was signed by"):
            driftlab.resume(bundle, [f"sign_key={key}"])
    driftlab.resume(bundle)
    assert driftlab.verify([bundle], key="team.pub")["ok"]
    assert len(json.loads((bundle / "run.json").read_text())["resumes"]) == 1


def test_a_resume_that_stops_does_not_shed_the_signature(server):
    generate_keys(Path("team"))
    bundle = incomplete(server, "sign_key=team")
    server.respond = in_turn(error(401, "Incorrect API key"))
    assert driftlab.resume(bundle).exit_code == 2
    with pytest.raises(driftlab.DriftlabError, match="was signed by"):
        driftlab.resume(bundle, ["sign_key=null"])
