"""The three kinds of chart that all others are made from: series on two axes, labelled rows, and a matrix."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, TypeGuard

import lets_plot as lp
from lets_plot.plot.core import FeatureSpec

from foldwise.plots.chart import COLOURS, HEIGHT, WIDTH, Chart, Tone, plain_text, shared_theme

Numbers = Sequence[float | None]

_ROW_HEIGHT = 38
_LEAST_PANEL_HEIGHT = 56  # Lets-Plot draws no lower one, and would push the axis out of the picture
_AXIS_HEIGHT = 48
_LINE_CHARACTERS = 50  # across a chart
_TICK_CHARACTERS = 14
_LEVEL_TICKS_CHARACTERS = 44  # ticks with more text than this, together, are slanted
_LEGEND_CHARACTERS = 18
_KEY_CHARACTERS = 4  # as wide as a legend's sample of a line
_TEXT_SIZE = 6.5  # Lets-Plot doubles this to get pixels
_ABBREVIATED_FROM = 1e5  # an axis that spans this much has ticks such as 250k
_DAYS_TICKED_BY_MONTH = range(180, 1_500)  # over such a span, Lets-Plot would name months without their year


@dataclass(frozen=True)
class Series:
    """Points to draw on two axes.

    Attributes:
        x: Numbers, dates or datetimes.
        y: A number for each, or None for a gap.
        name: Its entry in the legend, if it should have one.
        style: A "line", "dots", "both", a faint "cloud" of many dots, or a dashed "guide".
        tone: Its colour.
        low: With `high`, the edges of a band around it.
    """

    x: Sequence[float | date | None]
    y: Numbers
    name: str = ""
    style: Literal["line", "dots", "both", "cloud", "guide"] = "line"
    tone: Tone = "accent"
    low: Numbers | None = None
    high: Numbers | None = None


@dataclass(frozen=True)
class LabelledValue:
    """One row of `row_chart`.

    Attributes:
        label: The text on the left.
        value: Where its dot or the end of its bar is.
        figure: The text on the right.
        error: The length of a whisker on either side.
        mark: A second value, drawn as an orange diamond.
        tone: Its colour.
    """

    label: str
    value: float | None
    figure: str = ""
    error: float | None = None
    mark: float | None = None
    tone: Tone = "accent"


def is_finite(value: float | None) -> TypeGuard[float]:
    """Whether there is a finite number to draw or print."""
    return value is not None and math.isfinite(value)


def series_chart(
    title: str,
    series: Sequence[Series],
    x_title: str = "",
    y_title: str = "",
    *,
    percent: Literal["", "x", "y", "xy"] = "",
    ticks: Sequence[str] | None = None,
    legend_title: str = "",
    width: int = WIDTH,
) -> Chart:
    """Lines, dots and bands. `percent` names the axes that hold shares, and `ticks` labels x = 0, 1, 2 and so on."""
    figure = lp.ggplot() + shared_theme()
    for one in series:
        for layer in _layers(one):
            figure += layer
    if colours := {plain_text(one.name, _LEGEND_CHARACTERS): COLOURS[one.tone] for one in series if one.name}:
        figure += _legend(colours, legend_title, width)
    xs = [x for one in series for x in one.x]
    if ticks is not None:
        labels = [plain_text(tick, _TICK_CHARACTERS) for tick in ticks]
        is_crowded = len(labels) * max(map(len, labels), default=0) > _LEVEL_TICKS_CHARACTERS * width / WIDTH
        figure += lp.scale_x_continuous(breaks=list(range(len(labels))), labels=labels)
        figure += lp.theme(axis_text_x=lp.element_text(angle=40 if is_crowded else 0), panel_grid_major_x="blank")
    elif days := [x.toordinal() for x in xs if isinstance(x, date)]:
        figure += lp.scale_x_datetime(format="%b %Y" if max(days) - min(days) in _DAYS_TICKED_BY_MONTH else None)
    else:
        figure += lp.scale_x_continuous(format=_format((x for x in xs if not isinstance(x, date)), "x" in percent))
    figure += lp.scale_y_continuous(format=_format((y for one in series for y in one.y), "y" in percent))
    return Chart(title, figure + _axis_titles(x_title, y_title), width, HEIGHT)


def row_chart(
    title: str,
    rows: Sequence[LabelledValue],
    x_title: str = "",
    *,
    bars: bool = False,
    percent: bool = False,
    span: Numbers = (),
) -> Chart:
    """A dot or a bar for each row. The axis also covers the values in `span`.

    Labels stand above their rows, so that long ones fit a narrow page.
    """
    values, errors, marks = (_finite(getattr(row, name) for row in rows) for name in ("value", "error", "mark"))
    starts, ends = (
        [None if value is None else value + side * (error or 0) for value, error in zip(values, errors, strict=True)]
        for side in (-1, 1)
    )
    low, high = _span([*starts, *ends, *marks, *span, 0.0 if bars else None])
    data = {
        "y": [-place for place in range(len(rows))],
        "value": values,
        "start": starts,
        "end": ends,
        "mark": marks,
        "colour": [COLOURS[row.tone] for row in rows],
        "label": [plain_text(row.label, _LINE_CHARACTERS - len(row.figure)) for row in rows],
        "figure": [plain_text(row.figure) for row in rows],
    }
    figure = lp.ggplot(data, lp.aes(y="y")) + shared_theme() + lp.scale_color_identity()
    if bars:
        figure += lp.geom_segment(lp.aes(xend="value", yend="y", color="colour"), x=0, size=5, alpha=0.6, na_rm=True)
    else:  # a faint track ties each dot to its label
        figure += lp.geom_segment(lp.aes(yend="y"), x=low, xend=high, size=5, color=COLOURS["rule"], alpha=0.5)
    if any(errors):
        figure += lp.geom_segment(lp.aes(x="start", xend="end", yend="y", color="colour"), size=0.9, na_rm=True)
    if not bars:
        figure += lp.geom_point(lp.aes(x="value", color="colour"), size=4, na_rm=True)
    if any(mark is not None for mark in marks):
        figure += lp.geom_point(lp.aes(x="mark"), shape=18, size=5.5, color=COLOURS["caution"], na_rm=True)
    text = {"size": _TEXT_SIZE, "nudge_y": 0.38}
    figure += lp.geom_text(lp.aes(label="label"), x=low, hjust=0, color=COLOURS["ink"], **text)
    figure += lp.geom_text(lp.aes(label="figure"), x=high, hjust=1, color=COLOURS["quiet"], **text)
    figure += lp.scale_x_continuous(limits=[low, high], expand=[0.02, 0], format=_format([low, high], percent))
    figure += lp.scale_y_continuous(limits=[0.7 - max(len(rows), 1), 0.65], expand=[0, 0])
    figure += _axis_titles(x_title, "") + lp.theme(axis_text_y="blank", panel_grid_major_y="blank")
    figure += lp.theme(plot_margin=[2, 14, 4, 8])
    return Chart(title, figure, WIDTH, _AXIS_HEIGHT + max(_ROW_HEIGHT * len(rows), _LEAST_PANEL_HEIGHT))


def matrix_chart(
    title: str,
    shades: Sequence[Sequence[float]],
    texts: Sequence[Sequence[str]],
    x_ticks: Sequence[str],
    y_ticks: Sequence[str],
    x_title: str = "",
    y_title: str = "",
) -> Chart:
    """A grid of tiles, given row by row from the top. Each has a text, and a shade from 0 to 1."""
    data = {
        "x": [x for _ in y_ticks for x in range(len(x_ticks))],
        "y": [-y for y in range(len(y_ticks)) for _ in x_ticks],
        "alpha": [0.04 + 0.56 * shade for row in shades for shade in row],  # pale enough to read text on
        "text": [plain_text(text) for row in texts for text in row],
    }
    across, down = ([plain_text(tick, _TICK_CHARACTERS) for tick in ticks] for ticks in (x_ticks, y_ticks))
    is_crowded = len(across) * max(map(len, across)) > _LEVEL_TICKS_CHARACTERS * 0.7
    figure = (
        lp.ggplot(data, lp.aes("x", "y"))
        + shared_theme()
        + lp.geom_tile(lp.aes(alpha="alpha"), fill=COLOURS["accent"], width=0.96, height=0.96, size=0)
        + lp.geom_text(lp.aes(label="text"), size=min(_TEXT_SIZE, 45 / len(across)), color=COLOURS["ink"])
        + lp.scale_alpha_identity()
        + lp.scale_x_continuous(breaks=list(range(len(across))), labels=across, expand=[0, 0])
        + lp.scale_y_continuous(breaks=[-y for y in range(len(down))], labels=down, expand=[0, 0])
        + lp.coord_cartesian()
        + _axis_titles(x_title, y_title)
        + lp.theme(panel_grid_major="blank", axis_text_x=lp.element_text(angle=40 if is_crowded else 0))
    )
    return Chart(title, figure, WIDTH, max(HEIGHT, 110 + 24 * len(down)))


def _layers(series: Series) -> list[FeatureSpec]:
    data = {"x": list(series.x), "y": _finite(series.y)}
    colour, layers = COLOURS[series.tone], []
    if series.low is not None and series.high is not None:
        band = data | {"low": _finite(series.low), "high": _finite(series.high)}
        edges = lp.aes("x", ymin="low", ymax="high")
        layers.append(lp.geom_ribbon(edges, data=band, fill=colour, alpha=0.18, size=0, na_rm=True))
    shared: dict[str, Any] = {"mapping": lp.aes("x", "y"), "data": data, "color": colour, "na_rm": True}
    if series.name:  # the legend lists only colours that are mapped from the data
        names = [plain_text(series.name, _LEGEND_CHARACTERS)] * len(series.x)
        shared |= {"mapping": lp.aes("x", "y", color="name"), "data": data | {"name": names}, "color": None}
    if series.style in ("line", "both"):
        layers.append(lp.geom_path(size=0.9, **shared))
    if series.style in ("dots", "both"):
        layers.append(lp.geom_point(size=4 if series.style == "dots" else 2.6, **shared))
    if series.style == "cloud":
        layers.append(lp.geom_point(size=2, alpha=0.3, stroke=0, **shared))
    if series.style == "guide":
        layers.append(lp.geom_path(size=0.5, linetype="dashed", **shared))
    return layers


def _legend(colours: dict[str, str], title: str, width: int) -> FeatureSpec:
    """A legend of these names and colours, in as many rows as they need."""
    heading = plain_text(title, _LEGEND_CHARACTERS)
    per_row = (_LINE_CHARACTERS * width // WIDTH - len(heading)) // (max(map(len, colours)) + _KEY_CHARACTERS)
    guide = lp.guide_legend(f"{heading}: " if heading else "", ncol=max(per_row, 1))
    return lp.scale_color_manual(values=list(colours.values()), limits=list(colours)) + lp.guides(color=guide)


def _axis_titles(x_title: str, y_title: str) -> FeatureSpec:
    hidden = {f"axis_title_{axis}": "blank" for axis, title in (("x", x_title), ("y", y_title)) if not title}
    return lp.labs(x=plain_text(x_title), y=plain_text(y_title, 38)) + lp.theme(plot_message="blank", **hidden)


def _finite(values: Iterable[float | None]) -> list[float | None]:
    return [float(value) if is_finite(value) else None for value in values]


def _span(values: Iterable[float | None]) -> tuple[float, float]:
    """The lowest and the highest value, moved apart if they are equal."""
    known = list(filter(is_finite, values)) or [0.0]
    low, high = min(known), max(known)
    return (low, low + (abs(low) or 1.0)) if math.isclose(low, high) else (low, high)


def _format(values: Iterable[float | None], is_share: bool) -> str | None:
    """The d3 format of an axis: 25%, 250k, or Lets-Plot's own choice."""
    if is_share:
        return "~%"
    low, high = _span(values)
    return "~s" if high - low >= _ABBREVIATED_FROM else None
