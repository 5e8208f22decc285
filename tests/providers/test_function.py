"""`driftlab.measure` and `provider=python`."""

import asyncio
import functools
import itertools
import sqlite3
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from pydantic import BaseModel

import driftlab
from driftlab import DriftlabError
from tests.applications.support import measure
from tests.runner.agent_support import tools_file
from tests.standins.vendors import responses_body
from tests.support import UNTRACKED, trace


def cycling(*values):
    replies = itertools.cycle(values)
    return lambda prompt: next(replies)


def test_a_steady_function_passes_and_has_no_label_that_was_not_sent():
    outcome = measure(str.upper, repeats=80, gate={"min_answer_agreement": 0.9})
    outcome.assert_passed()
    assert [outcome.labels[name] for name in ("temperature", "seed", "max_tokens")] == [None] * 3
    assert (outcome.labels["model"], outcome.summary["warnings"]) == ("upper", [])
    assert measure(str.upper, repeats=80, baseline=outcome).verdict == "identical"


@pytest.mark.parametrize("gate", [{}, {"min_answer_agreement": 0.99}])
def test_assert_passed_shows_the_worst_case_and_its_diff(gate):
    days = cycling("You have 30 days.", "You have 14 days.")
    cases = [{"id": "hello", "prompt": "Hi"}, {"id": "returns", "prompt": "How long?"}]
    outcome = measure(lambda q: "Hello" if q == "Hi" else days(q), cases, gate=gate, repeats=20)
    with pytest.raises(
        AssertionError, match=r"(?s)Worst case: returns differs in a figure.*14 days.*30 days"
    ):
        outcome.assert_passed()


def test_an_exception_is_a_failed_trial_and_nothing_is_empty():
    outcome = measure(lambda prompt: 1 / len(prompt.strip("x")), ["x", "y"])
    assert outcome.verdict == "incomplete" and outcome.summary["trials"]["failed"] == 4
    assert "ZeroDivisionError" in outcome.summary["warnings"][0]
    with pytest.raises(DriftlabError, match="measure again"):
        driftlab.resume(outcome.bundle)
    assert measure(lambda prompt: None).verdict == "not_measurable"
    assert measure(lambda prompt: sys.exit(0)).exit_code == 2


def test_async_functions_share_one_loop_also_inside_a_running_one():
    loops, open_now = set(), []

    async def app(prompt):
        loops.add(asyncio.get_running_loop())
        open_now.append(prompt)
        await asyncio.sleep(0.02)
        return open_now.pop()

    async def notebook():
        return measure(app, repeats=8, concurrency=4)

    outcome = asyncio.run(notebook())
    assert outcome.verdict == "no_drift_observed" and len(loops) == 1
    assert outcome.summary["peak_in_flight"] == 4


def test_a_fixture_that_is_bound_to_its_thread_works():
    database = sqlite3.connect(":memory:")
    measure(lambda sql: database.execute(sql).fetchall(), ["SELECT 1"]).assert_passed()


def test_parameters_are_filled_by_name_and_may_be_changed_by_the_function():
    seen = []

    def app(question, amount, tags, *, region="eu", id=None):
        seen.append((question, amount, list(tags), region, id))
        tags.append("spoilt")
        return "ok"

    frame = pd.DataFrame([{"id": "a", "prompt": "Why?", "Amount": 5, "tags": ["x"], "memo": "m"}])
    outcome = measure(app, frame)
    assert seen == [("Why?", 5, ["x"], "eu", "a")] * 4
    assert "not sent or used: memo." in outcome.summary["warnings"][0]
    with pytest.raises(DriftlabError, match=r"no 'tags'.*It has: prompt, amount"):
        measure(app, [{"prompt": "Why?", "amount": 5}])


