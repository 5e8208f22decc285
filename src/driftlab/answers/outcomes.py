"""Tells a label that a sentence gives as the outcome from one that it only speaks of.

"This is fraud" gives it, and "The risk of fraud is low" does not. A form that is not known here
gives nothing, since a reply with no decision is reported and a misread one is not.
"""

import re

_ADVERB = r"(?!previously|formerly|initially|originally)\w+ly"
_SEEMS = r"\b(?:seem|look|appear|sound|feel|read|lean|skew)s?(?: like| towards?)?"
_LEADS = (
    r"\b(?:is|are|was|were|be|been|am|gets?|remains?|will|would|should|must|shall)|'(?:s|re|m|d|ll)",
    r"\b(?:I|we)(?: have|'ve| can)?|\b(?:please|so|as|about|our|an?)|[:=→>|—–]| -",
    _SEEMS,
    # A verb of choosing or showing, perhaps with its object: "I rate the risk high".
    r"\b(?:recommend|suggest|advise|choose|chose|select|pick|vote|say|indicate|express|convey"
    r"|reflect|show|warrant|require|constitute|give|call|rate|label|mark|deem|consider|suspect"
    r"|concern)\w*(?: it| this(?: \w+)?| the \w+)?",
    r"\b(?:is|decided|decision|recommend\w*|happy|pleased|going|best|inclined|points?) to",
    # Where it is sent.
    r"\b(?:fall|belong|fit|go|goes|file|flag|sen[dt]|refer|rout|assign|forward|escalat|direct"
    r"|transfer|qualif)(?:s|e[ds]?)?(?: \w+){0,3} (?:to|under|in|into|for|with)",
    r"\b(?:case|instance|example|rating|score|verdict|classification) of|\bconsistent with",
)
_LEADS_TO_IT = re.compile(
    rf"(?:{'|'.join(_LEADS)})(?: (?:an?|the|very|quite|most|rather|somewhat|now|hereby|therefore"
    rf"|thus|also|overall|clear|strong|probable|manual|further|{_ADVERB}))* ?\Z",
    re.I,
)
_NOT_YET = re.compile(r"\b(?:before|until)\b[^,;]*\Z|\A\W*once\b", re.I)
_OPENS_A_CLAUSE = re.compile(r"(?:\A\W*|[,;] |\band )\Z")
_AS_A_CLAUSE = re.compile(
    r"\W*\Z| \(| (?:because|since|for|should)\b"
    r"| is (?:the|correct|right|best|recommended|warranted)\b",
    re.I,
)
_OBJECT = re.compile(r" (?:it|this|the|your)\b")
_SUBJECT = re.compile(r"\A\W*\w+ \Z")
_DRESS = str.maketrans("", "", '*_`"“”[]')


def is_an_outcome(before: str, label: str, after: str) -> bool:
    """`before` and `after` are the rest of the label's sentence."""
    is_bold = before.endswith("**") and after.startswith(("**", ".**"))
    before, after = before.translate(_DRESS).removesuffix("'"), after.translate(_DRESS)
    if _NOT_YET.search(before) or (after.startswith(", but") and re.search(_SEEMS, before)):
        return False
    if is_bold or _LEADS_TO_IT.search(before):
        return True
    if label.lower().endswith("ing") and _OBJECT.match(after):
        return False  # "Approving it would be reckless"
    if _OPENS_A_CLAUSE.search(before):
        return bool(_AS_A_CLAUSE.match(after) or _OBJECT.match(after))
    # "Loan approved", "The committee approved it"
    return label.lower().endswith("ed") and bool(_SUBJECT.match(before) or _OBJECT.match(after))
