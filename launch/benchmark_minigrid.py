"""BRIEE, `ppo_rnd` and Stable-Baselines3's PPO on the MiniGrid tasks, as the Markdown of docs/baselines.md.

From the repository's root, with the extras `minigrid` and `sb3`: python -m launch.benchmark_minigrid --help
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from gymnasium.wrappers import DtypeObservation, TimeLimit
from omegaconf import DictConfig
from torch import Tensor, nn

from briee.analysis.evaluation import Evaluator
from briee.analysis.monitor import FINE_GROWTH, LEAST_SCREEN
from briee.collect.sampler import Sampler
from briee.experiment.cli.build import build
from briee.experiment.cli.sources import compose
from briee.loop import EVALUATION
from briee.policy import Policy
from briee.run import train
from briee.runtime.devices import derive_seed, own_torch_state
from launch.benchmark_briee import FIRST_SEED, SUITES, Task

TASKS = [task for task in SUITES["gym"] if "MiniGrid-" in task.overrides]
STEPS = 100_000  # the limit of a run, but for these tasks:
MORE_STEPS = {
    "DoorKey-8x8, one layout": 250_000,
    "MultiRoom-N4-S5, one layout": 250_000,
    "DoorKey-5x5 as registered": 125_000,
    "KeyCorridorS3R1 as registered": 500_000,
}
# The defaults suit the locks, whose levels all differ. Here their bonus would drown the reward.
RND = (
    "agent.bonus=0.003 agent.ppo.level_heads=false agent.ppo.round_episodes=16 agent.ppo.epochs=10 "
    "agent.ppo.minibatches=4 agent.ppo.rate=3e-3 agent.ppo.entropy=0.01"
)
AGENTS = {"briee": "agent=briee", "ppo_rnd": f"agent=ppo_rnd {RND}", "sb3_ppo": ""}
# `minigrid-defaults` in hyperparams/ppo.yml of DLR-RM/rl-baselines3-zoo, which also flattens and normalises.
ZOO_COPIES = 8
ZOO = {
    "n_steps": 128, "batch_size": 64, "n_epochs": 10, "gamma": 0.99, "gae_lambda": 0.95, "ent_coef": 0.0,
    "learning_rate": 2.5e-4, "clip_range": 0.2,
}  # fmt: skip


class Measurement(NamedTuple):
    solved: bool
    steps: int
    training_seconds: float
    seconds: float  # with evaluation


class LimitReached(Exception):
    pass


class Meter:
    """The steps and CPU seconds of one run, which it ends at either limit."""

    def __init__(self, most_steps: int, most_seconds: float) -> None:
        self.most_steps, self.most_seconds = most_steps, most_seconds
        self.steps, self.solved = 0, False
        self._start, self._evaluating = time.process_time(), 0.0

    def count(self, steps: int) -> None:
        """Called after each round, once its policy has had its chance to pass."""
        self.steps = steps
        late = time.process_time() - self._start >= self.most_seconds
        if not self.solved and (late or steps >= self.most_steps):
            raise LimitReached

    @contextmanager
    def watching_evaluation(self) -> Iterator[None]:
        evaluate = Evaluator.evaluate

        def timed(evaluator: Evaluator, *arguments: Any) -> float | None:
            start = time.process_time()
            mean = evaluate(evaluator, *arguments)
            self.solved |= evaluator.solved
            self._evaluating += time.process_time() - start
            return mean

        with patch.object(Evaluator, "evaluate", timed):
            yield

    def read(self) -> Measurement:
        seconds = time.process_time() - self._start
        return Measurement(self.solved, self.steps, seconds - self._evaluating, seconds)


def run_ours(config: DictConfig, meter: Meter) -> None:
    train(
        build(config, "env"), build(config, "agent"), decoder=build(config, "decoder"), seed=config.seed,
        target_return=config.stop.target_return, device="cpu",
        callback=lambda metrics: meter.count(metrics["env_steps"]),
    )  # fmt: skip


class Sb3Actor(nn.Module):
    """Values whose argmax is the likeliest action of a Stable-Baselines3 model, or one drawn from it."""

    def __init__(self, model: Any, drawn: bool) -> None:
        super().__init__()
        self.model, self.drawn = model, drawn

    def forward(self, observations: Tensor, h: int) -> Tensor:
        normalised = self.model.get_vec_normalize_env().normalize_obs(observations.numpy())
        actions, _ = self.model.predict(normalised, deterministic=not self.drawn)
        return nn.functional.one_hot(torch.from_numpy(actions), int(self.model.action_space.n))


def run_sb3(config: DictConfig, meter: Meter) -> None:
    """PPO trains on its own copies of the task, and our evaluator judges it."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    has_mission = not any(wrapper.endswith("PixelNoise") for wrapper in config.env.wrappers)
    flat = "minigrid.wrappers.FlatObsWrapper" if has_mission else "gymnasium.wrappers.FlattenObservation"
    env, seed = build(config, "env", wrappers=[*config.env.wrappers, flat]), config.seed
    # PPO stores observations in their space's dtype, and MiniGrid's uint8 would wreck the normalised ones.
    makers = [lambda: DtypeObservation(TimeLimit(env.make(), env.horizon), np.float32)] * ZOO_COPIES
    copies = VecNormalize(DummyVecEnv(makers))
    with closing(env), closing(copies), own_torch_state(torch.device("cpu")):
        model = PPO("MlpPolicy", copies, seed=seed, device="cpu", **ZOO)
        # The Zoo scores drawn actions, so either policy may pass. But on one layout the goal is the least pay
        # of a success, which drawn actions would reach while failing nine times in ten.
        ways = [False, True] if config.env.reset_seed is None else [False]
        progress = Sampler(env, seed)  # tells an evaluator when the policy is a new one
        judge = partial(Evaluator, env, progress, config.stop.target_return)
        judged = [
            (judge(derive_seed(seed, EVALUATION)), Policy(Sb3Actor(model, drawn), env.horizon, env.layout))
            for drawn in ways
        ]
        due = 0.0
        while not meter.solved:
            model.learn(ZOO_COPIES * ZOO["n_steps"], reset_num_timesteps=False)
            if (steps := model.num_timesteps) >= due:
                due, progress.episodes = min(FINE_GROWTH * steps, meter.most_steps), steps // env.horizon
                for evaluator, policy in judged:
                    if not meter.solved:
                        evaluator.evaluate(policy, LEAST_SCREEN)
            meter.count(steps)


