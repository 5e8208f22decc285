from collections import Counter

import pytest

from benchmarks.simulations import diagnosis_accuracy
from driftlab.core.records import Reply, Token
from driftlab.reports.results.diagnosis import finding_result
from driftlab.reports.results.summary import summarize
from driftlab.stats.diagnosis.causes import find_causes
from driftlab.stats.diagnosis.design import FILLER, design_for
from tests.standins.planted import Planted
from tests.support import run_of


def test_planted_causes_are_named_and_few_findings_are_false():
    total = sum(diagnosis_accuracy(endpoints=104, seed=0).values(), Counter())
    assert total["right"] >= 0.9 * total["endpoints"]
    assert total["false"] <= 0.05 * total["findings"]


def test_without_log_probabilities_sampling_at_zero_is_unexplained_and_said_to_be_untested():
    causes = find_causes(Planted(["sampling"]).experiments(logprobs=False))
    assert [finding.cause for finding in causes.findings] == ["unexplained"]
    assert "sampling" in causes.untested


def test_any_variation_at_all_leaves_a_finding():
    run = run_of({"c": "A" * 10 + "B" + "A" * 9})
    assert [finding.cause for finding in find_causes({"alone": run}).findings] == ["unexplained"]


def test_variation_above_temperature_zero_is_sampling():
    run = run_of({"c": "ABBABAABBA"}, temperature=0.7)
    (finding,) = find_causes({"alone": run}).findings
    assert finding.cause == "sampling"
    assert "seed 42 is not honoured" in finding_result(finding, run.info.labels)["evidence"]


@pytest.mark.parametrize("budget", [50, 51, 99, 100, 237, 400, 5000])
@pytest.mark.parametrize("cases", [1, 3, 8, 50])
def test_a_design_never_exceeds_its_budget(budget, cases):
    d = design_for(budget, cases)
    loaded = d.cases + len(FILLER)
    with_cold = (d.alone + d.cold) * d.cases + d.load * loaded
    without = d.alone * d.cases + d.load_without_cold * loaded
    assert 2 + max(with_cold, without) + d.remedy_calls <= d.calls <= budget
    assert min(d.alone, d.cold, d.load) >= 2


def scored(text, logprob, gap):
    return Reply(text, tokens=(Token(text, logprob, ((text, logprob), ("other", logprob - gap))),))


def test_a_fork_shows_its_gap_and_steady_text_shows_hidden_drift():
    forked, held = summarize(
        run_of(
            {
                "forked": [scored("Up", -0.7, 0.02), scored("Down", -0.7, 0.01)],
                "held": [scored("Up", -0.50, 0.3), scored("Up", -0.54, 0.25)],
            }
        )
    )["cases"]
    assert forked["divergence"]["forks"][0]["token_gap"] == pytest.approx(0.01)
    assert held["hidden_drift"] == pytest.approx({"noise": 0.04, "narrowest_gap": 0.25})
