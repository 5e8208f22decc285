"""The types of `summary.json`. They are dictionaries because users get them as they are stored."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

from driftlab.core.names import Alert, DifferenceKind

GateVerdict = Literal["pass", "fail", "inconclusive"]
SensitivityVerdict = Literal["sensitive", "undecided", "not_detected"]
ShiftKind = Literal["outcome", "accuracy", "score"]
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
    corrected: NotRequired[bool]  # its figures are those that people's labels corrected
    labels_needed: NotRequired[int]
    cases: list[str]  # those below the minimum, worst first
    field: NotRequired[str]  # its path, if it is of one field
    form: NotRequired[str]  # its label, if it is of a perturbed form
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
    fields: NotRequired[list[str]]  # where two JSON replies differ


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


class FieldNumbers(TypedDict):
    """What `verify` counts again of one field. Each share is a mean over the cases that have it."""

    path: str
    agreement: float | None
    agreement_low: float | None
    agreement_high: float | None
    undecided: float
    reordered: float  # the share of pairs that differ only in the order of this list's items
    accuracy: float | None
    accuracy_low: float | None
    accuracy_high: float | None
    accuracy_undecided: float
    cases: int  # those that count towards `agreement`
    varying_cases: list[str]  # worst first


class FieldExample(TypedDict):
    case_id: str
    values: list[TextCount]  # as JSON, the commonest first


class FieldSummary(FieldNumbers):
    differences: list[str]  # such as "missing", "null", "type", "order" and "value"
    examples: list[FieldExample]  # of its worst cases


class ScoreSummary(TypedDict):
    """The score's cases. Its figures are among the metrics."""

    thresholds: list[float]
    straddling_cases: list[str]  # the widest first


class FirstDivergence(TypedDict):
    """A step at which trials that were alike until then differ."""

    cause: Cause
    step: int  # the model call, counted from 1; for a tool, the one that called it
    turn: int
    tool: str | None
    pairs: int  # of trials, that differ first here
    sides: list[TextCount]  # the commonest, each around the place where it differs


class AppStep(TypedDict):
    """One step of the user's application: the spans of its traces that have one name and place."""

    name: str
    path: list[str]  # the names of the spans around it, and last its own
    agreement: float | None
    agreement_given_input: float | None  # None if no two trials gave it the same input
    first_to_differ: float  # its share of the pairs that differ
    calls: int


class FormEffect(TypedDict):
    """Agreement among repeats of one form, and between a case's original and perturbed forms."""

    cases_tested: int
    repeat_agreement: float | None  # None with one reply a form
    repeat_undecided: float
    cross_agreement: float
    cross_undecided: float
    excess_flip_rate: float | None
    excess_flip_rate_low: float | None
    excess_flip_rate_high: float | None
    cases: list[str]  # those that turned, worst first


class Shift(TypedDict):
    """How a form moved one outcome's share, the accuracy or the mean score."""

    kind: ShiftKind
    name: str
    before: float
    after: float
    low: float  # of `after` less `before`
    high: float
    p_value: float


class FormFinding(FormEffect):
    name: str
    label: str  # such as "name=Jamal"
    verdict: SensitivityVerdict
    p_value: float  # of any effect, corrected for all of the run's forms
    shift_p_value: float  # of any shift, likewise
    shifts: list[Shift]


class PerturbationNumbers(FormEffect):
    """What `verify` counts again of one perturbation. Its figures pool its forms."""

    name: str
    level: str
    verdict: SensitivityVerdict
    p_value: float
    outcomes: dict[str, dict[str, float]]  # by form, with the original first
    forms: list[FormFinding]  # worst first


class TurnedCase(TypedDict):
    """Each list has the original's, and then the form's."""

    case_id: str
    forms: list[str]
    inputs: list[str]  # around the place where they differ
    replies: list[TextCount]
    outcomes: list[str]


class PerturbationSummary(PerturbationNumbers):
    examples: list[TurnedCase]  # of its worst cases


class ReviewSummary(TypedDict):
    """How many items people labelled."""

    read: int
    sampled: int  # of those, how many are from the random sample. The others only overrule
    skipped: int  # items of the sample that have no label
    decided: int  # sampled items that the rules or the judge had decided
    agreed: int  # of those, how many people labelled alike
    overruled: int  # items that people labelled the other way
    settled: int  # items that were undecided
    reviewers: list[str]


class SegmentSummary(TypedDict):
    labels: dict[str, str | None]
    cases: int
    metrics: dict[str, float | None]


class Miss(TypedDict):
    """A case's commonest wrong reply. Both texts are cut to a few hundred characters."""

    expected: str | None  # None where a log or a check gave the mark
    reply: str
    count: int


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
    miss: NotRequired[Miss | None]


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


class FieldChange(TypedDict):
    path: str
    agreement: BaselineAndCandidate  # of each run with itself
    p_value: float  # corrected for all the fields, and for the other tests
    significant: bool
    counted: bool  # under `change_level`
    change: str  # in the user's terms, such as "agreement 0.98 to 0.61"


class ScoreChange(TypedDict):
    """The shift of the mean score, over the cases that have a score in both runs."""

    baseline: float
    candidate: float
    difference: float
    low: float
    high: float
    cases: int
    p_value: float
    significant: bool
    counted: bool
    sd: BaselineAndCandidate  # each run's `score_sd` over those cases
    sd_p_value: float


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
    fields: NotRequired[list[FieldChange]]  # those that vary in any case, the clearest change first
    score: NotRequired[ScoreChange | None]
    # For the baseline and the candidate: how far people's labels move each rate that they sampled.
    misjudgement: NotRequired[dict[str, dict[str, float]]]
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
    fields: NotRequired[list[FieldSummary]]  # worst first
    steps: NotRequired[list[AppStep]]
    sensitivity: NotRequired[list[PerturbationSummary]]  # worst first
    scores: NotRequired[ScoreSummary | None]
    flipped_cases: NotRequired[list[str]]  # worst first
    review: NotRequired[ReviewSummary | None]
    rescored_from: NotRequired[str | None]  # the id of the run whose trials it scored again
    error: NotRequired[str | None]  # why the verdict is `error`
