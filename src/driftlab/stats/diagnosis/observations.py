"""Each reply of an experiment, with the conditions under which it was made."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from driftlab.core.records import Output, Run, Token

Condition = Literal["alone", "load", "cold"]

_LOGPROB_DIGITS = 3


@dataclass(frozen=True)
class Observation:
    case_id: str
    condition: Condition
    output: Output | None  # None for an empty reply
    tokens: tuple[Token, ...]
    backend: str
    first: bool  # the first time that the diagnosis sent this case
    follows_itself: bool  # the call before it was the same request
    in_flight: int

    @property
    def signature(self) -> Hashable:
        """The text with its log-probabilities, which move long before the text does."""
        return self.output, tuple(round(token.logprob, _LOGPROB_DIGITS) for token in self.tokens)


def observe(run: Run, condition: Condition, case_ids: Collection[str]) -> list[Observation]:
    """The replies to `case_ids`, in the order sent. Filler counts as a neighbour only."""
    found, seen, previous = [], set(), None
    for trial in sorted(run.trials, key=lambda trial: trial.started or 0.0):
        if trial.reply and trial.case_id in case_ids:
            found.append(
                Observation(
                    trial.case_id,
                    condition,
                    trial.output,
                    trial.reply.tokens or (),
                    trial.backend,
                    first=condition == "alone" and trial.case_id not in seen,
                    follows_itself=trial.case_id == previous,
                    in_flight=trial.exchange.in_flight or 1,
                )
            )
        seen.add(trial.case_id)
        previous = trial.case_id
    return found


def grouped(
    observations: Iterable[Observation], key: Callable[[Observation], Hashable]
) -> list[list[Observation]]:
    groups = defaultdict(list)
    for observation in observations:
        groups[key(observation)].append(observation)
    return list(groups.values())


def varies(observations: Iterable[Observation]) -> bool:
    return len({observation.output for observation in observations}) > 1


def usual_texts(observations: Iterable[Observation]) -> dict[str, Output | None]:
    """Each case's most common reply."""
    return {
        group[0].case_id: Counter(o.output for o in group).most_common(1)[0][0]
        for group in grouped(observations, lambda o: o.case_id)
    }
