"""Signs that a cache answered in the model's place, which would fake stability."""

import re
from collections import Counter, defaultdict

from driftlab.core.cache_headers import reports_cache_hit
from driftlab.core.records import CACHE_HIT, Output, Reply, Run, Trial

# Shorter ids, such as Ollama's 999 values, repeat by chance.
_UNIQUE_ID_LENGTH = 16
_MICROSECONDS = re.compile(r"\.\d{6}")


def replayed_trials(run: Run) -> dict[str, int]:
    """For each case with signs of a replay, how many of its replies look like copies."""
    texts_of_id: dict[str, str] = {}
    cases_of_id: dict[str, str] = {}
    constant, shared = set(), set()
    for result in run.cases_and_forms:
        for reply in (reply for trial in result.trials for reply in trial.responses):
            if len(id_ := reply.response_id or "") >= _UNIQUE_ID_LENGTH:
                if texts_of_id.setdefault(id_, _said(reply)) != _said(reply):
                    constant.add(id_)  # one id on two texts says nothing
                if cases_of_id.setdefault(id_, result.case.id) != result.case.id:
                    shared.add(id_)
    found, constant_ids = {}, shared & constant
    for result in run.cases_and_forms:
        replies = [reply for trial in result.trials for reply in trial.responses]
        borrowed = sum(r.response_id in shared and r.response_id not in constant for r in replies)
        marked = sum(map(_marked_as_hit, result.trials))
        if copies := max(_copies(replies, constant_ids), borrowed, marked):
            found[result.case.id] = copies
    return found


def shared_responses(first: Run, second: Run) -> int:
    """How many responses, by id and text, appear in both runs."""

    def identities(run: Run) -> set[tuple[str | None, str]]:
        return {
            (reply.response_id, _said(reply))
            for trial in run.trials
            for reply in trial.responses
            if len(reply.response_id or "") >= _UNIQUE_ID_LENGTH
        }

    def telling(found: set[tuple[str | None, str]]) -> set[tuple[str | None, str]]:
        texts_of_id = Counter(response_id for response_id, _ in found)
        return {identity for identity in found if texts_of_id[identity[0]] == 1}

    ours, theirs = identities(first), identities(second)
    return len(ours & theirs & telling(ours | theirs))


def _copies(replies: list[Reply], constant_ids: set[str]) -> int:
    groups: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for reply in replies:
        response_id = reply.response_id or ""
        if len(response_id) >= _UNIQUE_ID_LENGTH and response_id not in constant_ids:
            groups[response_id, None].append(_said(reply))  # a cache may restamp the time
        elif response_id or _MICROSECONDS.search(reply.created or ""):
            groups[response_id, reply.created].append(_said(reply))
    certain = by_chance = 0
    for (response_id, _), texts in groups.items():
        if len(set(texts)) > 1:
            continue  # one id on two texts is a constant, and says nothing
        if 0 < len(response_id) < _UNIQUE_ID_LENGTH:
            by_chance += len(texts) - 1
        else:
            certain += len(texts) - 1
    return certain + (by_chance if 2 * by_chance >= len(replies) else 0)


def _said(reply: Reply) -> str:
    return Output(reply.text, reply.actions).shown if reply.actions else reply.text


def _marked_as_hit(trial: Trial) -> bool:
    return trial.reply is not None and any(
        (step.reply and CACHE_HIT in step.reply.notices)
        or (step.attempts and reports_cache_hit(step.attempts[-1].headers or {}))
        for step in trial.exchanges
    )
