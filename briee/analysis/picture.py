"""The picture of one run: its learning curve, and its coverage by level over time."""

from pathlib import Path
from typing import Any

import numpy as np

from briee.analysis.diagnostics import coverage
from briee.collect.sampler import Sampler
from briee.experiment.reports.figures import figure
from briee.interfaces import Environment, ExposesLatents

PANELS = ((0.08, 0.37), (0.535, 0.36), (0.91, 0.015))  # the left edge and the width of each


def draw_run(
    history: list[dict[str, Any]], target: float | None, env: Environment, sampler: Sampler, path: Path
) -> None:
    evaluated = [row for row in history if row.get("return") is not None]
    covered = {row["episodes"]: row["coverage"] for row in history if "coverage" in row}
    covered[sampler.episodes] = coverage(env, sampler).tolist()
    visits, edges = np.array(list(covered.values()), dtype=float).T, [0, *covered]
    with figure(path, size=(9, 3.2)) as picture:
        picture.set_layout_engine(None)  # an engine would draw everything twice
        # Where levels share a model, no level need have had all its states visited.
        panels = PANELS if visits.any() else ((0.08, 0.88),)
        curve, *others = (picture.add_axes((left, 0.14, width, 0.77)) for left, width in panels)
        curve.plot([row["episodes"] for row in evaluated], [row["return"] for row in evaluated], ".-")
        if target is not None:
            curve.axhline(target, color="0.4", linestyle="--", linewidth=1, label="target")
            curve.legend(loc="center left")
        curve.set(title="Learning curve", xlabel="episodes", ylabel="return")
        if not others:
            return
        levels, scale = others
        shades = np.log10(visits, where=visits > 0, out=np.full_like(visits, np.nan))
        top = np.log10(max(visits.max(), 10))
        mesh = levels.pcolorfast(edges, np.arange(len(visits) + 1), shades, vmin=0, vmax=top)
        levels.set(title="Coverage (grey is no visit)", xlabel="episodes", ylabel="level", facecolor="0.9")
        counted = "rarest state" if isinstance(env, ExposesLatents) else "level"
        picture.colorbar(mesh, scale, label=f"log₁₀ visits to the {counted}")
