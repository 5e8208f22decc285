"""How a call budget is split among the experiments, and the filler that makes the load."""

from dataclasses import dataclass

from driftlab.core.errors import DriftlabError
from driftlab.core.records import Case, Message

SMALLEST_BUDGET = 50
_CALLS_FOR_A_CASE = 50
_MOST_CALLS_FOR_A_CASE = 130
_PROBE_CALLS = 2


def _own_case(name: str, prompt: str) -> Case:
    return Case(f"driftlab-{name}", prompt, (Message("user", prompt),))


def _readings(count: int) -> str:
    lines = (f"Day {day}: {7 * day % 23} mm of rain." for day in range(1, count + 1))
    return " ".join(lines) + " Describe this weather."


PROBE = _own_case("probe", "Name one colour.")
# Of varied length, so that batches differ in their padding and in when their rows finish.
FILLER = (
    _own_case("filler-short", "Name three rivers."),
    _own_case("filler-medium", _readings(6)),
    _own_case("filler-long", _readings(20)),
)


@dataclass(frozen=True)
class Design:
    """Repeats of each case in each experiment."""

    cases: int
    calls: int  # the most that the whole diagnosis makes, retries aside
    alone: int
    cold: int
    load: int
    load_without_cold: int  # where the server has no cache switch, load gets those calls
    remedy_calls: int


def design_for(budget: int, cases: int) -> Design:
    if budget < SMALLEST_BUDGET:
        raise DriftlabError(
            f"A diagnosis needs at least {SMALLEST_BUDGET} calls, and {budget} are allowed. "
            "Raise diagnose.budget or max_calls."
        )
    cases = min(cases, budget // _CALLS_FOR_A_CASE)
    calls = min(budget, max(cases * _MOST_CALLS_FOR_A_CASE, budget * cases // 8))
    left = calls - _PROBE_CALLS
    # The control gets the most: an odd reply under load counts for more, the more calls alone
    # were steady. Its repeats go in pairs.
    alone = int(0.41 * left / cases / 2) * 2
    cold = max(2, int(0.085 * left / cases))
    load = int(0.305 * left / (cases + len(FILLER)))
    without_cold = load + cold * cases // (cases + len(FILLER))
    remedy_calls = left - (alone + cold) * cases - load * (cases + len(FILLER))
    return Design(cases, calls, alone, cold, load, without_cold, remedy_calls)
