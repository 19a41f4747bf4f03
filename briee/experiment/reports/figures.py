"""One look for every picture. Matplotlib is imported on first use, and pyplot never."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from briee.experiment.reports.statistics import Estimate

# Okabe and Ito's palette, which colour-blind readers can tell apart, and three more from Paul Tol's.
COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00",
    "#56B4E9", "#000000", "#882255", "#999933", "#332288",
)  # fmt: skip
# Seven, so that a style repeats only after seventy lines.
_DASHES = ((), (6, 3), (2, 2), (9, 3, 2, 3), (4, 5), (12, 4), (2, 4))
_LINE_WIDTH = 1.5  # Matplotlib scales dashes by it
_SHIFT = 0.018  # of an axis, between two lines: about a marker's width

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "grid.color": "0.9",
    "legend.frameon": False,
    "lines.linewidth": _LINE_WIDTH,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@contextmanager
def figure(*paths: Path, size: tuple[float, float] = (6.4, 3.6)) -> Iterator[Figure]:
    """Yield an empty figure of `size` inches, and save it to each path in the format of its suffix.

    with record.writing("run.png") as path, figure(path, size=(9, 3.2)) as picture:
        left, right = picture.subplots(1, 2)
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        picture = Figure(figsize=size, layout="constrained")
        yield picture
        for path in paths:
            picture.savefig(path)


def panels(picture: Figure, count: int, columns: int) -> list[Axes]:
    """`count` axes, in rows of `columns`."""
    grid = picture.subplots(math.ceil(count / columns), columns, squeeze=False).ravel()
    for unused in grid[count:]:
        unused.remove()
    return list(grid[:count])


class Style(NamedTuple):
    colour: str
    dashes: tuple[float, ...]  # points of ink and of gap, in turn

    @property
    def line(self) -> dict[str, Any]:
        """Arguments of `plot`. Through the gaps, an equal line below this one still shows."""
        return {"color": self.colour, "dashes": [length / _LINE_WIDTH for length in self.dashes]}


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """A style for each distinct name, to keep across the figures of a report."""
    styles = map(Style, itertools.cycle(COLOURS), itertools.cycle(_DASHES))
    return dict(zip(dict.fromkeys(names), styles, strict=False))


def literal(text: str, width: int = 45) -> str:
    """A user's text as a label: wrapped, and with no `$` read as mathematics."""
    return textwrap.fill(text, width).replace("$", r"\$")


def draw_estimates(
    axes: Axes,
    lines: Mapping[str, Mapping[float, Estimate | None]],
    styles: Mapping[str, Style],
    places: Sequence[float],
) -> None:
    """Draw each named line's medians and intervals, side by side around `places` so that none is hidden.

    A censored median is a hollow triangle, and an interval with no upper end is an arrow.
    """
    gap = min((right - left for left, right in itertools.pairwise(sorted(places))), default=1)
    span = max(places) - min(places) + gap
    step = min(_SHIFT * span, 0.6 * gap / len(lines))
    for index, (name, estimates) in enumerate(lines.items()):
        shift = step * (index - (len(lines) - 1) / 2)
        shifted = {place + shift: estimate for place, estimate in sorted(estimates.items()) if estimate}
        axes.plot([], [], marker="o", label=literal(name, 28), **styles[name].line)
        _draw_line(axes, shifted, styles[name])
    axes.margins(y=0.1)  # room for the arrows
    axes.set_xlim(min(places) - 0.45 * gap, max(places) + 0.45 * gap)
    if any(estimate and estimate.censored for line in lines.values() for estimate in line.values()):
        axes.plot([], [], "^", color="0.2", markerfacecolor="white", label="goal missed: a lower bound")


def _draw_line(axes: Axes, estimates: Mapping[float, Estimate], style: Style) -> None:
    colour = style.colour
    for (left, start), (right, end) in itertools.pairwise(estimates.items()):
        if not (start.censored or end.censored):  # a line to a bound would show the budget as a trend
            axes.plot([left, right], [start.median, end.median], **style.line)
    for position, estimate in estimates.items():
        marker, face = ("^", "white") if estimate.censored else ("o", colour)
        axes.plot(
            position, estimate.median, marker, color=colour, markerfacecolor=face, markersize=5.5, zorder=3
        )
        if estimate.low is None or estimate.high is None:
            continue
        bounded = math.isfinite(estimate.high)
        top = estimate.high if bounded else estimate.median
        axes.plot([position] * 2, [estimate.low, top], "_-", color=colour, linewidth=1, markersize=4)
        if not bounded:
            arrow = {"arrowstyle": "<-", "color": colour, "linewidth": 1, "shrinkA": 0, "shrinkB": 3}
            axes.annotate("", (position, top), (0, 16), textcoords="offset points", arrowprops=arrow)
