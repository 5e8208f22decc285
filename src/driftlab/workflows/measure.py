"""`driftlab.measure`: a Python function of the user's, with the bundle and gates of any run."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from driftlab.config.compose import compose, with_judge
from driftlab.config.project import project_configs
from driftlab.config.validation import with_changes
from driftlab.core.errors import DriftlabError
from driftlab.core.settings import Settings
from driftlab.files.frames import frame_rows
from driftlab.providers.base import Provider
from driftlab.providers.function import Function
from driftlab.workflows.run.dispatch import run_composition
from driftlab.workflows.run.outcome import Observer, Outcome
from driftlab.workflows.run.planning import plan_job
from driftlab.workflows.run.provider_setup import build_provider
from driftlab.workflows.run.session import Session


def measure(
    app: Callable[..., Any], cases: Any, *, observer: Observer | None = None, **settings: Any
) -> Outcome:
    """Call your own function many times on each case, and measure how well it repeats.

    Args:
        app: A function, plain or `async`. Its parameters are filled from each case.
        cases: A file, a list of prompts or dicts, or a data frame.
        observer: Receives notes and progress.
        **settings: The settings of `run`, with a dict for a section. `task` and `judge_provider`
            are each a name, or a dict with a `name`. `levels` and `checks` are dicts of functions.

    Returns:
        The `Outcome` of the run.

    Example:
        outcome = driftlab.measure(answer, "cases.csv", repeats=30, gate={"min_agreement": 0.9})
        outcome.assert_passed()
    """
    if not callable(app):
        raise DriftlabError("measure(app, cases) takes the function first, and without calling it.")
    if settings.get("dry_run") or isinstance(settings.get("provider"), str):
        raise DriftlabError("measure calls your function, so it takes no dry_run or provider name.")
    judge = settings.pop("judge_provider", None)
    given = settings.pop("task", None) or {}
    task = {"name": given} if isinstance(given, str) else dict(given)
    is_file = isinstance(cases, str | os.PathLike)
    if isinstance(cases, str) and not os.path.exists(cases):  # noqa: PTH110  Path raises on a long one
        raise DriftlabError(f"There is no file {cases[:200]}. For one prompt, give a list of one.")
    name = task.pop("name", "custom" if "_target_" in task else "prompt")
    groups = ["provider=python", "provider.function=null", f"task={name}"]
    groups += ["task._target_=null"] if "_target_" in task else []  # it is filled in below
    with Session(observer) as session:
        composition = compose(groups)
        sections = settings | {"task": task | ({"cases": cases} if is_file else {})}
        chosen = with_changes(
            composition.jobs[0], {"provider.model": _name(app), **_dotted(sections)}
        )
        if judge:
            chosen = with_judge(
                with_changes(chosen, {"judge_provider": judge}), (), project_configs()
            )
        plan = partial(
            plan_job,
            rows=None if is_file else frame_rows(cases, "cases"),
            new_provider=partial(_provider, chosen, app),
        )
        return run_composition(replace(composition, jobs=(chosen,)), session, plan)[0]


def _provider(settings: Settings, app: Callable[..., Any]) -> Provider:
    provider = build_provider(settings)
    assert isinstance(provider, Function)
    provider.given = app
    return provider


def _name(app: Any) -> str:
    app = app.func if isinstance(app, partial) else app
    return str(getattr(app, "__name__", type(app).__name__))


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten sections to dotted names, so that a dict changes only the keys that it has."""
    found: dict[str, Any] = {}
    for name, value in settings.items():
        parts = value.items() if isinstance(value, Mapping) else [(None, value)]
        found |= {f"{name}.{key}" if key else name: _plain(item) for key, item in parts}
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, Outcome):  # as a baseline
        value = value.bundle
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return list(value) if isinstance(value, tuple) else value
