"""`task.files`: documents for a function, and images for a model."""

import base64
import shutil
from pathlib import Path

import pytest

import driftlab
from driftlab import DriftlabError
from tests.applications.support import measure, replies, run_service
from tests.standins.chat_server import ChatServer
from tests.support import cases_file, run_on

IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
FILES = {"files": ["scan"]}


def cases(name="a.pdf", content=b"Total 5"):
    Path("data").mkdir(exist_ok=True)
    Path("data", name).write_bytes(content)
    rows = [{"id": f"c{n}", "prompt": f"Question {n}", "scan": name} for n in range(2)]
    return cases_file(rows, "data/cases.jsonl")


def count_words(prompt, scan):
    return f"{prompt}: {len(Path(scan).read_text().split())}"


def test_a_function_gets_the_path_and_the_bundle_keeps_the_file_once():
    cases()
    outcome = measure(count_words, "data/cases.jsonl", task=FILES)
    assert replies(outcome) == {"Question 0: 2", "Question 1: 2"}
    (stored,) = outcome.bundle.glob("file-*")
    assert stored.read_bytes() == b"Total 5"
    stored.write_bytes(b"Total 6")
    assert not driftlab.verify([outcome.bundle])["ok"]


def test_a_replaced_file_is_a_changed_input_and_a_moved_one_is_not():
    cases()
    before = measure(count_words, "data/cases.jsonl", task=FILES)
    shutil.copytree("data", "moved")
    moved = measure(count_words, "moved/cases.jsonl", task=FILES, baseline=before)
    cases(content=b"Total 6")
    replaced = measure(count_words, "data/cases.jsonl", task=FILES, baseline=before)

    def changed(outcome):
        return {each["field"] for each in outcome.summary["comparison"]["input_differences"]}

    assert "files" in changed(replaced) and "files" not in changed(moved)
    assert "the files of 2 cases (c0, c1)" in replaced.summary["comparison"]["inputs"]


def test_a_file_that_changes_during_the_run_stops_it():
    def overwrite(prompt, scan):
        return str(Path(scan).write_text("Other"))

    cases()
    assert "has changed" in measure(overwrite, "data/cases.jsonl", task=FILES).error


def test_a_column_of_files_can_be_all_that_a_case_has():
    Path("a.txt").write_text("Total 5")
    outcome = measure(lambda scan: Path(scan).read_text(), [{"scan": "a.txt"}], task=FILES)
    assert replies(outcome) == {"Total 5"}


def test_a_model_is_sent_the_image_and_the_requests_do_not_hold_it():
    with ChatServer() as server:
        outcome = run_on(server, cases("a.png", IMAGE), "task.files=[scan]")
    text, image = server.requests[0].prompt
    encoded = base64.b64encode(IMAGE).decode()
    assert (
        text["type"] == "text" and image["image_url"]["url"] == f"data:image/png;base64,{encoded}"
    )
    assert encoded not in (outcome.bundle / "requests.jsonl").read_text()
    assert driftlab.verify([outcome.bundle])["ok"]


def test_a_file_that_would_not_arrive_is_refused_before_any_call():
    with ChatServer() as server:
        with pytest.raises(DriftlabError, match="only PNG"):
            run_on(server, cases(), "task.files=[scan]")
        with pytest.raises(DriftlabError, match="provider=python"):
            run_service(server, cases(), "task.files=[scan]")
    assert not server.requests
    with pytest.raises(DriftlabError, match="takes no images"):
        driftlab.run(["provider=local", cases("a.png", IMAGE), "task.files=[scan]"])
    with pytest.raises(DriftlabError, match="would not get the file"):
        measure(lambda prompt: prompt, "data/cases.jsonl", task=FILES)
    with pytest.raises(DriftlabError, match=r"gone\.pdf, which is no file"):
        measure(count_words, [{"prompt": "Hi", "scan": "gone.pdf"}], task=FILES)
