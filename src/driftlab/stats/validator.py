"""Whether different providers gave the same answer to one request."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations
from typing import Any

from driftlab.answers.citations import source_name
from driftlab.answers.given_results import as_result
from driftlab.answers.json_text import parse_json
from driftlab.answers.reading import read_json, read_reply
from driftlab.answers.sql_comparison import spelling
from driftlab.answers.sql_reply import extract_query
from driftlab.answers.text import normalize, unwrap
from driftlab.core.errors import DriftlabError
from driftlab.core.hashing import canonical_json, hash_text
from driftlab.core.records import Answer, Output, Variant
from driftlab.scoring.level import Context
from driftlab.scoring.levels import LEVELS
from driftlab.stats.between_runs import consistency
from driftlab.stats.counting.similarity import similarity

TASK_TYPES = ("prompt", "rag", "sql", "summary")
MIN_SIMILARITY = 0.95


class _UsageError(DriftlabError, ValueError):
    """A wrong argument, which Python callers expect to catch as a ValueError."""


class CrossProviderValidator:
    """Checks outputs that you already have. It calls no model and runs no query."""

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
        outputs: Mapping[str, str | None],
        task_type: str,
        citations: Mapping[str, Sequence[str]] | None = None,
        sql_results: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Compare every pair of providers. Each argument maps a provider's name to its part."""
        _require_known(task_type)
        # An output from a provider that was not declared could disagree, so it counts too.
        names = list(dict.fromkeys([*self.providers, *outputs]))
        texts = {name: _text_of(name, outputs.get(name)) for name in names}
        answers = {
            name: self._read(task_type, text, name, sql_results or {})
            for name, text in texts.items()
            if text
        }
        cited = {
            name: _sources((citations or {}).get(name, answer.citations))
            for name, answer in answers.items()
        }
        variants = {name: Variant(Output(texts[name]), answer) for name, answer in answers.items()}
        context, scores, pairs = Context(self.tolerance_pct, levels=LEVELS), {}, {}
        for a, b in combinations(names, 2):
            reasons = _reasons(task_type, variants.get(a), variants.get(b), context)
            both = a in answers and b in answers
            if both and citations and cited[a] != cited[b]:
                reasons.append(_differ("given citations", cited[a], cited[b]))
            scores[f"{a}_vs_{b}"] = similarity(texts[a], texts[b]) if both else None
            pairs[a, b] = reasons

        reasons = [] if len(names) > 1 else ["Fewer than two providers were compared."]
        reasons += [f"{a} vs {b}: {why}" for (a, b), found in pairs.items() for why in found]
        return {
            "consistent": not reasons,
            "similarity_scores": scores,
            "task_validation": {
                "task_type": task_type,
                "consistent": not reasons,
                "reasons": reasons,
                "pairs": {
                    f"{a}_vs_{b}": {"consistent": not found, "reasons": found}
                    for (a, b), found in pairs.items()
                },
            },
            "audit_trail": {
                "timestamp": datetime.now(UTC).isoformat(),
                "providers": names,
                "task_type": task_type,
                "tolerance_pct": self.tolerance_pct,
                "min_similarity": MIN_SIMILARITY,
                "response_hashes": {
                    name: None if (text := outputs.get(name)) is None else hash_text(text)
                    for name in names
                },
            },
        }

    def _read(self, task_type: str, text: str, name: str, results: Mapping[str, Any]) -> Answer:
        if task_type == "summary":
            return read_json(text, self.decision_field)[0]
        if task_type != "sql":
            return read_reply(text)
        if (query := extract_query(text)) is None:
            return Answer(None, details={"error": "The reply holds no SQL query."})
        answer = Answer(query, decides=True, details={"query": query})
        if results.get(name) is None:
            return answer
        if (result := as_result(results[name])) is None:
            return Answer(None, details={"query": query, "error": str(results[name])})
        return replace(answer, result=result)


def _require_known(task_type: str) -> None:
    if task_type not in TASK_TYPES:
        raise _UsageError(f"Unknown task type {task_type!r}. Use one of: {', '.join(TASK_TYPES)}.")


def _text_of(name: str, output: object) -> str:
    if not isinstance(output, str | None):
        raise _UsageError(f"The output of {name} is a {type(output).__name__}. Pass its text.")
    return output if output and output.strip() else ""


def _sources(cited: Iterable[str] | None) -> list[str]:
    names = [cited] if isinstance(cited, str) else cited or ()
    return sorted({source_name(str(name).strip("[] ")) for name in names})


def _differ(what: str, a: Iterable[str], b: Iterable[str]) -> str:
    ours, theirs = (", ".join(side)[:200] or "none" for side in (a, b))
    return f"The {what} differ: {ours} against {theirs}."


def _reasons(task_type: str, a: Variant | None, b: Variant | None, context: Context) -> list[str]:
    """Why two replies are not consistent: the levels must find them the same, and text be alike."""
    if a is None or b is None:
        return ["An output is missing or blank."]
    if a.answer.value is None or b.answer.value is None:
        error = a.answer.details.get("error") or b.answer.details.get("error")
        return [f"A query gave no result: {error}" if task_type == "sql" else str(error)]
    if task_type == "sql" and (a.answer.result is None or b.answer.result is None):
        is_one_query = spelling(a.answer.value) == spelling(b.answer.value)
        cause = "The queries differ, and cannot be compared without the results of both."
        return [] if is_one_query else [cause]
    if task_type == "summary" and not (a.answer.schema_valid and b.answer.schema_valid):
        return ["An output is not strictly valid JSON, or does not fit the schema."]
    same, why = consistency(a, b, context)
    reasons = [] if same else [why if same is False else f"Undecided: {why}"]
    for what in ("figures", "citations") if same is not False and task_type != "sql" else ():
        ours, theirs = getattr(a.answer, what), getattr(b.answer, what)
        reasons += [_differ(what, ours, theirs)] if ours != theirs else []
    if (
        task_type != "sql"
        and (score := similarity(*(_comparable(v.text) for v in (a, b)))) < MIN_SIMILARITY
    ):
        reasons.append(f"Similarity is {math.floor(score * 1000) / 1000}, below {MIN_SIMILARITY}.")
    return reasons


def _comparable(text: str) -> str:
    """Layout, reasoning and the order of JSON keys neither help nor harm similarity."""
    parsed = parse_json(unwrap(text))
    return canonical_json(parsed.value) if parsed else normalize(text)
