"""Converts between the form's values and the settings of a run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from driftlab.app.labels import LABELS
from driftlab.app.saved import OUTPUT_DIR
from driftlab.config.compose import Composition, compose, with_judge
from driftlab.config.validation import with_changes
from driftlab.core import resources
from driftlab.core.credentials import REDACTED, redact, redact_urls, register_url
from driftlab.core.dotted_names import flatten
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_text, short_hash
from driftlab.core.records import Run
from driftlab.core.settings import Settings
from driftlab.files.case_messages import message_text
from driftlab.workflows.resume import resume
from driftlab.workflows.run.dispatch import run_composition
from driftlab.workflows.run.outcome import Observer
from driftlab.workflows.run.session import Session

Values = Mapping[str, Any]

NO_JUDGE = "none"
_LOCAL_JUDGE = "cross-encoder/nli-deberta-v3-base"
_REPEATS, _MOST_REPEATS = 5, 1000
_LARGEST_IN_A_BROWSER = 2**53 - 1
_TEXTS = [key for key in LABELS if "." in key]
_NO_PART_OF_A_RESULT = ("output_dir", "tracking.", "diagnose.", "retriever.", "retry.")
_OF_THE_JUDGE = ("judge", "judge_model")


@cache
def providers() -> list[str]:
    """Return the providers that need no setting beyond those of the form."""
    return [
        name
        for name in resources.shipped_choices("provider")
        if "???" not in resources.shipped_config(f"provider/{name}").values()
    ]


def takes_url(provider: str) -> bool:
    return "base_url" in _composed(provider).jobs[0].provider


def defaults(provider: str = "local") -> Values:
    return _from_config(_composed(provider).jobs[0].model_dump()) | {"repeats": _REPEATS}


def default_judge_model(judge: str) -> str:
    if judge in (NO_JUDGE, "local"):
        return _LOCAL_JUDGE * (judge == "local")
    return str(defaults(judge)["provider.model"])


def values_of(run: Run) -> Values | None:
    """Return the form's values for `run`, or None if it takes more than a prompt and a model."""
    config = run.info.settings
    provider, task = config.get("provider", {}), config.get("task", {})
    if provider.get("name") not in providers() or task.get("name") != "prompt":
        return None
    if not task.get("prompt") or task.get("template") or task.get("tools"):
        return None
    # From the bundle, since the files that held them may have changed.
    case = run.cases[0].case
    first, question = case.messages[0], message_text(case.messages[-1])
    return _from_config(config) | {
        "task.system_prompt": message_text(first) if first.role == "system" else "",
        "task.context": question.removesuffix(case.prompt).removesuffix("\n\n"),
    }


def omitted_settings(run: Run, values: Values, baseline: str | None) -> list[str]:
    """The settings of `run` that its form, `values`, would not repeat."""
    ours = dict(flatten(_composed(values["provider"]).jobs[0].model_dump())) | dict(values)
    return [
        key
        for key, value in flatten(run.info.settings)
        if value != ours.get(key)
        and value not in (None, {}, [])
        and not key.startswith((*_TEXTS, *_NO_PART_OF_A_RESULT))
        and not (key == "baseline" and baseline)
        and not (key.startswith("judge_provider.") and values["judge"] != NO_JUDGE)
    ]


def edited_settings(values: Values, before: Values) -> list[str]:
    """The labels of the fields that differ."""

    def same(now: Any, then: Any) -> bool:
        return then == now or (isinstance(now, str) and then.strip() == redact_urls(now).strip())

    return [label for key, label in LABELS.items() if not same(values[key], before[key])]


def check(values: Values) -> None:
    if not values["task.prompt"].strip():
        raise DriftlabError("Enter a prompt first.")
    if not values["provider.model"].strip():
        raise DriftlabError("Model is blank. Enter the name of the model to ask.")
    if values["judge"] != NO_JUDGE and not values["judge_model"].strip():
        raise DriftlabError("Judge's model is blank. Enter its name, or pick no Judge.")
    if REDACTED in values["provider.base_url"]:
        raise DriftlabError("Base URL held a credential, which was not saved. Enter it again.")
    if not 2 <= (values["repeats"] or 0) <= _MOST_REPEATS:
        raise DriftlabError(f"Repetitions must be from 2 to {_MOST_REPEATS:,}.")
    if values["concurrency"] is None:
        raise DriftlabError("Calls at a time is blank. Enter 1 or more.")


def send(values: Values, baseline: str | None, observer: Observer) -> None:
    register_url(url := values["provider.base_url"].strip())
    composition = _composed(values["provider"])
    with Session(observer) as session:
        given = {
            **values,
            "provider.model": values["provider.model"].strip(),
            "provider.base_url": url,
            "task.context": _context_file(values["task.context"]),
            "baseline": str(OUTPUT_DIR / baseline) if baseline else "",
            "output_dir": str(OUTPUT_DIR),
        }
        # The form's text goes straight into the settings, and never through Hydra.
        changes = {
            key: value
            for key, value in given.items()
            if value != "" and key not in ("provider", *_OF_THE_JUDGE)
        }
        settings = _with_judge(with_changes(composition.jobs[0], changes), values)
        run_composition(replace(composition, jobs=(settings,)), session)


def _with_judge(settings: Settings, values: Values) -> Settings:
    """Add the form's judge. One of the run's own provider is called at the same address."""
    judge, model = values["judge"], values["judge_model"].strip()
    if judge == NO_JUDGE:
        return settings
    if judge == "local":
        return with_changes(settings, {"judge_model": model})
    url = settings.provider.get("base_url") if judge == values["provider"] else None
    given = {"name": judge, "model": model} | ({"base_url": url} if url else {})
    return with_judge(with_changes(settings, {"judge_provider": given}))


def moved_endpoint(run: Run, values: Values) -> str | None:
    """The form's Base URL, if it is for the provider of `run` and is not the one on record."""
    url, stored = values["provider.base_url"].strip(), run.info.config["provider"]
    moved = values["provider"] == stored["name"] and url != stored.get("base_url")
    return url if url and moved else None


def finish(folder: Path, url: str | None, observer: Observer) -> None:
    resume(folder, [f"provider.base_url={url}"] if url else [], observer=observer)


@cache
def _composed(provider: str) -> Composition:
    return compose([f"provider={provider}"])


def _from_config(config: Mapping[str, Any]) -> dict[str, Any]:
    found = dict(flatten(config))
    values: dict[str, Any] = {key: found.get(key) for key in LABELS}
    values |= {key: found.get(key) or "" for key in _TEXTS}
    if abs(values["seed"] or 0) > _LARGEST_IN_A_BROWSER:
        values["seed"] = None
    judge, model = found.get("judge_provider.name"), found.get("judge_provider.model")
    if judge == "local" or judge not in providers():  # the form's `local` is no chat model
        model = found.get("judge_model")
        judge = "local" if model else NO_JUDGE
    return values | {
        "provider": config["provider"]["name"],
        "judge": judge,
        "judge_model": model or "",
    }


def _context_file(context: str) -> str:
    """`task.context` is a file, and is kept so that the run can be resumed or repeated."""
    if not context.strip():
        return ""
    if redact(context) != context:
        raise DriftlabError("The context contains the value of an API key. Remove it.")
    path = OUTPUT_DIR / "contexts" / f"{short_hash(hash_text(context))}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(context.encode("utf-8", "replace"))
    return str(path)
