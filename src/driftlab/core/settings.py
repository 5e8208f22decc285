"""A run's settings, typed and validated. The defaults live in `conf/config.yaml`."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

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
    """Wraps a level or check passed from Python, so that pydantic does not serialize a scorer."""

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

    max_accuracy_drop: Share | None = None
    max_latency_p95_ms: Annotated[float, Field(gt=0)] | None = None
    stop_early: bool = False
    allow_truncated: bool = False
    allow_alerts: list[Alert] = []
    junit: str | None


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
