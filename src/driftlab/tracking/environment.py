"""Where the store is, and the environment that MLflow runs in."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

_SQLITE = re.compile(r"(?P<scheme>sqlite(\+\w+)?:///)(?P<path>[^?]+)")
# MLflow would otherwise send usage data and fetch a model catalogue.
_NO_OUTSIDE_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def tracking_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or MLflow's own default in the launch folder."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    if found := _SQLITE.match(uri):
        return f"{found['scheme']}{Path(found['path']).absolute().as_posix()}{uri[found.end() :]}"
    return uri


def sqlite_path(uri: str) -> Path | None:
    return Path(unquote(found["path"])) if (found := _SQLITE.match(uri)) else None


def mlflow_environment(**defaults: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k != "MLFLOW_RUN_ID"}
    return {"MLFLOW_DISABLE_AGENT_HINT": "1", **defaults, **inherited, **_NO_OUTSIDE_CONTACT}
