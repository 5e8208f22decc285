"""The table of levels: each is one way for two outputs to be the same.

A row gives its metric, with an interval and a gate, and its place in the change test, the ranking
of cases, the report and MLflow's columns.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from driftlab.answers.stances import opposed
from driftlab.answers.text import normalize
from driftlab.counting.agreement import METRIC_OF_LEVEL
from driftlab.records import Action, Answer, Output, Run, Variant
from driftlab.sameness.answers import (
    answer_bucket,
    said_verdicts,
    same_answer,
    same_decision,
    same_facts,
    turn_figures,
    turns_clash,
)
from driftlab.sameness.meaning import Entails, same_meaning

# Bundles record it beside their judgements. Raise it in the first change, after a release, to how
# an answer is read or compared.
ANSWER_RULES = 3

_CHECKS = ("schema_valid", "citation_accuracy", "correct", "exact", "details")
_content = attrgetter(*(field.name for field in fields(Answer) if field.name not in _CHECKS))


class Context(NamedTuple):
    """What the rules need to know of the runs as a whole."""

    tolerance_pct: float
    acts: bool = False  # some trial calls a tool, so calling none is a choice too
    reads_facts: bool = True  # a plug-in need not say which figures a reply has
    entails: Entails | None = None  # the judge model. Only a run that is being sealed has it
    acts_decide: bool = False  # some tool may write

    @classmethod
    def of(cls, *runs: Run) -> "Context":
        variants = [v for run in runs for result in run.cases for v in result.variants.values()]
        return cls(
            runs[0].info.tolerance_pct,
            any(run.info.reader.tools for run in runs)
            or any(variant.output.actions for variant in variants),
            any(run.info.reader.kind != "plugin" for run in runs)
            or any(v.answer.figures or v.answer.citations or v.answer.result for v in variants),
            acts_decide=any(v.writes or v.could_write for v in variants),
        )


class Key(NamedTuple):
    """Outputs with equal keys are the same, and those in different buckets never are."""

    bucket: Hashable
    detail: Hashable = None


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    key: Callable[[Variant, Context], Key | None]  # None: it agrees with nothing, not even itself
    # Settles two outputs of one bucket whose details differ. It need not be transitive.
    settle: Callable[[Variant, Variant, Context], bool] = lambda a, b, context: False
    needs: Callable[[Variant, Context], bool] = lambda variant, context: True

    def applies(self, variants: Iterable[Variant], context: Context) -> bool:
        return any(self.needs(variant, context) for variant in variants)

    def same(self, a: Variant, b: Variant, context: Context) -> bool:
        ours, theirs = self.key(a, context), self.key(b, context)
        if ours is None or theirs is None or ours.bucket != theirs.bucket:
            return False
        return ours == theirs or self.settle(a, b, context)


@dataclass(frozen=True, kw_only=True)
class Level(Rule):
    noun: str  # as in "two replies had the same ..."
    label: Callable[[Variant], str]  # what an output comes to at this level, for people
    counts_up_to: str  # the coarsest `change_level` at which a difference here is a change
    why_null: str = ""

    @property
    def metric(self) -> str:
        return METRIC_OF_LEVEL[self.name]


def _detail(answer: Answer) -> Hashable:
    # The query says which columns are measures.
    return _content(answer), answer.result and answer.details.get("query")


def _answer_key(variant: Variant, _: Context) -> Key | None:
    if (answer := variant.answer).value is None:
        return None
    bucket, detail = (answer_bucket(answer), answer.decision, variant.writes), _detail(answer)
    if variant.earlier or variant.asides:
        detail = detail, tuple(map(_content, variant.earlier)), variant.output.asides
    return Key(bucket, detail)


def _settle_answer(a: Variant, b: Variant, _: Context) -> bool:
    return same_answer(a.answer, b.answer) and not turns_clash(a, b)


def _decision_key(variant: Variant, context: Context) -> Key | None:
    answer, writes = variant.answer, variant.writes
    if answer.result is not None and not variant.declared:
        return Key(("rows", answer_bucket(answer), writes), _detail(answer))
    if answer.decision is not None:
        # With no text, it was read from the last call, whose other arguments are no part of it.
        last = writes[-1] if writes and not variant.text.strip() else None
        if last and answer.decision.casefold() in last.arguments.casefold():
            writes = (*writes[:-1], Action(last.name, ""))
        return Key(("decision", answer.decision, writes))
    if answer.decides:
        return None
    if writes or variant.could_write:
        return Key(("calls", writes), said_verdicts(variant))
    return _answer_key(variant, context) if context.acts_decide else None


def _settle_decision(a: Variant, b: Variant, context: Context) -> bool:
    if a.answer.result is not None:
        return same_decision(a.answer, b.answer, context.tolerance_pct)
    if a.writes or a.could_write:  # one call, then "approved" or "declined", is not one decision
        return not opposed(said_verdicts(a), said_verdicts(b), strict=False)
    return _settle_answer(a, b, context)


def _facts_key(variant: Variant, _: Context) -> Key | None:
    if (answer := variant.answer).value is None:
        return None
    if answer.result is not None:
        return Key((answer_bucket(answer), variant.writes), _detail(answer))
    return Key((answer.figures, answer.citations, variant.writes, *turn_figures(variant)))


def _meaning_key(variant: Variant, context: Context) -> Key | None:
    facts = _facts_key(variant, context)
    return facts and Key((facts.bucket, variant.answer.decision), variant.text)


def normalized(output: Output) -> Output:
    earlier, asides = (tuple(map(normalize, texts)) for texts in (output.earlier, output.asides))
    return output._replace(text=normalize(output.text), earlier=earlier, asides=asides)


def _path(variant: Variant) -> tuple[str, ...]:
    return tuple(action.name for action in variant.output.actions)


def _with_calls(text: str | None, actions: tuple[Action, ...]) -> str:
    return Output(text or "", actions).shown.replace("\n→", " →")


def _decision_label(variant: Variant) -> str:
    answer = variant.answer
    if answer.decides and (answer.result is None or variant.declared):
        return _with_calls(answer.decision or "no decision", variant.writes)
    by_calls = variant.writes or variant.could_write
    said = " ".join(said_verdicts(variant)[-1:]) if by_calls else answer.value
    return _with_calls(said, variant.writes) or ("no write" if by_calls else "no decision")


_NO_TOOLS = "no reply calls a tool"

OUTPUT = Level(
    name="output",
    noun="text",
    key=lambda variant, _: Key(variant.output),
    label=lambda variant: variant.output.shown,
    counts_up_to="output",
)
ANSWER = Level(
    name="answer",
    noun="answer",
    key=_answer_key,
    settle=_settle_answer,
    label=lambda variant: _with_calls(variant.answer.value, variant.writes) or "no answer",
    counts_up_to="answer",
)
DECISION = Level(
    name="decision",
    noun="decision",
    key=_decision_key,
    settle=_settle_decision,
    needs=lambda variant, context: variant.answer.decides or context.acts_decide,
    label=_decision_label,
    counts_up_to="decision",
    why_null="there is no decision; set task.decision_field, task.decision_pattern or task.choices",
)
MEANING = Level(
    name="meaning",
    noun="meaning",
    key=_meaning_key,
    settle=lambda a, b, context: bool(context.entails and same_meaning(a, b, context.entails)),
    needs=lambda _, context: context.entails is not None,
    label=ANSWER.label,
    counts_up_to="output",
    why_null="switched off; set judge_model",
)
# The one that matters most comes first.
LEVELS = (
    DECISION,
    MEANING,
    ANSWER,
    Level(
        name="path",
        noun="path of tools",
        key=lambda variant, _: Key(_path(variant)),
        needs=lambda _, context: context.acts,
        label=lambda variant: " → ".join(_path(variant)) or "no tool",
        counts_up_to="output",
        why_null=_NO_TOOLS,
    ),
    Level(
        name="action",
        noun="actions",
        key=lambda variant, _: Key(variant.actions),
        needs=lambda _, context: context.acts,
        label=lambda variant: _with_calls(None, variant.actions) or "no tool",
        counts_up_to="output",
        why_null=_NO_TOOLS,
    ),
    OUTPUT,
)
BY_NAME = {level.name: level for level in LEVELS}

# These two have a metric each, but no interval or gate.
FACTS = Rule(
    name="facts",
    key=_facts_key,
    settle=lambda a, b, _: same_facts(a.answer, b.answer),
    needs=lambda _, context: context.reads_facts,
)
NORMALIZED = Rule(name="normalized", key=lambda variant, _: Key(normalized(variant.output).hash))
RULES = (*LEVELS, FACTS, NORMALIZED)


def leading_level(metrics: Mapping[str, float | None]) -> Level:
    """The level of the headline: the decision, where there is one."""
    return OUTPUT if metrics.get(DECISION.metric) is None else DECISION
