"""The built-in levels, and the conversion of a user's function into a level.

A level gives its metric, with an interval and a gate, and its place in the change test, the ranking
of cases, the report and MLflow's columns.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from driftlab.answers.sql_comparison import compare_queries, result_shape
from driftlab.answers.text import normalize
from driftlab.core.phrases import clipped
from driftlab.core.records import Action, Answer, Output, Variant, Verdict
from driftlab.scoring.level import UNREAD, Context, Key, Level
from driftlab.scoring.rules import (
    SAME_TEXT,
    all_same,
    answer_identity,
    compare_answers,
    text_identity,
)
from driftlab.scoring.user_functions import UserFunction

# Bundles record it beside their judgements. Raise it in the first change, after a release, to how
# an answer is read or compared.
ANSWER_RULES = 3

_NO_TOOLS = "no reply calls a tool"


def _turns(variant: Variant) -> tuple[Answer, ...]:
    return (*variant.earlier, variant.answer)


def _words_key(variant: Variant, context: Context) -> tuple[Hashable, ...]:
    """Return a key that trials share if their last and earlier replies give the same answers."""
    if (mode := context.reader.answer_mode) == "writes":
        return ()
    earlier = map(text_identity, variant.earlier)
    return (answer_identity(variant.answer, mode, context.contested), *earlier)


def _compare_words(a: Variant, b: Variant, context: Context, *, asides: bool = True) -> Verdict:
    """Compare the last reply, each earlier turn, and narration where both trials have some."""
    if (mode := context.reader.answer_mode) == "writes":
        return Verdict(True, "`task.answer` is writes, so words do not count.")
    closing = compare_answers(a.answer, b.answer, mode, context.question)
    if not (a.earlier or b.earlier or a.asides):
        return closing

    def before() -> Iterator[Verdict]:
        pairs = [*zip(a.earlier, b.earlier, strict=False)]
        pairs += [(a.asides, b.asides)] if asides and a.asides and b.asides else []
        for ours, theirs in pairs:
            if text_identity(ours) != text_identity(theirs):
                found = compare_answers(ours, theirs, mode, context.question)
                yield found._replace(reason=f"Before the last reply: {found.reason}")

    return all_same([closing, *before()])


def _answer_key(variant: Variant, context: Context) -> Key | None:
    if (answer := variant.answer).value is None:
        return None
    counts_asides = variant.asides and context.reader.answer_mode != "writes"
    asides = text_identity(variant.asides) if variant.asides and counts_asides else None
    # A score in a field is part of the JSON value, unless the user has it ignored.
    score = None if context.reader.decisions.score_field else variant.score
    bucket = result_shape(answer), answer.decision, variant.writes, score
    return Key(bucket, (*_words_key(variant, context), asides))


def _decision_key(variant: Variant, context: Context) -> Key | None:
    answer, writes = variant.answer, variant.writes
    if answer.result is not None and not variant.declared:
        return Key(("rows", result_shape(answer), writes), text_identity(answer))
    if answer.decision is not None:
        # With no text, it was read from the last call, whose other arguments are no part of it.
        last = writes[-1] if writes and not variant.text.strip() else None
        if last and answer.decision.casefold() in last.arguments.casefold():
            writes = (*writes[:-1], Action(last.name, ""))
        return Key(("decision", answer.decision, writes))
    if answer.decides:
        return None
    if writes:
        return Key(("writes", writes))
    return None if answer.value is None else Key("words", _words_key(variant, context))


def _compare_decisions(a: Variant, b: Variant, context: Context) -> Verdict:
    if a.answer.result is not None and not a.declared:
        return compare_queries(a.answer, b.answer, context.tolerance_pct)
    if a.writes or a.answer.decides:
        return Verdict(True, "The writes and the declared decision are the same.")
    return _compare_words(a, b, context, asides=False)


def _meaning_key(variant: Variant, context: Context) -> Key | None:
    key = _answer_key(variant, context)
    said = filter(None, (*_turns(variant), variant.asides))
    return key and Key(key.bucket, tuple(map(text_identity, said)))


def _compare_meanings(a: Variant, b: Variant, context: Context) -> Verdict:
    """Compare meanings. The answer must be the same, and so must the words around it."""
    found = _compare_words(a, b, context)
    if not found.value or found is SAME_TEXT or a.answer.result or _same_text(a, b, context):
        return found
    return Verdict(None, "The answer is the same, and only a judge can compare the rest.")


def _same_text(a: Variant, b: Variant, context: Context) -> bool:
    return _meaning_key(a, context) == _meaning_key(b, context)


def _facts_key(variant: Variant, _: Context) -> Key | None:
    if (answer := variant.answer).value is None:
        return None
    if answer.result is not None:
        return Key((result_shape(answer), variant.writes), text_identity(answer))
    aside = [variant.asides.figures] if variant.asides and variant.asides.figures else []
    earlier = (each.figures for each in variant.earlier)
    return Key((answer.figures, answer.citations, variant.writes, *earlier, *aside))


def _compare_facts(a: Variant, b: Variant, _: Context) -> Verdict:
    """Compare the rows of two queries. For other replies, equal keys have settled it."""
    return Verdict(not a.answer.result or compare_queries(a.answer, b.answer).value is not False)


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
    if variant.writes or answer.result:
        return _with_calls(answer.value if answer.result else None, variant.writes)
    return f"no write: {answer.value}" if answer.value else "no write"


OUTPUT = Level(
    name="output",
    noun="text",
    key=lambda variant, _: Key(variant.output),
    label=lambda variant: variant.output.shown,
)
ANSWER = Level(
    name="answer",
    noun="answer",
    key=_answer_key,
    compare=_compare_words,
    label=lambda variant: _with_calls(variant.answer.value, variant.writes) or "no answer",
    coarsest_change_level="answer",
    accepts=("same", "same_answer"),
)
DECISION = Level(
    name="decision",
    noun="decision",
    key=_decision_key,
    compare=_compare_decisions,
    label=_decision_label,
    coarsest_change_level="decision",
    needs=lambda variant, context: variant.answer.decides or context.tools_may_write,
    accepts=ANSWER.accepts,
    why_null="there is no decision; set task.decision_field, task.choices or task.thresholds",
)
MEANING = Level(
    name="meaning",
    noun="meaning",
    key=_meaning_key,
    compare=_compare_meanings,
    label=ANSWER.label,
    needs=lambda _, context: context.rulings is not None,
    accepts=("same",),
    why_null="switched off; set judge_model or judge_provider",
)
PATH = Level(
    name="path",
    noun="path of tools",
    key=lambda variant, _: Key(_path(variant)),
    label=lambda variant: " → ".join(_path(variant)) or "no tool",
    needs=lambda _, context: context.uses_tools,
    why_null=_NO_TOOLS,
)
ACTION = Level(
    name="action",
    noun="actions",
    key=lambda variant, _: Key(variant.actions),
    label=lambda variant: _with_calls(None, variant.actions) or "no tool",
    needs=lambda _, context: context.uses_tools,
    why_null=_NO_TOOLS,
)
# The one that matters most comes first.
LEVELS = (DECISION, ANSWER, MEANING, PATH, ACTION, OUTPUT)
BY_NAME = {level.name: level for level in LEVELS}

# These two have a metric each, but no interval or gate.
FACTS = Level(
    name="facts",
    noun="figures and citations",
    key=_facts_key,
    compare=_compare_facts,
    label=ANSWER.label,
    needs=lambda _, context: context.reads_facts,
)
NORMALIZED = replace(
    OUTPUT, name="normalized", key=lambda variant, _: Key(normalized(variant.output).hash)
)


def level_of(name: str, function: UserFunction) -> Level:
    """Make a level of the user's function: by pairs if it takes `a` and `b`, and else by key."""

    def by_key(variant: Variant, context: Context) -> Key | None:
        key = function.key(context.case, variant)
        return UNREAD if key is None else Key(key)

    def against_itself(variant: Variant, context: Context) -> Key | None:
        """Equal outputs agree only if the function says so."""
        found = function.verdict(context.case, variant, variant).value
        return UNREAD if found is None else Key(None, variant.output) if found else None

    def by_pairs(a: Variant, b: Variant, context: Context) -> Verdict:
        return function.verdict(context.case, *sorted((a, b), key=lambda variant: variant.output))

    return Level(
        name=name,
        noun=name,
        key=against_itself if function.by_pairs else by_key,
        compare=by_pairs if function.by_pairs else None,
        label=lambda variant: clipped(variant.output.shown, 2000),
        coarsest_change_level="answer",
        source=function.source,
    )


def with_own_levels(own: Mapping[str, UserFunction]) -> tuple[Level, ...]:
    """The built-in levels and the user's. Theirs named `answer` takes the place of ours."""
    theirs = (level_of(name, function) for name, function in own.items())
    return (DECISION, *theirs, *(level for level in LEVELS[1:] if level.name not in own))


def leading_level(metrics: Mapping[str, float | None]) -> Level:
    """The level of the headline: the decision, where there is one."""
    return OUTPUT if metrics.get(DECISION.metric) is None else DECISION


def noun_of(name: str) -> str:
    return BY_NAME[name].noun if name in BY_NAME else name
