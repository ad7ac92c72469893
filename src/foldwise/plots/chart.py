"""`Chart`: a finished plot, with the look that all plots share."""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Literal

import lets_plot as lp
from lets_plot.plot.core import FeatureSpec, PlotSpec

from foldwise.atomic import replacing
from foldwise.errors import FoldwiseError

Tone = Literal["accent", "caution", "good", "grave", "quiet", "ink"]

# By the names of the report's CSS variables, which stand in for them in dark mode.
COLOURS = {
    "accent": "#2a5bd7",
    "caution": "#cc6600",
    "good": "#13774c",
    "grave": "#c0262d",
    "quiet": "#687384",
    "ink": "#18202c",
    "rule": "#e2e6ec",
    "card": "#ffffff",
}
WIDTH = 420  # pixels; small enough for the text to stay readable when a phone shrinks it
HEIGHT = 290
_TITLE_HEIGHT = 28
_TITLE_CHARACTERS = 48
_GRID_COLUMNS = 2
_GRID_GAP = 16

# Lets-Plot reads `\(` as LaTeX and `<a` as a link, and has no escape. It is given look-alikes, which the SVG undoes.
_BACKSLASH = "\N{SET MINUS}"
_LESS_THAN = "\N{MODIFIER LETTER LEFT ARROWHEAD}"
_NOT_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_ID = re.compile(r' id="(\w+)"')


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    """A plot. A notebook shows it, and `save` writes it to a file.

    Attributes:
        title: What the plot shows.
        figure: The Lets-Plot figure, without the title, to which layers and themes can be added.
        width: Its width in pixels.
        height: Its height in pixels.
    """

    title: str
    figure: PlotSpec
    width: int = WIDTH
    height: int = HEIGHT

    def to_svg(self, *, titled: bool = True) -> str:
        """The plot as SVG with no scripts and nothing to fetch. The same plot always gives the same text."""
        svg = self._finished(titled).to_svg().replace(_BACKSLASH, "\\").replace(_LESS_THAN, "&lt;")
        svg = svg.replace("<svg ", f'<svg viewBox="0 0 {self.width} {self._full_height(titled)}" ', 1)
        return _with_stable_ids(svg)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a .svg or a .png file."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".png"):
            raise FoldwiseError(f"A chart is saved as .svg or .png, not as {Path(path).name!r}.")
        with replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
            if suffix == ".svg":
                file.write(self.to_svg().encode())
            else:
                self._finished(titled=True).to_png(file)

    def __repr__(self) -> str:
        return f"<Chart: {self.title}. A notebook shows it; elsewhere, call .save('chart.png').>"

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _full_height(self, titled: bool) -> int:
        return self.height + (_TITLE_HEIGHT if titled else 0)

    def _finished(self, titled: bool) -> PlotSpec:
        figure = self.figure + lp.ggsize(self.width, self._full_height(titled))
        most = _TITLE_CHARACTERS * self.width // WIDTH
        return figure + lp.ggtitle(plain_text(self.title, most)) if titled else figure


def chart_grid(title: str, charts: Sequence[Chart]) -> Chart:
    """Several charts as one, two abreast, each under its own title."""
    columns = min(len(charts), _GRID_COLUMNS)
    rows = math.ceil(len(charts) / columns)
    figures = [chart.figure + lp.ggtitle(plain_text(chart.title, _TITLE_CHARACTERS)) for chart in charts]
    height = max(chart.height for chart in charts) + _TITLE_HEIGHT + _GRID_GAP
    grid = lp.gggrid(figures, ncol=columns, vspace=_GRID_GAP) + shared_theme()
    return Chart(title, grid, columns * max(chart.width for chart in charts), rows * height)


def plain_text(text: str, most: int = 50) -> str:
    """Text that Lets-Plot draws as it is, on one line of at most so many characters.

    Long text loses its middle, because names that share a beginning often differ at the end.
    """
    text = _NOT_XML.sub(" ", text).replace("\\", _BACKSLASH).replace("<a", f"{_LESS_THAN}a")
    if len(text) <= most:
        return text
    ending = most // 3
    return text[: most - ending - 1] + "\N{HORIZONTAL ELLIPSIS}" + text[len(text) - ending :]


def shared_theme() -> FeatureSpec:
    """The fonts, colours and margins of every chart."""
    return lp.theme_minimal() + lp.theme(
        text=lp.element_text(color=COLOURS["quiet"], size=13),
        axis_title=lp.element_text(size=13),
        axis_text=lp.element_text(size=12),
        plot_title=lp.element_text(color=COLOURS["ink"], size=14, face="bold"),
        plot_title_position="plot",
        plot_background=lp.element_rect(fill=COLOURS["card"], size=0),
        panel_grid_major=lp.element_line(color=COLOURS["rule"]),
        panel_grid_minor="blank",
        legend_position="top",
        legend_box_spacing=0,
        legend_background="blank",
        plot_margin=[2, 10, 4, 2],
    )


def _with_stable_ids(svg: str) -> str:
    """The SVG with ids that follow from the picture, in place of random ones. They differ between a page's charts."""
    names = _ID.findall(svg)
    digest = hashlib.sha256(reduce(lambda text, name: text.replace(name, ""), names, svg).encode()).hexdigest()[:8]
    for number, name in enumerate(names):
        svg = svg.replace(name, f"c{digest}-{number}")
    return svg
