"""The types of `summary.json`. They are dictionaries because users get them as they are stored."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from driftlab.core.names import Alert, DifferenceKind

GateVerdict = Literal["pass", "fail", "inconclusive"]
Cause = Literal["model", "tool", "user"]


class GateCheck(TypedDict):
    metric: str
    case_id: str | None  # None for the whole run
    minimum: float | None  # None where it has a maximum
    maximum: NotRequired[float]
    value: float | None
    low: float | None
    high: float | None
    verdict: GateVerdict
    reason: str
    repeats_needed: int | None
    cases: list[str]  # those below the minimum, worst first
    segment: NotRequired[dict[str, str | None]]  # its labels, if it is of one segment


class Gate(TypedDict):
    verdict: GateVerdict
    checks: list[GateCheck]


class Fork(TypedDict):
    """Where one variant leaves the case's most common reply."""

    variant: str
    kind: DifferenceKind
    position: int  # characters that the two share
    shared: str  # the end of what they share
    common_continues: str
    variant_continues: str
    token_gap: float | None  # between the top two tokens there, in log-probability
    excerpts: list[str]  # of the two, around their worst difference
    reason: NotRequired[str]  # by the rule, the judge or the user's level that compared them


class Divergence(TypedDict):
    kind: DifferenceKind  # the worst among the case's variants
    forks: list[Fork]  # worst first


class HiddenDrift(TypedDict):
    """The text held while the probabilities moved. Noise near the gap is about to show."""

    noise: float
    narrowest_gap: float | None


class VariantCount(TypedDict, total=False):
    label: str
    response_hash: str
    count: int
    text: str  # of the commonest only; trace.jsonl has every text


class TextCount(TypedDict):
    text: str
    count: int


class FirstDivergence(TypedDict):
    """A step at which trials that were alike until then differ."""

    cause: Cause
    step: int  # the model call, counted from 1; for a tool, the one that called it
    turn: int
    tool: str | None
    pairs: int  # of trials, that differ first here
    sides: list[TextCount]  # the commonest, each around the place where it differs


class SegmentSummary(TypedDict):
    labels: dict[str, str | None]
    cases: int
    metrics: dict[str, float | None]


class CaseSummary(TypedDict):
    id: str
    metrics: dict[str, float | None]
    replies: int
    unmeasurable: str | None
    sampled_metrics: list[str]
    request_hash: str | None
    retrieved_ids: list[str]
    backend: str
    variants: list[VariantCount]
    decisions: list[TextCount]
    divergence: Divergence | None
    hidden_drift: HiddenDrift | None
    partings: NotRequired[list[FirstDivergence]]  # earliest first
    parted_by: NotRequired[dict[Cause, int]]  # pairs of trials


class HostSummary(TypedDict):
    """The replies that came from one address, or through a gateway from one upstream host."""

    endpoint: str | None
    upstream: str | None
    replies: int
    agreement: float | None  # among them alone


class LevelTest(TypedDict):
    effect_size: float
    p_value: float  # corrected for all the tests
    significant: bool
    counted: bool  # under `change_level`
    undecided: NotRequired[float]  # the share of pairs. The test above counts them as the same


class RateTest(TypedDict):
    baseline: float
    candidate: float
    p_value: float
    significant: bool


class ChangeTest(TypedDict):
    p_value: float
    levels: dict[str, LevelTest]
    rates: dict[str, RateTest]
    smallest_possible_p: float
    sampled: bool
    alpha: float
    shuffles: int
    seed: int


class CaseChange(TypedDict):
    id: str  # in the baseline
    candidate_id: NotRequired[str]
    prompt: NotRequired[str]  # its start
    level: str  # at which it differs worst
    change: str  # in the user's terms, such as "approve to decline"
    reason: NotRequired[str]  # why the two replies of `example` differ
    example: list[TextCount]  # a reply of each run that shows it
    excerpts: list[str]  # of those two, around their worst difference
    # Half the unbiased squared MMD: 0 for one distribution, 1 for replies with nothing in common.
    effects: dict[str, float]
    text_effect: float
    answer_effect: float
    p_value: float
    q_value: float
    significant: bool  # survives false-discovery control
    flipped: bool  # one run always gave one reply or answer, and the other never did
    baseline: list[TextCount]  # each run's commonest replies
    candidate: list[TextCount]


class AccuracyChange(TypedDict):
    baseline: float
    candidate: float
    difference: float
    low: float
    high: float
    regressed: list[str]
    fixed: list[str]


class BaselineAndCandidate(TypedDict):
    baseline: float | None
    candidate: float | None


class Switch(TypedDict):
    """Over the cases that both runs have."""

    case_accuracy: dict[str, list[float]]  # by case: the baseline's, and the candidate's
    # The same with undecided replies counted as correct, for the cases that have any.
    case_accuracy_at_best: NotRequired[dict[str, list[float]]]
    field_accuracy: dict[str, AccuracyChange]  # where `expected` is a JSON object
    decision_agreement: BaselineAndCandidate  # of each with itself
    decision_agreement_between: float | None
    latency_p50_ms: BaselineAndCandidate
    latency_p95_ms: BaselineAndCandidate
    cost_per_1000_cases_usd: BaselineAndCandidate  # asked once each


class SwitchRow(TypedDict):
    baseline: str  # the two runs' names
    candidate: str
    switch: Switch
    gate: GateVerdict | None


class StoppingSummary(TypedDict):
    rule: str
    rounds: int
    ceiling: int


class InputDifference(TypedDict):
    field: str
    baseline: Any
    candidate: Any
    # For a field of the cases: those where it differs. The values above are the first one's.
    cases: list[str]


class Comparison(TypedDict):
    baseline: str
    candidate: str
    verdict: str
    reason: str
    change_level: str
    reading: str  # by which rules both runs were read
    changes: list[str]  # what changed, in the user's terms, worst first
    repeats_needed: int | None
    detectable_change: float | None  # the share of replies, as `reason` explains it
    checks: dict[str, bool | None]
    inputs: str
    input_differences: list[InputDifference]
    shared_cases: int
    only_in_baseline: list[str]
    only_in_candidate: list[str]
    cases: list[CaseChange]  # those whose replies differ, worst first
    test: ChangeTest | None
    accuracy: AccuracyChange | None
    switch: NotRequired[Switch]
    doubt: NotRequired[str | None]  # why it could clear nothing, whatever its replies
    other_writes: NotRequired[list[str]]  # the cases in which the two runs wrote differently
    gate: NotRequired[Gate | None]  # of `compare`. A run keeps its own
    pass_hats: NotRequired[dict[str, AccuracyChange]]
    warnings: list[str]


class Summary(TypedDict):
    run_id: str
    verdict: str
    imported: bool
    labels: dict[str, Any]
    facets: dict[str, Any]
    not_sent: dict[str, Any]
    trials: dict[str, int]
    metrics: dict[str, float | None]
    null_reasons: dict[str, str]
    peak_in_flight: int | None
    replayed_cases: list[str]
    hosts: list[HostSummary]
    alerts: list[Alert]
    allowed_alerts: NotRequired[list[Alert]]  # those of them that the run's gate settings let pass
    warnings: list[str]
    gate: Gate | None
    comparison: Comparison | None
    varying_cases: list[str]
    cases: list[CaseSummary]
    hint: str | None
    parted_by: NotRequired[dict[Cause, int]]
    stopping: NotRequired[StoppingSummary | None]
    segments: NotRequired[list[SegmentSummary]]
