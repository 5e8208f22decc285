"""Finds the labels that apply to a case's replies, and lets them overrule the machine."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from driftlab.core.records import Case, CaseResult, HumanLabel, ReviewItem
from driftlab.core.records.labels import CORRECT, SAME, asked_hash

Labelled = Mapping[tuple[str, ...], HumanLabel]  # by the sorted hashes of the replies


class LabelIndex:
    """Labels by their item. Of two for one item, the later stands."""

    def __init__(self, labels: Iterable[HumanLabel] = ()) -> None:
        self._by_case: dict[str, dict[ReviewItem, HumanLabel]] = defaultdict(dict)
        for label in labels:
            self._by_case[label.case_id][label.item] = label

    def of_case(self, case: Case) -> Labelled:
        if not (labels := self._by_case.get(case.id)):
            return {}
        asked = {question: asked_hash(case, question) for question in (CORRECT, SAME)}
        return {i.outputs: label for i, label in labels.items() if i.asked == asked[i.question]}

    def used_in(self, results: Iterable[CaseResult]) -> Iterator[HumanLabel]:
        """Yield the labels whose case and replies are among these."""
        for result in results:
            if labelled := self.of_case(result.case):
                hashes = {output.hash for trial in result.trials if (output := trial.output)}
                yield from (label for key, label in labelled.items() if hashes.issuperset(key))


def of_several_runs(labels: Iterable[HumanLabel]) -> tuple[HumanLabel, ...]:
    """Order labels so that where two runs' labels conflict, the "no" is the later, and stands."""
    return tuple(sorted(labels, key=lambda label: not label.value))


def overrules(level: str, is_same: bool) -> bool:
    """People compare answers. Two replies with different answers differ in their meaning too."""
    return level == "answer" or (level == "meaning" and not is_same)


def with_labels(result: CaseResult, labelled: Labelled) -> CaseResult:
    """Return a judged case with these labels in place of any that it had."""
    had_any = any(v.label is not None for v in result.variants.values())
    if not (labelled or had_any or any(j.labelled for j in result.judgements.values())):
        return result
    places = {variant.output.hash: place for place, (variant, _) in enumerate(result.ranked)}
    marks = {key[0]: label.value for key, label in labelled.items() if len(key) == 1}
    pairs = sorted(
        (places[key[0]], places[key[1]], label.value)
        for key, label in labelled.items()
        if len(key) == 2 and key[0] in places and key[1] in places
    )
    return replace(
        result,
        variants={o: replace(v, label=marks.get(o.hash)) for o, v in result.variants.items()},
        judgements={
            level: replace(found, labelled=tuple(p for p in pairs if overrules(level, p[2])))
            for level, found in result.judgements.items()
        },
    )
