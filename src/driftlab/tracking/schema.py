"""Stops MLflow from changing the schema of an existing database.

MLflow migrates any database that lacks one of its tables as it opens it. After that, the older
MLflow that created the database refuses to open it.
"""

import os
import shlex
import sys
from pathlib import Path

import sqlalchemy
from alembic.runtime.migration import MigrationContext
from mlflow import MlflowClient, __version__

from driftlab.core.errors import TrackingError
from driftlab.tracking.mlflow_internals import schema_revisions

_POOL_VARIABLE = "MLFLOW_SQLALCHEMYSTORE_POOLCLASS"


def prepare_database(uri: str) -> None:
    """Create a missing SQLite store. Raise `TrackingError` if another MLflow's schema is there."""
    needed, known = _revisions()
    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() == "sqlite" and url.database and not Path(url.database).exists():
        _create_sqlite_store(Path(url.database))
    tls = _mysql_certificates() if url.get_backend_name() == "mysql" else {}
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=tls)
    with engine.connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
        if revision is None and not sqlalchemy.inspect(connection).has_table("experiments"):
            return  # the database holds no store yet
    if revision != needed:
        raise TrackingError(_wrong_schema_message(uri, is_older=revision in {None, *known}))


def _revisions() -> tuple[str | None, set[str]]:
    """Older MLflows allow SQLAlchemy 2.1 among their requirements, but cannot import it."""
    try:
        return schema_revisions()
    except ImportError as error:
        if not str(error.name).startswith("sqlalchemy"):
            raise
        raise TrackingError(
            f"MLflow {__version__} cannot use SQLAlchemy {sqlalchemy.__version__}. Run "
            f"`{shlex.quote(sys.executable)} -m pip install 'sqlalchemy<2.1'`, or upgrade MLflow."
        ) from None


def _create_sqlite_store(path: Path) -> None:
    """Build the store under another name, since a half-built one would look like an older one."""
    draft = path.with_name(f"{path.name}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    pool = os.environ.get(_POOL_VARIABLE)
    os.environ[_POOL_VARIABLE] = "NullPool"  # so that MLflow does not keep the draft open
    try:
        MlflowClient(str(sqlalchemy.URL.create("sqlite", database=str(draft)))).search_experiments()
    finally:
        del os.environ[_POOL_VARIABLE]
        os.environ.update({_POOL_VARIABLE: pool} if pool else {})
    draft.replace(path)


def _mysql_certificates() -> dict[str, str]:
    """Read the TLS options from the same environment variables as MLflow does."""
    names = ("ssl_ca", "ssl_cert", "ssl_key")
    return {name: path for name in names if (path := os.getenv(f"MLFLOW_MYSQL_{name.upper()}"))}


def _wrong_schema_message(uri: str, *, is_older: bool) -> str:
    python = shlex.quote(sys.executable)
    fix = (
        f"back it up and run `{python} -m mlflow db upgrade {shlex.quote(uri)}`, after which the "
        "older MLflow cannot open it"
        if is_older
        else f"run `{python} -m pip install --upgrade mlflow`"
    )
    return (
        f"this store was made by {'an older' if is_older else 'a newer'} MLflow than driftlab's "
        f"{__version__}, and driftlab never changes a store's schema. Either set "
        f"MLFLOW_TRACKING_URI to another store, or to your own `mlflow server` on this one, or "
        f"{fix}."
    )
