"""What a history says of series of checks, each a run in memory."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks import history as simulation
from driftlab.core.records import Reply
from driftlab.reports.results.history import history_result
from driftlab.scoring.scorers import RULES_ONLY
from driftlab.stats.criteria import Criteria
from driftlab.stats.history.checks import HistoryCheck, evidence_in, why_no_evidence
from driftlab.stats.history.counts import OutcomeCounts
from tests.support import FAILED, run_of

START = datetime(2026, 3, 1, tzinfo=UTC)


def history(days, criteria=None, **settings):
    """Each day maps its case ids to their replies. A check's run id is its number."""
    criteria = criteria or Criteria()
    runs, checks = [run_of(day, **settings) for day in days], []
    tally = OutcomeCounts(criteria, RULES_ONLY, runs[0].info.reader, 5)
    for day, run in enumerate(runs):
        check = HistoryCheck(day, START + timedelta(day), gap=why_no_evidence(run, None))
        cases = {} if check.gap else tally.add(day, run)
        checks.append(replace(check, **evidence_in(run, cases, criteria)))
    return history_result(checks, tally, criteria, runs.__getitem__)


def day(usual="Approve", cases=4, **others):
    return {f"c{i}": [others.get(f"c{i}", usual)] * 5 for i in range(cases)}


def events(result):
    return [(change["first_run"], change["confirmed_run"]) for change in result["changes"]]


def statuses(result):
    return "".join(check["status"][0] for check in result["checks"])


@pytest.mark.parametrize("before", [1, 2, 10])
def test_one_lasting_change_is_one_event_with_its_case(before):
    result = history([day()] * before + [day(c2="Decline")] * 12)

    assert (result["verdict"], events(result)) == ("changed", [(before, before + 2)])
    (case,) = result["changes"][0]["cases"]
    assert (case["id"], case["change"]) == ("c2", "Approve to Decline")
    assert statuses(result).endswith("ccc" + "s" * 9)


def test_a_return_is_a_second_event_and_a_roll_out_is_not():
    rolling = [{id_: ["Decline"] * n + ["Approve"] * (8 - n) for id_ in day()} for n in range(2, 9)]

    assert events(history([day()] * 5 + [day("Decline")] * 4 + [day()] * 4)) == [(5, 7), (9, 11)]
    assert events(history([day()] * 8 + rolling + rolling[-1:] * 12)) == [(8, 10)]


@pytest.mark.parametrize("bad", [1, 2])
def test_bad_days_are_blips_but_never_cleared_while_they_last(bad):
    days = [day()] * 6 + [day("Decline")] * bad
    during, after = history(days), history([*days, *[day()] * 3])

    assert (during["verdict"], statuses(during)) == ("inconclusive", "fsssss" + "u" * bad)
    assert (after["verdict"], statuses(after)) == ("no_change_detected", f"fsssss{'b' * bad}sss")


@pytest.mark.parametrize(("calm", "event"), [(6, (10, 12)), (1, (2, 8))])
def test_earlier_blips_to_the_same_reply_do_not_hide_a_change(calm, event):
    days = [day()] * 2 + [day("Decline")] * 2 + [day()] * calm + [day("Decline")] * 9

    assert events(history(days)) == [event]


def test_a_steady_endpoint_that_begins_to_take_turns_has_changed():
    result = history([day()] * 8 + [day("Decline"), day()] * 12)

    assert [(c["kind"], c["first_run"]) for c in result["changes"]] == [("unsteady", 8)]


def noisy_days(chances, seed):
    """Each day gives each case's chance of Yes."""
    rng = random.Random(seed)
    return [
        {f"c{i}": rng.choices(["Yes", "No"], [p, 1 - p], k=10) for i, p in enumerate(each)}
        for each in chances
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "chances",
    [
        [[0.5] * 20] + [[0.88] * 10 + [0.5] * 10] * 8,
        [[0.5] * 20] * 2 + [[0.88] * 10 + [0.5] * 10] * 4,
        [[1] + [0.7] * 19] * 14 + [[0.4] + [0.7] * 19] * 10,
        [[0.95] * 20] * 14 + [[0.65] * 4 + [0.95] * 16] * 10,
    ],
    ids=["after one check", "after two", "one case", "lopsided"],
)
def test_a_lasting_shift_is_never_cleared_by_becoming_the_reference(chances, seed):
    assert history(noisy_days(chances, seed))["verdict"] != "no_change_detected"
    assert history(noisy_days(chances[:1] * 9, seed))["verdict"] == "no_change_detected"


