"""The MLflow UI and the prompt page, as `driftlab ui` and `driftlab app` serve them."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from itertools import cycle
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import driftlab
from driftlab.files.review_sheets import read_sheet
from tests.applications.support import measure
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import COMMAND, endpoint, free_port, run_on, wait_until

pytestmark = pytest.mark.browser


@contextmanager
def served(command, folder=None):
    arguments = [*COMMAND, command, "--port", str(free_port()), "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


def test_a_new_user_finds_runs_report_tables_trace_and_comparison_in_mlflow(page):
    def respond(request):
        amount = 400 + request.number % 2 if request.json["temperature"] else 412
        return f"It was ${amount} million [alder_10k]."

    with ChatServer(respond) as server:
        rag = ["task=rag", "task.limit=1", "repeats=4", "temperature=0,0.7"]
        ids = [
            outcome.mlflow_run_id for outcome in driftlab.run([*endpoint(server), *rag], sweep=True)
        ]

    with served("ui") as address:
        page.goto(address)
        for text in ("sweep · temperature", "rag · T=0 · c=1 · openai · m"):
            expect(page.get_by_role("link", name=text)).to_be_visible()
        page.get_by_role("button", name="Close", exact=True).first.click()  # MLflow's assistant

        newest = page.get_by_role("link", name="rag · T=0.7")
        older = page.get_by_role("link", name="rag · T=0 ·")
        assert newest.bounding_box()["y"] < older.bounding_box()["y"]
        newest.click()
        expect(page.get_by_text("the worst difference is a figure")).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("trials.json", exact=True).first.click()
        expect(page.get_by_text("It was $401 million [alder_10k].").first).to_be_visible()
        page.get_by_text("agreement.svg", exact=True).first.click()
        page.wait_for_function(
            "[...document.images].some(i => i.src.startsWith('blob:') && i.naturalWidth > 400)"
        )
        page.get_by_text("bundle", exact=True).first.click()
        page.get_by_text("report.html", exact=True).first.click()
        expect(page.frame_locator("iframe").locator("h1")).to_have_text("Replies differ")

        page.get_by_role("tab", name="Traces").click()
        page.get_by_text("What were Alder Bancorp's net charge-offs").first.click()
        for span, shown in [
            ("retrieval", "alder_10k#p"),
            ("generation", "Assistant"),
            ("validation", "citation_accuracy"),
        ]:
            page.get_by_role("dialog").get_by_text(span, exact=True).first.click()
            expect(page.get_by_role("dialog")).to_contain_text(shown)
        # A trace stands for several calls, so a count of its tokens would mislead.
        expect(page.get_by_role("dialog")).not_to_contain_text("15 tokens")

        page.goto(
            f"{address.partition('#')[0]}#/compare-runs?runs={quote(json.dumps(ids))}&experiments=[%221%22]"
        )
        expect(page.get_by_text("Comparing 2 Runs")).to_be_visible()
        expect(page.locator(".js-plotly-plot")).to_contain_text(
            re.compile("temperature.*agreement", re.S)
        )
        expect(page.get_by_role("row").filter(has_text=re.compile("^temperature"))).to_contain_text(
            "0.7"
        )


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """The prompt page's address and its folder. test_prompt_page.py has what needs no browser."""
    folder = tmp_path_factory.mktemp("app")
    with served("app", folder) as address:
        yield address, folder


def field(page, label):
    """While it redraws, Streamlit keeps a hidden copy of a field, which it marks as stale."""
    return page.locator("[data-stale=false]").get_by_label(label, exact=True)


