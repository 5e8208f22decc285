"""driftlab: does a language-model workflow repeat itself?

The names below are the public API; docs/reference.md describes them. Every module beneath this
one is internal. Names load on first use, so that `import driftlab` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from driftlab.core.version import __version__ as __version__

if TYPE_CHECKING:
    from driftlab.core.credentials import read_secret as read_secret
    from driftlab.core.errors import DriftlabError as DriftlabError
    from driftlab.core.errors import FatalProviderError as FatalProviderError
    from driftlab.core.errors import ProviderError as ProviderError
    from driftlab.core.errors import TransientError as TransientError
    from driftlab.core.records import Answer as Answer
    from driftlab.core.records import Case as Case
    from driftlab.core.records import Message as Message
    from driftlab.core.records import RawResponse as RawResponse
    from driftlab.core.records import Request as Request
    from driftlab.core.records import WireRequest as WireRequest
    from driftlab.harness.cross_provider_validation import (
        CrossProviderValidator as CrossProviderValidator,
    )
    from driftlab.providers.base import Provider as Provider
    from driftlab.retrieval.retriever import (
        DeterministicRetriever as DeterministicRetriever,
    )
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
    from driftlab.workflows.pack import pack as pack
    from driftlab.workflows.report import report as report
    from driftlab.workflows.rescore import rescore as rescore
    from driftlab.workflows.resume import resume as resume
    from driftlab.workflows.review import review as review
    from driftlab.workflows.run.command import run as run
    from driftlab.workflows.run.outcome import Observer as Observer
    from driftlab.workflows.run.outcome import Outcome as Outcome
    from driftlab.workflows.sync import sync as sync
    from driftlab.workflows.verify import verify as verify

_COMMANDS = (
    "resume",
    "sync",
    "analyze",
    "rescore",
    "review",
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
    "harness.cross_provider_validation": ("CrossProviderValidator",),
    "core.credentials": ("read_secret",),
    "core.errors": ("DriftlabError", "ProviderError", "TransientError", "FatalProviderError"),
    "providers.base": ("Provider",),
    "core.records": ("Answer", "Case", "Message", "RawResponse", "Request", "WireRequest"),
    "retrieval.retriever": ("DeterministicRetriever", "create_retriever_from_files"),
    "tasks.base": ("Task", "Workload"),
    "workflows.run.outcome": ("Observer", "Outcome"),
    "workflows.run.command": ("run",),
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
