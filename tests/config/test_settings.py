import json
import shlex
from pathlib import Path

import pytest

import driftlab
from driftlab.config.compose import compose
from driftlab.reports.commands import rerun_command
from driftlab.workflows.run.jobs import recorded_config
from driftlab.workflows.run.planning import plan_job
from tests.standins.chat_server import ChatServer
from tests.support import ROOT, UNTRACKED, bundles, cases_file, cli, endpoint, run_on, trace

HOSTILE = 'Cost ${amount} {"a":1} ${oc.env:HOME} [bold]x[/bold] {{ 7*7 }} ???'


@pytest.mark.parametrize(
    "prompt",
    [
        HOSTILE,
        "x=1",
        "Hello, world",
        "a,b",
        "Où est-ce?",
        "007",
        "no",
        "${a b",
        "it's",
        "C:\\dir\\",
    ],
)
def test_a_prompt_on_the_command_line_is_sent_as_typed(prompt):
    assert compose([f"task.prompt={prompt}"]).jobs[0].task["prompt"] == prompt


def test_users_text_is_sent_recorded_and_shown_byte_for_byte():
    with ChatServer(lambda request: request.prompt) as server:
        outcome = run_on(server, cases_file([{"prompt": HOSTILE}]))
    assert {request.prompt for request in server.requests} == {HOSTILE}
    assert {(line["prompt"], line["response"]) for line in trace(outcome.bundle)} == {
        (HOSTILE, HOSTILE)
    }
    assert "${oc.env:HOME} [bold]x[/bold] {{ 7*7 }}" in (outcome.bundle / "report.html").read_text()


def test_a_prompt_in_a_users_config_is_not_interpolated():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/x.yaml").write_text(
        "# @package _global_\nrepeats: 3\nseed: ${repeats}\ntask:\n  prompt: Pay ${oc.env:HOME}\n"
    )
    (settings,) = compose(["experiment=x"], config_dir="mine").jobs
    assert (settings.task["prompt"], settings.seed) == ("Pay ${oc.env:HOME}", 3)


@pytest.mark.parametrize("model", ["qwen2.5:7b-instruct", "org/model@v1?x", "4.10"])
def test_model_names_stay_as_written(model):
    assert (
        compose(["provider=ollama", f"provider.model={model}"]).jobs[0].provider["model"] == model
    )


def test_a_sweep_splits_names_and_quoted_prompts_but_not_a_sentence():
    def prompts(value):
        return [job.task["prompt"] for job in compose([f"task.prompt={value}"], sweep=True).jobs]

    assert prompts("'Yes, or no?','Why?'") == ["Yes, or no?", "Why?"]
    assert prompts("Yes, or no?") == ["Yes, or no?"]
    jobs = compose(["task=sql,rag", "task.limit=1", "provider.model=a:1,b/2"], sweep=True).jobs
    assert [(job.task["name"], job.task["limit"], job.provider["model"]) for job in jobs] == [
        *(("sql", 1, "a:1"), ("sql", 1, "b/2"), ("rag", 1, "a:1"), ("rag", 1, "b/2"))
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task=typo", "Unknown task 'typo'. Choose one of"),
        ("repeats=0", "Set repeats to 2 or more"),
        ("repeats=1", "not measurable"),
        ("repeats=true", "repeats=True"),
        ("temperature=hot", "temperature=hot"),
        ("temperature=nan", "finite"),
        ("temprature=1", "Did you mean temperature?"),
        ("model=x", "Did you mean provider.model?"),
        ("+provider.colour=red", "Unknown setting provider.colour"),
        ("gate.min_agreement=95", "less than or equal to 1"),
        ("seed=1,2", "Add -m"),
        ("hello", "key=value"),
        ("task.cases=absent.csv", "absent.csv"),
        ("sign_key=absent.key", "Cannot read the key"),
        ("baseline=absent", "Cannot use the baseline"),
        ("baseline=", "baseline= is blank"),
        ("task=null", "Bad configuration"),
        ("provider.params.api_key=sk-1", "looks like a credential"),
        ("max_calls=3", "over max_calls=3"),
        ("repeats=99999999", "over the limit"),
        ("warmup=99999999", "Lower warmup"),
    ],
)
def test_bad_input_is_one_clear_line_and_makes_no_call(setting, message):
    with ChatServer() as server, pytest.raises(driftlab.DriftlabError) as raised:
        driftlab.run([*endpoint(server), UNTRACKED, setting])
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)
    assert not server.requests and not bundles()


@pytest.mark.parametrize("arguments", [["task=typo"], ["provider=openai"], ["--nonsense"]])
def test_the_command_exits_2_with_one_line_and_leaves_nothing_behind(arguments):
    done = cli("run", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "preset", sorted(p.stem for p in (ROOT / "conf/experiment").glob("*.yaml"))
)
def test_every_preset_plans_its_jobs(preset):
    jobs = [plan_job(settings) for settings in compose([f"experiment={preset}"]).jobs]
    assert len(jobs) == {"agent": 1, "demo": 8, "hosted": 1, "matrix": 18, "sensitivity": 1}[preset]
    assert all(job.prepared.requests for job in jobs)


def test_the_rerun_command_gives_the_same_settings():
    (settings,) = compose(
        [
            *(
                "provider=ollama",
                "provider.model=a:1",
                "provider.params.stop=[a,'b c']",
                "seed=null",
            ),
            *("task=rag", "retriever.k=2", f'task.prompt="{HOSTILE} \\', "gate.min_agreement=0.9"),
        ]
    ).jobs
    command = shlex.split(rerun_command(recorded_config(settings)))
    assert compose(command[2:]).jobs == (settings,)


def test_a_users_own_provider_and_task_plug_in(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/standins")
    (outcome,) = driftlab.run(
        [
            *("provider=custom", "provider._target_=plugins.Shouter", "provider.model=x"),
            *("+provider.suffix='!'", "task=custom", "task._target_=plugins.Greeting"),
            *("repeats=2", UNTRACKED),
        ]
    )
    assert [line["response"] for line in trace(outcome.bundle)] == ["HELLO!", "HELLO!"]
    assert outcome.summary["metrics"]["accuracy"] == 1
    assert driftlab.verify([outcome.bundle])["ok"]
    assert json.loads((outcome.bundle / "config.json").read_text())["provider"]["suffix"] == "!"


def test_a_dry_run_gives_the_baseline_error_of_a_real_run():
    with pytest.raises(driftlab.DriftlabError, match="Cannot use the baseline"):
        driftlab.run(["provider=openai", "baseline=nope", "dry_run=true", UNTRACKED])
