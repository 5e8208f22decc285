"""A provider and a task as a user would write them, on the public API alone."""

import json
from dataclasses import dataclass

from driftlab import Answer, Case, Message, Provider, RawResponse, Task, Workload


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
