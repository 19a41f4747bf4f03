"""A run's progress bar."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from briee.experiment.terms import HEADLINES


class Progress:
    """Shows the episodes used, the latest value of each headline, and the best return so far."""

    def __init__(self, budget: int, history: Sequence[Mapping[str, Any]]) -> None:
        self._latest: dict[str, float] = {}
        for row in history:
            self._note(row)
        self._bar = tqdm(
            total=budget,
            initial=history[-1]["episodes"] if history else 0,
            unit=" episodes",
            mininterval=0.2 if sys.stderr.isatty() else 30,  # a log file needs only a sign of life
            postfix=self._headlines(),
            leave=False,
        )

    def show(self, row: Mapping[str, Any]) -> None:
        self._note(row)
        self._bar.set_postfix_str(self._headlines(), refresh=False)
        self._bar.update(row["episodes"] - self._bar.n)

    def close(self) -> None:
        self._bar.close()

    def _note(self, row: Mapping[str, Any]) -> None:
        latest = self._latest
        latest |= {key: row[key] for key in HEADLINES if isinstance(row.get(key), int | float)}
        if "return" in latest:
            latest["best"] = max(latest.get("best", latest["return"]), latest["return"])

    def _headlines(self) -> str:
        shown = [(key, self._latest[key]) for key in HEADLINES if key in self._latest]
        return ", ".join(f"{key} {x:,}" if isinstance(x, int) else f"{key} {x:.3g}" for key, x in shown)
