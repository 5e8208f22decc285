"""Locates the MLflow store, and builds the environment variables for MLflow's processes."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

_SQLITE = re.compile(r"(?P<scheme>sqlite(\+\w+)?:///)(?P<path>[^?]+)")
DATABASE_DIALECTS = ("postgresql", "mysql", "sqlite", "mssql")  # those that MLflow supports
_DEFAULTS = {"MLFLOW_DISABLE_AGENT_HINT": "1", "MLFLOW_ALLOW_FILE_STORE": "true"}
# MLflow would otherwise send usage data and fetch a model catalogue.
_NO_OUTSIDE_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def tracking_uri() -> str:
    """Return `MLFLOW_TRACKING_URI` or the launch folder's store, with any path made absolute."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or _default_uri()
    if found := _SQLITE.match(uri):
        return f"{found['scheme']}{Path(found['path']).absolute().as_posix()}{uri[found.end() :]}"
    return folder.absolute().as_uri() if (folder := file_store(uri)) else uri


def local_store(uri: str) -> Path | None:
    """Return the SQLite file or the file store's folder, or None if the store is remote."""
    return Path(unquote(found["path"])) if (found := _SQLITE.match(uri)) else file_store(uri)


def file_store(uri: str) -> Path | None:
    if uri.startswith("file:"):
        return Path(url2pathname(urlsplit(uri).path))
    return None if re.match(r"[\w+.-]{2,}:", uri) or is_databricks(uri) else Path(uri)


def is_database(uri: str) -> bool:
    return urlsplit(uri).scheme.partition("+")[0] in DATABASE_DIALECTS


def is_databricks(uri: str) -> bool:
    return uri.partition(":")[0] == "databricks"


def mlflow_environment(**defaults: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k != "MLFLOW_RUN_ID"}
    return {**_DEFAULTS, **defaults, **inherited, **_NO_OUTSIDE_CONTACT}


def _default_uri() -> str:
    """Prefer an existing file store, since a new database would put its artifacts inside it."""
    has_file_store = any(Path("mlruns").glob("[0-9]*/meta.yaml"))
    return "mlruns" if has_file_store and not Path("mlflow.db").exists() else "sqlite:///mlflow.db"
