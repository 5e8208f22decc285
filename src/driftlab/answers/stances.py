"""Finds verdicts and directions in English prose, which equal figures can hide."""

import re
from collections.abc import Sequence
from itertools import groupby

from driftlab.answers.text import fold_case, words
from driftlab.answers.units import MONTH_NAMES

# Each axis is one question, with its possible answers and the words that give them.
_AXES: tuple[dict[str, str], ...] = (
    {
        "approve": "approve approves approved approving approval accept accepts accepted grant "
        "granted authorize authorized authorise authorised allow allowed permitted proceed",
        "deny": "deny denies denied denying denial reject rejects rejected rejecting rejection "
        "refuse refuses refused disapprove disapproved block blocked prohibited forbidden",
        "escalate": "escalate escalated defer deferred pending",
    },
    {
        "up": "up rise rises rose risen rising increase increases increased increasing grow grows "
        "grew grown growing growth climb climbs climbed jump jumps jumped surge surges surged "
        "soared raise raises raised raising gained expand expands expanded expanding widened "
        "higher upgrade upgrades upgraded improve improves improved improving improvement doubled "
        "lifted lifts boosted boosts hike hiked strengthened",
        "down": "down fall falls fell fallen falling decrease decreases decreased decreasing drop "
        "drops dropped dropping shrank shrunk slid slipped dipped plunged lower lowers lowered "
        "lowering reduce reduces reduced reducing reduction cut cuts trimmed trims contracted "
        "compressed narrowed downgrade downgrades downgraded worsened weakened deteriorated halved",
        "flat": "flat unchanged",
    },
    {"profit": "profit profits profitable gain gains income earned earnings surplus",
     "loss": "loss losses lost unprofitable deficit shortfall"},
    {"above": "above exceed exceeds exceeded exceeding more greater beat beats beating "
     "surpassed surpassing topped topping outperform outperforms outperformed outperforming "
     "over minimum",
     "below": "below under less fewer missed misses missing underperform underperforms "
     "underperformed underperforming maximum"},
    {"help": "helped aided benefited", "hurt": "hurt hurts harmed hampered pressured"},
    {"buy": "buy buys buying bought purchase purchased acquire acquired acquires overweight "
     "bullish",
     "sell": "sell sells selling sold divested underweight bearish",
     "hold": "hold"},
    {"yes": "true correct", "no": "false incorrect"},
    {"pass": "pass passes passed meets met satisfies compliant complies succeeded successful",
     "fail": "fail fails failed breach breaches breached violates violated violation "
     "violations noncompliant unsuccessful"},
    {"eligible": "eligible qualifies qualified", "ineligible": "ineligible disqualified"},
    {"guilty": "guilty liable convicted", "innocent": "innocent acquitted exonerated"},
    {"flag": "flag flagged suspicious", "clear": "clear cleared benign"},
    {"valid": "valid legal lawful legitimate", "invalid": "invalid illegal unlawful fraudulent"},
    {"safe": "safe suitable adequate sufficient solvent",
     "unsafe": "unsafe risky unsuitable inadequate insufficient insolvent"},
    {"material": "material significant", "immaterial": "immaterial insignificant"},
    {"likely": "likely possible", "unlikely": "unlikely impossible"},
    {"positive": "positive favorable favourable good better best strong stronger robust solid",
     "negative": "unfavorable unfavourable bad worse worst weak weaker negative sluggish",
     "neutral": "neutral"},
    {"high": "high highest largest", "medium": "medium moderate", "low": "low lowest smallest"},
    {"before": "before earlier", "after": "after later"},
    {"include": "include includes included including",
     "exclude": "exclude excludes excluded excluding"},
    {"begin": "began begins started starts launched launches initiated initiates",
     "resume": "resumes resumed reinstates reinstated",
     "reaffirm": "reaffirms reaffirmed reiterates reiterated",
     "pause": "suspends suspended halts halted pauses paused",
     "cancel": "cancels canceled cancelled discontinues discontinued withdraws withdrew"},
    {"credit": "credited inflow inflows deposited", "debit": "debited outflow outflows withdrawn"},
    {"refund": "refunded", "waive": "waived", "charge": "charged billed"},
    {"yoy": "yoy", "qoq": "qoq"},
    {"annually": "annually annual yearly"}
    | {rate: rate for rate in ("hourly", "daily", "weekly", "monthly", "quarterly", "apiece")},
    {month: month for month in MONTH_NAMES if month != "may"},
)  # fmt: skip
_AXIS = {stance: index for index, axis in enumerate(_AXES) for stance in axis}
_STANCE = {
    word: stance for axis in _AXES for stance, written in axis.items() for word in written.split()
}
_VERDICTS = (("approve", "deny"), ("pass", "fail"), ("eligible", "ineligible"), ("yes", "no"))
_NEGATED = dict(_VERDICTS) | {against: favour for favour, against in _VERDICTS}
_REVERSED = _NEGATED | {"positive": "negative", "negative": "positive"}
_AUXILIARIES = "is are was were do does did has have had ca could wo would should must need"
NEGATIONS = frozenset(
    {"not", "no", "non", "never", "cannot", "neither", "none", "nothing", "unable", "without"}
    | {f"{verb}n't" for verb in _AUXILIARIES.split()}
)
_DECLINE = frozenset({"decline", "declines", "declined", "declining"})
_REQUESTS = frozenset({"loan", "application", "request", "claim", "transaction", "card", "offer"})
_NOT_A_RISE = frozenset({"make", "makes", "made", "making", "show", "shows", "sign", "follow"})
_OBJECTS = ("the", "this", "it")
_PHRASES = {
    ("at", "least"): "above", ("at", "most"): "below", ("up", "to"): None,
    ("per", "hour"): "hourly", ("per", "day"): "daily", ("per", "week"): "weekly",
    ("per", "month"): "monthly", ("per", "quarter"): "quarterly", ("per", "year"): "annually",
    ("per", "hr"): "hourly", ("per", "wk"): "weekly", ("per", "mo"): "monthly",
    ("per", "annum"): "annually", ("per", "share"): "apiece", ("per", "unit"): "apiece",
    ("annual", "report"): None, ("quarterly", "report"): None, ("not", "only"): None,
    ("cash", "provided"): "credit", ("cash", "used"): "debit",
}  # fmt: skip
# A credit rating or a multiple-choice letter, where a word or a colon introduces it.
_GRADE = re.compile(
    r" (?=[A-E(*])(?:(?<=: )|(?<=\bis )|(?<=\bto )|(?<=rated )|(?<=ating )|(?<=ption )|(?<=rade ))"
    r"[(*]*((?:A{1,3}|B{1,3}|C{1,3}|[DE]|Aaa|(?:Aa|Baa?|Caa|[AB])[1-3])[+-]?)(?![\w$&'-]| [a-z]{4})"
)
_GRADE_MARK = "grade "
_COMPARISON = re.compile(r"(?<![-=\n])([<≤>≥])=? ?(?=[$€£]?\d)")
_RATE = re.compile(
    r"(?:(?<=\d)|(?<=illion)|(?<=/user)|(?<=/seat))(?: an? |/)"
    r"(hour|hr|day|week|wk|month|mo|quarter|year|share)\b"
    r"(?! ago| earlier| later| before| after)"
)
_WATCHED = frozenset({*_STANCE, *NEGATIONS, *_DECLINE, "yes", "at", "per", "cash"})


