"""The form's widgets, and a copy of their values, so that a refresh does not lose them."""

import secrets

import streamlit as st

from driftlab.app import request
from driftlab.app.labels import LABELS
from driftlab.app.request import Values

_DRAFTS: dict[str, Values] = {}  # by the token in the page's address
_NUMBERS = (("repeats", "concurrency", "max_tokens"), ("temperature", "top_p", "seed"))
_STEPS = {"temperature": 0.1, "top_p": 0.05}


def form_values() -> Values:
    return {key: st.session_state.get(key, "") for key in LABELS}


def fill(values: Values) -> None:
    st.session_state.update(values)


def restore() -> bool:
    """Whether the form has its values: this session's, or those from before a refresh."""
    if "provider" not in st.session_state and (draft := _DRAFTS.get(_token())):
        fill(draft)
    return "provider" in st.session_state


def show() -> None:
    provider = st.selectbox(
        LABELS["provider"], request.providers(), key="provider", on_change=_switch
    )
    st.text_input(LABELS["provider.model"], key="provider.model")
    if request.takes_url(provider):
        key = "provider.base_url"
        st.text_input(LABELS[key], key=key, placeholder="The provider's default")
    for key, height in (("task.prompt", 100), ("task.system_prompt", 68), ("task.context", 68)):
        st.text_area(LABELS[key], key=key, height=height)
    for row in _NUMBERS:
        with st.container(horizontal=True, wrap=False):
            for key in row:
                # With bounds, a widget would show a number past them and hand on the one before.
                st.number_input(
                    LABELS[key],
                    value=None,
                    step=_STEPS.get(key, 1),
                    format="%g" if key in _STEPS else None,
                    key=key,
                    placeholder=None if key in ("repeats", "concurrency") else "not sent",
                )
    judge = st.selectbox(
        LABELS["judge"],
        [request.NO_JUDGE, *request.providers()],
        key="judge",
        on_change=_switch_judge,
        help="Says whether reworded replies give the same answer. `local` runs on this machine.",
    )
    if judge != request.NO_JUDGE:
        st.text_input(LABELS["judge_model"], key="judge_model")
    _DRAFTS[_token()] = form_values()


def _switch() -> None:
    values = request.defaults(st.session_state["provider"])
    fill({key: values[key] for key in ("provider.model", "provider.base_url")})


def _switch_judge() -> None:
    fill({"judge_model": request.default_judge_model(st.session_state["judge"])})


def _token() -> str:
    if "form" not in st.query_params:
        st.query_params["form"] = secrets.token_hex(8)
    return st.query_params["form"]
