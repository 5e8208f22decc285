import pytest

from tests.standins.chat_server import Response, completion
from tests.support import run_with


def warnings(asked, served, *overrides):
    def respond(request):
        return Response(completion("A", model=served))

    outcome = run_with(respond, f"provider.model={asked}", "repeats=2", *overrides)
    return outcome.summary["warnings"]


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("gpt-5.4-mini", "gpt-5.4-mini-2026-03-17"),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001"),
        ("anthropic/claude-haiku-4.5", "anthropic/claude-4.5-haiku-20251001"),
        ("models/gemini-2.0-flash", "gemini-2.0-flash-001"),
        ("mistral-large-latest", "mistral-large-2411"),
        ("meta-llama/llama-3-3-70b-instruct", "meta-llama/llama-3-3-70b-instruct@3.3.0"),
        ("qwen3:8b:free", "Qwen3:8b"),
        ("deployment/d-1", "ibm/granite-4-h-small"),
    ],
)
def test_a_snapshot_or_another_spelling_of_the_model_is_no_warning(asked, served):
    assert warnings(asked, served) == []


@pytest.mark.parametrize(
    ("asked", "served"),
    [
        ("gpt-5.4", "gpt-5.4-mini-2026-03-17"),
        ("gpt-5.4", "gpt-4.5"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06"),
        ("claude-sonnet-5", "claude-sonnet-5-5"),
        ("qwen3:8b", "qwen3:4b"),
    ],
)
def test_another_model_than_the_one_asked_for_is_a_warning(asked, served):
    [warning] = warnings(asked, served)
    assert f"{asked}, but the server answered with {served}" in warning


def test_the_served_model_decides_whether_sampling_settings_applied():
    names = "gemini-3.5-flash", "gemini-3.6-flash"
    assert "gemini-3.6-flash ignores temperature" in warnings(*names)[1]
    assert len(warnings(*names, "temperature=null")) == 1