def find_stances(text: str) -> tuple[str, ...]:
    """The stances of a text, in order. A negation that reverses no verdict is "not"."""
    lower = fold_case(text)
    if " a " in lower or " an " in lower or "/" in lower:
        lower = _RATE.sub(r" per \1", lower)
    if any(sign in lower for sign in "<≤>≥"):
        lower = _COMPARISON.sub(lambda sign: " below " if sign[1] in "<≤" else " above ", lower)
    tokens = list(words(lower))
    found: list[str] = []
    negation = None
    for index in [index for index, word in enumerate(tokens) if word in _WATCHED]:
        word, following = tokens[index], tokens[index + 1 : index + 2]
        if word in ("at", "per", "cash") or (word, *following) in _PHRASES:
            found += filter(None, [_PHRASES.get((word, "".join(following)))])
        elif word == "up" and index and tokens[index - 1] in _NOT_A_RISE:
            continue
        elif word == "yes" or (word == "no" and following in ([], ["."])):
            found.append(word)
        elif word in NEGATIONS:
            found.append("not")
            negation = index
        elif word not in ("over", "under") or "".join(following)[:1].isdigit():
            stance = _decline(tokens, index) if word in _DECLINE else _STANCE[word]
            reach = tokens[negation:index] if negation is not None else ["."]
            if stance in _REVERSED and len(reach) <= 3 and "." not in reach and found[-1] == "not":
                found[-1] = _REVERSED[stance]
            else:
                found.append(stance)
            negation = None
    return (*found, *map(grade, _GRADE.findall(text)))


