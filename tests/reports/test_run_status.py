"""Pages show approvals, cost and segments, and an all-clear hides no fault of the run's own."""

import json
import re
import shlex
import zipfile
from html import unescape
from pathlib import Path

import pytest

import driftlab
from driftlab.bundle.signing import generate_keys
from driftlab.core.phrases import dollars
from driftlab.reports import guidance
from driftlab.reports.history import history_text
from driftlab.reports.report import run_report, sweep_report
from driftlab.reports.results.comparison import compare_pair
from driftlab.reports.results.summary import summarize
from driftlab.reports.results.sweep import summarize_sweep
from driftlab.reports.terminal import comparison_text
from driftlab.stats.sweep import JobDigest
from tests.standins.chat_server import ChatServer
from tests.support import UNTRACKED, cases_file, endpoint, run_of, run_on

PRICE = "provider.price.input=1000", "provider.price.output=1000"
REGIONS = ("North", "<South>")


@pytest.fixture
def check():
    """Runs four cases. Those of the `wrong` regions get the other decision."""

    def run(*overrides, wrong=(), prefix="c", words=""):
        cases = [
            {
                "id": f"{prefix}{i}",
                "prompt": f"q{i}",
                "expected": "approve",
                "region": REGIONS[i % 2],
            }
            for i in range(4)
        ]

        def respond(request):
            flipped = REGIONS[int(request.prompt[1]) % 2] in wrong
            return f"{words}{request.prompt}: {'decline' if flipped else 'approve'}"

        server.respond = respond
        settings = "task.choices=[approve,decline]", "segment_by=[region]", "repeats=8"
        return run_on(server, cases_file(cases), *settings, *overrides).bundle

    with ChatServer() as server:
        yield run


def approve(bundle):
    generate_keys(Path("key"))
    return driftlab.approve(bundle, [UNTRACKED], key="key", note="Fit <1>")


def page_of(result):
    return Path(result["report"]).read_text()


def tone(page):
    return re.search(r'<h1><span class="badge (\w+)', page)[1]


def guide_of(bundle):
    with zipfile.ZipFile(driftlab.pack(bundle, f"{bundle.name}.zip")) as packed:
        return packed.read("README.html").decode()


def test_a_comparison_shows_approvals_and_where_the_change_is(check):
    first = check()
    approval = approve(first)
    second = check(f"baseline={first}", wrong=["<South>"])
    renamed = check(f"baseline={first}", wrong=["<South>"], prefix="new")

    result = driftlab.compare([first, second, renamed], [UNTRACKED])

    assert [len(run["approvals"]) for run in result["runs"]] == [1, 0, 0]
    assert [[s["changed"] for s in each["segments"]] for each in result["comparisons"]] == [
        [["c1", "c3"], []],
        [["new1", "new3"], []],
    ]
    page = page_of(result)
    for view in (unescape(page), comparison_text(result)):
        assert approval["key"] in view and "are in region=<South> (2 of 2)." in view
    for each in (page, (second / "report.html").read_text()):
        assert "<td>region=&lt;South&gt;</td><td>2 of 2</td><td>100% to 0%</td>" in each
    assert "0 of 2" not in (renamed / "report.html").read_text()

    file = Path(approval["file"])
    file.write_text(file.read_text().replace('"sig": "', '"sig": "AAAA'))
    page = page_of(driftlab.compare([first, second], [UNTRACKED]))
    assert "The baseline has no approval" in page and "An approval does not hold" in page


def test_a_history_shows_approvals_cost_and_segments(check):
    approval = approve(check())
    costs = [
        json.loads((check(*PRICE, wrong=wrong) / "summary.json").read_text())["metrics"]["cost_usd"]
        for wrong in [[]] * 2 + [["<South>"]] * 3
    ]

    result = driftlab.history(["runs"], [UNTRACKED, "change_level=decision"])

    assert [row["cost_usd"] for row in result["checks"]] == [None, *costs]
    for view in (unescape(page_of(result)), history_text(result)):
        assert approval["key"] in view and "are in region=<South> (2 of 2)." in view
        assert f"The cost is known for 5 checks: {dollars(sum(costs))}." in view
        assert "approve a recent check" in view
    assert " change_level=decision</pre>" in page_of(result)

    check("gate.min_accuracy=0.99", wrong=["<South>"])
    assert "not fit to approve" in history_text(driftlab.history(["runs"], [UNTRACKED]))


