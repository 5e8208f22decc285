"""Where the store is, and the environment that MLflow runs in."""

import os
from pathlib import Path

_SQLITE = "sqlite:///"
# MLflow would otherwise send usage data and fetch a model catalogue.
_NO_OUTSIDE_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def tracking_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or MLflow's own default in the launch folder."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    return f"{_SQLITE}{path.absolute().as_posix()}" if (path := sqlite_path(uri)) else uri


def sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(_SQLITE)) if uri.startswith(_SQLITE) else None


def mlflow_environment(**defaults: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if k != "MLFLOW_RUN_ID"}
    return {"MLFLOW_DISABLE_AGENT_HINT": "1", **defaults, **inherited, **_NO_OUTSIDE_CONTACT}
