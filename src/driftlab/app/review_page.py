"""The Review page, which shows a sheet's items one at a time and saves each label at once.

The address holds the `sheet`. The sheet holds all else, so a restart loses nothing.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import streamlit as st

from driftlab.app import saved
from driftlab.app.labels import showing_errors
from driftlab.core.errors import DriftlabError
from driftlab.core.phrases import count_of, shell_path
from driftlab.core.records.labels import SAME
from driftlab.files.review_sheets import REVIEWER, SheetRow, read_sheet
from driftlab.reports.report import diff_fragment
from driftlab.reports.review_sheet import SUFFIXES, save_label
from driftlab.reports.safe_text import inert, one_line
from driftlab.workflows.review import LARGEST_SAMPLE, USUAL_SAMPLE, review

_LARGEST_LISTED = 20 << 20  # bytes. A larger file is opened only by its name
address, state = st.query_params, st.session_state


def show() -> None:
    st.header("Review", anchor=False)
    sheets = [str(p) for p in sorted(Path().iterdir()) if _is_a_sheet(p, p.lstat().st_mtime_ns)]
    sheets = list(dict.fromkeys([*sheets, *address.get_all("sheet")]))
    state["sheet"] = address.get("sheet")
    picking, naming = st.columns([2, 1])
    name = picking.selectbox(
        "Sheet",
        sheets,
        index=None,
        key="sheet",
        format_func=one_line,
        placeholder="Open a file that `driftlab review` wrote, or type its path",
        accept_new_options=True,
        on_change=lambda: _open(state["sheet"]),
    )
    with showing_errors():
        if not name:
            return _offer_to_draw()
        if Path(name).suffix.lower() not in SUFFIXES:
            raise DriftlabError(f"A sheet's name ends in {' or '.join(SUFFIXES)}.")
        rows = list(read_sheet(Path(name)))
        names = [found for each in rows if (found := each.row.label(REVIEWER))]
        state.setdefault(REVIEWER, "".join(names[-1:]))
        naming.text_input("Your name", key=REVIEWER, help="It is saved beside each label.")
        _labelling(Path(name), rows)
    return None


@lru_cache(1024)
def _is_a_sheet(path: Path, _modified: int) -> bool:
    with suppress(DriftlabError, OSError):
        is_a_table = path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
        return is_a_table and path.stat().st_size < _LARGEST_LISTED and any(read_sheet(path))
    return False


def _open(name: str | None) -> None:
    address.from_dict({"sheet": name} if name else {})
    state.pop("place", None)


def _offer_to_draw() -> None:
    titles = saved.list_runs()
    picking, sizing = st.columns([2, 1])
    run = picking.selectbox(
        "Or draw a sample of a run", titles, index=None, format_func=titles.__getitem__
    )
    size = sizing.number_input("Items", 1, LARGEST_SAMPLE, USUAL_SAMPLE)
    if st.button("Draw the sample", type="primary", disabled=not run):
        if not (path := Path(f"review_{run}_{size}.csv")).exists():
            review(saved.OUTPUT_DIR / str(run), path, sample=size)
        _open(str(path))
        st.rerun()


def _labelling(path: Path, rows: Sequence[SheetRow]) -> None:
    blank = [place for place, each in enumerate(rows) if each.label is None]
    place = state["place"] = min(state.get("place", blank[0] if blank else len(rows)), len(rows))
    done = len(rows) - len(blank)
    st.progress(done / max(len(rows), 1), f"{done:,} of {count_of(len(rows), 'item')} labelled")
    each = rows[place] if place < len(rows) else None
    if each:
        is_a_pair = each.item.question == SAME
        asked = "Do these replies give the same answer?" if is_a_pair else "Is this reply correct?"
        st.subheader(asked, anchor=False)
        given = {True: " You said yes.", False: " You said no.", None: ""}[each.label]
        st.caption(f"Item {place + 1:,}.{given}")
    _buttons(path, each, place, next((at for at in blank if at > place), len(rows)))
    if problem := state.pop("not_saved", None):
        raise DriftlabError(f"That label was not saved. {problem}")
    if each:
        return _item(each)
    st.success("That was the last item. To use the labels, run this with the run's folder:")
    st.code(inert(f"driftlab rescore RUN labels={shell_path(path)}"), language=None)
    return None


def _buttons(path: Path, each: SheetRow | None, place: int, following: int) -> None:
    def answer(value: bool | None) -> None:
        assert each
        try:
            if value is not None or each.label is not None:
                save_label(path, each.item, value, "" if value is None else state[REVIEWER].strip())
            state["place"] = following
        except (DriftlabError, OSError) as error:
            state["not_saved"] = str(error)

    with st.container(horizontal=True):
        for text, value in (("Yes", True), ("No", False), ("Skip", None)) if each else ():
            # A key of the item's own keeps a second, hasty press from labelling the next one.
            st.button(text, f"{text} {place}", on_click=answer, args=(value,), shortcut=text[0])
        back = {"place": place - 1}
        st.button("Back", on_click=state.update, args=(back,), disabled=not place, shortcut="B")


def _item(each: SheetRow) -> None:
    def cell(name: str) -> str:
        """Leave out the apostrophe that keeps a spreadsheet from reading a formula."""
        return inert(re.sub(r"\A'(?=\s*[-=+@])", "", each.row.text(name) or ""))

    is_a_pair = each.item.question == SAME
    for name in ("prompt", *(() if is_a_pair else ("expected", "reply"))):
        if text := cell(name):
            st.caption(name.capitalize())
            st.code(text, language=None, wrap_lines=True)
    if is_a_pair:
        sides = ("One reply", cell("reply")), [("The other", cell("other_reply"))]
        st.iframe(diff_fragment(*sides), height="content")
