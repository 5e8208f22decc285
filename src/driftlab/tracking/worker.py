"""The worker process, which imports MLflow and runs a `Tracker`'s commands from standard input."""

import gc
import os
import pickle
import sys
import threading
from contextlib import suppress
from typing import Any

from driftlab.tracking.values import error_line

_SKIPPED_IMPORTS = ("numpy", "pandas", "polars", "pyarrow", "scipy")


def main() -> None:
    parent = os.getppid()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # MLflow prints links, which must not land among the replies
    lock = threading.Lock()

    def reply(kind: str, value: Any = None) -> None:
        with lock, suppress(OSError):
            pickle.dump((kind, value), replies)
            replies.flush()

    gc.disable()  # collecting takes a fifth of the import's time, and finds nothing
    # MLflow imports these where it finds them, which costs 100 MB, and tracks as well without.
    sys.modules.update(dict.fromkeys(_SKIPPED_IMPORTS))  # type: ignore[arg-type]
    from driftlab.tracking.store import Store

    for name in _SKIPPED_IMPORTS:
        del sys.modules[name]  # a store that does need one can still import it
    store = Store(os.environ["MLFLOW_TRACKING_URI"], progress=lambda: reply("working"))
    store.warm_up()
    gc.freeze()
    gc.enable()
    while True:
        try:
            name, *arguments = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            break
        if os.getppid() != parent:
            break  # a `resume` may own these runs by now
        try:
            reply("done", store.execute(name, *arguments))
        except Exception as error:
            reply("error", error_line(error))
    store.kill_open_runs()


if __name__ == "__main__":
    main()
