"""What differs between two runs' inputs, field by field."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from driftlab.records import CaseResult, Run

# Settings that decide where a result goes or how it is judged, not what the model is sent.
_BOOKKEEPING = (
    *("baseline", "gate", "output_dir", "sign_key", "tracking", "dry_run", "max_calls"),
    *("semantic_model", "diagnose", "regulatory_mappings"),
)
_CASE_FIELDS: dict[str, Callable[[CaseResult], Any]] = {
    "prompt": lambda r: r.case.prompt,
    "expected": lambda r: r.case.expected,
    "system_prompt": lambda r: [m.content for m in r.case.messages if m.role == "system"],
    "retrieved_ids": lambda r: [snippet.id for snippet in r.case.snippets],
    "retrieved_snippets": lambda r: [snippet.text for snippet in r.case.snippets],
}


@dataclass(frozen=True)
class Difference:
    field: str
    baseline: Any
    candidate: Any
    # For a field of the cases: those where it differs. The values above are the first one's.
    cases: tuple[str, ...] = ()


def input_differences(
    baseline: Run, candidate: Run, pairs: Sequence[tuple[CaseResult, CaseResult]]
) -> list[Difference]:
    before, after = _fields(baseline), _fields(candidate)
    found = [
        Difference(name, before.get(name), after.get(name))
        for name in dict.fromkeys([*before, *after])
        if before.get(name) != after.get(name)
    ]
    for name, read in _CASE_FIELDS.items():
        found += _case_difference(name, read, pairs)
    if not found:  # such as a driftlab release that words a task's instructions differently
        found += _case_difference("request", lambda r: r.request and r.request.hash, pairs)
    return found


def flatten(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings under the dotted names that the command line uses."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _fields(run: Run) -> dict[str, Any]:
    info = run.info
    settings = {key: value for key, value in info.config.items() if key not in _BOOKKEEPING}
    served = sorted({t.reply.served_model for t in run.trials if t.reply and t.reply.served_model})
    return {
        **dict(flatten(info.labels if info.imported else settings)),
        **dict.fromkeys(info.not_sent),
        **info.inputs,
        **dict(flatten(info.backend)),
        "served_model": ", ".join(served) or None,
    }


def _case_difference(
    name: str, read: Callable[[CaseResult], Any], pairs: Sequence[tuple[CaseResult, CaseResult]]
) -> list[Difference]:
    differing = [(a, b) for a, b in pairs if read(a) != read(b)]
    ids = tuple(a.case.id for a, _ in differing)
    return [Difference(name, read(a), read(b), ids) for a, b in differing[:1]]
