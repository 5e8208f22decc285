"""`history` on stored checks, and the docs' scheduled check."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from mlflow import MlflowClient

import driftlab
from driftlab.bundle.signing import generate_keys
from driftlab.core.errors import BundleError, DriftlabError
from driftlab.reports.history import history_text
from driftlab.stats.history.dates import read_dates
from driftlab.workflows.stored.find import find_bundles
from tests.standins.chat_server import ChatServer, Response, completion
from tests.support import ROOT, UNTRACKED, bundles, cases_file, run_on


def history(*runs, **options):
    return driftlab.history(runs or ["runs"], [UNTRACKED], **options)


def imported(days, *group_by, name="log.jsonl"):
    """Each day is its rows' fields. Its two prompts get that reply three times."""
    rows = [
        {"prompt": prompt, "repeat": repeat, **fields}
        for fields in days
        for prompt in ("Hi", "Bye")
        for repeat in range(3)
    ]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return driftlab.analyze([name], [UNTRACKED], group_by=group_by)


def test_it_names_the_first_and_confirming_checks_and_what_else_changed():
    def respond(request):
        text, served = ("<img src=x>\x1b[2J", "new") if day >= 3 else ("Approve", "old")
        return Response(completion(text, model=f"m-{served}", fingerprint=f"fp-{served}"))

    with ChatServer(respond) as server:
        for day in range(6):
            run_on(server, cases_file([{"id": "loan", "prompt": f"Well? {day >= 3}"}]))
    names = [bundle.name for bundle in bundles()]

    result = history()

    (change,) = result["changes"]
    assert (change["first_run"], change["confirmed_run"]) == (names[3], names[5])
    also = {found["field"]: found["candidate"] for found in change["also_changed"]}
    assert also.items() >= {"served_model": "m-new", "fingerprint": "fp-new"}.items()
    assert also.keys() == {"served_model", "fingerprint", "prompt", "dataset_hash"}
    page, text = Path(result["report"]).read_text(), history_text(result)
    assert "&lt;img" in page and "<img" not in page
    assert "\x1b" not in page + text
    assert history("runs", *bundles()[::-1])["checks"] == result["checks"]
    (bundles()[1] / "summary.json").write_text("{}")
    with pytest.raises(BundleError, match=names[1]):
        history()


def test_imported_checks_go_by_their_rows_times_and_count_once():
    for day in (9, 2, 7, 1, 8, 3, 3, 3):
        row = {"timestamp": f"2026-01-0{day}T12:00:00Z", "response": "No" if day > 5 else "Yes"}
        imported([row])

    result = history()

    assert [check["time"][8:10] for check in result["checks"]] == [
        "01",
        "02",
        "03",
        "07",
        "08",
        "09",
    ]
    (change,) = result["changes"]
    assert (change["first_time"][:10], change["also_changed"]) == ("2026-01-07", [])
    assert result["warnings"] == [
        "There is no check, so nothing is known, between 2026-01-03 and 2026-01-07.",
        "Left out: 2 copies of an imported check.",
    ]
    assert len(history(since="2026-01-07")["checks"]) == 3


def test_imported_checks_with_no_times_go_by_their_labels_with_a_warning():
    imported([{"n": n, "response": "No" if n > 8 else "Yes"} for n in range(6, 12)], "n")

    result = history()

    assert [str(check["labels"]["n"]) for check in result["checks"]] == [
        "6",
        "7",
        "8",
        "9",
        "10",
        "11",
    ]
    assert "have no times" in result["warnings"][0]


def test_a_log_dated_day_first_is_judged_in_the_order_of_its_days():
    days = [datetime(2026, 1, 28, tzinfo=UTC) + timedelta(n) for n in range(6)]
    imported([{"date": f"{d:%d/%m/%Y}", "response": f"{d:%B}"} for d in days], "date")

    result = history()

    assert [check["time"] for check in result["checks"]] == [day.isoformat() for day in days]
    assert (result["verdict"], result["warnings"]) == ("inconclusive", [])


@pytest.mark.parametrize(
    "values",
    [
        ("12/25/2025", "1/2/2026"),
        ("25.12.2025", "02.01.2026"),
        ("2025-12-25", "2026-1-2"),
        ("12/25/25 9:30 PM", "1/2/26 10:00:05 AM"),
        ("Thursday, December 25th, 2025", "Jan 2, 2026"),
        ("25-Dec-25", "2-Jan-26"),
    ],
)
def test_dates_are_read_in_the_one_way_that_fits_them_all(values):
    dates = read_dates("batch", values)

    assert [f"{dates[value]:%F}" for value in values] == ["2025-12-25", "2026-01-02"]


@pytest.mark.parametrize(
    "values",
    [
        ("01/02/2026", "02/02/2026"),
        ("25/01/2026", "01/26/2026"),
        ("25.01.26", "05.02.26"),
        ("31/01", "01/02"),
        ("Mon", "Fri"),
    ],
)
def test_dates_of_no_certain_order_are_refused_and_versions_are_no_dates(values):
    with pytest.raises(DriftlabError, match="year-month-day"):
        read_dates("date", values)
    assert read_dates("candidate", ("1.2.10", "1.3.11", "1/4", "march-fix", "7")) == {}


def test_workflows_that_take_turns_are_refused_and_an_open_check_clears_nothing():
    days = [{"date": f"2026-01-0{d}", "model": m, "response": m} for d in "1234" for m in "ab"]
    imported(days, "date")

    with pytest.raises(DriftlabError, match="--where model="):
        history()
    assert history(where={"model": "a"})["verdict"] == "no_change_detected"
    shutil.copytree(ROOT / "tests/bundle/golden/format2/open-prompt", "open")
    of_a = [check["run_id"] for check in history(where={"model": "a"})["checks"]]
    assert "it never finished" in history("open", *(f"runs/{name}" for name in of_a))["doubt"]


