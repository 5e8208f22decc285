"""`Level`: one way for two outputs to be the same. Built-in and users' levels share this form."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from driftlab.answers.question import Question, question_of
from driftlab.core.human_labels import LabelIndex, Labelled, overrules
from driftlab.core.names import level_metric
from driftlab.core.records import DEFAULT_READING, Case, ReaderSettings, Ruling, Variant, Verdict
from driftlab.scoring.judges import Rulings, verdict_of
from driftlab.scoring.rules import contested_wordings

_NO_CASE = Case("", "")


@dataclass(frozen=True)
class Context:
    """What a level needs to know beyond two outputs: of the runs as a whole, and of their case."""

    tolerance_pct: float
    reader: ReaderSettings = DEFAULT_READING
    levels: "tuple[Level, ...]" = ()  # the one that matters most comes first
    uses_tools: bool = False  # some trial calls a tool, so calling none is a choice too
    tools_may_write: bool = False  # some tool may write
    reads_facts: bool = True  # a plug-in need not say which figures a reply has
    rulings: Rulings | None = None  # the judge's, if there is one
    # Whether the judge is asked about pairs whose answer is settled, and only whose meaning is not.
    asks_meaning: bool = False
    labels: LabelIndex = field(default_factory=LabelIndex)  # people's
    case: Case = _NO_CASE
    contested: frozenset[str] = frozenset()  # see `answer_identity`

    def for_case(self, case: Case, variants: Iterable[Variant] = ()) -> "Context":
        """Return the context for one case. Give its `variants` if their keys will be compared."""
        return replace(self, case=case, contested=contested_wordings(v.answer for v in variants))

    @cached_property
    def question(self) -> Question:
        return question_of(self.case, self.reader)

    @cached_property
    def labelled(self) -> Labelled:
        return self.labels.of_case(self.case)

    def level(self, name: str) -> "Level":
        return next(level for level in self.levels if level.name == name)


class Key(NamedTuple):
    """Outputs with equal keys are the same, and those in different buckets never are."""

    bucket: Hashable
    detail: Hashable = None


UNREAD = Key(object())  # of an output that the level cannot read, which leaves it undecided


@dataclass(frozen=True, kw_only=True, eq=False)
class Level:
    """A rule for sameness, with the names under which it is measured and shown."""

    name: str
    noun: str  # as in "two replies had the same ..."
    # None: the output agrees with nothing, not even itself.
    key: Callable[[Variant, Context], Key | None]
    # Settles two outputs of one bucket. It need not be transitive. A level by key has none.
    compare: Callable[[Variant, Variant, Context], Verdict] | None = None
    label: Callable[[Variant], str]  # what an output comes to at this level, for people
    coarsest_change_level: str = (
        "output"  # the coarsest `change_level` at which it counts as a change
    )
    needs: Callable[[Variant, Context], bool] = lambda variant, context: True
    accepts: tuple[str, ...] = ()  # the judge's verdicts that are the same here. Without, no judge
    source: str = ""  # the user's function, as module:name
    why_null: str = ""

    @property
    def metric(self) -> str:
        return level_metric(self.name)

    def applies(self, variants: Iterable[Variant], context: Context) -> bool:
        return any(self.needs(variant, context) for variant in variants)

    def by_rules(self, a: Variant, b: Variant, context: Context) -> Verdict:
        ours, theirs = self.key(a, context), self.key(b, context)
        if ours is None or theirs is None:
            return Verdict(False, f"A reply holds no usable {self.noun}.")
        if ours is UNREAD or theirs is UNREAD:
            return Verdict(None, f"The level {self.name} could not read a reply.")
        if ours.bucket != theirs.bucket:
            return Verdict(False, f"They differ in their {self.noun}.")
        return self.compare(a, b, context) if self.compare else Verdict(True)

    def ruling(
        self, a: Variant, b: Variant, context: Context, *, ask: bool = True
    ) -> Ruling | None:
        """Return the judge's ruling on a pair that the rules left open."""
        if not (self.accepts and context.rulings):
            return None
        ask = ask and (self.name != "meaning" or context.asks_meaning)
        return context.rulings.on_pair(context.case, a, b, ask=ask)

    def human_label(self, a: Variant, b: Variant, context: Context) -> Verdict | None:
        if not context.labelled:
            return None
        label = context.labelled.get(tuple(sorted((a.output.hash, b.output.hash))))
        if not (label and overrules(self.name, label.value)):
            return None
        found = "the same" if label.value else "different"
        return Verdict(label.value, f"{label.reviewer} labelled the answers {found}.")

    def verdict(self, a: Variant, b: Variant, context: Context, *, ask: bool = False) -> Verdict:
        """Decide a pair by its label, the rules, or the judge, who is called only with `ask`."""
        if label := self.human_label(a, b, context):
            return label
        found = self.by_rules(a, b, context)
        ruling = self.ruling(a, b, context, ask=ask) if found.value is None else None
        return verdict_of(ruling, self.accepts) if ruling else found
