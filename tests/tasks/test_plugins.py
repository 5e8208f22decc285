"""A user's own task takes the cases that any task takes."""

import pytest

import driftlab
from driftlab.core.errors import DriftlabError
from tests.support import UNTRACKED

PLUGINS = "tests.standins.plugins"
SHOUTER = ["provider=custom", f"provider._target_={PLUGINS}.Shouter", "provider.model=m"]


def run(task, *overrides):
    settings = ["task=custom", f"task._target_={PLUGINS}.{task}", "repeats=2", UNTRACKED]
    return driftlab.run([*SHOUTER, *settings, *overrides])[0]


@pytest.fixture
def cases(tmp_path):
    (path := tmp_path / "cases.csv").write_text("id,prompt,expected\na,yes sir,yes\nb,no way,yes\n")
    return path


@pytest.mark.parametrize(("task", "accuracy"), [("FirstWord", 0.5), ("Greeting", 0)])
def test_it_takes_a_file_of_cases_and_reads_the_replies_itself(task, accuracy, cases):
    outcome = run(task, "task.cases=cases.csv")
    assert [case["id"] for case in outcome.summary["cases"]] == ["a", "b"]
    assert outcome.summary["metrics"]["accuracy"] == accuracy
    assert driftlab.verify([outcome.bundle])["ok"]


def test_it_works_in_measure_with_a_file_or_with_rows(cases):
    task = {"_target_": f"{PLUGINS}.FirstWord"}
    for given, accuracy in ((cases, 0.5), ([{"prompt": "Yes sir", "expected": "yes"}], 1)):
        outcome = driftlab.measure(str.upper, given, task=task, tracking={"enabled": False})
        metrics = outcome.summary["metrics"]
        assert (metrics["accuracy"], metrics["decision_agreement"]) == (accuracy, 1)


def test_with_no_cases_from_either_side_the_error_names_the_setting():
    with pytest.raises(DriftlabError, match=r"no cases of its own. Set task\.cases"):
        run("FirstWord")
    with pytest.raises(DriftlabError, match=r"task\.limit applies to the cases that you give"):
        run("Greeting", "+task.limit=1")
