"""Settings whose names users choose: request parameters, bodies, headers and tags."""

import json
from pathlib import Path

import pytest

import driftlab
from driftlab.config import compose as composing
from driftlab.config.compose import compose
from driftlab.config.sweep import MAX_JOBS
from tests.standins.chat_server import ChatServer
from tests.support import UNTRACKED, run_on

BODY = {"q": "Pay ${{amount}}: {{prompt}}", "a.b": [1, 2.5, None, True, "???"], "key": "${TOKEN}"}
DEEP = '{"a":' * 100 + '"${x}"' + "}" * 100


def provider(*overrides, **options):
    (job,) = compose(["provider=openai", *overrides], **options).jobs
    return job.provider


def experiment(text):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/x.yaml").write_text(f"# @package _global_\n{text}")
    return {"config_dir": "mine"}


def test_json_parameters_reach_the_server_as_json():
    with ChatServer() as server:
        run_on(
            server,
            'provider.params.response_format={"type":"json_object"}',
            r'provider.params.stop=["\n", "${x}"]',
            'provider.params.logit_bias={"50256": -100}',
        )
    sent = json.loads(server.requests[0].body)
    assert sent["response_format"] == {"type": "json_object"}
    assert (sent["stop"], sent["logit_bias"]) == (["\n", "${x}"], {"50256": -100})


@pytest.mark.parametrize(
    ("overrides", "section", "value"),
    [
        ([f"provider.body={json.dumps(BODY)}"], "body", BODY),
        (['provider.body={"a":1}', "provider.body.b.c=2"], "body", {"a": 1, "b": {"c": 2}}),
        (["provider.body.q={{prompt}}, ${A}"], "body", {"q": "{{prompt}}, ${A}"}),
        (["provider.body.id=007"], "body", {"id": "007"}),
        (['provider.body={q:"{{prompt}} ${A}"}'], "body", {"q": "{{prompt}} ${A}"}),
        (['provider.body={"m":[{"c":1}]}', "provider.body.m.0.c=2"], "body", {"m": [{"c": 2}]}),
        (["provider.headers.X-Id=007"], "headers", {"X-Id": "007"}),
        (["+provider.headers.A=Bearer ${T}, b"], "headers", {"A": "Bearer ${T}, b"}),
        (['provider.headers={"A":"${T}"}', "provider.headers.A=null"], "headers", {}),
        (["provider.price.input=0.5"], "price", {"input": 0.5}),
        (["provider.params.stop=[END,'a b']"], "params", {"stop": ["END", "a b"]}),
        (
            ["provider.params={a:{b:1}}", "provider.params.a={c:2}"],
            "params",
            {"a": {"b": 1, "c": 2}},
        ),
        ([r"provider.params.stop=[\n,'Q:\n']"], "params", {"stop": ["\n", "Q:\n"]}),
        ([r'provider.params.stop=["\\n"]'], "params", {"stop": ["\\n"]}),
        ([f"provider.body={DEEP}"], "body", json.loads(DEEP)),
        (["provider.params.n=${seed}"], "params", {"n": 42}),
    ],
)
def test_values_arrive_as_typed(overrides, section, value):
    assert provider(*overrides)[section] == value


def test_a_tag_is_text_under_its_whole_name():
    (job,) = compose(["tracking.tags.ci.run=007", "tracking.tags.os=a,${b}"], sweep=True).jobs
    assert job.tracking.tags == {"ci.run": "007", "os": "a,${b}"}


def test_an_experiment_files_body_and_headers_are_not_interpolated():
    options = experiment(
        "provider:\n  body: {q: '{{prompt}}', k: '${KEY}'}\n  headers: {A: 'Bearer ${T}', V: 2}\n"
    )
    found = provider("experiment=x", "provider.headers.B=1", **options)
    assert found["body"] == {"q": "{{prompt}}", "k": "${KEY}"}
    assert found["headers"] == {"A": "Bearer ${T}", "V": "2", "B": "1"}
    assert provider("experiment=x", 'provider.body={"z":1}', **options)["body"] == {"z": 1}


def test_an_experiment_files_aliases_have_a_limit():
    lines = "".join(f"    a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))
    options = experiment(f"provider:\n  params:\n    a0: &a0 x\n{lines}")
    with pytest.raises(driftlab.DriftlabError, match=r"x\.yaml, line 10: its aliases expand past"):
        provider("experiment=x", **options)


def test_a_plug_ins_own_headers_are_still_interpolated():
    custom = ["provider=custom", "provider._target_=mine.Mine", "provider.model=m"]
    assert provider(*custom, "+provider.headers.A=n${seed}")["headers"] == {"A": "n42"}


def test_json_values_are_swept():
    overrides = ['provider.params.stop=["a,b"],["\\n"]', "provider.params.k=range(2)"]
    assert [job.provider["params"] for job in compose(overrides, sweep=True).jobs] == [
        {"stop": [stop], "k": k} for stop in ("a,b", "\n") for k in (0, 1)
    ]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ('provider.body={"q": }', "value of provider.body: not valid JSON"),
        ("provider.params.k=1,2", "provider.params.k has several values"),
        ("provider.params.k=a=(", "value of provider.params.k"),
        ('provider.headers=["a"]', "provider.headers.NAME=VALUE"),
    ],
)
def test_a_bad_value_names_its_key(override, message):
    with pytest.raises(driftlab.DriftlabError, match=message):
        provider(override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=range(100000000000)"], f"limit of {MAX_JOBS:,} jobs"),
        (["seed=range(100)", "max_tokens=range(1,100)"], "seed x max_tokens is over the limit"),
        (["seed=range(100)", "max_calls=10"], "at least 214 calls, over max_calls=10"),
        (["seed=range(0)"], "has no values"),
    ],
)
def test_a_sweep_too_large_is_refused_before_its_jobs_are_composed(overrides, message, monkeypatch):
    composed, settings = [], composing._settings
    monkeypatch.setattr(
        composing, "_settings", lambda *a, **k: composed.append(a) or settings(*a, **k)
    )
    with pytest.raises(driftlab.DriftlabError, match=message):
        driftlab.run([*overrides, UNTRACKED], sweep=True)
    assert len(composed) <= 1
