"""The interface of IBM's output-drift harness, over driftlab's own retriever and validator."""

from driftlab.harness.cross_provider_validation import CrossProviderValidator
from driftlab.harness.deterministic_retriever import DeterministicRetriever

__all__ = ["CrossProviderValidator", "DeterministicRetriever"]