def measure(task: Task, agent: str, seed: int, most_steps: int, most_seconds: float) -> Measurement:
    config = compose("briee", [*task.overrides.split(), *AGENTS[agent].split(), f"seed={seed}"])
    run: Callable[[DictConfig, Meter], None] = run_sb3 if agent == "sb3_ppo" else run_ours
    meter = Meter(most_steps, most_seconds)
    with meter.watching_evaluation(), suppress(LimitReached):
        run(config, meter)
    return meter.read()


def cell(runs: list[Measurement]) -> str:
    """Medians, in which an unsolved run counts as infinitely many steps."""
    steps = statistics.median(run.steps if run.solved else math.inf for run in runs)
    if steps == math.inf:
        shown = [run for run in runs if not run.solved]
        outcome = f"Unsolved within {min(run.steps for run in shown):,}"
    else:
        shown, outcome = runs, f"{steps:,.0f}"
    training = statistics.median(run.training_seconds for run in shown)
    seconds = statistics.median(run.seconds for run in shown)
    solved = sum(run.solved for run in runs)
    return f"{outcome} steps, {training:.1f} s ({seconds:.1f} s); {solved} of {len(runs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--only", nargs="+", default=[""], help="the tasks whose name contains one of these")
    parser.add_argument("--seeds", type=int, default=3, help=f"how many, from {FIRST_SEED} up")
    parser.add_argument("--steps", type=int, help="the limit of a run, instead of each task's own")
    parser.add_argument("--seconds", type=float, default=60, help="the limit of a run, in CPU seconds")
    arguments = parser.parse_args()
    if not (tasks := [task for task in TASKS if any(part in task.name for part in arguments.only)]):
        parser.error(f"--only matches none of: {'; '.join(task.name for task in TASKS)}")
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    if "sb3_ppo" in arguments.agents:
        import stable_baselines3  # noqa: F401  # now, so that no run's clock counts the import
    torch.set_num_threads(1)
    print(f"| Task | {' | '.join(arguments.agents)} |\n" + "|---" * (1 + len(arguments.agents)) + "|")
    for task in tasks:
        limits, cells = (arguments.steps or MORE_STEPS.get(task.name, STEPS), arguments.seconds), []
        for agent in arguments.agents:
            runs = []
            for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
                runs.append(measure(task, agent, seed, *limits))
                print(f"{task.name}, {agent}, seed {seed}: {cell(runs[-1:])}", file=sys.stderr, flush=True)
            cells.append(cell(runs))
        print(f"| {task.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
