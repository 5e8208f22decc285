"""Gates and comparisons as JUnit XML, for a CI system to show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from driftlab.reports.guidance import headline
from driftlab.reports.safe_text import inert
from driftlab.reports.sentences import gate_reason, gate_scope
from driftlab.reports.wording.run_names import full_names
from driftlab.stats.counting.summary_types import Summary
from driftlab.stats.counting.upper_limits import expects_a_difference
from driftlab.stats.counting.verdicts import EXIT_CODES
from driftlab.stats.sweep import Contradiction

# Inconclusive is an error and not a skip, since CI shows a skip as green.
_ELEMENTS = {1: "failure", 2: "error", 3: "error"}


def junit_xml(
    jobs: Sequence[tuple[Mapping[str, Any], Summary | None, str | None]],
    contradictions: Sequence[Contradiction] = (),
) -> str:
    """One suite for each job, given as its labels and its summary or else its error.

    The contradictions that fail a sweep get a suite of their own.
    """
    root = Element("testsuites", name="driftlab")
    names = full_names([job[0] for job in jobs])
    suites = [
        (name, list(_tests(summary)) if summary else [("run", "error", error or "")])
        for name, (_, summary, error) in zip(names, jobs, strict=True)
    ]
    if contradictions:
        found = (f"{' and '.join(c.jobs)} differ on case {c.case_id}" for c in contradictions)
        suites.append(("sweep", [("the jobs agree with each other", "changed", "\n".join(found))]))
    for name, tests in suites:
        suite = SubElement(root, "testsuite", name=inert(name))
        for title, verdict, reason in tests:
            case = SubElement(suite, "testcase", classname=inert(name), name=inert(title), time="0")
            if kind := _ELEMENTS.get(EXIT_CODES[verdict]):
                # Some CI systems show only the attribute, and some only the text.
                message = inert(reason.partition("\n")[0])
                SubElement(case, kind, type=verdict, message=message).text = inert(reason)
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _tests(summary: Summary) -> Iterator[tuple[str, str, str]]:
    # With one reply a case, a log can still settle its rates and its comparison.
    unmeasured = any(c["unmeasurable"] for c in summary["cases"]) and EXIT_CODES[summary["verdict"]]
    lacking = summary["trials"]["failed"] or unmeasured
    yield "complete and measurable", "incomplete" if lacking else "pass", headline(summary)
    if error := summary.get("error"):
        yield "settings", "error", error
    for check in summary["gate"]["checks"] if summary["gate"] else ():
        scope = f" for {name}" if (name := gate_scope(check)) else ""
        limit = f"<= {check['maximum']:g}" if "maximum" in check else f">= {check['minimum']:g}"
        yield f"{check['metric']} {limit}{scope}", check["verdict"], gate_reason(check)
    gate, comparison = summary["gate"], summary["comparison"]
    if comparison and not (gate and expects_a_difference(gate["checks"], comparison)):
        dropped = len(comparison["only_in_baseline"])
        title = "unchanged from the baseline" + f", less {dropped} of its cases" * bool(dropped)
        reason = "\n".join([comparison["reason"], *comparison["changes"]])
        yield title, comparison["verdict"], reason
