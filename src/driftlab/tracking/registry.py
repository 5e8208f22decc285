"""Prompts that are registered in MLflow."""

from driftlab.core.errors import DriftlabError, TrackingError
from driftlab.tracking.client import Tracker
from driftlab.tracking.environment import local_store


def fetch_prompt(uri: str, tracker: Tracker | None = None) -> tuple[str, str]:
    """Its text, and its address with the version spelt out."""
    if tracker is None:
        with Tracker() as own:
            return fetch_prompt(uri, own)
    try:
        if (path := local_store(tracker.uri)) and not path.exists():
            raise TrackingError(f"there is no MLflow store at {path}")
        text, pinned = tracker.ask("prompts:load", uri)
    except TrackingError as error:
        raise DriftlabError(
            f"Cannot load {uri}: {str(error).rstrip('.')}. Write prompts:/name/version or "
            "prompts:/name@alias, and check MLFLOW_TRACKING_URI."
        ) from None
    return text, pinned
