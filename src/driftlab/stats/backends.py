"""Which backends and hosts answered, and whether the replies vary with them."""

from collections import Counter, defaultdict
from statistics import fmean

from driftlab.core.pair_sums import matching_pairs, pair_count
from driftlab.core.records import CaseResult, Output, Run
from driftlab.stats.counting.summary_types import HostSummary


def backend_pattern(result: CaseResult) -> str:
    """Return how the case's outputs vary with the fingerprints: a case's `backend` field."""
    seen = {(t.reply.fingerprint, t.output) for t in result.trials if t.reply}
    prints, outputs = {fingerprint for fingerprint, _ in seen}, {output for _, output in seen}
    if not seen or None in prints:
        return "unknown"
    if len(seen) > len(prints):
        return "variation within a backend"
    if len(prints) == 1:
        return "one backend, one output"
    if len(outputs) == 1:
        return "backend changed but output did not"
    return "output changed with backend"


def host_summaries(run: Run) -> list[HostSummary]:
    replies: Counter[tuple[str | None, str | None]] = Counter()
    rates = defaultdict(list)
    for result in run.cases:
        outputs: dict[tuple[str | None, str | None], list[Output | None]] = defaultdict(list)
        for trial in result.replies:
            upstream = trial.reply.upstream if trial.reply else None
            outputs[trial.exchange.endpoint, upstream].append(trial.output)
        for host, found in outputs.items():
            replies[host] += len(found)
            if len(found) > 1:
                same = matching_pairs(Counter(filter(None, found)).values())
                rates[host].append(same / pair_count(len(found)))
    return [
        HostSummary(
            endpoint=host[0],
            upstream=host[1],
            replies=count,
            agreement=fmean(rates[host]) if rates[host] else None,
        )
        for host, count in replies.most_common()
        if any(host)
    ]