def test_cases_need_no_prompt_where_the_function_takes_their_columns():
    Path("loans.csv").write_text("income,debt,expected\n90,5,approve\n20,80,decline\n")
    app = lambda income, debt: "approve" if int(income) > int(debt) else "decline"  # noqa: E731
    outcome = measure(app, "loans.csv", task={"choices": ("approve", "decline")})
    assert outcome.summary["metrics"]["accuracy"] == 1 and len(outcome.summary["cases"]) == 2
    assert (
        measure(lambda **case: sorted(case), [{"income": 9, "debt": 1, "expected": "x"}]).summary[
            "cases"
        ][0]["variants"][0]["text"]
        == '["debt", "income"]'
    )


@dataclass
class Review:
    decision: str


@pytest.mark.parametrize(
    ("values", "agreement"),
    [
        (({"a": 1, "b": 2}, {"b": 2, "a": 1}), 1),
        ((Review("approve"), Review("decline")), 1 / 3),
        ((1, 2), 1 / 3),
        ((["a", "b"], ["a", "c"]), 1 / 3),
    ],
)
def test_json_values_are_compared_by_what_they_hold(values, agreement):
    assert measure(cycling(*values)).summary["metrics"]["agreement"] == pytest.approx(agreement)


def test_a_stream_is_joined_and_an_unknown_object_stops_the_run():
    parts = cycling(["ab", "c"], ["a", "bc"])
    measure(lambda prompt: iter(parts(prompt))).assert_passed()
    assert "type object has no JSON form" in measure(lambda prompt: object()).error


def test_a_list_of_messages_is_a_trajectory_whose_writes_decide():
    def trajectory(amount):
        call = {"id": "1", "function": {"name": "pay", "arguments": f'{{"amount": {amount}}}'}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            {"role": "assistant", "content": "On it."},
        ]

    tools = tools_file().partition("=")[2]
    summary = measure(cycling(trajectory(1), trajectory(2)), task={"tools": tools}).summary
    assert summary["metrics"]["decision_agreement"] == pytest.approx(1 / 3)
    assert summary["parted_by"] == {"model": 4}


@pytest.mark.parametrize(
    ("other", "same_answer"),
    [
        ("Your loan of $5 is declined.", None),
        ("Your loan of $9 is approved.", False),
        ("Sure! Your loan of $5 is approved!", True),
    ],
)
def test_what_is_said_before_the_last_message_counts(other, same_answer):
    def chat(said):
        return [{"role": "assistant", "content": text} for text in (said, "Anything else?")]

    metrics = measure(cycling(chat("Your loan of $5 is approved."), chat(other))).summary["metrics"]
    assert metrics["agreement"] < 1 and (metrics["answer_agreement"] == 1) is bool(same_answer)
    assert bool(metrics["answer_undecided"]) is (same_answer is None)


@pytest.mark.parametrize(
    "app", [lambda question: question, lambda item: item, lambda question, n: question]
)
def test_the_function_gets_the_prompt_as_the_template_made_it(app):
    cases = [{"question": "Why?", "item": "lamp", "n": 1, "Price (£)": 5}]
    outcome = measure(app, cases, task={"template": "{{question}} {{item}} {{Price (£)}}"})
    assert trace(outcome.bundle)[0]["response"] == "Why? lamp 5"


def test_an_async_stream_is_joined():
    async def app(prompt):
        yield "a"
        yield "b"

    assert trace(measure(app).bundle)[0]["response"] == "ab"


def test_a_history_reaches_a_function_that_takes_it_and_is_missed_aloud_otherwise():
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    taken = measure(lambda messages: len(messages), [{"messages": history}])
    assert trace(taken.bundle)[0]["response"] == "2" and not taken.summary["warnings"]
    assert (
        "Only the last message"
        in measure(str.upper, [{"messages": history}]).summary["warnings"][0]
    )