def enter(page, label, text):
    field(page, label).fill(text)
    field(page, label).blur()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).first.click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_user_runs_a_prompt_stops_it_finishes_it_and_downloads_it(page, app):
    address, folder = app
    key, hostile = "sk-secret-0123456789", "![x](http://127.0.0.1:9/x.png) <script>1</script>"
    (folder / ".env").write_text(f"OPENAI_API_KEY={key}\n")
    prompt, hanging = "Cost ${amount}, 'roughly'?", threading.Event()

    def respond(request):
        text = f"It is ${5 + request.number // 5}. {hostile} {key}"
        if request.number == 3:
            hanging.set()
        return Response(completion(text, fingerprint="fp_1"), delay_s=600 * (request.number == 3))

    with ChatServer(respond) as server:
        page.goto(address)
        choose(page, "Provider", "openai")
        enter(page, "Base URL", server.url)
        enter(page, "Temperature", "0.125")
        enter(page, "Context", "Prices are in dollars.")
        field(page, "Prompt").fill(prompt)
        button(page, "Run").click()
        expect(page.get_by_text("3 of 5 calls")).to_be_visible()
        assert hanging.wait(90)

        page.reload()
        expect(button(page, "Run")).to_be_disabled()
        expect(field(page, "Prompt")).to_have_value(prompt)
        expect(field(page, "Temperature")).to_have_value("0.125")
        button(page, "Stop").click()
        expect(page.get_by_text("3 of 5 replies are in.")).to_be_visible()
        button(page, "Finish the run").click()
        expect(page.get_by_role("heading", name="Replies differ")).to_be_visible()

    expect(page.frame_locator("iframe").first.locator("ins.figure")).to_have_text("$6")
    expect(page.get_by_text("fingerprint: fp_1 · finish reason: stop")).to_have_count(5)
    expect(page.get_by_text(hostile).first).to_be_visible()
    assert key not in page.content() and not page.locator("img").count()
    page.get_by_role("tab", name="Request").click()
    expect(page.get_by_text(server.requests[0].body.decode())).to_be_visible()
    assert server.requests[0].prompt == f"Prices are in dollars.\n\n{prompt}"
    assert (server.requests[0].json["temperature"], len(server.requests)) == (0.125, 6)

    page.get_by_role("tab", name="Evidence").click()
    button(page, "Verify the bundle").click()
    expect(page.get_by_text("metrics recomputed")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Download the bundle").click()
    download.value.save_as("download.zip")
    (checked,) = driftlab.verify(["download.zip"])["bundles"]
    assert checked["ok"] and checked["checks"]["pack"]["status"] == "ok"
    assert (folder / "mlflow.db").exists() and page.outside == []


def test_a_user_opens_a_saved_run_on_a_phone_and_picks_its_baseline(page, app):
    address, folder = app
    with ChatServer(lambda request: "Approve" if request.json["seed"] == 42 else "Deny") as server:
        first, second = (
            run_on(server, f"output_dir={folder / 'runs'}", "task.prompt=Lend?", f"seed={seed}")
            for seed in (42, 7)
        )

    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(address)
    choose(page, "Saved run", second.run_id[-6:])
    expect(page.get_by_role("heading", name="No drift observed")).to_be_visible()
    expect(field(page, "Seed")).to_have_value("7")
    choose(page, "Baseline", first.run_id[-6:])
    expect(page.get_by_role("heading", name="Changed", exact=True)).to_be_visible()

    page.reload()
    expect(page.get_by_role("heading", name="Changed", exact=True)).to_be_visible()
    expect(field(page, "Prompt")).to_have_value("Lend?")
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth") <= 390


def test_five_labels_are_given_by_key_and_kept_when_the_page_is_restarted(page):
    replies = cycle(["They may <b>borrow</b>", "They may not ![x](http://127.0.0.1:9/x.png)"])
    cases = [{"prompt": f"Lend to {n}?", "expected": "lend"} for n in range(4)]
    outcome = measure(lambda prompt: next(replies), cases, order="grouped")
    sheet = driftlab.review(outcome.bundle, "sheet.csv", sample=8)

    with served("app") as address:
        page.goto(address)
        page.get_by_role("link", name="Review").click()
        choose(page, "Sheet", "sheet.csv")
        enter(page, "Your name", "Reviewer")
        for number, key in enumerate("ynyyn", 1):
            expect(page.get_by_text(f"Item {number}.")).to_be_visible()
            expect(page.locator("[data-stale=true]")).to_have_count(0)
            if number == 2:
                expect(page.frame_locator("iframe").locator("ins").first).to_be_visible()
            page.keyboard.press(key)
        expect(page.get_by_text("5 of 8 items labelled")).to_be_visible()

    with served("app") as address:
        page.goto(f"{address}/review?sheet=sheet.csv")
        expect(page.get_by_text("5 of 8 items labelled")).to_be_visible()
        expect(page.get_by_text("Item 6.")).to_be_visible()
    assert [each.label for each in read_sheet(sheet)][:6] == [True, False, True, True, False, None]
    again = driftlab.rescore(outcome.bundle, ["labels=sheet.csv", "tracking.enabled=false"])
    assert again.summary["review"]["reviewers"] == ["Reviewer"] and not page.outside


def test_no_call_goes_out_once_the_prompt_page_is_told_to_end(page):
    with ChatServer(lambda request: Response(completion("A"), delay_s=0.2)) as server:
        with served("app") as address:
            page.goto(address)
            page.get_by_role("combobox", name="Provider").click()
            page.get_by_role("option", name="openai").click()
            page.get_by_role("textbox", name="Base URL").fill(server.url)
            page.get_by_role("textbox", name="Prompt", exact=True).fill("Hi")
            page.get_by_role("spinbutton", name="Repetitions").fill("30")
            page.get_by_role("spinbutton", name="Repetitions").press("Enter")
            page.get_by_role("button", name="Run", exact=True).click()
            wait_until(lambda: len(server.requests) >= 2, "the second call")
            sent = len(server.requests)
        assert len(server.requests) <= sent + 1
