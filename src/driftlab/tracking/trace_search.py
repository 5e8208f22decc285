"""Reads an experiment's traces. Only the worker process imports this."""

from collections.abc import Callable
from functools import partial

from mlflow import MlflowClient

from driftlab.core.errors import TrackingError
from driftlab.core.phrases import some_of
from driftlab.tracking.lookup import all_pages, in_experiment

_PAGE_SIZE = 200


def traces_of(client: MlflowClient, progress: Callable[[], None], name: str) -> list[str]:
    """Return each trace as MLflow's JSON, oldest first. `name` is an experiment's name or id."""
    experiment = client.get_experiment_by_name(name)
    known = [] if experiment else list(all_pages(client.search_experiments))
    experiment = experiment or next((e for e in known if e.experiment_id == name), None)
    if experiment is None:
        names = some_of([found.name for found in known], 12)
        raise TrackingError(f"there is no experiment named '{name}', only {names}.")
    # In this order, a trace that is logged meanwhile moves no other onto the next page.
    search = partial(
        client.search_traces,
        **in_experiment(experiment.experiment_id),
        max_results=_PAGE_SIZE,
        order_by=["timestamp_ms ASC"],
    )
    found = {}
    # MLflow drops a trace whose spans it cannot fetch, so the first pass finds those.
    for include_spans in (False, True):
        for trace in all_pages(partial(search, include_spans=include_spans)):
            found[trace.info.trace_id] = trace.to_json()
            progress()
    return list(found.values())
