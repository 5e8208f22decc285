"""The prompt page's script, run by Streamlit's own test harness against a stand-in server."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import driftlab
from driftlab.app import background, request, saved
from driftlab.app.labels import with_form_labels
from driftlab.bundle.signing import generate_keys
from driftlab.config.compose import compose
from driftlab.reports import guidance
from tests.standins.chat_server import ChatServer, Response, error
from tests.support import (
    ROOT,
    UNTRACKED,
    bundles,
    cases_file,
    in_turn,
    run_on,
    run_with,
    wait_until,
)

GOLDEN = ROOT / "tests/bundle/golden"


@pytest.fixture(scope="module", autouse=True)
def _untracked():
    quick = [UNTRACKED, "retry.backoff_s=0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(request, "compose", lambda overrides: compose([*overrides, *quick]))
        request._composed.cache_clear()
        yield
    request._composed.cache_clear()


@pytest.fixture(autouse=True)
def _nothing_left_behind():
    yield
    for job in background.RUNS.values():
        job.stop()
        assert job.over.wait(60)
    while background._from_file:
        os.environ.pop(background._from_file.pop(), None)


def visit(**address):
    page = AppTest.from_file(str(ROOT / "src/driftlab/app/page.py"), default_timeout=120)
    page.query_params.update(address)
    return settled(page.run())


def settled(page):
    assert not page.exception
    return page


def asking(server, prompt="Hi"):
    page = visit()
    page.selectbox("provider").select("openai").run()
    page.text_input("provider.base_url").set_value(server.url)
    page.text_input("provider.model").set_value("m")
    page.text_area("task.prompt").set_value(prompt)
    return page


def button(page, label):
    return next((found for found in page.button if found.label == label), None)


def press(page, label):
    button(page, label).click().run()
    if background.run_in_progress():
        wait_until(lambda: not background.run_in_progress(), "the run")
    return settled(page.run() if button(page, "Stop") else page)


def verdicts(page):
    return [heading.value for heading in page.subheader]


def words(page):
    kinds = (page.markdown, page.text, page.caption, page.error, page.warning, page.info)
    return " ".join(element.value for kind in kinds for element in kind)


def frames(page):
    return [frame.proto.srcdoc for frame in page.get("iframe")]


def test_a_saved_run_opens_with_the_reports_headline_and_fills_the_form_to_repeat_it():
    Path("context.txt").write_text("Prices are in dollars.\n")
    settings = ["task.system_prompt=Be brief", "task.context=context.txt", "temperature=0.125"]
    with ChatServer(in_turn("It is $5.", "It is $6.")) as server:
        outcome = run_on(server, *settings, "seed=null", "repeats=4", "concurrency=2")
        run_on(server, "task.prompt=Another")
        Path("context.txt").unlink()
        page = visit()
        assert ["Another" in title for title in page.selectbox("run").options] == [True, False]

        page.selectbox("run").select(outcome.run_id).run()
        assert verdicts(page) == ["Replies differ"] and not page.info and not page.warning
        assert guidance.headline(outcome.summary) in words(page)
        assert guidance.next_step(outcome.summary) in words(page)
        press(page, "Run")

    assert [sent.body for sent in server.requests[9:]] == [server.requests[0].body] * 4


def test_the_form_names_what_it_cannot_repeat_and_what_was_edited_since():
    outcome = run_with(in_turn("Approve"), "task.choices=[approve,deny]", "provider.params.top_k=3")

    page = visit(run=outcome.run_id)
    assert "task.choices" in words(page) and "provider.params.top_k" in words(page)
    assert page.metric[0].label == "Decision agreement" and "approve (5)" in words(page)

    page.text_area("task.prompt").set_value("Something else").run()
    assert "differs from the run below, in Prompt." in page.info[0].value


def test_a_run_with_a_price_shows_its_cost():
    outcome = run_with(in_turn("Yes"), "provider.price.input=100", "provider.price.output=1000")

    cost = visit(run=outcome.run_id).metric[-1]

    assert (cost.label, cost.value) == ("Cost", "$0.0100")  # 5 x (10 tokens in, 1 out)


def test_a_refresh_keeps_what_was_typed():
    page = visit()
    page.text_area("task.prompt").set_value("A draft").run()

    assert visit(**page.query_params).text_area("task.prompt").value == "A draft"


def test_only_providers_that_the_form_can_run_are_offered():
    offered = set(visit().selectbox("provider").options)

    assert {"local", "openai", "ollama"} < offered and not offered & {"python", "http", "custom"}


def test_after_the_server_dies_the_replies_are_shown_and_a_button_finishes_the_run():
    with ChatServer(lambda r: "Yes" if r.number < 3 else Response(drop=True)) as server:
        page = press(asking(server), "Run")
    assert verdicts(page) == ["Incomplete"] and "driftlab resume" not in words(page)
    assert [code.value for code in page.code].count("Yes") == 3

    with ChatServer(in_turn("Yes"), port=server.port) as again:
        press(page, "Finish the run")

    assert (verdicts(page), len(again.requests), len(bundles())) == (["No drift observed"], 2, 1)
    assert not button(page, "Finish the run") and not page.error
    sealed = json.loads((bundles()[0] / "summary.json").read_text())
    assert len(page.warning) == len(sealed["warnings"])


def test_a_key_corrected_in_the_env_file_is_the_one_sent():
    def respond(sent):
        key = sent.headers["authorization"]
        return "Yes" if key == "Bearer sk-right-0123" else error(401, f"Bad key {key}")

    with ChatServer(respond) as server:
        address = f"OPENAI_BASE_URL={server.url}\n"
        Path(".env").write_text(f"{address}OPENAI_API_KEY=sk-wrong-0123\n")
        page = press(asking(server), "Run")
        assert page.error and "sk-wrong" not in words(page)
        Path(".env").write_text(f"{address}OPENAI_API_KEY=sk-right-0123\n")

        assert verdicts(press(page, "Run")) == ["No drift observed"]


def test_a_password_in_the_address_is_asked_for_again_and_never_dropped():
    with ChatServer(lambda r: "Yes" if r.number != 3 else error(401, "Expired")) as server:
        url = server.url.replace("://", "://me:long-password@")
        outcome = run_on(server, f"provider.base_url={url}")
        page = press(visit(run=outcome.run_id), "Run")
        assert "Enter it again" in page.error[0].value and len(server.requests) == 4

        page.text_input("provider.base_url").set_value(url)
        assert verdicts(press(page, "Finish the run")) == ["No drift observed"]


def test_there_is_one_verdict_and_its_baseline_is_named():
    approving, denying = (run_with(in_turn(reply)) for reply in ("Approve", "Deny"))
    with ChatServer(in_turn("Deny")) as server:
        page = asking(server)
        page.selectbox("baseline").select(approving.run_id)
        press(page, "Run")
    assert verdicts(page) == ["Changed"] and approving.run_id[-6:] in words(page)

    assert "Approve" in frames(page)[0] and "Deny" in frames(page)[0]

    page.selectbox("baseline").select(denying.run_id).run()
    assert verdicts(page) == ["Identical"] and denying.run_id[-6:] in words(page)
    assert "is not in the bundle" in words(page) and "Changed" not in words(page) + frames(page)[0]

    page.selectbox("baseline").set_value(None).run()
    assert verdicts(page) == ["Changed"] and approving.run_id[-6:] in words(page)
    assert "`baseline`, which Run leaves out" in words(page)
    Path("pack.zip").write_bytes(saved.pack_run(saved.open_run(bundles()[-1].name, None)))
    assert [each["ok"] for each in driftlab.verify(["pack.zip"])["bundles"]] == [True, True]

    shutil.rmtree(approving.bundle)
    assert verdicts(page.run()) == ["Changed"] and "Put it back in the runs folder" in words(page)


def test_a_damaged_run_or_baseline_gives_no_all_clear_even_once_it_was_shown():
    baseline, outcome = run_with(in_turn("Yes")), run_with(in_turn("Yes"))
    page = visit(run=outcome.run_id, baseline=baseline.run_id)
    assert verdicts(page) == ["Identical"]

    for bundle, left in [
        (baseline.bundle, ["Not compared with the baseline"]),
        (outcome.bundle, []),
    ]:
        trace = bundle / "trace.jsonl"
        trace.write_text(trace.read_text().replace("Yes", "Yep"))
        assert verdicts(settled(page.run())) == left and "does not verify" in page.error[0].value
        assert "Keep th" not in words(page) + "".join(frames(page))


def test_a_run_held_to_an_approved_baseline_is_not_cleared_by_another():
    approved, other = (run_with(in_turn(reply)) for reply in ("Approve", "Deny"))
    generate_keys(Path("key"))
    driftlab.approve(approved.bundle, key="key")
    outcome = run_with(in_turn("Deny"), f"baseline={approved.bundle}", "baseline_key=key.pub")

    page = visit(run=outcome.run_id, baseline=other.run_id)

    assert verdicts(page) == ["Not compared with the baseline"] and "approv" in page.error[0].value


def test_the_worst_variant_comes_first_and_those_left_out_are_counted():
    wordings = ["It is $5.", "It was $5.", "So, $5.", "About $5.", "Just $5.", "Well, it is $9."]
    outcome = run_with(in_turn("It is $5.", *wordings), "repeats=7")

    page = visit(run=outcome.run_id)

    assert "The worst 3 of the 5 variants" in words(page)
    assert frames(page)[0].index("$9") < frames(page)[0].index("differs in words that no rule")


@pytest.mark.parametrize(
    ("kind", "key", "value", "said"),
    [
        ("text_area", "task.prompt", " ", "Enter a prompt first."),
        ("text_input", "provider.model", " ", "Model is blank."),
        ("text_input", "provider.base_url", "nowhere", "Base URL"),
        ("number_input", "repeats", 1, "Repetitions must be from 2"),
        ("number_input", "top_p", 1.5, "Top p cannot be 1.5"),
    ],
)
def test_a_bad_field_is_named_by_its_label_and_nothing_is_sent(kind, key, value, said):
    with ChatServer() as server:
        page = asking(server)
        getattr(page, kind)(key).set_value(value)
        press(page, "Run")

    assert said in page.error[0].value and not (server.requests or verdicts(page))


def test_a_rejected_setting_keeps_the_servers_words_and_cannot_be_finished():
    message = "Unsupported value: temperature, see www.example.com and ![x](http://127.0.0.1:9/x)"
    with ChatServer(lambda _: error(400, message, param="temperature")) as server:
        page = press(asking(server), "Run")

    shown = page.error[0].value
    assert "Unsupported value: temperature" in shown and "clear Temperature" in shown
    assert "` www.example.com `" in shown and "` ![x](" in shown
    assert not button(page, "Finish the run")


def test_next_steps_name_the_forms_fields():
    assert (
        with_form_labels("Run again with `repeats=20`.") == "Run again with Repetitions set to 20."
    )
    assert with_form_labels("Raise `max_tokens`.") == "Raise Token limit."


def test_a_run_that_is_stopped_while_it_connects_frees_the_page_and_calls_no_model():
    with ChatServer(lambda _: Response(delay_s=600)) as server:
        page = asking(server)
        page.selectbox("provider").select("ollama").run()
        page.text_input("provider.base_url").set_value(server.origin)
        button(page, "Run").click().run()
        wait_until(lambda: server.requests, "the first request")
        assert button(visit(), "Run").disabled  # in another tab too

        button(page, "Stop").click().run()
        assert not button(page, "Run").disabled and "Stopped before any call." in words(page)
    assert "/api/chat" not in [sent.path for sent in server.requests]


def test_every_kind_of_saved_run_opens_with_the_verdict_that_it_was_sealed_with():
    for name in ("agent-openai", "changed", "function", "imported", "open-agent", "sql", "unusual"):
        shutil.copytree(GOLDEN / "format2" / name, f"runs/{name}")
    shutil.copytree(GOLDEN / "format1/cached", "runs/cached")
    folders = list(Path("runs").iterdir())

    for folder in folders:
        page, summary = visit(run=folder.name), folder / "summary.json"
        sealed = json.loads(summary.read_text())["verdict"] if summary.exists() else "incomplete"
        assert verdicts(page) == [guidance.VERDICT_TITLES[sealed]] and not page.error, folder
    assert len(folders) == 8


@pytest.mark.parametrize("name", ["broken", "../elsewhere"])
def test_an_address_of_no_readable_run_gives_a_message(name):
    shutil.copytree(GOLDEN / "format2/prompt", "elsewhere")
    shutil.copytree(GOLDEN / "format2/prompt", "runs/broken")
    Path("runs/broken/run.json").write_text("{")

    page = visit(run=name)

    assert page.error and not verdicts(page)


def test_opening_a_saved_run_keeps_a_form_that_was_not_sent():
    outcome = run_with(in_turn("A"))
    page = visit()
    page.text_area("task.prompt").set_value("My draft").run()
    page.selectbox("run").select(outcome.run_id).run()
    assert page.text_area("task.prompt").value == "My draft" and verdicts(page)

    press(page, "Fill the form from this run")
    assert page.text_area("task.prompt").value == "Hi"


def test_a_tab_that_is_opened_during_a_run_gets_its_result():
    release = threading.Event()
    with ChatServer(lambda request: release.wait(60) and "A") as server:
        button(asking(server), "Run").click().run()
        second = visit()
        release.set()
        wait_until(lambda: not background.run_in_progress(), "the run")
    assert verdicts(settled(second.run())) == ["No drift observed"]
    assert second.text_area("task.prompt").value == "Hi"


def test_a_run_is_not_finished_with_a_model_that_was_corrected_since():
    with ChatServer(lambda request: error(404, "No such model.")) as server:
        page = press(asking(server), "Run")
    assert button(page, "Finish the run")

    page.text_input("provider.model").set_value("corrected").run()
    assert not button(page, "Finish the run") and "press Run" in words(page)


def test_a_judge_that_is_picked_settles_reworded_replies():
    replies = in_turn("The loan is fine.", "That loan looks sound.")

    def respond(request):
        verdict = '{"reason": "Both approve.", "verdict": "same"}'
        return verdict if request.json["model"] == "referee" else replies(request)

    with ChatServer(respond) as server:
        page = press(asking(server), "Run")
        assert "pick a Judge" in words(page)

        page.selectbox("judge").select("openai").run()
        page.text_input("judge_model").set_value("referee")
        press(page, "Run")
    assert {metric.label: metric.value for metric in page.metric}["Answer agreement"] == "100%"
    assert "Both approve." in words(page) and not page.info and not page.warning


def test_a_case_that_is_always_wrong_comes_first_with_what_was_expected():
    cases = [{"id": name, "prompt": name, "expected": name} for name in ("$5", "$9")]
    page = visit(run=run_with(in_turn("$5"), cases_file(cases)).run_id)
    assert "Expected: $9" in words(page) and "**Repeat 1: variant A** · :red[wrong]" in words(page)