def test_the_scheduled_check_in_the_docs_runs():
    scripts = dict(
        re.findall(r"```sh (\w+)\n(.*?)```", (ROOT / "docs/guides/monitoring.md").read_text(), re.S)
    )
    Path("cases.csv").write_text("prompt\nRefund?\n")
    answer = "Approve"
    with ChatServer(lambda request: answer) as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k" * 20}

        def shell(name):
            return subprocess.run(["sh", "-ec", scripts[name]], env=env).returncode

        assert shell("once") == 0
        answer = "Decline"
        tracked = ["task.cases=cases.csv", "tracking.experiment=refunds", "output_dir=more"]
        others = [run_on(server, *tracked).bundle for _ in range(2)]
        generate_keys(Path("stranger"))  # a later approval by another key chooses nothing
        driftlab.approve(others[1], [UNTRACKED], key="stranger")
        driftlab.sync(others)
        (first,) = bundles("first")
        shutil.rmtree("first")
        assert (shell("daily"), shell("audit")) == (1, 0)

    # A run's own folder is read where it is untouched, and MLflow's copy where it is not.
    (others[0] / "trace.jsonl").unlink()
    with find_bundles(["mlflow:refunds"], in_place=True) as found:
        assert [bundle.folder in others for bundle in found.bundles] == [False, False, True, False]

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    runs = client.search_runs([client.get_experiment_by_name("refunds").experiment_id])
    logged, check, strangers, _, approved = runs
    assert check.data.tags["baseline"] == first.name
    assert approved.data.tags["approval_note"] == "Read every case. Fit for use."
    assert strangers.data.tags["approved"] > approved.data.tags["approved"]
    result = json.loads(
        Path(client.download_artifacts(logged.info.run_id, "history.json", ".")).read_text()
    )
    assert result["changes"][0]["first_run"] == others[0].name
    points = sorted(client.get_metric_history(logged.info.run_id, "changed"), key=lambda m: m.step)
    assert [point.value for point in points] == [0, 1, 0, 0]
    times = [datetime.fromisoformat(each["time"]).timestamp() for each in result["checks"]]
    assert [point.timestamp / 1000 for point in points] == pytest.approx(times, abs=0.001)


def test_a_bad_day_whose_log_grew_between_imports_is_one_blip():
    days = [{"date": f"2026-03-0{day}", "response": "Yes"} for day in (1, 2, 3, 4, 6, 7, 8)]
    imported(days, "date")
    for size in (1, 2, 3):
        imported([{"date": "2026-03-05", "response": "No", "n": n} for n in range(size)], "date")

    result = history()

    assert (len(result["checks"]), result["changes"]) == (8, [])
    assert [check["status"] for check in result["checks"]].count("blip") == 1


def test_groups_that_share_their_dates_are_not_taken_for_further_days():
    rows = [
        {"date": f"2026-03-0{day}", "region": region, "response": "Yes"}
        for day in range(1, 5)
        for region in ("eu", "us")
    ]
    imported(rows, "date", "region")

    with pytest.raises(DriftlabError, match="--where region="):
        history()
    assert len(history(where={"region": "eu"})["checks"]) == 4


def test_one_sentence_says_what_changed_on_the_page_and_in_mlflow():
    def respond(request):
        is_off = day >= 4 and request.prompt in ("q0", "q1", "q4")
        reply = f"${int(request.prompt[1]) + 10 * is_off}"
        return Response(completion(reply, model="m-new" if day >= 4 else "m-old"))

    cases = [
        {"id": f"c{n}", "prompt": f"q{n}", "expected": f"${n}" if n < 3 else None} for n in range(5)
    ]
    with ChatServer(respond) as server:
        for day in range(9):  # noqa: B007  (`respond` reads it)
            run_on(server, cases_file(cases))

    result = driftlab.history(["runs"])

    reason = result["reason"]
    assert "accuracy fell from 100% to 33%" in reason and "from m-old to m-new" in reason
    assert all(case in reason for case in ("c0", "c1", "c4"))
    assert result["checks"][4]["distance"] == pytest.approx(0.6)
    page = Path(result["report"]).read_text()
    assert reason in page and page.count('<i class="is-still_changed" style') == 2
    assert len(history_text(result).splitlines()) <= 25
    client = MlflowClient("sqlite:///mlflow.db")
    (logged,) = client.search_runs([client.get_experiment_by_name("driftlab").experiment_id])
    assert (
        logged.data.tags["finding"] == reason and reason in logged.data.tags["mlflow.note.content"]
    )


def test_a_later_change_of_wording_does_not_hide_an_earlier_fall_in_accuracy():
    def reply(day, prompt):
        return (
            "$5.00"
            if day > 20 and prompt == "Hi"
            else "$9"
            if day > 5 and prompt == "Bye"
            else "$5"
        )

    rows = [
        {
            "prompt": p,
            "response": reply(day, p),
            "gold": "$5",
            "date": f"2026-01-{day:02}",
            "repeat": n,
        }
        for day in range(1, 26)
        for p in ("Hi", "Bye")
        for n in range(4)
    ]
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    driftlab.analyze(["log.jsonl"], [UNTRACKED], group_by=["date"], expected_field="gold")
    result = history()
    assert len(result["changes"]) == 2
    assert "on 2026-01-06: accuracy fell from 100% to 50%" in history_text(result)
