import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

import driftlab
from driftlab.bundle.signing import generate_keys
from driftlab.core.phrases import percent
from driftlab.reports.diff import word_diff
from driftlab.reports.report import run_report
from driftlab.reports.results.summary import summarize
from tests.standins.chat_server import ChatServer, Response, completion, error
from tests.standins.planted import Planted
from tests.support import (
    ROOT,
    UNTRACKED,
    cases_file,
    cli,
    endpoint,
    in_turn,
    run_of,
    run_on,
    run_with,
)

HOSTILE = "=cmd() <script>document.title='owned'</script> ![x](x.png) \x1b[2J\u202e <img src=x>"


def test_a_changed_value_is_marked_and_a_respelled_one_is_not():
    before, after = word_diff("Up $1.2B, or 5% [a_10k].", "Up $1.2 billion, or 6% [b_10k].")
    assert [(p.text, p.mark) for p in after if p.mark] == [
        ("6%", "figure"),
        ("[b_10k]", "citation"),
    ]
    assert "".join(piece.text for piece in before) == "Up $1.2B, or 5% [a_10k]."


def test_nearly_perfect_is_never_shown_as_perfect():
    assert (percent(0.99999), percent(1.0)) == (">99.9%", "100%")


def test_a_thousand_cases_make_a_small_report_that_says_what_it_left_out():
    run = run_of({f"c{i}": ["It is $1."] * 15 + [f"It is ${i % 2 + 1}."] for i in range(1000)})
    html = run_report(run, summarize(run))
    assert len(html) < 300_000
    assert "Left out: 900 cases" in html and "475 more cases vary" in html


def test_hostile_replies_stay_inert_in_the_terminal_and_the_csv():
    with ChatServer(in_turn(HOSTILE, "\x1b]0;title\x07")) as server:
        done = cli(
            "run", *endpoint(server), UNTRACKED, cases_file([{"id": "@x\x1b", "prompt": "-1+1"}])
        )
    assert "\\x1b]0;title" in done.stdout and "\x1b" not in done.stdout + done.stderr

    assert cli("report", "runs", "--output", "out").returncode == 0
    trials, cases = (
        list(csv.DictReader(Path("out", name).read_text("utf-8-sig").splitlines()))
        for name in ("trials.csv", "cases.csv")
    )
    assert (len(trials), trials[0]["response"][:7]) == (16, "'=cmd()")
    assert (cases[0]["prompt"], cases[0]["case_id"]) == ("'-1+1", "'@x\\x1b")


def test_a_report_is_never_written_into_a_bundle():
    bundle = run_with(in_turn("A")).bundle
    with pytest.raises(driftlab.DriftlabError, match="inside a bundle"):
        driftlab.report([bundle], bundle / "out")


def test_a_rebuilt_report_shows_the_approvals_that_hold_and_the_sealed_one_stays():
    first, second = (run_with(in_turn("A"), f"seed={seed}").bundle for seed in (1, 2))
    sealed = (first / "report.html").read_text()
    generate_keys(Path("key"))
    file = Path(driftlab.approve(first, [UNTRACKED], key="key", note="Review <114>")["file"])

    sweep, own, other = (p.read_text() for p in driftlab.report([first, second])[:3])
    assert all("<b>Approved</b>" in page and "Review &lt;114&gt;" in page for page in (sweep, own))
    assert f'href="{first.name}.html"' in sweep and "No approval lay beside" in other
    assert (first / "report.html").read_text() == sealed and "Approvals come after" in sealed

    file.write_text(file.read_text().replace('"sig": "', '"sig": "AAAA'))
    page = driftlab.report([first])[0].read_text()
    assert "<b>Approved</b>" not in page and "An approval does not hold" in page


