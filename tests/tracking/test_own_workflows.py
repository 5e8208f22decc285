"""What MLflow gets of an agent, of registered prompts, and of the user's own labels."""

import json

import pytest

import driftlab
from driftlab import DriftlabError
from tests.runner.agent_support import LOOK, in_steps, pay, tools_file
from tests.standins.agent_model import AgentModel
from tests.standins.chat_server import ChatServer
from tests.support import cases_file, endpoint


def test_an_agents_spans_its_prompts_and_the_users_tags_are_logged(store):
    store.client.register_prompt("ask", "Pay {{bill}}")
    store.client.register_prompt("rules", "Be careful.")
    store.client.set_prompt_alias("rules", "live", 1)
    settings = [
        *(
            "task=agent",
            tools_file(),
            cases_file([{"bill": "gas"}]),
            "repeats=2",
            "segment_by=bill",
        ),
        *("task.template=prompts:/ask/1", "task.system_prompt=prompts:/rules@live"),
        *("tracking.tags.build=007", "tracking.run_name=nightly, 3"),
    ]
    with ChatServer(AgentModel(in_steps([LOOK + pay(4), "Paid."]))) as server:
        driftlab.run([*endpoint(server), *settings])

    (run,) = store.runs("run")
    assert [m["content"] for m in server.requests[0].json["messages"]] == ["Be careful.", "Pay gas"]
    assert (run.info.run_name, run.data.tags["build"]) == ("nightly, 3", "007")
    linked = json.loads(run.data.tags["mlflow.linkedPrompts"])
    assert sorted(prompt["name"] for prompt in linked) == ["ask", "rules"]
    assert run.data.params["system_prompt_uri"] == "prompts:/rules/1"
    assert "gas" in store.artifact(run, "segments.json").read_text()
    spans = store.traces(run)[0].data.spans[1:5]
    assert [(span.name, span.span_type) for span in spans] == [
        ("generation", "CHAT_MODEL"),
        ("balance", "TOOL"),
        ("pay", "TOOL"),
        ("generation", "CHAT_MODEL"),
    ]
    assert (spans[2].inputs, spans[2].outputs) == ({"amount": 4}, '{"paid": 4}')


def test_no_tag_of_the_users_can_pose_as_the_verdict():
    with pytest.raises(DriftlabError, match="sets the tag verdict itself"):
        driftlab.run(["tracking.tags.verdict=pass"])
