"""Keeps MLflow from changing the schema of a database that exists.

Opening one that lacks a table migrates it, after which the MLflow that made it refuses it.
"""

import shlex
import sys
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory
from mlflow import __version__
from mlflow.store.db import utils

from driftlab.core.errors import TrackingError


def prepare_database(uri: str) -> None:
    """Return only if opening this database will change no store's schema."""
    utils.MAX_RETRY_COUNT = 2  # its ten tries to reach a database take 100 seconds
    url = sqlalchemy.make_url(uri)
    if url.get_backend_name() == "sqlite" and url.database and not Path(url.database).exists():
        _create(Path(url.database))
    engine = utils.create_sqlalchemy_engine(uri)
    try:
        revision = utils._get_schema_version(engine)
        if revision is None and not sqlalchemy.inspect(engine).has_table("experiments"):
            return  # it holds no store yet
        scripts = ScriptDirectory.from_config(utils._get_alembic_config(""))
        if revision != scripts.get_current_head():
            known = {script.revision for script in scripts.walk_revisions()}
            raise TrackingError(_refusal(uri, is_older=revision in {None, *known}))
    finally:
        engine.dispose()


def _create(path: Path) -> None:
    """All at once, since a store whose making was interrupted would look like an older one."""
    draft = path.with_name(f"{path.name}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(draft)))
    utils._initialize_tables(engine)
    engine.dispose()
    draft.replace(path)


def _refusal(uri: str, *, is_older: bool) -> str:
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
