"""A run's settings, typed and validated. The defaults live in `conf/config.yaml`."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from driftlab.core.dotted_names import flatten
from driftlab.core.names import Alert, segment_fields

Share = Annotated[float, Field(ge=0, le=1)]
Functions = Mapping[str, Callable[..., Any] | str]  # levels or checks, by name
Order = Literal["interleaved", "paired", "grouped"]


SAMPLING = ("temperature", "seed", "top_p", "max_tokens", "logprobs")
_RESERVED_TAGS = (
    "verdict",
    "gate",
    "comparison",
    "baseline",
    "changes",
    "warnings",
    "model",
    "provider",
    "task_type",
    "imported",
    "traces",
)
MAX_CONCURRENCY = 1024
MAX_TRIALS = 5_000_000


class GivenFunction:
    """Wraps a function that is passed from Python, so that pydantic does not serialize it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __str__(self) -> str:
        """Return the name to record. For a module-level function, it is an importable name."""
        function = getattr(self.function, "func", self.function)
        named = getattr(function, "__qualname__", None)
        return (
            f"{function.__module__}:{named or getattr(function, 'name', type(function).__name__)}"
        )


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class RetrySettings(_Section):
    max_attempts: int = Field(ge=1)
    backoff_s: float = Field(ge=0)
    max_wait_s: float = Field(ge=0)


class GateSettings(_Section):
    """The `gate.` settings. Extra keys are `min_<metric>`, for any metric with an interval."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Share | None]

    min_field_agreement: Share | dict[str, Share] | None = None
    max_flipping_cases: Annotated[int, Field(ge=0)] | None = None
    max_score_sd: Annotated[float, Field(gt=0)] | None = None
    max_excess_flip_rate: Share | None = None
    max_accuracy_drop: Share | None = None
    max_latency_p95_ms: Annotated[float, Field(gt=0)] | None = None
    stop_early: bool = False
    allow_truncated: bool = False
    allow_alerts: list[Alert] = []
    junit: str | None
    markdown: str | None = None

    @field_validator("min_field_agreement", mode="before")
    @classmethod
    def _validate_field_minimums(cls, given: Any) -> Any:
        """Hydra nests the parts of a dotted key, so they are joined again here."""
        minimums = dict(flatten(given)) if isinstance(given, Mapping) else {"": given}
        minimums = {path: value for path, value in minimums.items() if value is not None}
        if any(
            type(value) not in (int, float) or not 0 <= value <= 1 for value in minimums.values()
        ):
            raise ValueError("it should be a share from 0 to 1, or a mapping such as {iban: 0.99}")
        return (minimums or None) if isinstance(given, Mapping) else given


class TrackingSettings(_Section):
    enabled: bool
    experiment: Annotated[str, Field(min_length=1)] | None
    max_traces: int = Field(ge=0)
    run_name: Annotated[str, Field(min_length=1, max_length=250)] | None = None
    tags: dict[str, str] = {}

    @field_validator("tags", mode="before")
    @classmethod
    def _validate_tags(cls, tags: Any) -> Any:
        if not isinstance(tags, dict):
            return tags
        for name in map(str, tags):
            if name in _RESERVED_TAGS or name.startswith(("driftlab.", "not_logged.")):
                raise ValueError(f"driftlab sets the tag {name} itself. Choose another name")
            if not re.fullmatch(r"\w[\w .:-]{0,249}", name):
                raise ValueError("a tag's name takes letters, digits, spaces and _ . : -")
        return {str(name): str(value) for name, value in tags.items() if value is not None}


class DiagnoseSettings(_Section):
    budget: int = Field(ge=1)
    unload: bool


class Settings(_Section):
    # Each of these three is validated against the class that it configures.
    provider: dict[str, Any]
    task: dict[str, Any]
    retriever: dict[str, Any]

    repeats: int
    concurrency: int = Field(ge=1, le=MAX_CONCURRENCY)
    order: Order
    warmup: int = Field(ge=0)
    unload: bool

    temperature: Annotated[float, Field(ge=0)] | None
    seed: int | None
    top_p: Share | None
    max_tokens: Annotated[int, Field(ge=1)] | None
    logprobs: Annotated[int, Field(ge=1, le=20)] | None

    tolerance_pct: float = Field(ge=0)
    semantic_model: str | None
    judge_model: str | None = None
    judge_span_model: str | None = None
    judge_provider: dict[str, Any] | str | None = None  # a name until `compose` expands it
    judge_criteria: str | None = None
    # Each is module:function, or a `GivenFunction`.
    levels: dict[str, Any] = {}
    checks: dict[str, Any] = {}
    perturb: list[Any] = []  # each is a built-in's name, module:function, or a `GivenFunction`
    swap: dict[str, list[Any]] = {}
    locale: str | None = None
    baseline: str | None
    baseline_key: str | None = None
    change_level: str
    allow_missing_cases: bool
    segment_by: list[str] | str | None = None
    gate: GateSettings

    retry: RetrySettings
    requests_per_minute: Annotated[float, Field(gt=0)] | None
    max_calls: Annotated[int, Field(ge=0)] | None
    max_cost_usd: Annotated[float, Field(ge=0)] | None = None
    dry_run: bool

    regulatory_mappings: dict[str, str]
    output_dir: str
    sign_key: str | None
    tracking: TrackingSettings
    diagnose: DiagnoseSettings

    @property
    def segments(self) -> tuple[str, ...]:
        return segment_fields(self.segment_by)

    @property
    def has_judge(self) -> bool:
        return bool(self.judge_model or self.judge_provider)

    @field_validator("perturb", mode="before")
    @classmethod
    def _validate_perturb(cls, given: Any) -> Any:
        listed = given if isinstance(given, list) else [] if given is None else [given]
        found = [GivenFunction(each) if callable(each) else each for each in listed]
        if not all(isinstance(each, str | GivenFunction) for each in found):
            raise ValueError("it should be a list, such as [option_order, mine:paraphrase]")
        return found

    @field_validator("swap", mode="before")
    @classmethod
    def _validate_swap(cls, given: Any) -> Any:
        found = {} if given is None else given
        lists = [v for v in found.values() if v is not None] if isinstance(found, dict) else [None]
        for values in lists:
            if not isinstance(values, list) or not 1 < len(values) == len(set(map(str, values))):
                raise ValueError("each column takes two or more different values: swap.name=[a,b]")
        return {column: values for column, values in found.items() if values is not None}

    @model_validator(mode="after")
    def _validate_combinations(self) -> "Settings":
        if self.repeats < 2:
            raise ValueError(
                f"repeats={self.repeats} is not measurable, since agreement compares two replies. "
                "Set repeats to 2 or more"
            )
        if self.judge_model and self.judge_provider:
            raise ValueError("judge_model and judge_provider each name a judge. Keep one of them")
        for k in range(self.repeats + 1, 9):
            if (self.gate.model_extra or {}).get(f"min_pass_hat_{k}") is not None:
                raise ValueError(f"gate.min_pass_hat_{k} needs repeats={k} or more")
        if self.gate.stop_early and self.order == "grouped":
            raise ValueError(
                "gate.stop_early looks after whole rounds, and order=grouped has none. "
                "Set order=interleaved"
            )
        if self.unload and self.concurrency > 1:
            raise ValueError("unload=true makes every call cold, which needs concurrency=1")
        return self
