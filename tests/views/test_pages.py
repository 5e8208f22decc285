"""The MLflow UI and the prompt page, as `driftlab ui` and `driftlab app` serve them."""

import json
import re
import subprocess
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

import driftlab
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import COMMAND, bundles, endpoint, free_port

pytestmark = pytest.mark.browser


@contextmanager
def served(command):
    arguments = [*COMMAND, command, "--port", str(free_port()), "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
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
        expect(page.get_by_role("gridcell", name="0.333").first).to_be_visible()

        page.get_by_role("link", name="rag · T=0.7").click()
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


def test_a_user_runs_a_prompt_picks_a_baseline_and_runs_again(page):
    key, hostile = "sk-secret-0123456789", "![x](http://127.0.0.1:9/x.png) <script>1</script>"
    Path(".env").write_text(f"OPENAI_API_KEY={key}\n")

    def respond(request):
        text = (
            f"It is ${5 + request.number % 2}."
            if request.json["seed"] == 42
            else f"{hostile} {key}"
        )
        return Response(completion(text, fingerprint="fp_1"))

    def enter(label, text):
        page.get_by_label(label, exact=True).fill(text)
        page.get_by_label(label, exact=True).blur()

    def choose(label, option):
        page.get_by_role("combobox", name=label).click()
        page.get_by_role("option", name=option).first.click()

    with ChatServer(respond) as server, served("app") as address:
        page.goto(address)
        run = page.get_by_role("button", name="Run", exact=True)
        run.click()
        expect(page.get_by_text("Enter a prompt first.")).to_be_visible()
        choose("Provider", "openai")
        enter("Base URL", server.url)
        enter("Prompt", "Cost ${amount}, 'roughly'?")
        enter("Context", "Prices are in dollars.")
        run.click()
        expect(page.get_by_role("heading", name="Replies differ")).to_be_visible()
        expect(
            page.get_by_text("fingerprint: fp_1 · finish reason: stop · tokens: 10 in, 3 out")
        ).to_have_count(5)
        expect(page.frame_locator("iframe").first.locator("ins.figure")).to_have_text("$6")
        page.get_by_role("tab", name="Request").click()
        expect(page.get_by_text(server.requests[0].body.decode())).to_be_visible()
        assert "Cost ${amount}, 'roughly'?" in server.requests[0].prompt

        choose("Baseline", "openai")
        enter("Seed", "7")
        run.click()
        expect(page.get_by_text("Against the baseline: Changed")).to_be_visible()
        expect(page.get_by_text("Only `seed` changed.")).to_be_visible()

        page.reload()
        expect(page.get_by_text(hostile).first).to_be_visible()
        assert key not in page.content() and not page.locator("img").count()
        page.get_by_role("tab", name="Evidence").click()
        page.get_by_role("button", name="Verify the bundle").click()
        expect(page.get_by_text("metrics recomputed")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the bundle").click()
        zipfile.ZipFile(download.value.path()).extractall("downloaded")

    assert (len(server.requests), len(bundles()), page.outside) == (10, 2, [])
    assert driftlab.verify(["downloaded"])["ok"] and Path("mlflow.db").exists()
