"""What is measured after a round, and how often: the return, the decoder's accuracy and the coverage."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor, nn

from briee.analysis.diagnostics import coverage, decoder_accuracy, depth_reached
from briee.analysis.evaluation import SCREEN_EPISODES, Evaluator
from briee.collect.spec import EnvironmentSpec
from briee.experiment.errors import InputError
from briee.interfaces import Agent, Metrics
from briee.policy import Policy
from briee.runtime.stopwatch import Stopwatch

CURVE_GROWTH = 1.3  # of the episodes, between two points of the learning curve
FINE_GROWTH = 1.05  # between two lists of coverage, and at most between two tries of a hopeful agent
LEAST_SCREEN = 4


class Monitor:
    """Evaluates for the learning curve, and whenever the agent may have reached the goal."""

    def __init__(self, agent: Agent, evaluator: Evaluator) -> None:
        self.agent, self.evaluator = agent, evaluator
        self.env, self.sampler = evaluator.env, evaluator.training
        self.evaluated_at, self.retry_at = 0, 0.0

    def row(self, metrics: Metrics, history: Sequence[Metrics]) -> Metrics | None:
        """A round's `metrics` with all that is due after the rows of `history`, or None if interrupted."""
        episodes, steps = self.sampler.episodes, self.sampler.steps
        before = history[-1]["episodes"] if history else 0
        on_curve = _crossed(before, episodes, CURVE_GROWTH) and self._has_earned_a_point(history)
        hopeful = episodes >= self.retry_at and self._hopeful()
        covered = coverage(self.env, self.sampler)
        row = {"episodes": episodes, "env_steps": steps, "depth": depth_reached(covered)} | metrics
        if (on_curve or hopeful) and not self._evaluate(row, on_curve, hopeful):
            return None
        if _crossed(before, episodes, FINE_GROWTH) or self.evaluator.solved:
            row["coverage"] = covered.tolist()
        return row

    def _has_earned_a_point(self, history: Sequence[Metrics]) -> bool:
        """Early episodes may be cut short, and a screen's whole ones would then dwarf them."""
        last = next((row["env_steps"] for row in reversed(history) if "return" in row), -math.inf)
        return self.sampler.steps - last >= LEAST_SCREEN * self.sampler.horizon

    def _hopeful(self) -> bool:
        if self.evaluator.goal is None:
            return False
        expected = self.agent.expected_return()
        return expected is None or expected >= self.evaluator.floor

    def _evaluate(self, row: Metrics, on_curve: bool, hopeful: bool) -> bool:
        """Add the evaluation's metrics to `row`, unless it is interrupted."""
        episodes, evaluator = self.sampler.episodes, self.evaluator
        screen = min(max((episodes - self.evaluated_at) // 4, LEAST_SCREEN), SCREEN_EPISODES)
        watch = Stopwatch(self.sampler.device)
        with watch("evaluate"), self.policy() as policy:
            if (mean := evaluator.evaluate(policy, screen)) is None:
                return False
            row["return"] = mean
            if on_curve or evaluator.solved:
                row["decoder_accuracy"] = decoder_accuracy(self.env, policy, row["depth"])
        row |= watch.seconds
        self.evaluated_at = episodes
        if hopeful:  # the pause pays for what the screen did not cover, but a success must be noticed soon
            played = len(evaluator.current.returns)  # none if exact, which costs about a full screen
            cost = max(played - screen, LEAST_SCREEN) if played else SCREEN_EPISODES
            self.retry_at = min(episodes + 2 * cost, FINE_GROWTH * episodes)
        return True

    @contextmanager
    def policy(self) -> Iterator[Policy]:
        """The agent's module is in eval mode only for the while."""
        module, spec = self.agent.policy(), EnvironmentSpec.of(self.env)
        if not isinstance(module, nn.Module):
            raise InputError(f"an agent's policy() must return an nn.Module, not {module!r:.60}")
        training = [part for part in module.modules() if part.training]
        policy = Policy(module, spec.horizon, spec.layout, self.sampler.device)
        if not isinstance(values := policy.try_out(), Tensor) or values.shape != (2, spec.num_actions):
            found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise InputError(
                f"an agent's policy must give action values of shape (rows, {spec.num_actions}), "
                f"but for 2 rows it gave {found}"
            )
        yield policy
        for part in training:
            part.training = True


def _crossed(before: int, after: int, growth: float) -> bool:
    """Whether a power of `growth` lies between two counts of episodes."""
    return not before or int(math.log(before, growth)) < int(math.log(after, growth))
