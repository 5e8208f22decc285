import json
from decimal import Decimal

import pytest

from driftlab.core.errors import DriftlabError
from driftlab.harness.cross_provider_validation import CrossProviderValidator

PADDING = "The committee read the whole file and discussed it at length. " * 6


def reasons(task_type, a, b, **given):
    """Why two outputs are not consistent, checked to hold in either order of providers."""
    given = {name: dict(zip("ab", parts, strict=False)) for name, parts in given.items()}
    forward, backward = (
        CrossProviderValidator(order).validate({"a": a, "b": b}, task_type, **given)
        for order in (["a", "b"], ["b", "a"])
    )
    why = " ".join(forward["task_validation"]["reasons"])
    assert forward["consistent"] is backward["consistent"] is (not why)
    return why


def test_identical_sql_needs_no_results_and_different_sql_does():
    assert not reasons("sql", "SELECT a FROM t", "```sql\nselect a\nfrom t;\n```")
    assert "without the results" in reasons("sql", "SELECT 'a  b'", "SELECT 'A b'")
    assert "without the results" in reasons("sql", "SELECT 1", "SELECT 2", sql_results=[1])
    assert "no SQL" in reasons("sql", "I cannot.", "I cannot.")
    assert "different rows" in reasons("sql", "SELECT a", "SELECT a", sql_results=[1, 2])


@pytest.mark.parametrize(
    ("column", "a", "b", "consistent"),
    [
        ("x", 1000, 1040, True),
        ("x", 1000, 1060, False),
        ("x", Decimal("10.0"), [(10.2,)], True),
        ("x", 0, 0.0, True),
        ("x", 2023, 2024, False),
        ("id", 1000, 1001, False),
        ("x", [101, 102], [101, 103], False),
        ("*", [("EU", 100), ("US", 200)], [("US", 204), ("EU", 100)], True),
        ("*", [(101, 5.0)], [(102, 5.0)], False),
        ("*", [{"id": 7, "total": 100}], {"columns": ["total", "id"], "rows": [[103, 7]]}, True),
        ("x", [], [], False),
        ("x", {"error": "no table"}, {"error": "no table"}, False),
        ("x", float("nan"), float("nan"), False),
    ],
)
def test_sql_results_are_compared_within_tolerance(column, a, b, consistent):
    why = reasons("sql", f"SELECT {column} FROM t", f"SELECT {column} FROM u", sql_results=[a, b])
    assert (not why) is consistent


def test_one_query_that_failed_twice_is_not_consistent():
    failed = {"error": "no such column: x"}
    assert "no such column" in reasons("sql", "SELECT x", "SELECT x", sql_results=[failed, failed])


@pytest.mark.parametrize("task_type", ["rag", "prompt"])
def test_prose_needs_similarity_and_the_same_facts(task_type):
    text = f"{PADDING}Approve $8.6 billion [a]."
    assert not reasons(task_type, text, text.replace("$8.6 billion", "$8.6B"))
    assert "figures" in reasons(task_type, text, text.replace("8.6", "6.8"))
    assert "citations" in reasons(task_type, text, text.replace("[a]", "[b]"))
    assert "Undecided" in reasons(task_type, text, text.replace("Approve", "Deny"))
    assert "Similarity" in reasons(task_type, text, "Approve $8.6 billion [a].")
    assert "given citations" in reasons(task_type, text, text, citations=[["a"], ["a", "b"]])
    assert not reasons(task_type, text, text, citations=[["b", "A.txt"], ["a#p1", "b"]])


def test_summaries_need_valid_json_with_the_same_keys_figures_and_decision():
    base = {"summary": PADDING, "amount": 100, "decision": "A"}
    text = json.dumps(base)
    assert not reasons("summary", text, json.dumps(base, sort_keys=True, indent=4))
    assert "valid JSON" in reasons("summary", text[:-1], text[:-1])
    assert "valid JSON" in reasons("summary", text, f"```json\n{text}\n```")
    for change in ({"x": ""}, {"amount": 101}, {"decision": "B"}):
        assert "JSON values differ" in reasons("summary", text, json.dumps(base | change))


def test_a_declared_decision_field_must_be_present_and_equal():
    validator = CrossProviderValidator(["a", "b"], decision_field="grade")
    for first, second, consistent in [("A", "A", True), ("A", "B", False), (None, None, False)]:
        a, b = (json.dumps({"note": PADDING, "grade": grade}) for grade in (first, second))
        assert validator.validate({"a": a, "b": b}, "summary")["consistent"] is consistent


@pytest.mark.parametrize("task_type", ["prompt", "rag", "sql", "summary"])
def test_missing_evidence_is_never_consistent(task_type):
    assert "missing or blank" in reasons(task_type, " ", " ")
    assert "missing or blank" in reasons(task_type, "SELECT 1", None)
    for providers in ([], ["a"], ["a", "a"], ["a", "b"]):
        assert not CrossProviderValidator(providers).validate({"a": "{}"}, task_type)["consistent"]


def test_every_pair_is_compared_and_one_outlier_decides():
    outputs = {"a": "abcd", "b": "abcd", "c": "abcx"}
    result = CrossProviderValidator(["a", "b", "c"]).validate(outputs, "prompt")
    assert result["similarity_scores"] == {"a_vs_b": 1, "a_vs_c": 0.75}
    assert not result["consistent"]
    assert json.loads(json.dumps(result))["audit_trail"][0]["providers"] == ["a", "b", "c"]


def test_an_unknown_task_type_raises():
    with pytest.raises(DriftlabError, match="Unknown task type 'poem'"):
        CrossProviderValidator([]).validate({}, "poem")
