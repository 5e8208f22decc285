"""A simulated endpoint with planted causes of drift, for use in memory or behind a ChatServer."""

import random
import threading
import uuid
from collections import deque
from dataclasses import replace

from driftlab.core.records import Attempt, Exchange, Reply, Token, Trial
from driftlab.runner.schedule import schedule
from driftlab.stats.diagnosis.design import FILLER, design_for
from tests.standins.chat_server import Response, completion
from tests.support import case_result, run_from

CAUSES = ("sampling", "prompt_cache", "concurrency", "backend", "response_cache", "unexplained")


class Planted:
    """Each cause changes a word of its own, in `share` of the prompts, at `rate` where random."""

    def __init__(self, causes, *, seed=0, rate=0.5, share=1.0, cache_size=None, cases=8):
        self.causes, self.rate, self.rng = set(causes), rate, random.Random(seed)
        prompts = [f"q{i}" for i in range(cases)]
        self.prone = {c: self.rng.sample(prompts, round(share * cases)) for c in sorted(causes)}
        self.cached, self.replays = deque(maxlen=cache_size), {}
        self.in_flight, self.lock = 0, threading.Lock()

    def reply(self, prompt, in_flight):
        if "response_cache" in self.causes and prompt in self.replays:
            return self.replays[prompt]
        second_backend = "backend" in self.causes and self.rng.random() < self.rate
        active = {
            "sampling": self.rng.random() < self.rate,
            "prompt_cache": prompt not in self.cached,
            "concurrency": in_flight > 1 and self.rng.random() < self.rate,
            "backend": second_backend,
            "unexplained": self.rng.random() < self.rate,
        }
        self.cached.append(prompt)
        tokens = []
        for cause, on in active.items():
            usual, other = f"{cause} ", f"{cause.upper()} "
            flipped = on and prompt in self.prone.get(cause, ())
            # Noise makes the other token the top one. Only sampling picks the lesser token.
            ranked = (other, usual) if flipped and cause != "sampling" else (usual, other)
            top = tuple(zip(ranked, (-0.6, -0.8), strict=True))
            chosen = other if flipped else usual
            tokens.append(Token(chosen, dict(top)[chosen], top))
        self.replays[prompt] = Reply(
            "".join(token.text for token in tokens),
            fingerprint="fp_b" if second_backend else "fp_a",
            response_id=f"chatcmpl-{uuid.UUID(int=self.rng.getrandbits(128)).hex}",
            created="1",
            tokens=tuple(tokens),
        )
        return self.replays[prompt]

    def respond(self, request):
        with self.lock:
            self.in_flight += 1
        threading.Event().wait(0.005)
        with self.lock:
            reply = self.reply(request.prompt, self.in_flight)
            self.in_flight -= 1
        logprobs = reply.tokens if request.json.get("logprobs") else None
        fields = {"id": reply.response_id, "created": 1, "fingerprint": reply.fingerprint}
        return Response(completion(reply.text, logprobs=logprobs, **fields))

    def experiments(self, *, budget=400, cases=8, logprobs=True):
        """The runs that `diagnose` would make of this endpoint, with no network."""
        design, ids = design_for(budget, cases), [f"q{i}" for i in range(cases)]
        loaded = [*ids, *(case.id for case in FILLER)]
        return {
            "alone": self._run(ids, design.alone, "paired", 1, logprobs),
            "load": self._run(loaded, design.load_without_cold, "interleaved", 8, logprobs),
        }

    def _run(self, ids, repeats, order, in_flight, logprobs):
        trials = {case_id: [] for case_id in ids}
        for moment, call in enumerate(schedule([[id_] for id_ in ids], repeats, order)):
            reply = self.reply(call.case_id, in_flight)
            reply = reply if logprobs else replace(reply, tokens=None)
            attempts = (Attempt(float(moment), 1.0),)
            trials[call.case_id].append(Trial(*call, (Exchange(reply, attempts, in_flight),)))
        return run_from([case_result(case_id, found) for case_id, found in trials.items()])
