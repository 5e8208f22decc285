"""driftlab: does a language-model workflow repeat itself?

The names below are the public API; docs/python-api.md describes them. Every module beneath this
one is internal. Names load on first use, so that `import driftlab` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from driftlab.version import __version__ as __version__

if TYPE_CHECKING:
    from driftlab.analysis.validator import CrossProviderValidator as CrossProviderValidator
    from driftlab.credentials import read_secret as read_secret
    from driftlab.errors import DriftlabError as DriftlabError
    from driftlab.errors import FatalProviderError as FatalProviderError
    from driftlab.errors import ProviderError as ProviderError
    from driftlab.errors import TransientError as TransientError
    from driftlab.providers.base import Provider as Provider
    from driftlab.records import Answer as Answer
    from driftlab.records import Case as Case
    from driftlab.records import Message as Message
    from driftlab.records import RawResponse as RawResponse
    from driftlab.records import Request as Request
    from driftlab.records import WireRequest as WireRequest
    from driftlab.retrieval.retriever import DeterministicRetriever as DeterministicRetriever
    from driftlab.retrieval.retriever import (
        create_retriever_from_files as create_retriever_from_files,
    )
    from driftlab.tasks.base import Task as Task
    from driftlab.tasks.base import Workload as Workload
    from driftlab.workflows.analyze import analyze as analyze
    from driftlab.workflows.approve import approve as approve
    from driftlab.workflows.compare import compare as compare
    from driftlab.workflows.diagnose import diagnose as diagnose
    from driftlab.workflows.history import history as history
    from driftlab.workflows.init import init as init
    from driftlab.workflows.load import load as load
    from driftlab.workflows.measure import measure as measure
    from driftlab.workflows.outcome import Observer as Observer
    from driftlab.workflows.outcome import Outcome as Outcome
    from driftlab.workflows.pack import pack as pack
    from driftlab.workflows.report import report as report
    from driftlab.workflows.resume import resume as resume
    from driftlab.workflows.run import run as run
    from driftlab.workflows.sync import sync as sync
    from driftlab.workflows.verify import verify as verify

_COMMANDS = (
    "run",
    "resume",
    "sync",
    "analyze",
    "compare",
    "diagnose",
    "verify",
    "report",
    "approve",
    "pack",
    "history",
    "init",
    "load",
    "measure",
)
_MODULES = {
    "analysis.validator": ("CrossProviderValidator",),
    "credentials": ("read_secret",),
    "errors": ("DriftlabError", "ProviderError", "TransientError", "FatalProviderError"),
    "providers.base": ("Provider",),
    "records": ("Answer", "Case", "Message", "RawResponse", "Request", "WireRequest"),
    "retrieval.retriever": ("DeterministicRetriever", "create_retriever_from_files"),
    "tasks.base": ("Task", "Workload"),
    "workflows.outcome": ("Observer", "Outcome"),
    **{f"workflows.{name}": (name,) for name in _COMMANDS},
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'driftlab' has no attribute {name!r}")
    return getattr(import_module(f"driftlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
