"""The page's script. Streamlit runs it again on every click, so only the Run button makes calls."""

from pathlib import Path

import streamlit as st

from driftlab import credentials, resources
from driftlab.analysis.names import run_name
from driftlab.app import background
from driftlab.app.results import alert, show_run
from driftlab.config.compose import compose
from driftlab.errors import DriftlabError
from driftlab.evidence import layout
from driftlab.evidence.reader import read_info
from driftlab.settings import Settings
from driftlab.views.inert import one_line

_MOST_SAVED_RUNS = 200


@st.cache_resource(show_spinner=False)
def defaults(provider: str) -> Settings:
    return compose([f"provider={provider}"]).jobs[0]


def saved_runs() -> dict[Path, str]:
    names = {}
    for folder in sorted(background.OUTPUT_DIR.glob("run_*"), reverse=True)[:_MOST_SAVED_RUNS]:
        try:
            info = read_info(folder)
        except DriftlabError:
            continue
        if not layout.is_open(folder):
            when = info.created[5:19].replace("T", " ")
            names[folder] = one_line(f"{when} · {run_name(info.labels)} · {folder.name[-6:]}")
    return names


def sidebar() -> Path | None:
    names = saved_runs()
    return st.sidebar.selectbox(
        "Baseline",
        list(names),
        index=None,
        format_func=names.__getitem__,
        placeholder="Pick a saved run",
        help="Runs in the `runs` folder, newest first. Times are UTC.",
        key="baseline",
    )


def form(baseline: Path | None, busy: bool) -> None:
    shipped = [name for name in resources.shipped_choices("provider") if name != "custom"]
    first, second, third = st.columns([1, 2, 2])
    provider = first.selectbox("Provider", shipped, index=shipped.index("local"))
    settings = defaults(provider)
    values: dict[str, object] = {
        "provider.model": second.text_input("Model", settings.provider["model"]).strip(),
        "provider.base_url": "",
        "baseline": str(baseline or ""),
    }
    if "base_url" in settings.provider:
        url = third.text_input("Base URL", placeholder="The provider's default")
        values["provider.base_url"] = url.strip()
    with st.form("request", border=False):
        values["task.prompt"] = prompt = st.text_area("Prompt")
        left, right = st.columns(2)
        values["task.system_prompt"] = left.text_area("System prompt", height=68)
        context = right.text_area("Context", height=68)
        a, b, c, d, e = st.columns(5)
        values["repeats"] = a.number_input("Repetitions", 2, 1000, 5)
        # Starting from None is what lets a field be cleared, which leaves it out of the request.
        for name in ("seed", "temperature", "top_p", "max_tokens"):
            st.session_state.setdefault(name, getattr(settings, name))
        unset = "provider default"
        values["seed"] = b.number_input("Seed", value=None, step=1, key="seed", placeholder=unset)
        values["temperature"] = c.number_input(
            "Temperature", 0.0, None, None, 0.1, key="temperature", placeholder=unset
        )
        values["top_p"] = d.number_input(
            "Top p", 0.0, 1.0, None, 0.05, key="top_p", placeholder=unset
        )
        values["max_tokens"] = e.number_input(
            "Token limit", 1, None, None, key="max_tokens", placeholder=unset
        )
        if st.form_submit_button("Run", type="primary") and not busy:
            if prompt.strip():
                st.query_params["run"] = background.start(provider, values, context)
            else:
                alert("Enter a prompt first.", error=True)


def results(run: background.PageRun, baseline: Path | None) -> None:
    if not run.over.is_set():
        bar = st.progress(0.0, "Getting ready")
        while not run.over.wait(0.2):
            saving = ", saving" if run.done == run.calls else ""
            text = f"{run.done} of {run.calls} calls{saving}" if run.calls else "Getting ready"
            bar.progress(run.done / max(1, run.calls), text)
        st.rerun()  # so that the sidebar lists the new run
    for note in run.notes[1:]:  # the first is the number of calls
        alert(note)
    if run.error:
        alert(run.error, error=True)
    elif run.outcome and run.outcome.bundle:
        show_run(run.outcome.bundle, baseline)


def main() -> None:
    credentials.load_environment()
    st.set_page_config("driftlab", layout="wide")
    st.header("Does it repeat itself?")
    baseline = sidebar()
    st.sidebar.caption("Keys come from the environment or `.env`, and are never shown.")
    running = background.RUNS.get(st.query_params.get("run", ""))
    try:
        form(baseline, busy=running is not None and not running.over.is_set())
        if run := background.RUNS.get(st.query_params.get("run", "")):
            results(run, baseline)
    except (DriftlabError, OSError) as error:
        alert(credentials.redact_urls(str(error)), error=True)


main()