@pytest.mark.browser
def test_a_reviewer_sees_the_finding_the_grid_the_diff_and_the_warnings(page):
    replies = [
        Response(completion("Charge-offs were $6.8 billion.", fingerprint="cold")),
        *["Charge-offs were $8.6 billion."] * 2,
        HOSTILE,
        error(500, "oops"),
    ]
    outcome = run_with(in_turn(*replies), "task=rag", "task.limit=1", "retry.max_attempts=1")
    page.goto((outcome.bundle / "report.html").as_uri())

    expect(page.locator("h1")).to_have_text("Incomplete")
    for title in ("What was tested", "What was found", "How sure that is", "What to do next"):
        expect(page.get_by_role("heading", name=title)).to_be_in_viewport()
    expect(page.get_by_text("1 of 5 trials failed and are left out")).to_be_in_viewport()
    assert page.locator(".grid td.v").all_inner_texts() == ["C2", "A1", "A1", "B1", "✕"]
    expect(page.locator("ins.figure", has_text="$6.8 billion")).to_be_visible()
    page.get_by_text("5 retrieved snippets").click()
    expect(page.locator("details pre").first).to_be_visible()
    expect(page.get_by_text(f"driftlab verify {outcome.run_id}")).to_be_visible()

    assert "<script>document.title='owned'</script>" in page.inner_text("body")
    assert (page.locator("script, img").count(), page.title(), page.outside) == (
        0,
        "driftlab run report",
        [],
    )
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.browser
def test_sql_results_stand_side_by_side(page):
    query = "SELECT COUNT(*) AS n FROM transactions LIMIT {}"
    outcome = run_with(in_turn(query.format(1), query.format(0)), "task=sql", "task.limit=1")
    page.goto((outcome.bundle / "report.html").as_uri())
    left, right = page.locator(".case caption").all()
    assert (left.inner_text(), right.inner_text()) == ("1 row", "0 rows")
    assert left.bounding_box()["y"] == right.bounding_box()["y"]


@pytest.mark.browser
def test_sweeps_comparisons_and_diagnoses_have_reports_too(page):
    with ChatServer(lambda request: f"It is ${request.json['seed']}.") as server:
        runs = [run_on(server, f"seed={seed}").bundle for seed in (1, 2)]
        server.respond = Planted(["concurrency"]).respond
        diagnosis = driftlab.diagnose([*endpoint(server), UNTRACKED, cases_file(8)])

    page.goto(driftlab.report(runs)[0].as_uri())
    expect(page.get_by_role("img", name="Agreement, with its 95% interval")).to_contain_text(
        "seed=2"
    )
    page.goto(Path(driftlab.compare(runs, [UNTRACKED])["report"]).as_uri())
    expect(page.locator("h1")).to_have_text("Changed")
    expect(page.locator(".cards")).to_contain_text("Only seed changed")
    expect(page.locator("ins.figure")).to_have_text("$2")
    page.goto(Path(diagnosis["report"]).as_uri())
    expect(page.locator("article")).to_contain_text("Consistent with load")
    expect(page.locator("article")).to_contain_text("no drift was seen")


@pytest.mark.browser
def test_pages_fit_a_phone_and_a_sheet_of_paper(page):
    long = "acme_financial_instruct_70b_chat_quantized_2026_"
    cases = [{"id": f"{long}{i}", "prompt": f"q{i}", "expected": "approve"} for i in range(2)]
    settings = cases_file(cases), "task.choices=[approve,deny]", "segment_by=[prompt]", "repeats=30"
    with ChatServer(in_turn("approve")) as server:
        first = run_on(server, *settings, f"provider.model={long}03").bundle
        server.respond = in_turn("approve", "deny", f"deny {'x' * 200}")
        checked = f"provider.model={long}11", f"baseline={first}", "gate.max_accuracy_drop=0.1"
        second = run_on(server, *settings, *checked).bundle
    files = [
        second / "report.html",
        driftlab.compare([first, second], [UNTRACKED])["report"],
        driftlab.history([first, second], [UNTRACKED])["report"],
        driftlab.report([ROOT / "tests/bundle/golden/format2/agent-openai"])[0],
        driftlab.report([first, second])[0],
    ]
    for file in files:
        page.goto(Path(file).as_uri())
        for media, width in (("print", 700), ("screen", 390)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") == width, (file, media)

    boxes = [text.bounding_box() for text in page.locator("svg text").all()]
    assert min(box["height"] for box in boxes) >= 12
    assert max(box["x"] + box["width"] for box in boxes) <= 390
    page.get_by_role("link", name="2026_11").click()
    expect(page.locator(".cards")).to_contain_text(f"{long}11 on openai")
