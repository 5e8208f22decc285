"""`driftlab resume` on a sweep."""

from collections import Counter
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError, Observer
from tests.standins.chat_server import ChatServer, error
from tests.support import UNTRACKED, bundles, cases_file, endpoint
from tests.tracking.conftest import Store


class StopsAfter(Observer):
    def __init__(self, jobs):
        self.left = jobs

    def finished(self, outcome):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


def broken_off(server, *overrides):
    """Of four jobs, one is complete, one is open, and two never started."""
    settings = *endpoint(server, "a,b,c,d"), cases_file(2), "repeats=2", *overrides
    with pytest.raises(KeyboardInterrupt):
        driftlab.run(settings, sweep=True, observer=StopsAfter(2))
    return next(Path("runs").glob(".sweep_*.json")).stem.lstrip(".")


def refuses_once(request):
    return error(401, "Wrong key.") if request.number == 6 else request.prompt


def calls(server):
    return Counter(request.json["model"] for request in server.requests)


@pytest.mark.parametrize("name", ["runs", "{}", "runs/{}"])
def test_it_makes_only_the_calls_that_are_missing(name):
    with ChatServer(refuses_once) as server:
        sweep = broken_off(server, UNTRACKED)
        outcome = driftlab.resume(name.format(sweep))
        assert [job.verdict for job in outcome.jobs] == ["no_drift_observed"] * 4
        assert driftlab.resume(name.format(sweep)).exit_code == 0
    assert calls(server) == {"a": 4, "b": 5, "c": 4, "d": 4} and len(bundles()) == 4
    assert "No drift observed: 4 of 4 jobs" in Path(f"runs/{sweep}.html").read_text()


def test_a_sweep_that_was_moved_is_finished_where_it_is():
    with ChatServer(refuses_once) as server:
        broken_off(server, UNTRACKED)
        Path("runs").rename("restored")
        assert driftlab.resume("restored").exit_code == 0
    assert len(bundles("restored")) == 4 and not Path("runs").exists()


def test_changed_inputs_too_few_calls_and_two_sweeps_are_refused_before_any_call():
    with ChatServer(refuses_once) as server:
        broken_off(server, UNTRACKED)
        with pytest.raises(DriftlabError, match="needs 10 calls"):
            driftlab.resume("runs", ["max_calls=9"])
        cases_file(3)
        with pytest.raises(DriftlabError, match="inputs have changed"):
            driftlab.resume("runs")
        assert len(server.requests) == 7
        broken_off(server, UNTRACKED)
        with pytest.raises(DriftlabError, match="holds 2 unfinished sweeps"):
            driftlab.resume("runs")


def test_it_completes_the_same_mlflow_parent_with_its_tables_and_cost():
    store = Store()
    with ChatServer(refuses_once) as server:
        broken_off(
            server, "provider.price.input=1000", "provider.price.output=0", "output_dir=runs"
        )
        (parent,) = store.runs("sweep")
        assert parent.info.status == "KILLED"
        outcome = driftlab.resume(parent.info.run_id)
    (parent,) = store.runs("sweep")
    assert (parent.info.status, outcome.mlflow_run_id) == ("FINISHED", parent.info.run_id)
    children = [(r.info.status, r.data.tags["mlflow.parentRunId"]) for r in store.runs("run")]
    assert children == [("FINISHED", parent.info.run_id)] * 4
    assert parent.data.metrics["cost_usd"] == pytest.approx(0.16)
    assert "latency_p95_ms_candidate" in store.artifact(parent, "switch.json").read_text()
