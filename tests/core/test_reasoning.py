import pytest

from driftlab.core.reasoning import after_reasoning, final_text


@pytest.mark.parametrize(
    "reply",
    [
        "First try 381, no.</think>391",
        "First try 381, no. </think> 391",
        "<think>381?</think>\n<think>No.</think>391",
        "[THINK]381?[/THINK]391",
        "◁think▷381?◁/think▷391",
        "<seed:think>381?</seed:think>391",
        "<think>381?</think><response>391</response>",
        "<|begin_of_thought|>381?<|end_of_thought|><|begin_of_solution|>391<|end_of_solution|>",
        "<|channel|>analysis<|message|>381?<|end|><|start|>assistant"
        "<|channel|>final<|message|>391<|return|>",
        "Here is my thought process:\n381?\nHere is my response:\n391",
    ],
)
def test_reasoning_is_no_part_of_what_a_reply_says(reply):
    assert final_text(reply) == "391"


@pytest.mark.parametrize(
    "reply",
    [
        "End it with </think> alone.",
        "Use `</think>`.",
        '{"tag": "a.</think>b"}',
        "A <think>b</think>",
    ],
)
def test_a_marker_that_is_talked_about_stays(reply):
    assert final_text(reply) == reply


@pytest.mark.parametrize("reply", ["[THINK]381", "<think>a</think><think>381"])
def test_reasoning_that_never_ends_says_nothing(reply):
    assert after_reasoning(reply).unfinished
    assert final_text(reply) == ""
