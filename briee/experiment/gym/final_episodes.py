"""Keeps the actions of a few good episodes with a run, since fixed actions seldom reach a sparse reward."""

import math
from collections.abc import Callable

from briee.experiment.errors import DifferentRun
from briee.experiment.record import Record

EPISODES = 8
_FACT = "final episodes"

Actions = list[list[int]]  # by episode and level
Rewards = Callable[[Actions], float | None]  # their digest under fixed seeds, or None if noise changes it


def keep(record: Record, actions: Actions, rewards: Rewards, setting: str) -> None:
    """The actions are replayed only in the same `setting`: the sizes of the task, and the kind of device."""
    if (digest := rewards(actions)) is not None:
        rows = [" ".join(map(str, row)) for row in actions]
        record.add_fact(_FACT, {"actions": rows, "rewards": digest, "setting": setting})


def require_same_rewards(record: Record, rewards: Rewards, setting: str) -> None:
    """Refuse an environment that pays the kept episodes differently."""
    if (kept := record.stored_fact(_FACT)) and kept["setting"] == setting:
        digest = rewards([list(map(int, row.split())) for row in kept["actions"]])
        if digest is not None and not math.isclose(digest, kept["rewards"], rel_tol=1e-4):
            sign = "the run's best episodes now earn other rewards"
            raise DifferentRun(record.folder, f"the environment or its code has changed, as {sign}")