def test_a_shift_that_cannot_be_confirmed_is_dated_in_the_doubt():
    result = history(noisy_days([[0.5] * 20] + [[0.85] * 10 + [0.5] * 10] * 20, seed=0))

    assert (result["verdict"], result["detectable_change"]) == ("inconclusive", None)
    assert "differ from those up to 2026-03-01" in result["doubt"]


def test_a_shift_too_small_for_three_checks_is_confirmed_by_a_week():
    days = noisy_days([[1] + [0.7] * 19] * 14 + [[0.3] + [0.7] * 19] * 10, seed=0)

    (change,) = history(days)["changes"]
    assert (change["first_run"], change["confirmed_run"]) == (14, 20)
    assert [case["id"] for case in change["cases"]] == ["c0"]


def test_a_case_that_went_and_came_back_alone_wanders_but_is_still_watched():
    there_and_back = [day(cases=8)] * 6 + [day(cases=8, c0="Decline")] * 6
    result = history(there_and_back * 3)

    assert events(result) == [(6, 8), (12, 14)]
    assert "wander of 1 case that moved alone and came back: c0" in result["reason"]
    for other in (day(cases=8, c0="Refer"), day(cases=8, c1="Decline")):
        assert events(history(there_and_back * 2 + [other] * 4))[2:] == [(24, 26)]
    together = [day(cases=8)] * 6 + [day("Decline", cases=8)] * 6
    assert len(events(history(together * 2))) == 3


def test_later_checks_change_nothing_that_was_said_of_earlier_ones():
    rng = random.Random(1)

    def noisy(weights):
        return {f"c{i}": rng.choices("ABC", weights, k=10) for i in range(8)}

    days = [noisy([5, 4, 1] if d < 10 or d > 17 else [1, 1, 8]) for d in range(24)]
    whole, early = history(days), history(days[:14])

    assert events(whole) == [(10, 12), (18, 20)]
    assert early["changes"] == whole["changes"][:1]
    assert statuses(early) == statuses(whole)[:14]
    distances = [[check["distance"] for check in each["checks"][1:14]] for each in (early, whole)]
    assert distances[0] == pytest.approx(distances[1])


@pytest.mark.parametrize(
    ("days", "doubt"),
    [
        ([day()] * 3, "takes 4 checks"),
        ([day()] * 6 + [day(FAILED)], "20 of its 20 trials have no reply"),
        ([day()] * 4 + [day(FAILED)] * 9 + [day()], "only 5 of 14"),
        ([day("")] * 6, "no reply with any text"),
        ([day(Reply("Appr", truncated=True))] * 6, "token limit"),
        ([day(Reply("Yes", response_id="a" * 20))] * 6, "cache"),
        ([day()] * 6 + [day(cases=3)] * 3, "1 earlier case (c3)"),
        ([day()] * 6 + [day(c1=FAILED)], "the latest check is incomplete"),
        ([day()] * 6 + [day(cases=1)], "3 earlier cases"),
        ([day()] * 6 + [{"other": ["Yes"] * 5}] * 6, "4 earlier cases"),
        ([{"c": [word]} for word in "abcdefgh"], "too few replies"),
    ],
)
def test_missing_evidence_is_never_no_change(days, doubt):
    result = history(days)

    assert (result["verdict"], result["changes"]) == ("inconclusive", [])
    assert doubt in result["reason"]


