"""The interface of a judge, and a store of its rulings, so that no question is asked twice."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from driftlab.core.hashing import hash_json, tag_non_finite
from driftlab.core.reasoning import final_text
from driftlab.core.records import Case, CaseResult, Ruling, Variant, Verdict

PAIR_VERDICTS = ("same", "same_answer", "different", "unsure")
MARK_VERDICTS = ("correct", "wrong", "unsure")
UNSURE = "unsure"
SWAP_ONE_IN = 5  # pairs that are asked again with the sides swapped

Opinion = tuple[str, str]  # one of the verdicts above, and the reason


class Judge(ABC):
    """A model that settles what the rules leave open. Several threads may call it."""

    name: str  # it changes whenever the same question could get another verdict
    is_symmetric = False  # if so, swapping the sides would show nothing

    @abstractmethod
    def compare(self, case: Case, a: str, b: str) -> Opinion:
        """Whether two replies to `case` give the same answer, as one of PAIR_VERDICTS."""

    @abstractmethod
    def mark(self, case: Case, reply: str) -> Opinion:
        """Whether a reply gives the case's expected answer, as one of MARK_VERDICTS."""


class _Classes:
    """The classes that stored rulings put one case's replies in, and the rulings between them."""

    def __init__(self) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import, so only with a judge

        self._texts = DisjointSet()
        self._joining: dict[str, Ruling] = {}  # for each text, a ruling that put it in a class
        self._others: list[tuple[str, str, Ruling]] = []

    def add(self, ours: str, theirs: str, ruling: Ruling) -> None:
        self._texts.add(ours)
        self._texts.add(theirs)
        if verdict_of(ruling, ("same",)).value:
            self._texts.merge(ours, theirs)
            self._joining[ours] = self._joining[theirs] = ruling
        elif ruling.verdict != UNSURE:
            self._others.append((ours, theirs, ruling))

    def ruling_on(self, ours: str, theirs: str) -> Ruling | None:
        """Return the ruling that put two texts in one class, or one between their two classes."""
        texts = self._texts
        if ours not in texts or theirs not in texts or ours == theirs:
            return None
        if texts.connected(ours, theirs):
            return replace(self._joining[ours], swapped=None)
        wanted = {texts[ours], texts[theirs]}
        return next((r for x, y, r in self._others if {texts[x], texts[y]} == wanted), None)


class Rulings:
    """One judge's rulings: those that runs have stored and, given the judge itself, new ones."""

    def __init__(self, name: str, judge: Judge | None = None) -> None:
        self.name, self._judge = name, judge
        self._known: dict[str, Ruling] = {}
        self._used: dict[str, dict[str, Ruling]] = defaultdict(dict)  # by case id
        self._stored: dict[str, _Classes] = defaultdict(_Classes)  # by the hash of the prompt
        self._wavered: set[str] = set()  # the cases in which it contradicted itself

    def remember(self, stored: Iterable[CaseResult]) -> None:
        """Take in the rulings that this judge made in earlier runs."""
        for result in stored:
            own = (ruling for ruling in result.rulings if ruling.judge == self.name)
            new = {ruling.asked: ruling for ruling in own if ruling.asked not in self._known}
            self._known |= new
            if new and self._judge:
                self._remember_classes(result, new.values())

    def used_in(self, case: Case) -> tuple[Ruling, ...]:
        return tuple(self._used[case.id].values())

    def on_pair(self, case: Case, a: Variant, b: Variant, *, ask: bool = True) -> Ruling | None:
        """Return the ruling on a pair, asking the judge if need be. None if it cannot be asked."""
        # A fixed order that owes nothing to which reply is commoner, or which run it is from.
        (first, ours), (second, theirs) = sorted((v.output.hash, text_for_judge(v)) for v in (a, b))
        asked = _hash_of(case, *sorted((ours, theirs)))
        if (
            asked not in self._known
            and ask
            and (implied := self._between_classes(case, ours, theirs))
        ):
            self._known[asked] = replace(implied, outputs=(first, second), asked=asked)
        if asked not in self._known and ask and self._judge:
            verdict, reason = self._judge.compare(case, ours, theirs)
            swapped = None
            if verdict != UNSURE and self._should_swap(case, asked):
                swapped = self._judge.compare(case, theirs, ours)[0]
            ruling = Ruling("same", (first, second), verdict, reason, self.name, swapped, asked)
            self._known[asked] = ruling
        return self._use(case, asked)

    def on_reply(self, case: Case, variant: Variant) -> Ruling | None:
        reply = final_text(variant.text)
        asked = _hash_of(case, [case.expected], reply)
        if asked not in self._known and self._judge:
            verdict, reason = self._judge.mark(case, reply)
            outputs = (variant.output.hash,)
            self._known[asked] = Ruling("correct", outputs, verdict, reason, self.name, None, asked)
        return self._use(case, asked)

    def _remember_classes(self, result: CaseResult, rulings: Iterable[Ruling]) -> None:
        case, texts = result.case, {o.hash: text_for_judge(v) for o, v in result.variants.items()}
        for ruling in (ruling for ruling in rulings if ruling.question == "same"):
            ours, theirs = (texts.get(output, "") for output in ruling.outputs)
            # Under other settings, the judge may have seen other text.
            if ruling.asked == _hash_of(case, *sorted((ours, theirs))):
                self._stored[_hash_of(case)].add(ours, theirs, ruling)

    def _between_classes(self, case: Case, ours: str, theirs: str) -> Ruling | None:
        stored = self._stored.get(_hash_of(case)) if self._stored else None
        return stored.ruling_on(ours, theirs) if stored else None

    def _should_swap(self, case: Case, asked: str) -> bool:
        """Whether to ask again with the sides swapped.

        That is done for a case's first pair, for a seeded sample, and for every pair once the judge
        has contradicted itself.
        """
        assert self._judge
        is_first = not any(ruling.swapped for ruling in self._used[case.id].values())
        is_drawn = int(asked[-8:], 16) % SWAP_ONE_IN == 0
        return not self._judge.is_symmetric and (is_drawn or case.id in self._wavered or is_first)

    def _use(self, case: Case, asked: str) -> Ruling | None:
        if ruling := self._known.get(asked):
            self._used[case.id][asked] = ruling
            if ruling.swapped and (ruling.verdict == "different") != (
                ruling.swapped == "different"
            ):
                self._wavered.add(case.id)
        return ruling


def verdict_of(ruling: Ruling, accepted: Sequence[str]) -> Verdict:
    """Turn a ruling into a verdict, at a level where the `accepted` rulings mean "the same"."""
    said = filter(None, (ruling.verdict, ruling.swapped))
    values = {None if verdict == UNSURE else verdict in accepted for verdict in said}
    if len(values) > 1:
        both = f"{ruling.verdict}, and {ruling.swapped} with the sides swapped"
        return Verdict(None, f"The judge said {both}.")
    return Verdict(values.pop(), f"The judge said {ruling.verdict}: {ruling.reason}")


def text_for_judge(variant: Variant) -> str:
    """All that a trial said, as a judge reads it: without its reasoning or its ignored fields."""
    answer, output = variant.answer, variant.output
    closing = str(answer.value) if answer.kind == "json" else final_text(output.text)
    before = (*(output.earlier if variant.earlier else ()), *output.asides)
    return "\n\n".join([*map(final_text, before), closing])


def _hash_of(case: Case, *shown: Any) -> str:
    return hash_json(tag_non_finite([case.prompt, case.turns, *shown]))