@pytest.mark.parametrize(
    ("app", "cases", "settings", "message"),
    [
        (functools.cache(lambda prompt: "x"), ["Hi"], {}, "caches its results"),
        ("text", ["Hi"], {}, "takes the function first"),
        (str.upper, "Why is it so?", {}, "There is no file"),
        (str.upper, [], {}, "holds no cases"),
        (str.upper, ["Hi"], {"repeat": 3}, "Did you mean repeats"),
        (str.upper, ["Hi"], {"gate": {"min_agrement": 1}}, "Did you mean gate.min_agreement"),
    ],
)
def test_bad_input_is_refused_with_its_fix(app, cases, settings, message):
    with pytest.raises(DriftlabError, match=message):
        measure(app, cases, **settings)


def test_a_function_named_on_the_command_line_is_found_and_its_run_resumed(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_app.py").write_text("def answer(q):\n    return open('reply.txt').read()\n")
    settings = "provider=python", "provider.function=own_app:answer", "task.prompt=Hi", UNTRACKED
    (failed,) = driftlab.run(settings)
    Path("reply.txt").write_text("Hello")
    outcome = driftlab.resume(failed.bundle)
    assert (failed.verdict, outcome.verdict) == ("error", "no_drift_observed")
    assert outcome.labels["model"] == "own_app:answer"


class Action(BaseModel):
    pass


class Refund(Action):
    amount: int


class Plan(BaseModel):
    action: Action


def state(**fields):
    return {"messages": [{"role": "assistant", "content": "Done"}], **fields}


@pytest.mark.parametrize(
    "value",
    [
        lambda n: Plan(action=Refund(amount=n)),
        lambda n: pd.Series({f"fund {n}": 1.0}),
        lambda n: state(context={"refund": n}),
        lambda n: state(metadata={"refund": n}),
    ],
)
def test_no_part_of_a_result_is_lost(value):
    assert measure(cycling(value(5), value(500))).verdict == "drift"


def test_what_a_generator_yields_is_kept_as_it_was():
    amounts = itertools.count()

    def app(prompt):
        yield (shared := {"refund": next(amounts)})
        shared.clear()

    assert measure(app).verdict == "drift"


def test_a_cache_under_another_decorator_is_refused():
    cached = functools.cache(str.upper)
    with pytest.raises(DriftlabError, match="caches its results"):
        measure(functools.wraps(cached)(lambda prompt: cached(prompt)))


def test_a_column_that_only_shares_the_parameters_name_is_named_as_unused():
    both = measure(lambda ticket: ticket, [{"ticket": "Charged twice", "question": "Classify"}])
    assert "not sent or used: ticket" in both.summary["warnings"][0]
    assert measure(lambda ticket: ticket, [{"ticket": "Charged twice"}]).summary["warnings"] == []


def test_the_ids_in_a_states_metadata_count_until_they_are_ignored():
    app = cycling(*(state(metadata={"run_id": n}) for n in range(4)))
    assert measure(app).summary["metrics"]["answer_agreement"] < 1
    ignoring = measure(app, task={"ignore_fields": ["metadata.run_id"]})
    assert ignoring.summary["metrics"]["answer_agreement"] == 1


def test_a_parameter_gets_its_own_column_where_the_columns_stand_for_the_prompt():
    def decide(income, name="Anon"):
        return f"{name} earns {income + 1}"

    outcome = measure(decide, [{"income": 20, "name": "John"}])
    assert {line["response"] for line in trace(outcome.bundle)} == {"John earns 21"}


@pytest.mark.parametrize("is_whole", [True, False])
def test_the_order_of_hosted_calls_is_part_of_the_decision(is_whole):
    order = cycling(("move", "close"), ("close", "move"))

    def agent(prompt):
        shared = {"type": "mcp_call", "server_label": "bank", "arguments": "{}"}
        body = responses_body(
            "Done.", before=[shared | {"id": n, "name": n} for n in order(prompt)]
        )
        return body if is_whole else body["output"]

    metrics = measure(agent, ["Close it"], repeats=4).summary["metrics"]
    assert metrics["decision_agreement"] == pytest.approx(1 / 3)
