import dataclasses

import pytest
import yaml

from driftlab.answers.text import sentences
from driftlab.core.errors import DriftlabError
from driftlab.core.records import DecisionSettings, Message
from driftlab.core.resources import CONF
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.prompt import PromptTask
from driftlab.tasks.rag import RagTask
from driftlab.tasks.sql import SqlTask
from driftlab.tasks.summary import SummaryTask

SETTINGS = RetrieverSettings()
TASKS = [PromptTask, RagTask, SqlTask, SummaryTask]
AWKWARD = ' Cost ${amount} {"a":1} {0} ${oc.env:HOME} [bold]x[/bold]\r\n'


@pytest.mark.parametrize("kind", TASKS)
def test_each_task_ships_a_config_and_cases_that_match_it(kind):
    config = yaml.safe_load((CONF / "task" / f"{kind().name}.yaml").read_text())
    assert config.pop("_target_") == f"{kind.__module__}.{kind.__name__}"
    defaults = {field.name: field.default for field in dataclasses.fields(kind) if field.init}
    assert config == defaults | dataclasses.asdict(DecisionSettings())
    assert sum(case.expected is not None for case in kind().prepare(SETTINGS).cases) >= 8
    assert len(kind(limit=2).prepare(SETTINGS).cases) == 2


@pytest.mark.parametrize("kind", TASKS)
def test_users_text_reaches_the_messages_untouched(kind, tmp_path):
    (tmp_path / "context.txt").write_text("Rates {x} rose.", encoding="utf-16")
    task = kind(prompt=AWKWARD, system_prompt="Be {brief}.", context=tmp_path / "context.txt")
    workload = task.prepare(SETTINGS)
    system, *_, question = workload.cases[0].messages
    assert system.content.startswith("Be {brief}.")
    assert question.content.startswith("Rates {x} rose.\n\n") and question.content.endswith(AWKWARD)
    assert "context_hash" in workload.inputs


def test_a_free_prompt_is_the_only_message():
    (case,) = PromptTask(prompt=AWKWARD).prepare(SETTINGS).cases
    assert case.messages == (Message("user", AWKWARD),)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompt": "a", "cases": "b.csv"}, "both set"),
        ({"prompt": " "}, "blank"),
        ({"limit": 0}, "task.limit"),
        ({"cases": "gone.csv"}, "gone.csv"),
        ({"context": "gone.txt"}, "gone.txt"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(DriftlabError, match=message):
        PromptTask(**settings).prepare(SETTINGS)


def test_the_sample_passages_hold_each_expected_answer():
    task = RagTask()
    for case in task.prepare(SETTINGS).cases:
        said = (sentence for snippet in case.snippets for sentence in sentences(snippet.text))
        assert any(task.check(case, each, 0).correct is not False for each in said), case.id
        assert task.check(case, "I do not know.", 5).correct is False


def test_a_folder_alone_is_asked_generic_questions_and_replies_are_checked(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "acme.txt").write_text("Net income for the year was $8.6 billion.")
    task = RagTask(corpus=tmp_path / "docs")
    workload = task.prepare(SETTINGS)
    case = workload.cases[0]
    assert case.retrieval and "corpus_hash" in workload.inputs
    assert f"[{case.snippets[0].id}] Net income" in case.messages[-1].content

    good = task.check(case, "It was $8,600 million [acme].", 5)
    assert (good.citation_accuracy, good.correct, good.details) == (1, None, {})
    bad = task.check(case, "It was $6.8 billion [zz_10k].", 5)
    assert bad.details == {"unknown_citations": ["zz_10k"], "unsupported_figures": ["$6.8 billion"]}


def test_a_warning_names_the_cases_whose_expected_figure_was_not_retrieved(tmp_path):
    (tmp_path / "acme.txt").write_text("In millions, for 2024\nCapital spending | (1,577)")
    expected = {
        "exact": "1577.00",
        "scaled": "$1.6 billion",
        "words": "Yes, in 2019",
        "blank": "",
        "missed": "$912 million in 2024",
    }
    rows = "".join(f'{name},Spending?,"{value}"\n' for name, value in expected.items())
    (tmp_path / "cases.csv").write_text(f"id,prompt,expected\n{rows}")
    task = RagTask(corpus=tmp_path / "acme.txt", cases=tmp_path / "cases.csv")
    (warning,) = task.prepare(SETTINGS).warnings
    assert warning.startswith("Retrieval missed the expected figure in 1 case (missed)")
    assert not RagTask().prepare(SETTINGS).warnings


@pytest.mark.parametrize("kind", [RagTask, SqlTask, SummaryTask])
def test_our_example_turns_can_be_switched_off(kind):
    (case,) = kind(prompt="How many?", examples=False).prepare(SETTINGS).cases
    assert [message.role for message in case.messages] == ["system", "user"]
