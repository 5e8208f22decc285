"""The comparisons behind three causes: `backend`, `prompt_cache` and `concurrency`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from driftlab.stats.diagnosis.association import Association, associate
from driftlab.stats.diagnosis.observations import Observation
from driftlab.stats.permutation import ALPHA

# With more backends than this, holding each one fixed would leave nothing to compare.
_MOST_BACKENDS_HELD = 8


@dataclass(frozen=True)
class Contrast:
    cause: str
    name: str
    result: Association


def run_contrasts(observations: Sequence[Observation]) -> list[Contrast]:
    """Every comparison that these replies allow."""
    backend = _backend(observations)
    few = len({o.backend for o in observations}) <= _MOST_BACKENDS_HELD
    hold = few or (backend is not None and backend.p_value <= ALPHA)

    def held(observation: Observation) -> Hashable:
        return observation.backend if hold else None

    alone = [o for o in observations if o.condition == "alone"]
    later = [o for o in alone if not o.first]
    cold = [o for o in observations if o.condition == "cold"]
    loaded = [o for o in observations if o.condition == "load" and o.in_flight > 1]
    first = associate(
        alone, lambda o: "first call" if o.first else "later calls", held, "later calls"
    )
    adjacent = associate(later, _neighbour, held, "after the same request")
    switched = associate(later + cold, _cache_state, held, "with the cache on")
    if adjacent and adjacent.p_value <= ALPHA:
        # Calls under load follow other requests, so their control must too.
        later, loaded = ([o for o in side if not o.follows_itself] for side in (later, loaded))
    load = associate(later + loaded, _load, held, "alone")
    named = [
        ("backend", "fingerprint, served model and upstream host", backend),
        ("prompt_cache", "first call against later ones", first),
        ("prompt_cache", "after the same request against after another", adjacent),
        ("prompt_cache", "cache off against cache on", switched),
        ("concurrency", "alone against under load", load),
    ]
    return [Contrast(cause, name, result) for cause, name, result in named if result]


def _backend(observations: Sequence[Observation]) -> Association | None:
    def name(observation: Observation) -> str:
        return f"from {observation.backend or 'an unnamed backend'}"

    within = associate(observations, name, lambda o: (o.condition, o.first, o.follows_itself))
    # A backend that changed exactly between two experiments is a likelier cause than the
    # experiment, and the other contrasts hold it fixed, so they cannot claim it too.
    return within or associate(observations, name, lambda o: None)


def _neighbour(observation: Observation) -> str:
    return "after the same request" if observation.follows_itself else "after another request"


def _cache_state(observation: Observation) -> str:
    return "with the cache off" if observation.condition == "cold" else "with the cache on"


def _load(observation: Observation) -> str:
    return "under load" if observation.condition == "load" else "alone"
