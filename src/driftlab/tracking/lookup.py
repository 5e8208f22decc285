"""Finds experiments and runs in a store of any size."""

import inspect
import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException

from driftlab.core.errors import TrackingError
from driftlab.core.phrases import some_of
from driftlab.tracking.environment import is_databricks
from driftlab.tracking.mlflow_internals import EXPERIMENT_KIND_TAGS
from driftlab.tracking.tags import ID_TAG, KIND_TAG, PARENT_TAG

_DEFAULT_EXPERIMENT = "driftlab"
_EXPERIMENTS_PER_SEARCH = 100  # databases and servers limit the size of a query


class Lookup:
    def __init__(self, client: MlflowClient, progress: Callable[[], None]) -> None:
        self._client = client
        self._progress = progress

    def experiment_to_log_to(self, name: str | None, linked: Run | None = None) -> str:
        """Return the id of the requested experiment, or else `linked`'s, or else the default's."""
        requested = _requested_name(name)
        experiment = self._requested(requested)
        if linked and not (experiment or requested):
            return str(linked.info.experiment_id)
        name = requested or _DEFAULT_EXPERIMENT
        experiment = experiment or self._client.get_experiment_by_name(name) or self._create(name)
        if experiment.lifecycle_stage != "active":
            raise TrackingError(
                f"the experiment {experiment.name} is deleted. Restore it, or choose another."
            )
        return str(experiment.experiment_id)

    def experiment_to_read(self, name: str | None) -> Experiment:
        requested = _requested_name(name)
        wanted = requested or _DEFAULT_EXPERIMENT
        if found := self._requested(requested) or self._client.get_experiment_by_name(wanted):
            return found
        names = [experiment.name for experiment in self._client.search_experiments()]
        raise TrackingError(f"there is no experiment named {wanted}. It has: {some_of(names)}.")

    def experiment_to_show(self, name: str | None) -> Experiment | None:
        """Return the requested experiment, or else the default, or else the newest job's."""
        client, requested = self._client, _requested_name(name)
        if found := self._requested(requested) or client.get_experiment_by_name(
            _DEFAULT_EXPERIMENT
        ):
            return found
        query = f"tags.`{KIND_TAG}` = 'run'"
        firsts = (
            client.search_runs(ids, query, max_results=1) for ids in self._experiment_batches()
        )
        runs = [run for found in firsts for run in found]
        newest = max(runs, key=lambda run: run.info.start_time, default=None)
        return client.get_experiment(newest.info.experiment_id) if newest else None

    def run(self, driftlab_id: str, experiment: str | None = None) -> Run | None:
        """Find the run with this driftlab id, in the given experiment or else in all of them."""
        for ids in [[experiment]] if experiment else self._experiment_batches():
            for found in self._client.search_runs(ids, f"tags.`{ID_TAG}` = '{driftlab_id}'"):
                return found
        return None

    def children(self, run: Run) -> list[Run]:
        """Return the child runs, newest first."""
        query = f"tags.`{PARENT_TAG}` = '{run.info.run_id}'"
        return list(all_pages(partial(self._client.search_runs, [run.info.experiment_id], query)))

    def _requested(self, name: str | None) -> Experiment | None:
        if name:
            return self._client.get_experiment_by_name(name)
        id_ = os.environ.get("MLFLOW_EXPERIMENT_ID")
        return self._client.get_experiment(id_) if id_ else None

    def _create(self, name: str) -> Experiment:
        client = self._client
        if is_databricks(client.tracking_uri) and not name.startswith("/"):
            raise TrackingError(
                "Databricks names an experiment by its path in the workspace. Set "
                f"MLFLOW_EXPERIMENT_NAME or tracking.experiment to one, such as /Users/YOU/{name}."
            )
        vars(self).pop("_experiment_ids", None)
        try:
            return client.get_experiment(client.create_experiment(name, tags=EXPERIMENT_KIND_TAGS))
        except MlflowException:
            if not (experiment := client.get_experiment_by_name(name)):
                raise
            return experiment  # another process created it first

    @cached_property
    def _experiment_ids(self) -> list[str]:
        return [found.experiment_id for found in all_pages(self._client.search_experiments)]

    def _experiment_batches(self) -> Iterator[list[str]]:
        for start in range(0, len(self._experiment_ids), _EXPERIMENTS_PER_SEARCH):
            yield self._experiment_ids[start : start + _EXPERIMENTS_PER_SEARCH]
            self._progress()


def _requested_name(name: str | None) -> str | None:
    return name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield the results on every page of one of `MlflowClient`'s searches."""
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def in_experiment(experiment_id: str) -> dict[str, Any]:
    """Return the argument of `search_traces` that names an experiment. MLflow 3.5 renamed it."""
    is_renamed = "locations" in inspect.signature(MlflowClient.search_traces).parameters
    return {"locations" if is_renamed else "experiment_ids": [experiment_id]}
