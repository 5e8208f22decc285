"""Loads prompts from MLflow's prompt registry."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.tracking.client import Tracker
from driftlab.tracking.environment import local_store

if TYPE_CHECKING:  # only the worker process imports MLflow
    from mlflow import MlflowClient


def fetch_prompt(uri: str, tracker: Tracker | None = None) -> tuple[str, str]:
    """Return a prompt's text, and its URI with a version number, since an alias may move."""
    if tracker is None:
        with Tracker() as own:
            return fetch_prompt(uri, own)
    try:
        if not tracker.has_store:
            raise TrackingError(f"there is no MLflow store at {local_store(tracker.uri)}")
        text, pinned = tracker.ask("prompt_registry:load_in_worker", uri)
    except TrackingError as error:
        raise DriftlabError(
            f"Cannot load {uri}: {str(error).rstrip('.')}. Write prompts:/name/version or "
            "prompts:/name@alias, and check MLFLOW_TRACKING_URI."
        ) from None
    return text, pinned


def load_in_worker(client: "MlflowClient", _: Callable[[], None], uri: str) -> tuple[str, str]:
    found = client.load_prompt(uri)
    if found is None:
        raise TrackingError("there is no such prompt")
    if not isinstance(found.template, str):
        raise TrackingError("it is a chat prompt, and a text prompt is needed here")
    return found.template, f"prompts:/{found.name}/{found.version}"
