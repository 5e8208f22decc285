"""A failure here means that MLflow has moved something that mlflow_internals.py relies on."""

import importlib
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name

import pytest

from driftlab.tracking.environment import DATABASE_DIALECTS, is_database
from tests.support import ROOT

PRIVATE_FUNCTIONS = [
    "mlflow.store.db.utils:_get_alembic_config",
    "mlflow.tracing.client:TracingClient.start_trace",
    "mlflow.tracing.client:TracingClient.log_spans",
    "mlflow.tracing.client:TracingClient.get_trace_info",
    "mlflow.tracing.client:TracingClient._get_artifact_repo_for_trace",
    "mlflow.store.artifact.artifact_repo:ArtifactRepository.upload_trace_data",
]


@pytest.fixture
def internals():
    """Imported late, so that a moved module fails its own test and not the whole file."""
    return importlib.import_module("driftlab.tracking.mlflow_internals")


@pytest.mark.parametrize("name", PRIVATE_FUNCTIONS)
def test_mlflow_still_has_the_private_function(name):
    assert callable(resolve_name(name))


def test_our_tags_and_metadata_are_spelt_as_mlflows(internals):
    tags = resolve_name("mlflow.utils.mlflow_tags")
    keys = resolve_name("mlflow.tracing.constant")
    metadata = keys.TraceMetadataKey

    assert internals.TABLES_TAG == tags.MLFLOW_LOGGED_ARTIFACTS
    assert internals.TRACE_NAME_TAG == keys.TraceTagKey.TRACE_NAME
    assert internals.SPANS_LOCATION_TAG == keys.TraceTagKey.SPANS_LOCATION
    assert keys.SpansLocation.TRACKING_STORE.value == "TRACKING_STORE"
    assert internals.trace_metadata("run", "prompt", "reply").keys() == {
        *(metadata.SOURCE_RUN, metadata.INPUTS, metadata.OUTPUTS),
        keys.TRACE_SCHEMA_VERSION_KEY,
    }


def test_mlflows_ui_still_knows_the_experiment_kind(internals):
    folder = Path(resolve_name("mlflow").__file__).parent / "server/js/build/static/js"
    scripts = "".join(file.read_text("utf-8") for file in folder.glob("*.js"))
    ((tag, value),) = internals.EXPERIMENT_KIND_TAGS.items()
    assert [word for word in (tag, value) if word not in scripts] == []


def test_a_store_that_mlflow_creates_has_the_revision_that_we_expect(internals, store):

    store.runs()
    needed, known = internals.schema_revisions()
    with closing(sqlite3.connect("mlflow.db")) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [(needed,)]
    assert known > {needed}


def test_the_schema_check_covers_every_database_that_mlflow_supports():
    assert set(resolve_name("mlflow.store.db.db_types:DATABASE_ENGINES")) == set(DATABASE_DIALECTS)
    assert is_database("postgresql+psycopg2://db/mlflow") and not is_database("mlruns")


def test_no_other_module_imports_a_private_part_of_mlflow():

    private = re.compile(r"^\s*(?:from|import) mlflow\.(?!entities |exceptions )", re.M)
    files = (ROOT / "src/driftlab/tracking").glob("*.py")
    users = [file.name for file in files if private.search(file.read_text("utf-8"))]
    assert users == ["mlflow_internals.py"]
