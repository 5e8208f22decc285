"""The page's script. Streamlit runs it again on every click, so only two buttons make calls.

The address holds what is shown: the saved `run`, its `baseline`, and the `job` last started here.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from driftlab.app import background, form, request, results, review_page, saved
from driftlab.app.background import PageRun
from driftlab.app.labels import FINISH, LABELS, alert, showing_errors
from driftlab.app.request import Values
from driftlab.app.saved import SavedRun
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of, some_of
from driftlab.workflows.run.outcome import Observer

# A number field's two steppers would leave no room for its value.
_STYLE = """<style>
.stMainBlockContainer { padding-top: 4rem; }
[data-testid^="stNumberInputStep"] { display: none; }
</style>"""

address = st.query_params


def values_for(name: str | None) -> Values:
    """Return the form as the saved run would fill it, or else the empty form."""
    values = None
    if name in saved.list_runs(name):
        with suppress(DriftlabError, OSError):  # said where its result would be
            values = request.values_of(saved.open_run(name, None).run)
    return values or request.defaults()


def show_run(name: str) -> None:
    """Open a run, and fill the form from it unless that would erase what was typed."""
    untouched = (values_for(address.get("run")), request.defaults())
    if not all(request.edited_settings(form.form_values(), each) for each in untouched):
        form.fill(values_for(name))
    address["run"] = name


def on_pick(key: str) -> None:
    if key == "run":
        address.pop("job", None)
    if not (name := st.session_state[key]):
        address.pop(key, None)
    elif key == "run":
        show_run(name)
    else:
        address[key] = name


def pickers(titles: dict[str, str], *, busy: bool) -> None:
    fields = {
        "run": ("Saved run", "Open a run", "Runs in the `runs` folder, newest first, in UTC."),
        "baseline": ("Baseline", "Compare with a run", "For the run shown, and for the next one."),
    }
    for column, (key, (label, placeholder, hint)) in zip(
        st.columns(2), fields.items(), strict=True
    ):
        st.session_state[key] = name if (name := address.get(key)) in titles else None
        column.selectbox(
            label,
            list(titles),
            index=None,
            format_func=titles.__getitem__,
            placeholder=placeholder,
            help=hint,
            key=key,
            on_change=on_pick,
            args=(key,),
            disabled=busy,
        )


def start(work: Callable[[Observer], object]) -> None:
    address["job"] = background.start(work).token


def run_the_form() -> None:
    request.check(values := form.form_values())
    start(partial(request.send, values, address.get("baseline")))
    address.pop("run", None)


@st.fragment(run_every=0.5)
def progress(job: PageRun) -> None:
    if not job.busy:
        st.rerun()
    text = "Getting ready"
    if job.calls:
        text = f"{job.done} of {count_of(job.calls, 'call')}"
        text += f", {job.failed} failed" * bool(job.failed) + ", saving" * (job.done == job.calls)
    st.progress(min(1.0, job.done / (job.calls or 1)), "Stopping" if job.stopping else text)
    for plan in job.plans:
        st.text(plan)
    st.button("Stop", on_click=job.stop, disabled=job.stopping)


def compare_with_form(found: SavedRun, under_it: DeltaGenerator) -> None:
    if (values := request.values_of(found.run)) is None:
        st.caption("The form asks one model one prompt, so it cannot repeat this run.")
        return
    if labels := request.edited_settings(form.form_values(), values):
        st.info(f"The form differs from the run below, in {', '.join(labels)}.")
        st.button("Fill the form from this run", on_click=form.fill, args=(values,))
    if keys := request.omitted_settings(found.run, values, address.get("baseline")):
        with under_it:
            named = some_of([f"`{key}`" for key in keys])
            alert(f"The run shown also set {named}, which Run leaves out.")


def offer_to_finish(found: SavedRun, job: PageRun | None) -> None:
    info = found.run.info
    missing = info.planned - sum(trial.is_final for trial in found.run.trials)
    rejected = job and job.error and job.error.endswith("start a new run.")
    resumable = info.subject.called and not (info.parent and info.parent.kind == "diagnosis")
    if resumable and not rejected and (missing or not found.summary):
        hint = "Makes the missing calls, with the run's own settings."
        values = request.values_of(found.run)
        edited = request.edited_settings(form.form_values(), values) if values else []
        if edited := [label for label in edited if label != LABELS["provider.base_url"]]:
            st.caption(
                f"This run can be finished only with its own {', '.join(edited)}. To use the "
                "form's, press Run."
            )
            return
        if url := request.moved_endpoint(found.run, form.form_values()):
            st.caption("The missing calls will go to the Base URL that is in the form.")
        if st.button(FINISH, type="primary", help=hint):
            start(partial(request.finish, found.folder, url))
            st.rerun()


def result(job: PageRun | None, titles: dict[str, str], asking: DeltaGenerator) -> None:
    for note in job.notes if job else ():
        alert(note)
    if job and job.error:
        alert(job.error, error=True)
    if (name := address.get("run")) is None:
        stopped = job and job.stopping
        st.caption("Stopped before any call." if stopped else "Press Run, or open a saved run.")
        return
    if name not in titles:
        raise DriftlabError(f"There is no run {name} in the runs folder.")
    found = saved.open_run(name, address.get("baseline"))
    compare_with_form(found, asking)
    results.lead(found)
    offer_to_finish(found, job)
    results.details(found)


def prompt_page() -> None:
    st.header("Does it repeat itself?", anchor=False)
    with st.container(), showing_errors():
        background.reload_environment()
    if not form.restore():
        form.fill(values_for(address.get("run")))
    if (running := background.run_in_progress()) and "run" not in address:
        address["job"] = running.token  # another tab may have started it
    job = background.RUNS.get(address.get("job", ""))
    bundle = job.outcome.bundle if job and job is not running and job.outcome else None
    if bundle and address.get("run") != bundle.name:
        show_run(bundle.name)
    titles = saved.list_runs(address.get("run"), address.get("baseline"))

    if "baseline" in address and address["baseline"] not in titles:
        address.pop("baseline")
        alert("The baseline is no longer in the runs folder, so it was cleared.")
    pickers(titles, busy=bool(running))
    asking, showing = st.columns([1, 2], gap="large")
    with asking:
        form.show()
        if st.button("Run", type="primary", disabled=bool(running)):
            with showing_errors():
                run_the_form()
                st.rerun()
        st.caption("Keys come from the environment or `.env`, and are never shown.")
    with showing, showing_errors():
        if running:
            progress(running)
        else:
            result(job, titles, asking)


st.set_page_config("driftlab", layout="wide")
st.html(_STYLE)
pages = [
    st.Page(prompt_page, title="Try a prompt", default=True),
    st.Page(review_page.show, title="Review", url_path="review"),
]
st.navigation(pages, position="top").run()
