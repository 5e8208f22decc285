"""English words that change no answer, and words that are one term. Any other word counts."""

import re

_GRAMMAR = (
    "a an the this that these those it its they them their we our us i my me you your he his him "
    "she her there here which who whom whose what when where how and or so as at by for from in "
    "into of on onto to with within about around across during through throughout per via than "
    "then also too both each all any some such is are was were be been being am has have had "
    "having do does did will would can could should may might shall while whereas if because "
    "since yes i'm i'd we're they're you're you'll we'll i'll let over under between out "
    "i've we've you've they've"
)
_LINKS = (
    "therefore thus hence additionally furthermore moreover overall finally meanwhile besides "
    "consequently altogether according based given respectively specifically namely indeed "
    "approximately roughly nearly almost exactly precisely just currently now well sure"
)
# How a figure is reported, and of whom, where no name is given.
_REPORTING = (
    "report reports reported reporting record records recorded post posts posted state states "
    "stated say says said show shows showed shown announce announces announced disclose discloses "
    "disclosed note notes noted indicate indicates indicated list lists listed give gives gave "
    "provide provides provided reach reaches reached hit stand stands stood come comes came "
    "total totals totaled totalled totaling totalling amount amounts amounted amounting equal "
    "equals take takes took make makes made get gets got generate generates generated "
    "achieve achieves achieved "
    "see sees saw find finds found figure value number sum result results answer final "
    "company companies firm business bank corporation inc corp ltd plc "
    "passage passages document documents filing text context source sources information form "
    "year fiscal period end ended ending full decline declines declined declining"
)
FILLERS = frozenset(f"{_GRAMMAR} {_LINKS} {_REPORTING}".split())

# What a rewording swaps first: common verbs, vague words, and any that ends in one of these ways.
VAGUE_ENDINGS = ("ed", "ing", "ly")
VAGUE = (
    "expect anticipate project predict estimate believe think consider view plan intend aim seek "
    "want need require must offer propose suggest recommend present explain describe discuss "
    "inform notify tell ask help aid assist support drive driven lead led cause reflect represent "
    "account contribute use build built keep kept remain stay continue hold held deliver produce "
    "target further additional other another various several different range variety "
    "main major key big large wide broad due versus compare ago prior previous part way "
    "deal unit late soft easy simple maintain close shut"
)

_IRREGULAR = (
    "cut/cut put/put reset/reset set/set "
    "begin/began/begun build/built buy/bought fall/fell/fallen freeze/froze/frozen give/gave/given "
    "grow/grew/grown hold/held lend/lent lose/lost make/made meet/met pay/paid repay/repaid "
    "rise/rose/risen sell/sold send/sent spend/spent take/took/taken win/won "
    "withdraw/withdrew/withdrawn write/wrote/written"
)
IRREGULAR_PASTS = {
    past: verb
    for verb, *pasts in (each.split("/") for each in _IRREGULAR.split())
    for past in pasts
}

# Phrases that sum up, or that point to a place in the source.
FRAMING = re.compile(
    r"10-[KQ]|(?:In (?:short|brief|summary|conclusion)|On balance|To sum(?:mari[sz]e| up)),"
    r"|, as (?:shown|stated|reported|disclosed) in the(?: [a-z]+){1,4}(?= ?(?:[.,]|\Z))"
)
SUBJECTS = frozenset({"#revenue", "#profit", "#cost", "#asset", "#debt", "#dividend"})

# The marks are those of `wording`.
TERMS = {
    word: term
    for term, written in {
        "!but": "but however although though yet despite",
        "!only": "only solely exclusively except unless",
        "#revenue": "revenue revenues sales turnover",
        "#profit": "profit profits income earnings earned earn earns loss losses",
        "#cost": "cost costs costing expense expenses expenditure expenditures spending spent",
        "*expect": "expect expects expected expecting anticipate anticipates anticipated",
        "outlook": "outlook guidance forecast forecasts",
        "customer": "customer customers client clients shoppers",
        "contract": "contract contracts agreement agreements",
        "segment": "segment segments division divisions",
        "hour": "hourly",
        "day": "daily",
        "week": "weekly",
        "month": "monthly",
        "waiv": "waived",  # its stem, so that it is no "refund" though they share an axis
        "effect": "effect effects impact impacts",
        "#fee": "fee fees charge charges charged billed",
        "#asset": "asset assets",
        "#debt": "debt debts liability liabilities borrowings",
        "#margin": "margin margins",
        "#dividend": "dividend dividends",
        "#cash": "cash",
        "#yoy": "yoy",
        "#qoq": "qoq sequentially",
        "#gross": "gross",
        "#net": "net",
        "#operating": "operating operational",
        "#adjusted": "adjusted",
    }.items()
    for word in written.split()
}
