import json
import pickle
from dataclasses import replace

import pytest

from driftlab.answers.reading import read_answer
from driftlab.core.errors import DriftlabError
from driftlab.core.records import DecisionSettings
from driftlab.retrieval.settings import RetrieverSettings
from driftlab.tasks.reader import read_outputs, reader_settings
from driftlab.tasks.summary import SummaryTask
from tests.support import run_of, same_answer


@pytest.fixture
def checker(tmp_path):
    def build(schema, **decisions):
        path = tmp_path / "schema.json"
        path.write_text(json.dumps(schema))
        task = SummaryTask(prompt="Review.", schema=path)
        (case,) = task.prepare(RetrieverSettings()).cases
        assert [message.role for message in case.messages] == ["system", "user"]
        reader = pickle.loads(pickle.dumps(reader_settings(task, DecisionSettings(**decisions))))
        path.unlink()

        def check(text):
            run = run_of({"c": [text]})
            (result,) = read_outputs(replace(run, info=replace(run.info, reader=reader))).cases
            return result.ranked[0][0].answer

        return check

    return build


def test_json_after_reasoning_is_recovered_but_strictly_invalid(checker):
    check = checker({"type": "object"}, decision_field="d")
    answer = check('<think>{"d":1}</think>\n```json\n{"d":2}\n```')
    assert (answer.decision, answer.schema_valid, answer.details) == (
        "2",
        False,
        {"recovered": True},
    )
    assert same_answer(answer, check(' { "d" : 2 }\n'))
    assert same_answer(answer, check('Sure [1]: {"d": 2}. Done.'))


@pytest.mark.parametrize(
    "reply",
    [
        "No.",
        '{"a": {"d": 1}, "b"',
        '{"d": 1, "d": 2}',
        '{"d": 1} or {"d": 2}',
        "[" * 5000,
        "[" * 500 + "]" * 500,
    ],
    ids=range(6),
)
def test_a_reply_that_is_not_one_json_value_is_invalid_and_read_as_text(checker, reply):
    answer = checker({"type": "object"}, decision_field="d")(reply)
    assert (answer.schema_valid, answer.value, answer.decides) == (
        False,
        read_answer(reply).value,
        True,
    )
    assert answer.decision is None


def test_a_reply_with_nan_is_invalid_and_nan_is_no_decision(checker):
    check = checker({"type": "object"}, decision_field="d")
    replies = '{"d": [1, Infinity]}', '{"d": "yes", "x": NaN}'
    assert [(a.schema_valid, a.decision) for a in map(check, replies)] == [
        (False, None),
        (False, "yes"),
    ]


def test_two_valid_replies_can_be_different_answers(checker):
    check = checker(
        {"type": "array", "items": {"$ref": "#/$defs/s"}, "$defs": {"s": {"type": "string"}}}
    )
    a, b, wrong = check("[]"), check('["11"]'), check("[11]")
    assert a.schema_valid and b.schema_valid and not same_answer(a, b)
    assert wrong.details["schema_errors"] == ["$[0]: 11 is not of type 'string'"]


def test_a_decision_is_the_declared_field_alone(checker):
    check = checker({"type": "object"}, decision_field="review.ok")
    a, b, c = (
        check(json.dumps({"review": {"ok": ok}, "note": n}))
        for n, ok in enumerate([False, False, True])
    )
    assert a.decision == b.decision != c.decision


@pytest.mark.parametrize(
    ("schema", "settings", "message"),
    [
        ({"type": "text"}, {}, "not a valid JSON Schema"),
        ({"pattern": "("}, {}, "not a valid JSON Schema"),
        ({"properties": {"a": {"$ref": "http://127.0.0.1:9/s.json"}}}, {}, "Nothing is fetched"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, {}, "not inside it"),
        ({"$ref": "#"}, {}, "only to itself"),
        ([], {}, "must hold an object"),
        ({"properties": {"verdict": {}}}, {"decision_field": "verdikt"}, "one of: verdict"),
    ],
)
def test_a_bad_schema_is_an_error_before_any_call(checker, schema, settings, message):
    with pytest.raises(DriftlabError, match=message):
        checker(schema, **settings)


def test_sample_replies_are_checked_for_the_disclaimer_the_name_and_the_figure():
    task = SummaryTask()
    for case in task.prepare(RetrieverSettings()).cases:
        good = json.loads(case.messages[2].content) | {
            "client_name": case.expected["client_name"],
            "summary": case.prompt,
        }
        replies = [good, good | {"compliance_disclaimer": "None."}, good | {"summary": "$1"}]
        answers = [task.check(case, json.dumps(reply), 5) for reply in [*replies, None]]
        checks = [(answer.schema_valid, answer.correct) for answer in answers]
        assert checks == [(True, True), (False, True), (True, False), (False, False)]
