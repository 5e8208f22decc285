"""`driftlab.CrossProviderValidator`, with results in the shape that IBM's harness gives."""

from collections.abc import Mapping, Sequence
from typing import Any

from driftlab.answers.json_text import parse_json
from driftlab.core.hashing import hash_text
from driftlab.stats import validator
from driftlab.stats.counting.similarity import similarity

Outputs = Mapping[str, str | None]
Citations = Mapping[str, Sequence[str]]


class CrossProviderValidator(validator.CrossProviderValidator):
    def validate(
        self,
        outputs: Outputs,
        task_type: str = "rag",
        citations: Citations | None = None,
        sql_results: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        result = super().validate(outputs, task_type, citations, sql_results)
        first, *others = [*outputs] or [""]
        scores = {
            f"{first}_vs_{other}": similarity(outputs[first] or "", outputs[other] or "")
            for other in others
        }
        details: dict[str, Any] = {"text_similarity": scores}
        if task_type == "sql":
            pairs = result["task_validation"]["pairs"]
            verdicts = {
                other: pairs.get(f"{first}_vs_{other}") or pairs[f"{other}_vs_{first}"]
                for other in others
                if sql_results and None not in (sql_results.get(first), sql_results.get(other))
            }
            matches = {other: verdict["consistent"] for other, verdict in verdicts.items()}
            details = {"query_similarity": scores, "result_match": matches}
        elif task_type == "rag":
            drift = _citation_drift(first, others, citations or {})
            details |= {"citation_consistent": not drift, "citation_drift": drift}
        elif task_type == "summary":
            keys = set(map(_keys, outputs.values()))
            details["schema_consistent"] = len(keys) == 1 and None not in keys
        record = {
            "providers": result["audit_trail"]["providers"],
            "task_type": task_type,
            "consistent": result["consistent"],
            "similarity_scores": scores,
            "output_hashes": {
                name: None if text is None else self.hash_output(text)
                for name, text in outputs.items()
            },
            "tolerance_pct": self.tolerance_pct,
        }
        return result | {
            "similarity_scores": scores,
            "task_validation": result["task_validation"] | details,
            "audit_trail": [record],
        }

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
