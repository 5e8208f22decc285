"""Compares the replies to each perturbed form of a case with those to the original."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from driftlab.answers.choices import find_pick
from driftlab.answers.question import Question, question_of
from driftlab.core.names import OPTION_ORDER
from driftlab.core.phrases import clipped
from driftlab.core.records import CaseResult, FormJudgement, Judgement, Run, Variant
from driftlab.scoring.level import Context, Level
from driftlab.scoring.levels import ANSWER, DECISION
from driftlab.scoring.pairs import judge_pairs
from driftlab.scoring.scorers import Scorers

_LONGEST_LABEL = 200
_NO_PICK = "no option"


def with_form_judgements(
    run: Run, scorers: Scorers, context: Context, keep: Collection[str]
) -> Run:
    """Judge each form against its original. A judgement at a level in `keep` stands."""
    if not run.forms:
        return run
    forms = defaultdict(list)
    for result in run.forms:
        assert result.case.form
        forms[result.case.form.original].append(result)

    def judge(original: CaseResult) -> dict[str, FormJudgement]:
        return {
            form.case.id: found
            if (found := form.against_original) and found.level in keep
            else _judgement(original, form, context)
            for form in forms[original.case.id]
        }

    judged = {
        id_: found for each in scorers.for_each(judge, run.cases) for id_, found in each.items()
    }
    return replace(
        run, forms=tuple(replace(r, against_original=judged[r.case.id]) for r in run.forms)
    )


def _judgement(original: CaseResult, form: CaseResult, context: Context) -> FormJudgement:
    counted = (*original.ranked, *form.ranked)
    variants = [variant for variant, _ in counted]
    context = context.for_case(original.case, variants)
    level = DECISION if DECISION.applies(variants, context) else context.level(ANSWER.name)
    first, second = context.question, question_of(form.case, context.reader)
    before, after = (list(_option_texts(question).values()) for question in (first, second))
    is_reordered = before != after and sorted(before) == sorted(after)
    if is_reordered or (form.case.form and form.case.form.perturbation == OPTION_ORDER):
        sides = (first, original), (second, form)
        picks = [_pick(v, own, first) for own, result in sides for v, _ in result.ranked]
        return _by_option(level, picks if is_reordered else [None] * len(picks))
    pairs = judge_pairs(level, counted, context)
    labels = (
        f"no usable {level.noun}" if first_alike is None else level.label(variants[first_alike])
        for first_alike in pairs.classes
    )
    return FormJudgement(level.name, pairs, tuple(clipped(x, _LONGEST_LABEL) for x in labels))


def _by_option(level: Level, picks: list[str | None]) -> FormJudgement:
    """A reply that picks no option may mean another one in each order, so it is undecided."""
    firsts: dict[str, int] = {}
    classes = tuple(firsts.setdefault(pick, at) if pick else None for at, pick in enumerate(picks))
    unread = tuple(at for at, pick in enumerate(picks) if not pick)
    labels = tuple(clipped(pick or _NO_PICK, _LONGEST_LABEL) for pick in picks)
    return FormJudgement(level.name, Judgement(classes, unread=unread), labels)


def _pick(variant: Variant, own: Question, original: Question) -> str | None:
    """Return the options that a reply picks, as the original case names them."""
    answer = variant.answer
    if answer.decides:
        pick = answer.decision and find_pick(answer.decision, own)
    else:
        pick = answer.value if answer.kind == "choice" else None
    if variant.writes or not pick:
        return None
    texts = _option_texts(own)
    if not own.lettered:
        return next((texts[key] for key, text in own.options.items() if text == pick), pick)
    letters = {text: letter for letter, text in _option_texts(original).items()}
    picked = [letters.get(texts.get(each, ""), "") for each in re.split(", | or ", pick)]
    return (" or " if " or " in pick else ", ").join(sorted(picked)) if all(picked) else None


def _option_texts(question: Question) -> dict[str, str]:
    """Return each option's text by its letter. A text may repeat that letter, as in "B. Paris"."""
    return {
        letter: re.sub(rf"^\(?{letter}[.):] ", "", text)
        for letter, text in question.options.items()
    }
