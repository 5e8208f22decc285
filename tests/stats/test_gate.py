from driftlab.core.records import Reply
from driftlab.reports.results.summary import summarize
from tests.support import FAILED, run_of


def gate(replies, **minimums):
    return summarize(run_of(replies, gate=minimums))["gate"]


def test_sixteen_identical_replies_do_not_show_95_percent_but_the_advised_number_does():
    found = gate({"c": "A" * 16}, min_agreement=0.95)
    needed = found["checks"][0]["repeats_needed"]

    assert (found["verdict"], needed) == ("inconclusive", 144)
    assert gate({"c": "A" * needed}, min_agreement=0.95)["verdict"] == "pass"
    assert gate({"c": "A" * (needed - 1)}, min_agreement=0.95)["verdict"] == "inconclusive"


def test_a_coin_flip_fails():
    assert gate({"c": "AB" * 16}, min_agreement=0.95)["verdict"] == "fail"


def test_the_case_gate_catches_what_a_good_mean_hides():
    replies = {f"c{i}": "A" * 40 for i in range(30)} | {"bad": [f"v{i}" for i in range(40)]}
    assert gate(replies, min_agreement=0.8)["verdict"] == "pass"
    found = gate(replies, min_agreement=0.8, min_case_agreement=0.8)
    assert [c["case_id"] for c in found["checks"] if c["verdict"] == "fail"] == ["bad"]


def test_a_null_metric_is_inconclusive():
    assert gate({"c": "A" * 200}, min_citation_accuracy=0.1)["verdict"] == "inconclusive"


def test_no_gate_passes_on_refusals_failures_or_replays():
    steady = {"steady": "A" * 200}
    replayed = [Reply("A", response_id="chatcmpl-1", created="1")] * 200
    assert gate(steady, min_agreement=0.5)["verdict"] == "pass"
    for others in (
        {f"r{i}": [""] * 5 for i in range(19)},
        {"f": ["A"] * 199 + [FAILED]},
        {"c": replayed},
    ):
        assert gate(steady | others, min_agreement=0.5)["verdict"] == "inconclusive"


def test_ids_that_collide_by_chance_are_no_sign_of_a_cache():
    replies = [Reply("A", response_id=f"chatcmpl-{i % 190}", created="1") for i in range(200)]
    assert gate({"c": replies}, min_agreement=0.5)["verdict"] == "pass"


def test_a_cache_that_restamps_the_time_is_still_seen():
    replies = [Reply("A", response_id="chatcmpl-9f8e7d6c5b4a", created=str(i)) for i in range(5)]
    assert summarize(run_of({"c": replies}))["verdict"] == "possibly_cached"
