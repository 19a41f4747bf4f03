"""What a run's summary says: whether work is left, and its outcome in words."""

from collections.abc import Mapping
from typing import Any

from briee.experiment.terms import FIGURES, GOALS, REASONS


def goals(summary: Mapping[str, Any]) -> list[str]:
    """What the run tried to achieve. Format 1 said `solved: false` of a run that had no target."""
    aimless = "target_return" in summary and summary["target_return"] is None
    return [goal for goal in GOALS if summary.get(goal) is not None and not (aimless and goal == "solved")]


def reached_goal(summary: Mapping[str, Any]) -> bool:
    return any(summary.get(goal) for goal in GOALS)


def is_settled(summary: Mapping[str, Any]) -> bool:
    """Whether more episodes would add nothing to this run."""
    return reached_goal(summary) or bool(summary.get("converged"))


def is_final(summary: Mapping[str, Any], budget: int | None) -> bool:
    """Whether a stored summary is the answer for this budget. Without a budget, it must be settled."""
    spent = budget is not None and budget <= summary["budget"]
    return is_settled(summary) or (spent and not summary["interrupted"])


def describe(summary: Mapping[str, Any]) -> str:
    """A run's outcome in one line."""
    aims, reason = goals(summary), ""
    if summary["interrupted"]:
        outcome = "interrupted"
    elif reached_goal(summary):
        outcome = next(goal for goal in reversed(GOALS) if summary.get(goal))
        reason = f" ({REASONS[outcome]})" if outcome in REASONS else ""
    elif summary.get("converged"):
        outcome, reason = "converged", " (nothing is left to explore, and the return has settled)"
    elif aims:
        outcome = f"not {aims[-1]}"
    else:
        outcome, reason = "finished", " (it had no goal)" if "solved" in summary else ""
    figures = [f"{key} {summary[key]:.6g}" for key in FIGURES if summary.get(key) is not None]
    episodes = f"{summary['episodes']:,} episode{'s' * (summary['episodes'] != 1)}"
    line = f"{outcome} after {episodes} in {summary['seconds']:.1f} s{reason}"
    return f"{line}: {', '.join(figures)}" if figures else line
