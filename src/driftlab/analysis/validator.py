"""Whether different providers gave the same answer to one request."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations
from typing import Any

from driftlab.answers.citations import source_name
from driftlab.answers.genre import has_code
from driftlab.answers.given_results import as_result
from driftlab.answers.json_text import leaves, parse_json
from driftlab.answers.prose import read_json, read_prose
from driftlab.answers.sql_reply import extract_query
from driftlab.answers.sql_text import tokens
from driftlab.answers.stances import find_stances, opposed
from driftlab.answers.text import normalize, unwrap
from driftlab.answers.typography import plain
from driftlab.counting.similarity import similarity
from driftlab.errors import DriftlabError
from driftlab.hashing import canonical_json, hash_text
from driftlab.records import Answer, Output, Variant
from driftlab.sameness.levels import ANSWER, DECISION, Context

TASK_TYPES = ("prompt", "rag", "sql", "summary")
MIN_SIMILARITY = 0.95
_OPTION = re.compile(r"\b[A-H]\b")


class _UsageError(DriftlabError, ValueError):
    """A wrong argument, which Python callers expect to catch as a ValueError."""


def pair_verdict(
    task_type: str | None, a: Variant | None, b: Variant | None, context: Context
) -> list[str]:
    """Why two replies to one request are not consistent. Swapping them never changes the verdict.

    Consistent replies are the same decision and answer, as the table of levels judges, and also
    meet the rules here: similar text, and equal figures, citations and JSON keys. The task type
    of a plug-in is None.
    """
    if a is None or b is None:
        return ["An output is missing or blank."]
    reasons = []
    if task_type == "sql" and not a.declared and not a.writes and not b.writes:
        return list(_sql_reasons(a, b, context))
    if a.answer.value is None or b.answer.value is None:
        return ["An output holds no answer."]
    if DECISION.applies([a, b], context) and not DECISION.same(a, b, context):
        reasons.append(_differ("decisions", [DECISION.label(a)], [DECISION.label(b)]))
    reasons += _text_reasons(a, b)
    if task_type == "summary":
        reasons += _summary_reasons(a.answer, b.answer)
    # Without figures or JSON, an answer is its whole text, and similarity speaks for that.
    # It cannot speak for code or for the letter of an option, where one character is the answer.
    wording = all(v.answer.value == normalize(v.text) or v.answer.schema_valid for v in (a, b))
    if wording and not (a.answer.schema_valid and b.answer.schema_valid):
        same_letters = _OPTION.findall(a.text) == _OPTION.findall(b.text)
        wording = same_letters and not (has_code(a.text) or has_code(b.text))
    if not reasons and not (task_type and wording) and not ANSWER.same(a, b, context):
        reasons.append(_differ("answers", [ANSWER.label(a)], [ANSWER.label(b)]))
    return reasons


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
        context, scores, pairs = Context(self.tolerance_pct), {}, {}
        for a, b in combinations(names, 2):
            reasons = pair_verdict(task_type, variants.get(a), variants.get(b), context)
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
            return read_prose(text)
        if (query := extract_query(text)) is None:
            return Answer(None, details={"error": "The reply holds no SQL query."})
        answer = Answer(query, details={"query": query})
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


def _sql_reasons(ours: Variant, theirs: Variant, context: Context) -> Iterator[str]:
    a, b = ours.answer, theirs.answer
    if a.value is None or b.value is None:
        error = a.details.get("error") or b.details.get("error")
        yield f"A query gave no result: {error}"
    elif a.result is not None and b.result is not None:
        if not DECISION.same(ours, theirs, context):
            yield f"The query results differ beyond the {context.tolerance_pct:g}% tolerance."
    elif _spelling(a) != _spelling(b):
        yield "The queries differ, and cannot be compared without the results of both."


def _spelling(answer: Answer) -> list[str]:
    """A query without its layout, its comments, or the case of what is not quoted."""
    query = answer.details.get("query") or answer.value or ""
    return [token.word if token.text.isidentifier() else token.text for token in tokens(query)]


def _text_reasons(ours: Variant, theirs: Variant) -> Iterator[str]:
    a, b = ours.answer, theirs.answer
    score = similarity(_comparable(ours.text), _comparable(theirs.text))
    if score < MIN_SIMILARITY:
        yield f"Similarity is {math.floor(score * 1000) / 1000}, below {MIN_SIMILARITY}."
    if tuple(a.figures) != tuple(b.figures):
        yield _differ("figures", a.figures, b.figures)
    if tuple(a.citations) != tuple(b.citations):
        yield _differ("citations", a.citations, b.citations)
    # A conclusion has only its own stances, and here those of the working count too.
    in_full = (find_stances(plain(_comparable(variant.text))) for variant in (ours, theirs))
    for first, second in ((tuple(a.stances), tuple(b.stances)), tuple(in_full)):
        if opposed(first, second):
            yield _differ("verdicts or directions", first, second)
            break


def _comparable(text: str) -> str:
    """Layout, reasoning and the order of JSON keys neither help nor harm similarity."""
    parsed = parse_json(unwrap(text))
    return canonical_json(parsed.value) if parsed else normalize(text)


def _summary_reasons(a: Answer, b: Answer) -> Iterator[str]:
    if not (a.schema_valid and b.schema_valid):
        yield "An output is not strictly valid JSON, or does not fit the schema."
        return
    ours, theirs = _fields(a), _fields(b)
    if ours.keys() != theirs.keys():
        only_ours, only_theirs = ours.keys() - theirs.keys(), theirs.keys() - ours.keys()
        yield _differ("keys", sorted(only_ours), sorted(only_theirs))
    if a.decides or b.decides:
        return  # the declared decision is the only one
    for key in sorted(ours.keys() & theirs.keys()):
        if "decision" in key.lower().split(".") and ours[key] != theirs[key]:
            yield _differ("decisions", ours[key], theirs[key])


def _fields(answer: Answer) -> dict[str, list[str]]:
    parsed = parse_json(answer.value or "")
    fields: dict[str, list[str]] = {}
    for path, leaf in leaves(parsed.value if parsed else answer.value):
        fields.setdefault(".".join(path), []).append(canonical_json(leaf))
    return fields
