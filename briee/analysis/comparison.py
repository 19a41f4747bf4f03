"""The figures of a report: agents side by side, by horizon and over the course of learning."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from briee.analysis import reference_results
from briee.experiment.reports.figures import Style, draw_estimates, literal, panels
from briee.experiment.reports.reporting import Experiment, Report
from briee.experiment.reports.runs import StoredRun, grouped
from briee.experiment.reports.statistics import Estimate, median_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AXES = {"episodes": "episodes", "env_steps": "environment steps"}
_CURVE_POINTS = 300


def draw_costs(
    report: Report,
    name: str,
    experiments: Sequence[Experiment],
    styles: Mapping[str, Style],
    axis: str,
    published: Sequence[reference_results.Published],
) -> None:
    with report.figure(name, _size(experiments, len(published))) as picture:
        axes = picture.subplots()
        horizons = [horizon for result in published for horizon in result.episodes]
        places = _draw_by_horizon(axes, experiments, lambda each: each.cost(axis), styles, horizons)
        axes.set(yscale="log", ylabel=AXES[axis] if published else f"{AXES[axis]} to reach the goal")
        if not published:
            picture.legend(loc="outside right center")
            return
        picture.legend(loc="outside right upper", title="These runs, to their goal", alignment="left")
        grey: dict[str, Any] = {
            "color": "0.55",
            "linestyle": ":",
            "linewidth": 1,
            "markersize": 4,
            "zorder": 1,
        }
        lines = [
            axes.plot(
                [places[h] for h in result.episodes], list(result.episodes.values()), marker=marker, **grey
            )[0]
            for result, marker in zip(published, "sDvP*", strict=False)
        ]
        labels = [f"{result.method}\n{result.bar}" for result in published]
        picture.legend(
            lines, labels, loc="outside right lower", title="Published", alignment="left", fontsize=8
        )


def draw_returns(
    report: Report, name: str, experiments: Sequence[Experiment], styles: Mapping[str, Style]
) -> None:
    with report.figure(name, _size(experiments)) as picture:
        axes = picture.subplots()
        _draw_by_horizon(axes, experiments, Experiment.final_return, styles)
        axes.set_ylabel("final return")
        picture.legend(loc="outside right center")


def _size(experiments: Sequence[Experiment], published: int = 0) -> tuple[float, float]:
    """Inches, with room for the legend."""
    entries = len({each.labels["agent"] for each in experiments}) + published
    return 7.2, max(3.8, 1 + 0.3 * entries)


def _draw_by_horizon(
    axes: "Axes",
    experiments: Sequence[Experiment],
    estimate: Callable[[Experiment], Estimate | None],
    styles: Mapping[str, Style],
    more_horizons: Sequence[int] = (),
) -> dict[int | None, float]:
    """Draw a line for each agent, and return each horizon's place on the logarithmic axis."""
    given = {each.labels["horizon"] for each in experiments}
    horizons = sorted({*given, *more_horizons} - {None})
    places: dict[int | None, float] = {horizon: math.log(horizon) for horizon in horizons}
    if None in given:
        places[None] = max(places.values(), default=0) + 1
    lines = {
        agent: {places[each.labels["horizon"]]: estimate(each) for each in of_agent}
        for agent, of_agent in grouped(experiments, lambda each: each.labels["agent"]).items()
    }
    draw_estimates(axes, lines, styles, list(places.values()))
    ticks = list(places)[:: math.ceil(len(places) / 10)]
    axes.set_xticks([places[tick] for tick in ticks], [str(tick or "default") for tick in ticks])
    axes.set(xlabel="horizon", title=literal(experiments[0].labels["env"]))
    axes.grid()
    return places


def draw_curves(
    report: Report, name: str, experiments: Sequence[Experiment], styles: Mapping[str, Style], axis: str
) -> None:
    ordered = sorted(experiments, key=lambda each: each.labels["horizon"] or 0)
    by_horizon = grouped(ordered, lambda each: each.labels["horizon"])
    columns = min(len(by_horizon), 3)
    size = (2.7 * columns + 2.2, 2.4 * math.ceil(len(by_horizon) / columns) + 0.5)
    with report.figure(name, size) as picture:
        lines = {}
        for axes, (horizon, panel) in zip(
            panels(picture, len(by_horizon), columns), by_horizon.items(), strict=True
        ):
            for index, experiment in enumerate(panel):
                style = styles[agent := experiment.labels["agent"]]
                grid, returns = learning_curves(experiment.finished, axis)
                median, low, high = median_interval(returns)
                axes.fill_between(grid, low, high, step="post", color=style.colour, alpha=0.2, linewidth=0)
                # Each line is thinner than those below it, and has its own dashes, so equal curves all show.
                width = 1.2 + min(0.6, 2.4 / len(panel)) * (len(panel) - 1 - index)
                look: dict[str, Any] = {
                    "color": style.colour,
                    "dashes": [length / width for length in style.dashes],
                }
                look |= {"marker": "o", "markevery": [-1], "markersize": 1 + 1.6 * width}
                (lines[agent],) = axes.step(grid, median, where="post", linewidth=width, **look)
            axes.set(xlabel=AXES[axis], ylabel="return", title=horizon and f"H = {horizon}")
            if axes.dataLim.x1 > 100 * axes.dataLim.x0 and len(panel) > 1:
                axes.set_xscale("log")
            else:
                axes.xaxis.set_major_formatter("{x:,.0f}")
                axes.locator_params(axis="x", nbins=3, integer=True)
        picture.suptitle(literal(experiments[0].labels["env"], 80))
        labels = [literal(agent, 24) for agent in lines]
        picture.legend(lines.values(), labels, loc="outside right center", handlelength=3)


def learning_curves(runs: Sequence[StoredRun], axis: str = "episodes") -> tuple[np.ndarray, np.ndarray]:
    """Each run's latest evaluated return on one grid of `axis`: (points,) and (runs, points).

    A run that ended by itself keeps its last return. The grid ends where the first other run does.
    """
    curves = []
    for run in runs:
        rows = [
            row for row in (*run.history(), run.summary) if None not in (row.get("return"), row.get(axis))
        ]
        curves.append(np.array([(row[axis], row["return"]) for row in rows] or [(1, np.nan)], dtype=float))
    cut_short = [run.summary.get(axis, 1) for run in runs if not run.settled]
    first = max(1, *(curve[0, 0] for curve in curves))
    last = max(first, min(cut_short, default=max(curve[-1, 0] for curve in curves)))
    changes = np.unique(np.concatenate([[first, last], *(curve[:, 0] for curve in curves)]).clip(first, last))
    grid = changes if len(changes) <= _CURVE_POINTS else np.geomspace(first, last, _CURVE_POINTS).round()
    return grid, np.array(
        [curve[np.searchsorted(curve[:, 0], grid, side="right") - 1, 1] for curve in curves]
    )
