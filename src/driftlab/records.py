"""The frozen values that every layer speaks in."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from driftlab.hashing import hash_json, hash_text, tag_non_finite

Status = Literal["ok", "empty", "failed"]
# Among a reply's notices: the log that it was imported from says that a cache gave it.
CACHE_HIT = "the log marks replies as cache hits"
Cell = str | int | float | None


class Snippet(NamedTuple):
    """A retrieved passage. Its id is `<source>#p<n>`."""

    id: str
    text: str
    metadata: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Message:
    role: str  # "system", "user" or "assistant"
    content: Any  # text; a plug-in may give its provider a list of blocks


@dataclass(frozen=True, slots=True)
class Span:
    """When a piece of work really ran."""

    started: float  # seconds since the epoch
    duration_ms: float


@dataclass(frozen=True, slots=True)
class Case:
    """One question, with the messages that a task built for it."""

    id: str
    prompt: str
    messages: tuple[Message, ...] = ()
    expected: Any = None
    snippets: tuple[Snippet, ...] = ()
    retrieval: Span | None = None
    # Whatever else the task needs to check a reply, as JSON values.
    details: Mapping[str, Any] = field(default_factory=dict)


def dataset_hash(cases: Iterable[Case]) -> str:
    ordered = sorted(cases, key=lambda case: case.id)
    return hash_json([[case.id, case.prompt, tag_non_finite(case.expected)] for case in ordered])


@dataclass(frozen=True, slots=True)
class Request:
    """What to ask a model. A provider leaves out each field that is None."""

    messages: tuple[Message, ...]
    temperature: float | None = None
    seed: int | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    logprobs: int | None = None  # how many top tokens to return at each position


@dataclass(frozen=True)
class WireRequest:
    """A request exactly as it is sent: `body` is the JSON text whose UTF-8 the server receives."""

    path: str
    body: str
    model_in_path: bool = False

    @cached_property
    def hash(self) -> str:
        body = json.loads(self.body)
        return hash_json({"path": self.path, "body": body} if self.model_in_path else body)


@dataclass(frozen=True, slots=True)
class RawResponse:
    """A successful response, unparsed. `headers` holds only request ids and cache signs."""

    body: str
    http_status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None = None  # among the input tokens
    reasoning_tokens: int | None = None  # among the output tokens


class Action(NamedTuple):
    """A call of a tool, without the call's id."""

    name: str
    arguments: str  # in RFC 8785 form; as the model wrote them, if they are not JSON


class Token(NamedTuple):
    """A generated token, with the likeliest tokens at its position, best first."""

    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """What a response says, before any clean-up. None means unreported, never "the same"."""

    text: str
    # Set when the reply is blank, refused or blocked: such a reply agrees with nothing.
    empty_reason: str | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    upstream: str | None = None  # the host or provider that a gateway says it routed to
    response_id: str | None = None
    created: str | None = None  # the server's own time stamp, as text
    finish_reason: str | None = None
    truncated: bool = False
    usage: Usage | None = None
    tokens: tuple[Token, ...] | None = None
    notices: tuple[str, ...] = ()  # warnings from the server
    actions: tuple[Action, ...] = ()  # sorted, since the calls of one message have no order