def grade(name: str) -> str:
    """The stance of a rating or a choice, which opposes every other one."""
    return f"{_GRADE_MARK}{name}"


def axis_of(word: str) -> str | None:
    """One name for all the words that answer the same question, such as "rose" and "fell"."""
    return next(iter(_AXES[_AXIS[_STANCE[word]]])) if word in _STANCE else None


def words_a_minus(stances: Sequence[str]) -> bool:
    """Whether a text may give a negative figure without its sign, as in "a loss of 4.1"."""
    return not {"loss", "down", "debit"}.isdisjoint(stances)


def opposed(a: Sequence[str], b: Sequence[str], *, strict: bool = True) -> bool:
    """Whether two texts answer a question differently. Silence opposes only "not" and "deny"."""
    if a == b:
        return False
    ours, theirs = _by_axis(a), _by_axis(b)
    if strict and a.count("not") != b.count("not"):
        return True
    if any(_differ(ours[axis], theirs[axis]) for axis in ours.keys() & theirs.keys()):
        return True
    return strict and ("deny" in a) != ("deny" in b)


def turned_round(a: Sequence[str], b: Sequence[str]) -> bool:
    """Whether they are opposed by more than one of them going on, as where the other was cut."""
    ours, theirs = _by_axis(a), _by_axis(b)
    pairs = (sorted((ours[axis], theirs[axis]), key=len) for axis in ours.keys() & theirs.keys())
    return any(
        fewer != more if len(fewer) == len(more) else not set(fewer) <= set(more)
        for fewer, more in pairs
    )


def count_outcomes(stances: Sequence[str]) -> int:
    """How many say which way something went, or how it was decided."""
    return sum(_AXIS.get(stance) in (_AXIS["up"], _AXIS["approve"]) for stance in stances)


def verdicts(stances: Sequence[str]) -> list[str]:
    """Only those that approve or deny, pass or fail, and the like."""
    return [stance for stance in stances if stance in _NEGATED]


def _by_axis(stances: Sequence[str]) -> dict[int, list[str]]:
    axes: dict[int, list[str]] = {}
    for stance in stances:
        if stance in _AXIS or stance.startswith(_GRADE_MARK):
            axes.setdefault(_AXIS.get(stance, len(_AXES)), []).append(stance)
    return axes


def _differ(ours: list[str], theirs: list[str]) -> bool:
    """Saying one thing twice is no difference. Among as many, one that turns round is."""
    if len(ours) == len(theirs):
        return ours != theirs
    return [stance for stance, _ in groupby(ours)] != [stance for stance, _ in groupby(theirs)]


def _decline(tokens: list[str], index: int) -> str:
    """A loan that is declined is denied; revenue that declined went down."""
    before, after = tokens[max(0, index - 4) : index], tokens[index + 1 : index + 2]
    following = after[0] if after else "."
    if following in ("by", "to", "from", "in", "of") or following[0].isdigit():
        return "deny" if before[-1:] in ([], ["."], ["is"], ["was"], ["be"]) else "down"
    refusal = (
        tokens[index] == "decline"
        or following in _OBJECTS
        or before[-1:] in ([], ["."], ["is"], ["was"], ["be"], ["been"])
        or not _REQUESTS.isdisjoint(before)
    )
    is_a_noun = before[-1:] in (["a"], ["percent"]) or "".join(before[-1:]).isdigit()
    return "deny" if refusal and not (is_a_noun and following not in _OBJECTS) else "down"
