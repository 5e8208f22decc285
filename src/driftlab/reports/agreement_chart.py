"""Agreement with its interval, as an SVG chart.

Places across it are percentages, so that its text keeps its size on any screen.
"""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from driftlab.core.phrases import percent
from driftlab.reports.safe_text import one_line
from driftlab.reports.wording.run_names import shortened
from driftlab.scoring.levels import leading_level

_MOST_ROWS = 24  # which fit a printed page
_TOP, _ROW, _WIDTH = 44, 36, 720  # pixels
_LONGEST_NAME = 46


def agreement_figure(rows: Sequence[tuple[str, Mapping[str, float | None]]]) -> str:
    """A row for each name and its metrics. Of too many rows, it keeps the least steady."""
    leading = {
        leading_level(metrics).metric for _, metrics in rows if metrics["agreement"] is not None
    }
    metric = leading.pop() if len(leading) == 1 else "agreement"
    title = f"{metric.replace('_', ' ').capitalize()}, with its 95% interval"
    parts = [f'<text x="2" y="16" font-weight="600">{title}</text>']
    if len(rows) > _MOST_ROWS:
        parts.append(f'<text x="2" y="33">The lowest {_MOST_ROWS} of {len(rows):,}</text>')
        rows = sorted(rows, key=lambda row: row[1].get(metric) or 0)[:_MOST_ROWS]
    names = shortened([name for name, _ in rows], _LONGEST_NAME)
    for place, (name, (_, metrics)) in enumerate(zip(names, rows, strict=True)):
        values = [metrics.get(metric + end) for end in ("", "_low", "_high")]
        parts += _row(name, _TOP + _ROW * place, *values)
    bottom = _TOP + _ROW * len(rows) + 8
    for tick in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<text x="{_x(tick)}" y="{bottom}" text-anchor="middle">{tick:.0%}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{title}" width="{_WIDTH}" '
        f'height="{bottom + 8}" font-family="system-ui, sans-serif" font-size="13" fill="#1d2430">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _row(
    name: str, top: int, value: float | None, low: float | None, high: float | None
) -> Iterator[str]:
    def line(start: float, end: float, style: str) -> str:
        return f'<line x1="{_x(start)}" x2="{_x(end)}" y1="{y}" y2="{y}" {style}/>'

    y = top + 19
    yield f'<text x="2" y="{top + 8}">{escape(one_line(name))}</text>'
    if value is None:
        yield f'<text x="{_x(0)}" y="{y + 4}" fill="#566172">not measurable</text>'
        return
    yield line(0, 1, 'stroke="#c5cbd3"')
    if low is not None and high is not None:
        yield line(low, high, 'stroke="#8db4dc" stroke-width="5"')
    yield f'<circle cx="{_x(value)}" cy="{y}" r="5" fill="#14508c"/>'
    yield f'<text x="{_x(1)}" dx="12" y="{y + 4}">{escape(percent(value))}</text>'


def _x(share: float) -> str:
    return f"{4 + 78 * share:.1f}%"
