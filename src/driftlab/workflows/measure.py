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
from driftlab.workflows.resume import resume_one
from driftlab.workflows.run.dispatch import run_composition
from driftlab.workflows.run.jobs import Job
from driftlab.workflows.run.outcome import Observer, Outcome
from driftlab.workflows.run.planning import plan_job
from driftlab.workflows.run.provider_setup import build_provider
from driftlab.workflows.run.session import Session
from driftlab.workflows.stored.find import RunName
from driftlab.workflows.stored.resume_run import GivenAgain, prepare_resume


def measure(
    app: Callable[..., Any],
    cases: Any,
    *,
    resume: RunName | Outcome | None = None,
    observer: Observer | None = None,
    **settings: Any,
) -> Outcome:
    """Call your own function many times on each case, and measure how well it repeats.

    Args:
        app: A function, plain or `async`. Its parameters are filled from each case.
        cases: A file, a list of prompts or dicts, or a data frame.
        resume: The bundle or outcome of an unfinished run of this function and these cases. Only
            its missing and failed calls are made.
        observer: Receives notes and progress.
        **settings: The settings of `run`, with a dict for a section. `task` and `judge_provider`
            are each a name, or a dict with a `name`. `levels` and `checks` are dicts of functions,
            and `perturb` may list functions too.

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
        sections = settings | {"task": task | ({"cases": cases} if is_file else {})}
        changes = {"provider.model": _name(app), **_dotted(sections)}
        rows = None if is_file else frame_rows(cases, "cases")

        def plan(chosen: Settings, **shared: Any) -> Job:
            provider = partial(_provider, chosen, app)
            return plan_job(chosen, rows=rows, new_provider=provider, **shared)

        if resume is not None:
            given_again = GivenAgain(changes, plan)
            prepare = partial(prepare_resume, overrides=(), session=session, given=given_again)
            return resume_one(_plain(resume), prepare, session)
        composition = compose(groups)
        chosen = with_changes(composition.jobs[0], changes)
        if judge:
            chosen = with_judge(
                with_changes(chosen, {"judge_provider": judge}), (), project_configs()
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
    if isinstance(value, Outcome):  # as a baseline, or to resume
        value = value.bundle
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type) and issubclass(value, BaseException):  # in `retry_on`
        return f"{value.__module__}.{value.__name__}"
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value
