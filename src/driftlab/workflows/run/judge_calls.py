"""Makes a chat judge's calls. They are retried, capped, priced and recorded as a run's own are."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from driftlab.bundle.judge_calls import JudgeLog
from driftlab.config.validation import judge_error_names, with_judge_keys
from driftlab.core.credentials import redact_settings, redact_urls
from driftlab.core.errors import DriftlabError, UnfinishedError
from driftlab.core.hashing import hash_json, short_hash
from driftlab.core.records import (
    Case,
    DecisionSettings,
    Exchange,
    JudgeInfo,
    Message,
    Trial,
    WireRequest,
)
from driftlab.core.settings import Settings
from driftlab.providers.base import Provider
from driftlab.providers.prepared import prepare_requests
from driftlab.runner.budget import Budget, CostEstimator
from driftlab.runner.connection import Connection, connect
from driftlab.runner.pacing import CallAllowance, Pacer, with_retries
from driftlab.runner.runner import Runner
from driftlab.runner.schedule import Call
from driftlab.runner.toolbox import Toolbox
from driftlab.scoring.chat_judge import INSTRUCTIONS_VERSION
from driftlab.workflows.run.provider_setup import build_provider, price_of, refuse_credentials

MAX_TOKENS = 1024  # of the judge's reply, which leaves a reasoning model some room
_SAMPLING = {
    "temperature": 0.0,
    "seed": 0,
    "top_p": None,
    "logprobs": None,
}
_HOW_IT_IS_REACHED = ("base_url", "api_key_env", "timeout_s", "retry_on", "price", "headers")
_OUT_OF_CALLS = "max_calls is used up, as each question to the judge is a call. Raise it."


@dataclass(frozen=True)
class JudgeModel:
    """The model of `judge_provider`."""

    settings: Settings  # as if the judge were the run's provider

    @classmethod
    def of(cls, settings: Settings) -> "JudgeModel":
        assert isinstance(settings.judge_provider, dict)
        provider = dict(settings.judge_provider)
        limit = provider.pop("max_tokens", MAX_TOKENS)
        if type(limit) is not int or limit < 1:
            raise DriftlabError(f"judge_provider.max_tokens is {limit}. Set it to 1 or more.")
        own = {"provider": provider, "unload": False, "max_tokens": limit, **_SAMPLING}
        model = cls(settings.model_copy(update=own))
        with judge_error_names():
            refuse_credentials(model.settings)
            if settings.max_cost_usd is not None and not model.estimator:
                raise DriftlabError(
                    f"max_cost_usd cannot be enforced: no price is listed for the judge, "
                    f"{model.provider.model}, so set provider.price.input and .output."
                )
            model.request([Message("user", "?")])  # which refuses a bad parameter
        return model

    @cached_property
    def provider(self) -> Provider:
        return build_provider(self.settings)

    @cached_property
    def info(self) -> JudgeInfo:
        """What a bundle records of it. The name has a hash of all that could change a verdict."""
        shown = redact_settings(self.settings.provider)
        keys = {key: value for key, value in shown.items() if key not in _HOW_IT_IS_REACHED}
        digest = hash_json(
            [keys, self.settings.max_tokens, self.settings.judge_criteria, INSTRUCTIONS_VERSION]
        )
        name = f"{self.provider.name}/{self.provider.model}@{short_hash(digest)}"
        reply_format = self.provider.recorded_format(DecisionSettings())
        return JudgeInfo(name, reply_format, price_of(self.settings, self.provider))

    @property
    def estimator(self) -> CostEstimator | None:
        price = price_of(self.settings, self.provider)
        return CostEstimator(price, self.settings.max_tokens or MAX_TOKENS) if price else None

    def check(self) -> None:
        with judge_error_names():
            self.provider.check()

    def connect(self) -> AbstractContextManager[Connection]:
        return connect(
            build_provider(self.settings), str(self.info.reply_format), Toolbox(), self.info.price
        )

    def request(self, messages: Sequence[Message]) -> WireRequest:
        prompt = "\n\n".join(message.content for message in messages)
        sent = messages if self.provider.receives_history() else [Message("user", prompt)]
        case = Case("judge", prompt, tuple(sent))
        prepared = prepare_requests(self.provider, [case], self.settings, (), DecisionSettings())
        return prepared.requests[case.id]


class JudgeCalls:
    """The judge's connection. It is opened for the first call, since the rules may settle all."""

    def __init__(
        self,
        model: JudgeModel,
        log: Path,
        spare_calls: CallAllowance,
        budget: Budget | None,
        *,
        resumable: bool,
    ) -> None:
        """If the run is `resumable`, a fault or a cap that stops the judge is raised.

        Otherwise the replies would be lost with it, so the rest is left undecided.
        """
        settings, estimator = model.settings, model.estimator
        spending_limit = (budget, estimator) if budget and estimator else None
        self.log, self.price = JudgeLog(log), model.info.price
        self.stopped: str | None = None  # the cause
        self._model, self._resumable = model, resumable
        self._pacer = Pacer(
            settings.retry, settings.requests_per_minute, spare_calls, spending_limit
        )
        self._stack, self._lock = ExitStack(), threading.Lock()
        self._runner: Runner | None = None
        self._asking: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by request

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, self._stack:
            if self._runner:
                self._runner.close()
            self.log.close()

    def make(self, case: Case, messages: Sequence[Message]) -> Trial:
        """Return the recorded call with these messages, and make it first if there is none."""
        with self._lock:
            request = self._model.request(messages)
            asking = self._asking[digest := request.hash]
        with asking:
            if digest not in self.log.latest and not self.stopped:
                self.log.requests[digest], self.log.cases[digest] = request, case.id
                try:
                    self._send(digest)
                except DriftlabError as error:
                    cause = with_judge_keys(redact_urls(str(error)))
                    if self._resumable:
                        kind = UnfinishedError if error.exit_code == 3 else DriftlabError
                        raise kind(f"The judge stopped. {cause}") from error
                    self.stopped = cause
        return self.log.latest.get(digest) or Trial(digest, 0, (Exchange(None, ()),), "not made")

    def _send(self, digest: str) -> None:
        if not self._pacer.take_spare_call():
            raise UnfinishedError(_OUT_OF_CALLS)
        with self._lock:
            if self._runner is None:
                model, stack = self._model, self._stack
                connection = with_retries(
                    lambda: stack.enter_context(model.connect()), model.settings.retry
                )
                # One question that is too long for the judge says nothing of the others.
                log, others = self.log, {"the other questions"}
                self._runner = Runner(connection, log, log, self._pacer, progress={}, cases=others)
        self._runner.run_call(Call(digest, 0))
