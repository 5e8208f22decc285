"""Finds experiments and runs in a store of any size."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run
from mlflow.exceptions import MlflowException
from mlflow.store.entities import PagedList

from driftlab.core.errors import TrackingError
from driftlab.core.phrases import some_of
from driftlab.tracking.environment import is_databricks
from driftlab.tracking.tags import ID_TAG, KIND_TAG, PARENT_TAG

T = TypeVar("T")

_DEFAULT_EXPERIMENT = "driftlab"
_EXPERIMENTS_A_SEARCH = 100  # databases and servers limit the size of a query


class Lookup:
    def __init__(self, client: MlflowClient, progress: Callable[[], None]) -> None:
        self._client = client
        self._progress = progress

    def experiment_to_log_to(self, name: str | None, beside: Run | None = None) -> str:
        """The id of the experiment asked for, else that of `beside`, else the default's."""
        asked = _asked_name(name)
        experiment = self._asked(asked)
        if beside and not (experiment or asked):
            return str(beside.info.experiment_id)
        name = asked or _DEFAULT_EXPERIMENT
        experiment = experiment or self._client.get_experiment_by_name(name) or self._create(name)
        if experiment.lifecycle_stage != "active":
            raise TrackingError(
                f"the experiment {experiment.name} is deleted. Restore it, or choose another."
            )
        return str(experiment.experiment_id)

    def experiment_to_read(self, name: str | None) -> Experiment:
        asked = _asked_name(name)
        wanted = asked or _DEFAULT_EXPERIMENT
        if found := self._asked(asked) or self._client.get_experiment_by_name(wanted):
            return found
        names = [experiment.name for experiment in self._client.search_experiments()]
        raise TrackingError(f"there is no experiment named {wanted}. It has: {some_of(names)}.")

    def experiment_to_show(self, name: str | None) -> Experiment | None:
        """The experiment asked for, else the default, else that of driftlab's newest job."""
        client, asked = self._client, _asked_name(name)
        if found := self._asked(asked) or client.get_experiment_by_name(_DEFAULT_EXPERIMENT):
            return found
        query = f"tags.`{KIND_TAG}` = 'run'"
        firsts = (client.search_runs(ids, query, max_results=1) for ids in self._batches())
        runs = [run for found in firsts for run in found]
        newest = max(runs, key=lambda run: run.info.start_time, default=None)
        return client.get_experiment(newest.info.experiment_id) if newest else None

    def run(self, driftlab_id: str, experiment: str | None = None) -> Run | None:
        """The run with this id of ours, in one experiment or in any."""
        for ids in [[experiment]] if experiment else self._batches():
            for found in self._client.search_runs(ids, f"tags.`{ID_TAG}` = '{driftlab_id}'"):
                return found
        return None

    def children(self, run: Run) -> list[Run]:
        """The newest first."""
        query = f"tags.`{PARENT_TAG}` = '{run.info.run_id}'"
        return list(pages(partial(self._client.search_runs, [run.info.experiment_id], query)))

    def _asked(self, name: str | None) -> Experiment | None:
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
        # The tag makes the UI open on the table of runs, not on an empty GenAI overview.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return client.get_experiment(client.create_experiment(name, tags=tags))
        except MlflowException:
            if not (experiment := client.get_experiment_by_name(name)):  # not a lost race
                raise
            return experiment

    @cached_property
    def _experiment_ids(self) -> list[str]:
        return [found.experiment_id for found in pages(self._client.search_experiments)]

    def _batches(self) -> Iterator[list[str]]:
        for start in range(0, len(self._experiment_ids), _EXPERIMENTS_A_SEARCH):
            yield self._experiment_ids[start : start + _EXPERIMENTS_A_SEARCH]
            self._progress()


def _asked_name(name: str | None) -> str | None:
    return name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None


def pages(search: Callable[..., PagedList[T]]) -> Iterator[T]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))
