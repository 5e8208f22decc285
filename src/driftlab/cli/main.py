"""The entry point: turns every expected error into one line and an exit code."""

import gc
import io
import os
import signal
import sys
from argparse import Namespace
from itertools import pairwise
from typing import NoReturn

from driftlab.cli.parser import parse
from driftlab.core.credentials import redact_urls
from driftlab.core.errors import DriftlabError
from driftlab.reports.safe_text import inert


def main() -> NoReturn:
    # Imports and trials make many objects and little garbage, so the default collects in vain.
    gc.set_threshold(200_000, 20, 100)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        options = _options(sys.argv[1:])
        from driftlab.cli import commands

        code = getattr(commands, options.command)(options)
        sys.stdout.flush()
    except DriftlabError as error:
        code = _print_error(str(error), error.exit_code)
    except BrokenPipeError:
        os._exit(128 + 13)  # as if by SIGPIPE: the reader left, so the verdict was not delivered
    except OSError as error:
        code = _print_error(
            f"{error.filename or 'A file'}: {error.strerror or error}. Check path and disk.",
            2,
        )
    except KeyboardInterrupt:
        _print_error("Interrupted.", 3)
        sys.stdout.flush()
        os._exit(3)  # a thread may be inside a model, which would hang or crash an orderly exit
    except Exception:
        import traceback

        # Python's own exit code would be 1, which means "changed" or "does not verify".
        code = _print_error(f"This is a bug in driftlab or a plug-in.\n{traceback.format_exc()}", 2)
    gc.freeze()  # spares the exit a last pass over them all
    sys.exit(code)


def _options(arguments: list[str]) -> Namespace:
    try:
        return parse(arguments)
    except DriftlabError:
        from driftlab.workflows.run.outputs import clearing_gate_files

        folders = (b for a, b in pairwise(arguments) if a == "--config-dir")
        with clearing_gate_files(arguments, next(folders, None)):
            raise


def _print_error(message: str, code: int) -> int:
    print(f"driftlab: {inert(redact_urls(message))}", file=sys.stderr, flush=True)
    return code
