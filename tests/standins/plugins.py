"""A provider and a task as a user would write them, on the public API alone."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from driftlab import Answer, Case, Message, Provider, ProviderError, RawResponse, Task, Workload


@dataclass(kw_only=True)
class Shouter(Provider):
    suffix: str = ""

    def send(self, request):
        return RawResponse(
            json.loads(request.body)["messages"][-1]["content"].upper() + self.suffix
        )


@dataclass(kw_only=True)
class Greeting(Task):
    def prepare(self, retriever):
        return Workload((Case("hi", "hello", (Message("user", "hello"),), expected="HELLO"),))

    def check(self, case, text, tolerance_pct):
        return Answer(text.strip("!"), correct=text.strip("!") == case.expected)


@dataclass(kw_only=True)
class Quitter(Greeting):
    during: str = "check"

    def prepare(self, retriever):
        return sys.exit(0) if self.during == "prepare" else super().prepare(retriever)

    def check(self, case, text, tolerance_pct):
        sys.exit(0)


@dataclass(kw_only=True)
class QuittingProvider(Provider):
    def send(self, request):
        sys.exit(0)


@dataclass(kw_only=True)
class LastWord(Greeting):
    """It has a field of its own named `choices`, and is lax about types."""

    choices: int = 2

    def check(self, case, text, tolerance_pct):
        return Answer(text.split()[-1], figures=[], correct=int(self.choices == 3))


@dataclass(kw_only=True)
class Flaky(Shouter):
    def send(self, request):
        if Path("broken").exists():
            raise ProviderError("The model is loading.", http_status=200, body="loading")
        return super().send(request)


@dataclass(kw_only=True)
class FirstWord(Task):
    """It has no cases of its own."""

    def check(self, case, text, tolerance_pct):
        word = text.split()[0].lower()
        return Answer(word, decides=True, decision=word, correct=word == case.expected)
