"""Each case's scores as a strip, sorted by their mean, with the thresholds drawn. It is SVG."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from driftlab.core.records import Run
from driftlab.reports.safe_text import one_line
from driftlab.reports.wording.fields import score_text
from driftlab.reports.wording.run_names import shortened
from driftlab.stats.counting.score_spread import readable_scores, score_range
from driftlab.stats.counting.summary_types import ScoreSummary

MOST_STRIPS = 60  # which fit a printed page
_TOP, _ROW, _WIDTH = 24, 15, 720  # pixels
_MOST_DOTS, _LONGEST_NAME = 100, 14


class _Strip(NamedTuple):
    case_id: str
    scores: Sequence[float]
    straddles: bool


def score_figure(run: Run, found: ScoreSummary) -> str:
    """Of too many cases, it keeps those that straddle a threshold, and then the widest."""
    straddling = set(found["straddling_cases"])
    strips = [
        _Strip(result.case.id, scores, result.case.id in straddling)
        for result in run.cases
        if (scores := readable_scores(result))
    ]
    if not strips:
        return ""
    low, high = score_range([*(s.scores for s in strips), *([t] for t in found["thresholds"])])
    strips.sort(key=lambda s: (not s.straddles, min(s.scores) - max(s.scores)))
    strips = sorted(strips[:MOST_STRIPS], key=lambda strip: (fmean(strip.scores), strip.case_id))
    bottom = _TOP + _ROW * len(strips)

    def x(score: float) -> str:
        return f"{30 + 64 * (score - low) / (high - low):.1f}%"

    def strip_parts(strip: _Strip, name: str, y: int) -> Iterator[str]:
        colour = "#b3261e" if strip.straddles else "#14508c"
        weight = ' font-weight="700"' * strip.straddles
        yield f'<text x="28%" y="{y + 4}" text-anchor="end"{weight}>{escape(one_line(name))}</text>'
        for ends, style in (
            ((low, high), '"#e7eaee"'),
            (strip.scores, f'"{colour}" stroke-width="2"'),
        ):
            left, right = x(min(ends)), x(max(ends))
            yield f'<line x1="{left}" x2="{right}" y1="{y}" y2="{y}" stroke={style}/>'
        for place, count in Counter(map(x, strip.scores)).most_common(_MOST_DOTS):
            radius = 2 + 4 * sqrt(count / len(strip.scores))
            yield f'<circle cx="{place}" cy="{y}" r="{radius:.1f}" fill="{colour}b3"/>'

    parts: list[str] = []
    for row, name in enumerate(shortened([strip.case_id for strip in strips], _LONGEST_NAME)):
        parts += strip_parts(strips[row], name, _TOP + _ROW * row + _ROW // 2)
    for threshold in found["thresholds"]:
        at = x(threshold)
        parts.append(
            f'<line class="threshold" x1="{at}" x2="{at}" y1="{_TOP - 6}" y2="{bottom}" '
            f'stroke="#1d2430" stroke-dasharray="4 3"/>'
            f'<text x="{at}" y="13" text-anchor="middle">{threshold:.15g}</text>'
        )
    for tick in (low, (low + high) / 2, high):
        label = score_text(tick)
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{label}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="The scores of each case" '
        f'width="{_WIDTH}" height="{bottom + 22}" font-family="system-ui, sans-serif" '
        f'font-size="11" fill="#1d2430"><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(parts)}</svg>"
    )
