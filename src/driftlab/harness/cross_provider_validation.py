"""`CrossProviderValidator`, whose arguments and results have the shapes of IBM's harness."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from driftlab.answers.citations import source_name
from driftlab.answers.json_text import parse_json
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import hash_text
from driftlab.core.records import Output, Variant
from driftlab.harness.consistency import describe_difference, read_output, why_inconsistent
from driftlab.scoring.level import Context
from driftlab.scoring.levels import LEVELS
from driftlab.stats.counting.similarity import similarity

Outputs = Mapping[str, str | None]
Citations = Mapping[str, Sequence[str]]


TASK_TYPES = ("prompt", "rag", "sql", "summary")


class _UsageError(DriftlabError, ValueError):
    """A wrong argument, which Python callers expect to catch as a ValueError."""


class CrossProviderValidator:
    """Checks outputs that you already have. It calls no model and runs no query.

    Args:
        providers: The names of the providers. Each must have an output.
        tolerance_pct: How far the results of two queries may lie apart.
        decision_field: A JSON field that every `summary` output must have.

    Example:
        validator = CrossProviderValidator(["a", "b"])
        validator.validate({"a": "It is $5.", "b": "It is $5."})["consistent"]  # True
    """

    def __init__(
        self,
        providers: Iterable[str],
        tolerance_pct: float = 5.0,
        *,
        decision_field: str | None = None,
    ) -> None:
        if isinstance(providers, str):
            raise _UsageError(f"providers must be a list of names, such as [{providers!r}, ...].")
        if not (math.isfinite(tolerance_pct) and tolerance_pct >= 0):
            raise _UsageError(f"tolerance_pct is {tolerance_pct}. Set it to 0 or more.")
        self.providers = list(dict.fromkeys(providers))
        self.tolerance_pct = tolerance_pct
        self.decision_field = decision_field

    def validate(
        self,
        outputs: Outputs,
        task_type: str = "rag",
        citations: Citations | None = None,
        sql_results: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Compare every pair of providers. Each mapping goes from a provider's name to its part."""
        if task_type not in TASK_TYPES:
            known = ", ".join(TASK_TYPES)
            raise _UsageError(f"Unknown task type {task_type!r}. Use one of: {known}.")
        # An output from a provider that was not declared could disagree, so it counts too.
        names = list(dict.fromkeys([*self.providers, *outputs]))
        pairs = self._compare(names, outputs, task_type, citations or {}, sql_results or {})
        reasons = [] if len(names) > 1 else ["Fewer than two providers were compared."]
        reasons += [f"{a} vs {b}: {why}" for (a, b), found in pairs.items() for why in found]

        # The harness sets each provider against the first.
        first, *others = [*outputs] or [""]
        scores = {
            f"{first}_vs_{other}": similarity(outputs[first] or "", outputs[other] or "")
            for other in others
        }
        details: dict[str, Any] = {"text_similarity": scores}
        if task_type == "sql":
            matches = {
                other: not (pairs.get((first, other)) or pairs.get((other, first)))
                for other in others
                if sql_results and None not in (sql_results.get(first), sql_results.get(other))
            }
            details = {"query_similarity": scores, "result_match": matches}
        elif task_type == "rag":
            drift = _citation_drift(first, others, citations or {})
            details |= {"citation_consistent": not drift, "citation_drift": drift}
        elif task_type == "summary":
            keys = set(map(_keys, outputs.values()))
            details["schema_consistent"] = len(keys) == 1 and None not in keys
        by_pair = {
            f"{a}_vs_{b}": {"consistent": not found, "reasons": found}
            for (a, b), found in pairs.items()
        }
        verdict = {"task_type": task_type, "consistent": not reasons}
        record = {
            "providers": names,
            **verdict,
            "similarity_scores": scores,
            "output_hashes": {
                name: None if text is None else self.hash_output(text)
                for name, text in outputs.items()
            },
            "tolerance_pct": self.tolerance_pct,
        }
        return {
            "consistent": not reasons,
            "similarity_scores": scores,
            "task_validation": verdict | {"reasons": reasons, "pairs": by_pair} | details,
            "audit_trail": [record],
        }

    def _compare(
        self,
        names: Sequence[str],
        outputs: Outputs,
        task_type: str,
        citations: Citations,
        results: Mapping[str, Any],
    ) -> dict[tuple[str, str], list[str]]:
        """For each pair of providers, the reasons why their outputs are not consistent."""
        variants, cited = {}, {}
        for name in names:
            if text := _text_of(name, outputs.get(name)):
                answer = read_output(task_type, text, results.get(name), self.decision_field)
                variants[name] = Variant(Output(text), answer)
                cited[name] = _sources(citations.get(name, answer.citations))
        context, pairs = Context(self.tolerance_pct, levels=LEVELS), {}
        for a, b in combinations(names, 2):
            pairs[a, b] = why_inconsistent(task_type, variants.get(a), variants.get(b), context)
            if citations and a in cited and b in cited and cited[a] != cited[b]:
                pairs[a, b].append(describe_difference("given citations", cited[a], cited[b]))
        return pairs

    def validate_rag_outputs(self, outputs: Outputs, citations: Citations) -> dict[str, Any]:
        return dict(self.validate(outputs, "rag", citations)["task_validation"])

    def validate_sql_outputs(self, queries: Outputs, results: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self.validate(queries, "sql", sql_results=results)["task_validation"])

    def validate_summary_outputs(self, outputs: Outputs) -> dict[str, Any]:
        return dict(self.validate(outputs, "summary")["task_validation"])

    @staticmethod
    def compute_similarity(text1: str, text2: str) -> float:
        return similarity(text1, text2)

    @staticmethod
    def hash_output(text: str) -> str:
        return hash_text(text).removeprefix("sha256:")


def _citation_drift(first: str, others: Sequence[str], citations: Citations) -> dict[str, Any]:
    cited = {name: set(citations.get(name) or ()) for name in (first, *others)}
    return {
        name: {"missing": sorted(cited[first] - sources), "extra": sorted(sources - cited[first])}
        for name, sources in cited.items()
        if sources != cited[first]
    }


def _keys(output: str | None) -> frozenset[str] | None:
    found = parse_json(output or "")
    return frozenset(found.value) if found and isinstance(found.value, dict) else None


def _text_of(name: str, output: object) -> str:
    if not isinstance(output, str | None):
        raise _UsageError(f"The output of {name} is a {type(output).__name__}. Pass its text.")
    return output if output and output.strip() else ""


def _sources(cited: Iterable[str] | None) -> list[str]:
    names = [cited] if isinstance(cited, str) else cited or ()
    return sorted({source_name(str(name).strip("[] ")) for name in names})
