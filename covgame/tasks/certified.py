"""The arguments that the two certified tasks share."""

from typing import Annotated, Literal

from pydantic import Field, validate_call

from briee.experiment.errors import InputError
from covgame.tasks.confidence import ReturnRange
from covgame.tasks.task import Risk


class Certified:
    """Stop once the loss, in units of return, is at most `epsilon` with probability 1 - `delta`.

    `targets` steers the sampling alone: to the rows whose visits "gain" most, or by the paper's "doubling".
    """

    stops_on_cover = False

    @validate_call
    def __init__(
        self,
        epsilon: Annotated[float, Field(gt=0)] = 0.1,
        delta: Risk = 0.1,
        return_range: ReturnRange = (0.0, 1.0),
        targets: Literal["gain", "doubling"] = "gain",
    ) -> None:
        if not epsilon < return_range[1] - return_range[0]:
            raise InputError(
                f"epsilon is {epsilon:g}, but must be below the width of return_range {list(return_range)}, "
                "since every policy is that good"
            )
        self.epsilon, self.delta, self.return_range = epsilon, delta, return_range
        self.targets = targets
