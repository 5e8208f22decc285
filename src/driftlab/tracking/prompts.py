"""Reads MLflow's prompt registry. Only the worker process imports this."""

from collections.abc import Callable

from mlflow import MlflowClient

from driftlab.core.errors import TrackingError


def load(client: MlflowClient, progress: Callable[[], None], uri: str) -> tuple[str, str]:
    """The text, and the address of that version, since an alias may move."""
    found = client.load_prompt(uri)
    if found is None:
        raise TrackingError("there is no such prompt")
    if not isinstance(found.template, str):
        raise TrackingError("it is a chat prompt, and a text prompt is needed here")
    return found.template, f"prompts:/{found.name}/{found.version}"