@pytest.mark.parametrize(
    ("overrides", "wrong", "found", "verdict"),
    [
        (("gate.min_accuracy=0.99",), ["North"], "failed its own gate", "identical"),
        ((), REGIONS, "no reply gave the expected answer", "inconclusive"),
    ],
)
def test_a_workflow_that_fails_alike_every_time_is_not_cleared(
    check, overrides, wrong, found, verdict
):
    runs = [check(*overrides, wrong=wrong) for _ in range(4)]
    compared, history = driftlab.compare(runs[:2], [UNTRACKED]), driftlab.history(runs, [UNTRACKED])

    assert (compared["verdict"], history["verdict"]) == (verdict, "inconclusive")
    for result, text in ((compared, comparison_text), (history, history_text)):
        assert tone(page_of(result)) != "good"
        for view in (page_of(result), text(result)):
            assert found in view and "Keep " not in view


def test_a_steady_history_says_that_its_checks_differ_from_their_baseline(check):
    first = check("output_dir=first")
    for _ in range(4):
        check(f"baseline={first}", wrong=["North"])
    result = driftlab.history(["runs"], [UNTRACKED])
    assert (result["verdict"], tone(page_of(result))) == ("no_change_detected", "notice")
    assert "4 of the latest 4 checks differ from their own baseline" in history_text(result)


def test_the_printed_commands_give_the_verdict_of_their_page(check):
    first = check()
    second = check(f"baseline={first}", "change_level=decision", words="Well, ")
    assert driftlab.compare([first, second], [UNTRACKED])["verdict"] == "changed"

    page = page_of(driftlab.compare([first, second], [UNTRACKED, "change_level=decision"]))
    assert f"{second.name} change_level=decision</pre>" in page
    file, *settings = shlex.split(re.search(r"driftlab compare (.*)</pre>", guide_of(second))[1])
    assert driftlab.compare([file], settings)["verdict"] == "no_change_detected"


def test_a_segment_whose_every_reply_turned_is_named_however_few_the_repeats():
    def run(south):
        made = run_of({f"c{i}": [south if i < 8 else "It is $5."] * 2 for i in range(30)})
        made.info.config["segment_by"] = ["region"]
        for place, result in enumerate(made.cases):
            result.case.fields["region"] = "South" if place < 8 else "North"
        return made

    new = run("It is $9.")
    comparison = compare_pair(run("It is $5."), new)
    assert not any(case["significant"] for case in comparison["cases"])
    assert "are in region=South (8 of 8)." in run_report(new, summarize(new, comparison))


def test_a_pack_claims_no_approval_that_it_lacks_and_has_the_warnings(check):
    bundle = check(wrong=REGIONS)
    page = guide_of(bundle)
    assert "The run has no approval" in page and "approver's public key" not in page
    assert "with an alert: all_wrong" in page and "Warning: No reply gave" in page


def test_one_clear_job_does_not_speak_for_a_sweep():
    steady = run_of({"a": ["It is $5."] * 8}, gate={"min_agreement": 0.3})
    mixed, again = (run_of({"b": ["It is $5.", "It is $9."] * 4}) for _ in range(2))

    def swept(run, comparison=None):
        jobs = (run, summarize(run, comparison)), (mixed, summarize(mixed))
        sweep = summarize_sweep([(summary, JobDigest.of(each)) for each, summary in jobs])
        return sweep.verdict, tone(sweep_report(sweep)), "Keep" in guidance.sweep_next_step(sweep)

    assert swept(steady) == ("pass", "notice", False)
    assert swept(again, compare_pair(mixed, again)) == ("identical", "good", True)


def test_a_canned_refusal_gets_no_green_badge_and_is_no_baseline():
    run = run_of({name: ["Sorry, I cannot help."] * 4 for name in "abc"})
    assert tone(run_report(run, summarize(run))) == "notice"

    with ChatServer(lambda request: "Sorry, I cannot help.") as server:
        settings = [*endpoint(server), UNTRACKED, cases_file(2), "diagnose.budget=100"]
        result = driftlab.diagnose(settings)
    assert (result["verdict"], tone(page_of(result))) == ("no_drift_observed", "notice")
    assert "canned refusal" in guidance.diagnosis_headline(result)
    assert "baseline" not in " ".join(guidance.diagnosis_next_steps(result))
