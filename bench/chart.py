"""Draws each of eclusa's figures, divided by its target, as an SVG bar chart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from measure import Result

WIDTH = 880
TOP, ROW, BOTTOM = 72, 36, 32
AXIS_LEFT, AXIS_WIDTH = 380, 390
BAR_HEIGHT = 14
TICKS = (0, 0.5, 1, 1.5, 2)  # A longer bar is cut at the last, and ends in a point.

# There is no background, and these stand out from both white and near black.
INK, MET, MISSED = "#78808a", "#2f81d6", "#d2601a"


@dataclass(frozen=True)
class Bar:
    """Its numbers are multiples of the target."""

    title: str
    target: str
    value: float
    least: float
    most: float


def draw(results: Sequence[Result]) -> str:
    bars = list(_bars(results))
    end = TOP + ROW * len(bars)
    title = "eclusa's figures as multiples of their targets"
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {end + BOTTOM}" '
        f'width="{WIDTH}" height="{end + BOTTOM}" role="img" font-family="sans-serif" '
        f'font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        _text(8, 22, title, 'font-size="16" font-weight="bold"'),
        _text(8, 42, "Shorter is better. The thin lines run from the best round to the worst."),
        *(part for tick in TICKS for part in _tick(tick, end)),
        *(part for row, bar in enumerate(bars) for part in _row(bar, TOP + ROW * row + ROW / 2)),
        _text(_x(1), TOP - 8, "target", 'text-anchor="middle" font-weight="bold"'),
        "</svg>\n",
    ])


def _bars(results: Sequence[Result]) -> Iterator[Bar]:
    for figure, samples in results:
        for target in figure.targets:
            if (verdict := target.judge(samples)) and verdict.limit:
                numbers = verdict.judged, min(verdict.values), max(verdict.values)
                yield Bar(figure.title, target.describe(figure.unit),
                          *(number / verdict.limit for number in numbers))


def _tick(value: float, end: int) -> list[str]:
    style = 'stroke-width="1.5"' if value == 1 else 'stroke-opacity="0.25"'
    return [
        f'<path d="M{_x(value)} {TOP}V{end}" stroke="{INK}" {style}/>',
        _text(_x(value), end + 18, f"{value:g}", 'text-anchor="middle"'),
    ]


def _row(bar: Bar, y: float) -> list[str]:
    colour, word = (MET, "met") if bar.value <= 1 else (MISSED, "missed")
    half = BAR_HEIGHT / 2
    point = half if bar.value > TICKS[-1] else 0
    return [
        _text(AXIS_LEFT - 12, y - 2, bar.title, 'text-anchor="end" font-weight="bold"'),
        _text(AXIS_LEFT - 12, y + 12, bar.target, 'text-anchor="end" font-size="11"'),
        f'<path d="M{AXIS_LEFT} {y - half}H{_x(bar.value)}l{point} {half}l{-point} {half}'
        f'H{AXIS_LEFT}z" fill="{colour}"/>',
        f'<path d="M{_x(bar.least)} {y + half + 4}H{_x(bar.most)}" stroke="{colour}" '
        'stroke-width="1.5"/>',
        _text(AXIS_LEFT + AXIS_WIDTH + 16, y + 4, f"{bar.value:.2f} {word}", f'fill="{colour}"'),
    ]


def _x(value: float) -> float:
    return round(AXIS_LEFT + AXIS_WIDTH * min(max(value / TICKS[-1], 0), 1), 1)


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'