@dataclass(frozen=True, slots=True)
class Attempt:
    """One send. A failed one keeps its error and the body that came with it."""

    started: float
    duration_ms: float
    waited_ms: float = 0.0  # back-off and rate limiting before it: never latency
    http_status: int | None = None
    error: str | None = None
    body: str | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Exchange:
    """A step in which the model is asked. A failed one has no reply; a logged one, no attempts."""

    reply: Reply | None
    attempts: tuple[Attempt, ...] = ()
    in_flight: int | None = None  # the most calls of this run open at once during the last attempt
    endpoint: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A step in which a tool answers the model."""

    name: str | None
    result: str


Step = Exchange | ToolResult


class Output(NamedTuple):
    """What a trial said last, and all that it did."""

    text: str
    actions: tuple[Action, ...] = ()

    @property
    def hash(self) -> str:
        return hash_json([self.text, self.actions]) if self.actions else hash_text(self.text)

    @property
    def shown(self) -> str:
        """For people: the text, and then a line for each action."""
        if not self.actions:
            return self.text
        calls = (f"→ {name}({arguments})" for name, arguments in self.actions)
        return "\n".join(filter(None, (self.text, *calls)))


@dataclass(frozen=True, slots=True)
class Trial:
    """One repeat of one case. A plain call is a trial of one step."""

    case_id: str
    repeat: int
    steps: tuple[Step, ...]
    error: str | None = None
    correct: bool | None = None  # as a log marks it, which outranks our own reading

    @property
    def exchange(self) -> Exchange:
        """The last one, which decides how the trial ended."""
        if isinstance(last := self.steps[-1], Exchange):
            return last
        return [step for step in self.steps if isinstance(step, Exchange)][-1]

    @property
    def reply(self) -> Reply | None:
        return self.exchange.reply

    @property
    def status(self) -> Status:
        if (reply := self.reply) is None:
            return "failed"
        return "empty" if reply.empty_reason else "ok"

    @property
    def output(self) -> Output | None:
        """None for an empty or failed trial, which can agree with no other."""
        if (reply := self.reply) is None or reply.empty_reason:
            return None
        if len(self.steps) == 1:
            return Output(reply.text, reply.actions)
        replies = (step.reply for step in self.steps if isinstance(step, Exchange) and step.reply)
        return Output(reply.text, tuple(action for each in replies for action in each.actions))

    @property
    def truncated(self) -> bool:
        return any(isinstance(s, Exchange) and s.reply and s.reply.truncated for s in self.steps)

    @property
    def response_hash(self) -> str | None:
        return None if (reply := self.reply) is None else hash_text(reply.text)

    @property
    def started(self) -> float | None:
        return attempts[-1].started if (attempts := self.exchange.attempts) else None

    @property
    def latency_ms(self) -> float | None:
        return attempts[-1].duration_ms if (attempts := self.exchange.attempts) else None

    @property
    def backend(self) -> str:
        """All that is known of what served it, as one name."""
        if (reply := self.reply) is None:
            return ""
        known = (reply.fingerprint, reply.served_model, reply.upstream, self.exchange.endpoint)
        return " / ".join(filter(None, known))


@dataclass(frozen=True, slots=True)
class SqlResult:
    """A query's rows. Blobs and non-finite numbers are held as text."""

    columns: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]
    ordered: bool = False  # whether the case asks for this order of rows


@dataclass(frozen=True, slots=True)
class Answer:
    """A reply as its task read it. Bundles keep these, so metrics need no task to recompute."""

    # What the reply says, in a form that is equal for equal answers. None: it holds no usable
    # answer, as with a failed query, and agrees with nothing.
    value: str | None
    # Where set, answers are compared by these rows, and `value` only describes them.
    result: SqlResult | None = None
    figures: tuple[str, ...] = ()  # canonical, so equal tuples mean the same figures
    citations: tuple[str, ...] = ()  # sources, sorted
    stances: tuple[str, ...] = ()  # verdicts and directions, such as "approve" or "down"
    # Whether the task has decisions at all. With neither `decision` nor `result`, this reply
    # failed to give one.
    decides: bool = False
    decision: str | None = None
    schema_valid: bool | None = None
    citation_accuracy: float | None = None
    correct: bool | None = None  # None: the case has no `expected`
    # For people, as JSON values: the query, its error, unknown citations and the like.
    details: Mapping[str, Any] = field(default_factory=dict)
    wording: str = ""  # the names and terms around the figures of `value`, which must not clash
    exact: bool | None = None  # whether it is `correct` with no tolerance


@dataclass(frozen=True, slots=True)
class Variant:
    """One distinct output for a case, and what was made of it."""

    output: Output
    answer: Answer
    validation: Span | None = None
    # Mean cosine between its embedding and those of the case's other replies.
    semantic_similarity: float | None = None
    writes: tuple[Action, ...] = ()  # the actions that may change something, less ignored fields
    declared: bool = False  # the user said where the decision is, and that outranks a query's rows

    @property
    def text(self) -> str:
        return self.output.text


@dataclass(frozen=True, slots=True)
class Sample:
    """Classes too many to compare all, and the pairs of them that were drawn and judged."""

    classes: tuple[int, ...]
    pairs: tuple[tuple[int, int, bool], ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """Which of a case's variants are the same, under one rule."""

    # For each variant, as ranked. Those of one class are the same; None agrees with nothing.
    classes: tuple[int | None, ...]
    # Sameness is not transitive, so these pairs of classes are the same too.
    exceptions: tuple[tuple[int, int], ...] = ()
    samples: tuple[Sample, ...] = ()
    judge: str = ""  # the model that judged, as name@revision, where one did


@dataclass(frozen=True)
class CaseResult:
    """A case with its trials, by repeat; once they are read, its variants and judgements."""

    case: Case
    request: WireRequest | None
    trials: tuple[Trial, ...]
    variants: Mapping[Output, Variant] = field(default_factory=dict)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)  # by the rules that apply

    @cached_property
    def replies(self) -> tuple[Trial, ...]:
        """The trials that did not fail."""
        return tuple(trial for trial in self.trials if trial.reply is not None)

    @cached_property
    def ranked(self) -> tuple[tuple[Variant, int], ...]:
        """Each variant with its count, the most common first. Ties go by output, not by time."""
        counts = Counter(output for trial in self.trials if (output := trial.output) is not None)
        in_order = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple((self.variants[output], count) for output, count in in_order)

    @property
    def empty(self) -> int:
        return len(self.replies) - sum(count for _, count in self.ranked)

    def variant_of(self, trial: Trial) -> Variant | None:
        return None if (output := trial.output) is None else self.variants[output]


@dataclass(frozen=True, slots=True)
class SubjectInfo:
    """What was measured, and so which evidence there can be."""

    kind: str
    called: bool  # driftlab ran its trials: they are planned and timed, and its settings apply
    on_the_wire: bool  # each request and raw response is on record


MODEL_CALL = SubjectInfo("model", called=True, on_the_wire=True)
LOG = SubjectInfo("log", called=False, on_the_wire=False)


@dataclass(frozen=True, slots=True)
class DecisionSettings:
    """Where a reply's decision is, and what is no part of its answer. These are `task.` keys."""

    decision_field: str | None = None
    decision_pattern: str | None = None
    choices: tuple[str, ...] | None = None
    ignore_fields: tuple[str, ...] | None = None

    @property
    def declared(self) -> bool:
        return bool(self.decision_field or self.decision_pattern or self.choices)


@dataclass(frozen=True, slots=True)
class ReaderSettings:
    """All that it takes to read a run's replies again, without its task or its input files."""

    # A query cannot be run again, nor a plug-in imported, so their answers stay as recorded.
    kind: Literal["prompt", "rag", "summary", "sql", "plugin"] = "prompt"
    json_schema: str | None = None
    decisions: DecisionSettings = DecisionSettings()


@dataclass(frozen=True, slots=True)
class Parent:
    """The sweep or diagnosis that a run is part of."""

    id: str
    name: str
    kind: str
    jobs: tuple[str, ...] = ()  # the names of all that a sweep planned
    job: int | None = None  # this run's place among them


@dataclass(frozen=True)
class RunInfo:
    """What is known about a run before its first call."""

    id: str
    created: str
    # model, provider, task_type, temperature, seed, top_p, max_tokens, concurrency, repeats.
    # A sampling label is None unless it was sent.
    labels: Mapping[str, Any]
    config: Mapping[str, Any]
    planned: int
    reply_format: str
    tolerance_pct: float
    subject: SubjectInfo = MODEL_CALL
    reader: ReaderSettings = ReaderSettings()
    # The versions of the rules that read its `replies`, and that judged its `answers`.
    rules: Mapping[str, int] = field(default_factory=dict)
    not_sent: Mapping[str, Any] = field(default_factory=dict)  # set, but unsupported here
    inputs: Mapping[str, str] = field(default_factory=dict)  # dataset_hash, corpus_hash, ...
    backend: Mapping[str, Any] = field(default_factory=dict)  # server_version, model_digest, ...
    versions: Mapping[str, str] = field(default_factory=dict)
    resumes: tuple[Mapping[str, Any], ...] = ()  # one note for each break
    notes: tuple[str, ...] = ()  # warnings about its inputs
    parent: Parent | None = None
    parallel_jobs: int = 1  # jobs of its sweep that could load the endpoint at the same time

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that brought the replies about. A log's are unknown."""
        return self.config if self.subject.called else {}


@dataclass(frozen=True)
class Run:
    """A bundle in memory, without the raw responses. All analysis starts from this."""

    info: RunInfo
    cases: tuple[CaseResult, ...]

    @cached_property
    def trials(self) -> tuple[Trial, ...]:
        return tuple(trial for result in self.cases for trial in result.trials)