def test_gaps_and_cases_that_come_and_go_are_told_and_are_no_change():
    days = [day()] * 4 + [day(FAILED), day(cases=3), day(cases=6), day(cases=6)]
    result = history(days)

    assert (result["verdict"], statuses(result)) == ("no_change_detected", "fsssnsss")
    assert "In too few checks to be judged: c4, c5." in result["warnings"]
    allowed = history([day()] * 4 + [day(cases=3)] * 4, Criteria(allow_missing_cases=True))
    assert allowed["verdict"] == "no_change_detected"
    assert "Not in the latest check: c3." in allowed["warnings"]


def test_a_change_is_found_across_a_gap_and_in_a_case_that_was_long_away():
    across = [day()] * 5 + [day("No"), day(FAILED), day("No"), day("No")]
    away = [day()] * 5 + [day(cases=3)] * 20 + [day(c3="Decline")] * 3

    assert (events(history(across)), events(history(away))) == ([(5, 8)], [(25, 27)])
    (change,) = history([day()] * 5 + [day("")] * 3)["changes"]
    assert change["cases"][0]["change"] == "Approve to an empty reply"


def test_free_text_that_never_repeats_is_watched_by_its_words_and_its_decision():
    rng = random.Random(2)
    words = ["".join(rng.choices("bcdfgklmnp", k=5)) for _ in range(60)]

    def prose(vocabulary):
        return {id_: [" ".join(rng.sample(vocabulary, 10)) for _ in range(6)] for id_ in "ab"}

    def decided(b):
        replies = prose(words).items()
        says = {"a": "approve", "b": b}
        return {c: [json.dumps({"why": t, "say": says[c]}) for t in texts] for c, texts in replies}

    same = [prose(words[:30]) for _ in range(14)]
    assert history(same)["verdict"] == "no_change_detected"
    assert events(history(same + [prose(words[30:]) for _ in range(3)])) == [(14, 16)]
    days = [decided("approve" if d < 5 else "decline") for d in range(8)]
    (change,) = history(days, decisions={"decision_field": "say"})["changes"]
    assert [(c["id"], c["level"]) for c in change["cases"]] == [("b", "decision")]


def test_change_level_allows_a_finer_change():
    days = [day('{"a": 1}')] * 4 + [day('{"a":1}')] * 4

    assert history(days)["verdict"] == "changed"
    assert history(days, Criteria("answer"))["verdict"] == "no_change_detected"


def test_a_fall_in_accuracy_that_no_one_case_shows_is_a_change():
    rng = random.Random(3)
    days = [
        {f"c{i}": ["5" if rng.random() < right else "6" for _ in range(4)] for i in range(60)}
        for right in [0.8] * 6 + [0.62] * 3
    ]

    assert events(history(days, expected="5")) == [(6, 8)]
    assert events(history(days)) == []


@pytest.mark.parametrize(
    ("scenario", "draws", "outcome", "least"),
    [
        ("a year, no change", 3, "calm", 3),
        ("a swap", 20, "found", 19),
        ("a swap, lopsided odds", 10, "found", 7),
        ("one bad day", 20, "blip", 17),
        ("twice the swap, over 90 days", 3, "found", 2),
    ],
)
def test_the_published_simulation_holds_in_a_few_draws(scenario, draws, outcome, least):
    assert simulation.tally(simulation.SCENARIOS[scenario], draws)[outcome] >= least


@pytest.mark.parametrize("flips", [True, False])
def test_one_json_field_is_watched_behind_a_rationale_that_never_repeats(flips):
    rng = random.Random(0)

    def reply(decision):
        why = " ".join(
            rng.choices(
                ["the", "risk", "is", "low", "high", "income", "fine", "stable", "debt"], k=12
            )
        )
        return json.dumps({"decision": decision, "why": why, "ref": rng.randrange(10**6)})

    def check(first):
        return {f"c{i}": [reply("approve" if i else first) for _ in range(10)] for i in range(10)}

    result = history([check("decline" if flips and n >= 7 else "approve") for n in range(14)])

    assert result["verdict"] == ("changed" if flips else "no_change_detected")
    told = [
        (case["id"], case["change"]) for change in result["changes"] for case in change["cases"]
    ]
    assert told == [("c0", 'decision: "approve" to "decline"')] * flips
