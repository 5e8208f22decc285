"""Where a case's replies fork, what kind of difference it is, and how close the call was."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Literal

from rapidfuzz.distance import Prefix

from driftlab.analysis.variants import counted_variants, variant_label
from driftlab.answers.stances import opposed, verdicts
from driftlab.answers.text import normalize
from driftlab.records import Answer, CaseResult, Token, Variant
from driftlab.sameness.answers import same_answer, same_decision

Kind = Literal["format", "wording", "citation", "figure", "empty", "decision"]
# From harmless to worst.
KINDS: tuple[Kind, ...] = ("format", "wording", "citation", "figure", "empty", "decision")

_CONTEXT = 80  # characters shown on each side of a fork
_FORKS_KEPT = 5
_BRIEF = 120  # characters
# Smaller moves are float32 rounding, far below any gap that real prompts show.
LOGPROB_NOISE_FLOOR = 1e-3


@dataclass(frozen=True)
class Fork:
    """Where one variant leaves the case's most common reply."""

    variant: str
    kind: Kind
    position: int  # characters that the two share
    shared: str  # the end of what they share
    common_continues: str
    variant_continues: str
    token_gap: float | None  # between the top two tokens there, in log-probability


@dataclass(frozen=True)
class Divergence:
    kind: Kind  # the worst among the case's variants
    forks: tuple[Fork, ...]  # worst first


@dataclass(frozen=True)
class HiddenDrift:
    """The text held while the probabilities moved. Noise near the gap is about to show."""

    noise: float
    narrowest_gap: float | None


def difference_kind(a: Variant, b: Variant, tolerance_pct: float) -> Kind:
    first, second = a.answer, b.answer
    if normalize(a.text) == normalize(b.text) and first.result == second.result:
        return "format"
    usable = first.value is not None or second.value is not None
    if usable and first.decides and not same_decision(first, second, tolerance_pct):
        has_decision = (first.decision, first.result, second.decision, second.result)
        if any(part is not None for part in has_decision):
            return "decision"
    same = same_answer(first, second)
    if not same and _reverses(first, second):
        return "decision"
    if not same and (first.figures != second.figures or first.result != second.result):
        return "figure"
    if first.citations != second.citations:
        return "citation"
    if same and first.result is None and _letters(a.text) == _letters(b.text):
        return "format"
    return "wording"


def _reverses(a: Answer, b: Answer) -> bool:
    """Opposite verdicts, or opposite directions around the same figures or in a short reply.

    Long free prose says "higher" and "lower" of many things, so there it is only wording.
    """
    brief = max(len(a.value or ""), len(b.value or "")) <= _BRIEF
    if brief or (a.figures and a.figures == b.figures):
        return opposed(a.stances, b.stances, strict=False)
    return opposed(verdicts(a.stances), verdicts(b.stances), strict=False)


def find_divergence(result: CaseResult, tolerance_pct: float) -> Divergence | None:
    """None if every reply has the same text."""
    variants = [variant for variant, _ in counted_variants(result)]
    if not variants or len(set(result.texts)) < 2:
        return None
    common = variants[0]
    kinds = [difference_kind(common, other, tolerance_pct) for other in variants[1:]]
    worst = sorted(range(len(kinds)), key=lambda i: -KINDS.index(kinds[i]))[:_FORKS_KEPT]
    forks = tuple(_fork(result, common, variants[i + 1], i + 1, kinds[i]) for i in worst)
    if None in result.texts:
        kinds.append("empty")
    return Divergence(max(kinds, key=KINDS.index), forks)


def find_hidden_drift(result: CaseResult) -> HiddenDrift | None:
    sequences = [t.reply.tokens for t in result.trials if t.reply and t.reply.tokens]
    if len(sequences) < 2 or len(set(result.texts)) != 1 or result.texts[0] is None:
        return None
    noise = 0.0
    for column in zip(*sequences, strict=False):
        logprobs = [token.logprob for token in column if isfinite(token.logprob)]
        noise = max(noise, max(logprobs, default=0.0) - min(logprobs, default=0.0))
    if noise < LOGPROB_NOISE_FLOOR:
        return None
    return HiddenDrift(noise, narrowest_gap(token for tokens in sequences for token in tokens))


def narrowest_gap(tokens: Iterable[Token]) -> float | None:
    gaps = (token.top[0][1] - token.top[1][1] for token in tokens if len(token.top) > 1)
    return min(filter(isfinite, gaps), default=None)


def forking_tokens(first: Sequence[Token], second: Sequence[Token]) -> tuple[Token, ...]:
    """The tokens of two replies at the first position where they differ."""
    for a, b in zip(first, second, strict=False):
        if a.text != b.text:
            return a, b
    shorter, longer = sorted((first, second), key=len)
    return tuple(longer[len(shorter) : len(shorter) + 1])


def _fork(result: CaseResult, common: Variant, other: Variant, rank: int, kind: Kind) -> Fork:
    position = Prefix.similarity(common.text, other.text)
    # Show the whole word that changed, so that "$8.6" and "$8.9" do not fork at "6" and "9".
    start = position
    while start > max(0, position - _CONTEXT // 4) and not common.text[start - 1].isspace():
        start -= 1
    tokens = [_tokens_of(result, variant.text) for variant in (common, other)]
    return Fork(
        variant=variant_label(rank),
        kind=kind,
        position=position,
        shared=common.text[max(0, start - _CONTEXT) : start],
        common_continues=common.text[start : start + _CONTEXT],
        variant_continues=other.text[start : start + _CONTEXT],
        token_gap=narrowest_gap(forking_tokens(*tokens)) if all(tokens) else None,
    )


def _tokens_of(result: CaseResult, text: str) -> Sequence[Token]:
    replies = (trial.reply for trial in result.trials if trial.reply)
    return next((reply.tokens for reply in replies if reply.tokens and reply.text == text), ())


def _letters(text: str) -> list[str]:
    """The words of a text without order, case or punctuation: what reformatting keeps."""
    return sorted("".join(c if c.isalnum() else " " for c in text.casefold()).split())
