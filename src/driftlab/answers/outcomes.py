"""Tells a label that a sentence gives as the outcome from one that it only speaks of.

"This is fraud" gives it, and "The risk of fraud is low" does not. A form that is not known here
gives nothing, since a reply with no decision is reported and a misread one is not.
"""

import re

_SEEMS = r"\b(?:seem|look|appear|sound|feel|read|lean|skew)s?(?: like| towards?)?"
_LEADS = (
    r"\b(?:is|are|was|were|be|been|am|gets?|remains?|has|will|would|should|must|shall)",
    r"\b(?:I|we|bank|lender)(?: have|'ve| can)?|'(?:s|re|m|d|ll)",
    r"\b(?:please|so|as|about|our|an?(?: [\w-]+)?)|[:=→>|—–]| -",
    _SEEMS,
    # A verb of choosing or showing, perhaps with its object: "I rate the risk high".
    r"\b(?:recommend|suggest|advise|choose|chose|select|pick|vote|say|indicate|express|convey"
    r"|reflect|show|warrant|require|need|constitute|give|call|rate|label|mark|deem|consider|make"
    r"|suspect|concern|involve|pose|present|represent|carrie|contact|seek)(?:s|e?d)?"
    r"(?: it| this(?: \w+)?| the \w+)?",
    r"\b(?:is|be|ha(?:ve|s)|needs?|ought|decided|decision|recommend\w*|happy|pleased|going|inclined"
    r"|best|safe|fine|reasonable|sense|points?|relate[sd]) to",
    # Where it is sent.
    r"\b(?:fall|belong|fit|go|file|flag|sen[dt]|refer|rout|assign|forward|escalat|direct|transfer"
    r"|handl)(?:s|e[ds]?|ing)?(?: \w+){0,3} (?:to|under|in|into|for|with|by)",
    r"\b(?:case|instance|example|hallmarks|rating|score|verdict|classification) of",
    r"\bconsistent with",
)
_DEGREE = (
    "an?|the|very|quite|most|almost|rather|pretty|somewhat|now|hereby|therefore|thus|also|overall"
    r"|clear|obvious|probable|potential|manual|further|(?!previously|formerly|initially)\w+ly"
)
_LEADS_TO_IT = re.compile(rf"(?:{'|'.join(_LEADS)})(?: (?:{_DEGREE}))* ?\Z", re.I)
_NOT_YET = re.compile(r"\b(?:before|until)\b[^,;]*\Z|\A\W*once\b", re.I)
_OPENS_A_CLAUSE = re.compile(rf"(?:\A\W*(?:(?:{_DEGREE}) )*|[,;] |\band )\Z", re.I)
_OBJECT = re.compile(r" (?:it|this|the|your)\b")
_AS_A_CLAUSE = re.compile(
    rf"{_OBJECT.pattern}|\W*\Z| \(| (?:because|since|due|based|for|to|with)\b"
    r"|(?: team| department)? (?:should|can)\b| is (?:the|correct|right|best|recommended)\b"
    # "High risk." is an outcome, and a heading or the "Fraud risk: low" of a form is not.
    r"| (?!analysis|assessment|report|alert|check|score|summary|factor|indicator)"
    r"\w+(?:\W*\Z|,|: \w+ \w+ )",
    re.I,
)
_SUBJECT = re.compile(r"\A\W*(?:\w+ ){1,2}\Z")
_DRESS = str.maketrans("", "", '*_`"“”[]')


def is_an_outcome(before: str, label: str, after: str) -> bool:
    """`before` and `after` are the rest of the label's sentence."""
    before, after = before.translate(_DRESS).removesuffix("'"), after.translate(_DRESS)
    if _NOT_YET.search(before) or (after.startswith(", but") and re.search(_SEEMS, before)):
        return False
    if _LEADS_TO_IT.search(before):
        return True
    if _OPENS_A_CLAUSE.search(before):
        return _AS_A_CLAUSE.match(after) is not None
    # "Loan approved", "The committee approved it"
    return label.lower().endswith("ed") and bool(_SUBJECT.match(before) or _OBJECT.match(after))
