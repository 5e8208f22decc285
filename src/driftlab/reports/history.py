"""A history, as a page and as plain text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from driftlab.core.phrases import count_of, dollars, percent, shell_path, some_of
from driftlab.reports import guidance, sentences
from driftlab.reports.commands import arguments
from driftlab.reports.report import render
from driftlab.reports.results.history import describe_change
from driftlab.reports.terminal.layout import paragraphs
from driftlab.reports.timeline import timeline
from driftlab.reports.wording.findings import flips_sentence
from driftlab.reports.wording.run_names import run_name

Json = Mapping[str, Any]

STATUS_NAMES = {
    "first": "the first of its cases",
    "steady": "as usual",
    "blip": "a blip",
    "unconfirmed": "departs, not yet confirmed",
    "changed": "changed",
    "still_changed": "still as changed",
    "no_evidence": "no evidence",
}
_KINDS = {
    "step": "The replies changed",
    "unsteady": "The replies began to swing from check to check",
    "gradual": "The replies had drifted",
}
_OWN_VERDICTS = {"fail": "It failed its own gate", "changed": "It differs from its own baseline"}
_LISTED = 8


def history_report(result: Json) -> str:
    words = {
        "setup": _describe_setup(result),
        "sure": _describe_uncertainty(result),
        "title": _title,
        "when": _when,
        "also": _describe_changed_inputs,
        "remark": _remark,
        "status": _shown_status,
    }
    chart = timeline(result["checks"], result["changes"])
    notable = _notable(result["checks"])
    return render(
        "history",
        result=result,
        notable=notable,
        statuses=set(map(_shown_status, result["checks"])),
        settings=arguments(
            [] if result["change_level"] == "output" else [f"change_level={result['change_level']}"]
        ),
        approvals=_approvals(result),
        words=words,
        chart=chart,
        STATUS_NAMES=STATUS_NAMES,
    )


def history_text(result: Json, *, verbose: bool = False) -> str:
    """Without `verbose`, it fits one screen, and an earlier change gets only a line."""
    most, changes = (_LISTED, result["changes"]) if verbose else (2, result["changes"][-1:])
    blips = [check["time"][:10] for check in result["checks"] if check["status"] == "blip"]
    blocks = [
        [result["reason"], *guidance.history_caveats(result)],
        flips_sentence(result["checks"][-1]["flipped_cases"], " of the latest check"),
        [
            _title(c) + f"{describe_change(c)}."
            for c in result["changes"][: -len(changes)][-_LISTED:]
        ],
        *(_change(change, most) for change in changes),
        [f"Blips: {some_of(blips, _LISTED)}."] if blips else [],
        [
            f"{run_id} was {sentences.approval_line(approval)}."
            for run_id, approval in _approvals(result)[-most:]
        ],
        [f"Warning: {warning}" for warning in result["warnings"]],
        [
            f"{_describe_setup(result)} {_describe_uncertainty(result)}",
            f"Verdict: {result['verdict']}. {guidance.history_next_step(result)}",
            f"Report: {shell_path(result['report'])}",
        ],
    ]
    return paragraphs(*blocks)


def _shown_status(check: Json) -> str:
    """A steady check that follows a change is like the changed ones, and not as it used to be."""
    is_still_changed = check["status"] == "steady" and check["changes_before"]
    return "still_changed" if is_still_changed else str(check["status"])


def _approvals(result: Json) -> list[tuple[str, Json]]:
    """Each with the id of its check, the latest last."""
    found = [(c["run_id"], approval) for c in result["checks"] for approval in c["approvals"]]
    return sorted(found, key=lambda pair: pair[1]["time"])


def _notable(checks: Sequence[Json]) -> list[Json]:
    """A new fingerprint or host is news only where it is rare."""
    rare = sum(bool(check["new_serving"]) for check in checks) <= _LISTED
    calm = ("first", "steady")
    return [
        c
        for c in checks
        if c["status"] not in calm
        or c["approvals"]
        or c["verdict"] == "fail"
        or (rare and c["new_serving"])
    ]


def _change(change: Json, most: int) -> Iterator[str]:
    yield f"{_title(change)}. {_when(change)}"
    yield f"  First: {change['first_run']}. Confirmed by: {change['confirmed_run']}"
    for field in change["fields"][:most]:
        yield f"  Field {field['path']}: {field['change']}"
    for case in change["cases"][:most]:
        yield f"  Case {case['id']}: {case['change']}"
    if len(change["cases"]) > most:
        yield f"  and {len(change['cases']) - most:,} more, in the report"
    yield f"  {_describe_changed_inputs(change)}"
    for found in change["also_changed"][:most]:
        before, after = sentences.differing_values(found, 60)
        yield f"    {sentences.input_name(found['field'])}: {before} -> {after}"


def _describe_setup(result: Json) -> str:
    checks: Sequence[Json] = result["checks"]
    latest = next((check for check in reversed(checks) if check["cases"]), checks[-1])
    first, last = checks[0]["time"][:10], checks[-1]["time"][:10]
    span = f"on {first}" if first == last else f"from {first} to {last}"
    return (
        f"{count_of(len(checks), 'check')} {span}, most recently of "
        f"{count_of(latest['cases'], 'case')} ({run_name(latest['labels'])}).{_cost(checks)}"
    )


def _cost(checks: Sequence[Json]) -> str:
    if not (known := [check["cost_usd"] for check in checks if check["cost_usd"] is not None]):
        return ""
    if len(known) == len(checks):
        return f" In all, that cost {dollars(sum(known))}."
    return f" The cost is known for {count_of(len(known), 'check')}: {dollars(sum(known))}."


def _describe_uncertainty(result: Json) -> str:
    rule = (
        "Each check is judged by how much the checks before it varied, and a change counts once "
        "three checks show it."
    )
    if (share := result["detectable_change"]) is None:
        return rule
    least = percent(round(share, 2) or 0.01)
    return f"{rule} A change in under about {least} of all replies could go unseen."


def _title(change: Json) -> str:
    when = "by" if change["kind"] == "gradual" else "on"
    return f"{_KINDS[change['kind']]} {when} {change['first_time'][:10]}"


def _when(change: Json) -> str:
    times = [change[f"{which}_time"] for which in ("previous", "first", "confirmed")]
    daily = len({time[:10] for time in times}) == len(times)
    previous, _, confirmed = (t[:10] if daily else f"{t[:10]} at {t[11:16]} UTC" for t in times)
    cases = len(change["cases"])
    where = f"It shows in {count_of(cases, 'case')}" if cases else "No one case stands out"
    timing = f"The check before was on {previous}, and that of {confirmed} confirmed it."
    return " ".join(
        filter(None, (f"{where}.", sentences.changed_segments_line(change["segments"]), timing))
    )


def _describe_changed_inputs(change: Json) -> str:
    if names := [sentences.input_name(found["field"]) for found in change["also_changed"]]:
        return f"What else changed then: {some_of(names, _LISTED)}."
    return "Nothing else that was recorded changed then."


def _remark(check: Json) -> str:
    new = (
        f"New {n.replace('_', ' ')}: {some_of(check['serving'][n], 3)}"
        for n in check["new_serving"]
    )
    own = _OWN_VERDICTS.get(check["verdict"])
    approved = "Approved" if check["approvals"] else None
    return ". ".join(filter(None, (check["why_no_evidence"], approved, own, *new)))
