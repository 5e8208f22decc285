"""Where the shipped `conf/` and `data/` folders are, and where caches go."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries both folders inside the package; a checkout keeps them at its top level.
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]

CONF = _ROOT / "conf"
DATA = _ROOT / "data"


def cache_dir() -> Path:
    """The folder for what can be rebuilt, such as search indexes. Replies are never cached."""
    if chosen := os.environ.get("DRIFTLAB_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "driftlab"
