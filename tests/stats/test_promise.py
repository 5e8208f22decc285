"""No all-clear on missing, failed, cut or replayed evidence; and order decides nothing."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from driftlab.config.compose import compose
from driftlab.core.records import CACHE_HIT, Reply
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.stats.counting.metric_names import names_with
from driftlab.stats.counting.pass_hat import PASS_HATS
from driftlab.stats.counting.verdicts import EXIT_CODES
from tests.support import FAILED, run_of

CHOICES = {"choices": ("approve", "decline")}
GATES = ["agreement", "case_agreement", "answer_agreement", "decision_agreement", "accuracy"]
FLAWS = {
    "failed": lambda replies: [*replies[1:], FAILED],
    "cut": lambda replies: [*replies[1:], Reply("approve", truncated=True)],
    "unclosed": lambda replies: ["<reasoning>I would approve"] * len(replies),
    "blank": lambda replies: [""] * len(replies),
    "marked": lambda replies: [*replies[1:], Reply("approve", notices=(CACHE_HIT,))],
    "replayed": lambda replies: [*replies[2:], *[Reply("approve", response_id="r" * 20)] * 2],
}
sizes = st.tuples(st.integers(1, 4), st.integers(5, 9))
replies = st.sampled_from(["approve", "I approve.", "decline", "Hmm", "", FAILED])
runs = st.lists(st.lists(replies, min_size=1, max_size=6), min_size=1, max_size=4)


def steady(cases, repeats):
    return {f"c{i}": ["approve"] * repeats for i in range(cases)}


def run(cases, gate=None):
    return run_of(cases, gate=gate, expected="approve", decisions=CHOICES)


def test_every_level_and_rate_has_an_interval_and_a_gate():
    metrics, names = summarize(run(steady(1, 2)))["metrics"], names_with().gated
    assert {f"{name}_{end}" for name in names for end in ("low", "high")} <= metrics.keys()
    gates = [f"min_{name}" for name in (*names, *PASS_HATS, "case_agreement")]
    (settings,) = compose([f"gate.{name}=0.5" for name in gates]).jobs
    assert settings.gate.model_extra == dict.fromkeys(gates, 0.5)


@given(sizes, st.sampled_from(GATES), st.sampled_from([*FLAWS, "missing"]))
def test_no_gate_passes_on_flawed_evidence(size, metric, flaw):
    cases, gate = steady(*size), {f"min_{metric}": 0.01}
    sound = run(cases, gate)
    assert summarize(sound)["verdict"] == "pass"
    if flaw == "missing":
        flawed = replace(sound, info=replace(sound.info, planned=sound.info.planned + 1))
    else:
        flawed = run(cases | {"c0": FLAWS[flaw](cases["c0"])}, gate)
    summary = summarize(flawed)
    assert summary["gate"]["verdict"] != "pass" and EXIT_CODES[summary["verdict"]]


@settings(max_examples=30)
@given(
    sizes, st.sampled_from(sorted(FLAWS.keys() - {"cut"})), st.sampled_from(["old", "new", "both"])
)
def test_no_comparison_clears_on_flawed_evidence(size, flaw, side):
    cases = steady(*size)
    flawed = cases | {"c0": FLAWS[flaw](cases["c0"])}
    found = compare_pair(
        run(cases if side == "new" else flawed), run(cases if side == "old" else flawed)
    )
    assert EXIT_CODES[found["verdict"]]


@given(runs, st.none() | runs, st.sampled_from(GATES), st.randoms(use_true_random=False))
def test_the_order_of_cases_and_repeats_changes_no_exit_code(before, after, metric, rng):
    def codes(order):
        old, new = (
            run(
                {f"c{i}": order(found) for i, found in order(list(enumerate(side)))},
                {f"min_{metric}": 0.2},
            )
            for side in (before, after or before)
        )
        found = compare_pair(old, new)
        verdicts = found["verdict"], summarize(new)["verdict"], summarize(new, found)["verdict"]
        return [EXIT_CODES[verdict] for verdict in verdicts], found["test"] and found["test"][
            "p_value"
        ]

    assert codes(list) == codes(lambda items: rng.sample(items, len(items)))
