"""Agreement with its interval, as an SVG chart."""

from collections.abc import Mapping, Sequence
from html import escape

from driftlab.analysis.metrics import leading_level
from driftlab.phrases import percent
from driftlab.views.inert import one_line

_MOST_ROWS = 40
_ROW, _AXIS, _CHARACTER = 24, 380, 7.2  # pixels


def agreement_figure(rows: Sequence[tuple[str, Mapping[str, float | None]]]) -> str:
    """A row for each name and its metrics. Of too many rows, it keeps the least steady."""
    leading = {
        leading_level(metrics).metric for _, metrics in rows if metrics["agreement"] is not None
    }
    metric = leading.pop() if len(leading) == 1 else "agreement"
    title = f"{metric.replace('_', ' ').capitalize()}, with its 95% interval"
    if len(rows) > _MOST_ROWS:
        title += f" (the lowest {_MOST_ROWS} of {len(rows):,})"
        rows = sorted(rows, key=lambda row: row[1].get(metric) or 0)[:_MOST_ROWS]
    names = [one_line(name, 48) for name, _ in rows]
    left = 20 + _CHARACTER * max(map(len, names), default=0)
    width, bottom = left + _AXIS + 110, 36 + _ROW * len(rows)

    def x(share: float) -> str:
        return f"{left + _AXIS * share:.1f}"

    parts = [f'<text x="{left:.0f}" y="18" font-weight="600">{title}</text>']
    for tick in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{x(tick)} 30V{bottom}" stroke="#dde1e6"/>')
        parts.append(
            f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:.0%}</text>'
        )
    for position, (name, (_, metrics)) in enumerate(zip(names, rows, strict=True)):
        y = 46 + _ROW * position
        value, low, high = (metrics.get(metric + end) for end in ("", "_low", "_high"))
        parts.append(
            f'<text x="{left - 12:.0f}" y="{y + 4}" text-anchor="end">{escape(name)}</text>'
        )
        if value is not None and low is not None and high is not None:
            parts.append(f'<path d="M{x(low)} {y}H{x(high)}" stroke="#8db4dc" stroke-width="5"/>')
            parts.append(f'<circle cx="{x(value)}" cy="{y}" r="5" fill="#14508c"/>')
        shown = "not measurable" if value is None else percent(value)
        parts.append(f'<text x="{left + _AXIS + 14:.0f}" y="{y + 4}">{escape(shown)}</text>')
    size = f'width="{width:.0f}" height="{bottom + 26}" viewBox="0 0 {width:.0f} {bottom + 26}"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{title}" {size} '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1d2430">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )
