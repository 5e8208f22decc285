from pathlib import Path

import pytest
from mlflow import MlflowClient

from driftlab.tracking.lookup import in_experiment


class Store:
    """Reads back what was logged to the launch folder's store."""

    def __init__(self, uri=None):
        self._uri = uri or f"sqlite:///{Path('mlflow.db').absolute()}"

    @property
    def client(self):
        return MlflowClient(self._uri)

    def runs(self, kind=None):
        experiments = [found.experiment_id for found in self.client.search_experiments()]
        runs = self.client.search_runs(experiments, order_by=["attributes.start_time"])
        return [run for run in runs if kind in (None, run.data.tags.get("driftlab.kind"))]

    def artifact(self, run, path):
        return Path(self.client.download_artifacts(run.info.run_id, path, str(Path().absolute())))

    def traces(self, run):
        where = in_experiment(run.info.experiment_id)
        return self.client.search_traces(**where, run_id=run.info.run_id)


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def store_at():
    return Store
