"""Reproduces our side of BRIEE's figures in docs/results.md, as Markdown rows.

From the repository's root: python -m launch.benchmark_briee [SUITE ...]; --help lists the suites.
"""

import argparse
import math
import resource
import statistics
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from briee.experiment.cli.sources import compose
from briee.experiment.record import Record
from briee.job import job
from briee.planning.level_test import NO_EFFECTS
from briee.replearn.origins import UNSURE

FIRST_SEED = 1000  # nothing was tuned on seeds from here up


class Task(NamedTuple):
    name: str
    overrides: str
    seeds: int = 10
    replaced: dict[str, Any] = {}  # names within `briee`, and what an ablation puts in their place


def lock(horizon: int) -> str:
    return f"env.horizon={horizon} "


def deep_sea(size: int, goal: float = 0.9801) -> str:
    keys = f"env.horizon={size} env.kwargs.size={size} env.kwargs.mapping_seed=${{seed}}"
    return f"{GYM}shimmy:bsuite/deep_sea-v0 {keys} stop.target_return={goal} stop.episodes=3000 "


def one_layout(name: str, *more: str, view: str = "FullyObsWrapper") -> str:
    """Any success pays at least 0.1."""
    wrappers = ",".join([f"minigrid.wrappers.{view}", *more])
    keys = f"env.horizon=100 env.reset_seed=0 env.wrappers=[{wrappers}]"
    return f"{GYM}minigrid:MiniGrid-{name}-v0 {keys} stop.target_return=0.1 stop.episodes=1000 "


def nothing(*arguments: Any) -> None:
    return None


def no_origins(model: Any, levels: Iterable[int]) -> dict[int, np.ndarray]:
    return {h: np.full(model.decoder.states(h), UNSURE) for h in levels if h >= 0}


def disguised(look: str) -> str:
    keys = f"env.horizon=7 env.kwargs.task=${{seed}} env.kwargs.look={look}"
    return (
        f"{GYM}examples.disguised_lock:DisguisedLock-v0 {keys} stop.target_return=0.95 stop.episodes=10000 "
    )


def independent_actions(missing: np.ndarray, episodes: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(len(missing), size=episodes)


def plain_counts(bonus: Any, model: Any, h: int) -> np.ndarray:
    return 1 / np.sqrt(model.counts(h) + 1)


GYM = "env=gym env.id="
NOISE = "examples.noise.GaussianNoise"
NOISY = f"env.wrappers=[{NOISE}] "
CLIFF, TAXI = GYM + "CliffWalking-v1 env.horizon=15 ", GYM + "Taxi-v4 env.horizon=20 stop.episodes=5000 "
LAKE = GYM + "FrozenLake8x8-v1 env.horizon=200 stop.episodes=3000 "
DOOR_KEY = GYM + "minigrid:MiniGrid-DoorKey-5x5-v0 stop.target_return=0.95 stop.episodes=600 "
KEY_CORRIDOR = GYM + "minigrid:MiniGrid-KeyCorridorS3R1-v0 stop.target_return=0.9 stop.episodes=600 "
GRAPH = GYM + "examples.random_graph:RandomGraph-v0 env.horizon=30 env.kwargs.task=${seed} "
GRAPH += "stop.target_return=1 stop.episodes=20000 "
STOCHASTIC_SEA = deep_sea(20, 0.335) + "env.kwargs.deterministic=false "
LAYOUTS = ("DoorKey-5x5", "KeyCorridorS3R1", "DoorKey-8x8", "MultiRoom-N4-S5")
SIMPLEX, MANY_ACTIONS = "env=combolock_simplex stop.episodes=40000 ", lock(3) + "env.actions=200 "
MAZES = "env=mazes stop.target_share=0.95 stop.episodes=1200 "
BITS = "env=combolock_exogenous stop.episodes=30000 "
TWO_ACTIONS = BITS + "env.actions=2 env.horizon=20 "
BOUNDED = lock(6) + "env.distractors=3 agent.latent_states=3 stop.episodes=10000 "
ROOMS = GYM + "examples.rooms:Rooms-v0 env.horizon=30 env.kwargs.task=${seed} stop.target_return=0.9 "
ROOMS += "stop.episodes=1500 "
FLICKERING_ROOMS = ROOMS + "env.kwargs.bits=16 env.kwargs.flip_probability=0.5 "
FACTORED_TAXI = TAXI + "env.wrappers=[examples.factored_taxi.Factored] stop.target_return=7.85 "
DISTRACTORS = "env=combolock_distractors stop.episodes=30000 "
RANDOM = "env=random stop.target_share=0.95 stop.episodes=30000 "
IMAGES = "env=combolock_images decoder=cnn stop.target_share=0.95 stop.episodes=30000 "
MNIST = "env=combolock_mnist decoder=cnn stop.target_share=0.9 stop.episodes=30000 "
SPRITES = "env=combolock_sprites decoder=cnn stop.target_share=0.9 stop.episodes=80000 "
PUBLISHED_ROUND = lock(100) + "agent=briee_paper stop.episodes=10000"
FROZEN, NO_GAME, NO_BONUS = "agent.game.trunk_steps=0", "agent.game.rounds=0", "agent.planner.bonus=0"
SUITES = {
    "locks": [
        *(Task(f"H={horizon}", lock(horizon), 20) for horizon in (6, 12, 25, 50, 100)),
        Task("Dense, H=30", "env=combolock_dense", 20),
        Task("Simplex, H=30", SIMPLEX),
        Task("200 actions, H=3", MANY_ACTIONS),
    ],
    "long": [
        Task("H=250", lock(250), 3),
        Task("H=500", lock(500), 1),
        Task("H=1000", lock(1000) + "stop.episodes=100000", 2),
    ],
    "general": [
        Task(
            "Rotated lock through Gymnasium",
            GYM + "examples.rotated_lock:RotatedLock-v0 env.horizon=25 env.kwargs.task=${seed} "
            "stop.target_return=0.99 stop.episodes=10000",
        ),
        Task("No decoy", "env=combolock_no_decoy stop.episodes=10000"),
        Task("Random Block MDP", RANDOM),
        Task("Salt and pepper", disguised("salt_and_pepper")),
        Task("Blank when dead", disguised("blank_when_dead")),
        Task("Three distractors, three states", BOUNDED),
        Task("Sign flips", "env=combolock_flipped decoder=mlp stop.target_share=0.95 stop.episodes=30000"),
    ],
    "exogenous": [
        Task("10 bits, H=10", BITS),
        Task("25 bits, H=25", BITS + "env.horizon=25 env.bits=25"),
        Task("100 bits, H=10", BITS + "env.bits=100"),
        Task("Drift", BITS + "env.process=drift"),
        Task("Chains", BITS + "env.process=chains"),
        Task("10 bits, H=20, two actions", TWO_ACTIONS),
        Task("PPE's lock", "env=combolock_ppe stop.episodes=30000"),
        Task("Distractors", DISTRACTORS),
        Task("Nine mazes", MAZES),
        Task("Rooms, with bits that last", ROOMS),
        Task("Rooms, with bits that flicker", FLICKERING_ROOMS),
    ],
    "gym": [
        *(Task(f"DeepSea {size}", deep_sea(size)) for size in (20, 50, 100)),
        Task("Stochastic DeepSea 20", STOCHASTIC_SEA),
        Task("CliffWalking", CLIFF),
        Task("Taxi", TAXI),
        Task("Factored Taxi", FACTORED_TAXI),
        Task("FrozenLake8x8", LAKE + "stop.target_share=0.95"),
        *(Task(f"{name}, one layout", one_layout(name)) for name in LAYOUTS),
        Task("Noisy pixels", one_layout("DoorKey-5x5", "examples.noise.PixelNoise", view="RGBImgObsWrapper")),
        Task("DoorKey-5x5 as registered", DOOR_KEY),
        Task("KeyCorridorS3R1 as registered", KEY_CORRIDOR),
        Task("A graph of 20,000 states", GRAPH, 3),
    ],
    "noisy": [
        *(Task(f"DeepSea {size}", deep_sea(size) + NOISY, 1 if size > 50 else 3) for size in (20, 50, 100)),
        Task("Stochastic DeepSea 20", STOCHASTIC_SEA + NOISY, 5),
        Task("CliffWalking", CLIFF + NOISY + "stop.target_return=-13.13", 5),
        Task("Taxi", TAXI + NOISY + "stop.target_return=7.85", 3),
        Task("FrozenLake8x8", LAKE + NOISY + "stop.target_return=0.868", 3),
        *(Task(f"{name}, one layout", one_layout(name, NOISE), 3) for name in LAYOUTS),
        Task("DoorKey-5x5 as registered", DOOR_KEY + NOISY, 5),
        Task("KeyCorridorS3R1 as registered", KEY_CORRIDOR + NOISY, 5),
        Task("Nine mazes", MAZES + "env.noise=0.03", 5),
    ],
    "images": [Task("Glyphs", IMAGES), Task("MNIST", MNIST), Task("Sprites", SPRITES)],
    "ablation": [
        *(
            Task(f"{name}, {change}", words + key, 1)
            for name, words in (("MNIST", MNIST), ("Sprites", SPRITES + "stop.episodes=60000 "))
            for change, key in (("frozen trunk", FROZEN), ("game off", NO_GAME), ("bonus off", NO_BONUS))
        ),
        Task("Sprites, no filter energies", SPRITES + "stop.episodes=60000 decoder.filters=0", 1),
        Task("Lock, game alone", "agent.start=random stop.episodes=30000"),
        Task("Lock, game off", NO_GAME, 5),
        Task("Lock, bonus off", f"stop.episodes=30000 {NO_BONUS}", 3),
        Task("Lock, uniform roll-ins", "agent.rollin=uniform stop.episodes=100000", 3),
        Task("10 bits, game off", BITS + NO_GAME, 3),
    ],
    "mechanisms": [
        Task(
            "No stratified actions",
            MANY_ACTIONS,
            5,
            {"collect.actions.stratified_actions": independent_actions},
        ),
        Task("No rising quota", BITS, 3, {"collect.frontier.STALLED": 0}),
        Task("No early end of an episode", lock(25), 5, {"collect.actions.HOPELESS": -1}),
        Task("No spreading over good actions", GRAPH, 1, {"collect.actions.GOOD": math.inf}),
        Task("No greedy steps", DOOR_KEY, 3, {"collect.frontier.GREEDY_SHARE": 0}),
        Task("No shared levels", TAXI + "agent.share_levels=false", 3),
        Task("No level effects", DOOR_KEY, 3, {"planning.latent_model.level_effects": lambda *_: NO_EFFECTS}),
        Task("No selection of features", MAZES, 5, {"replearn.start.exogenous_features": nothing}),
        Task(
            "No stressed directions",
            lock(500) + "stop.episodes=40000",
            1,
            {"replearn.start.recurring_directions": nothing},
        ),
        Task(
            "No merging",
            BITS + "env.bits=100",
            5,
            {"replearn.response.merge_states": lambda members, _: members},
        ),
        Task(
            "No weight on busy states", DISTRACTORS, 5, {"planning.bonus.Elliptical.__call__": plain_counts}
        ),
        Task("No tie-break", SIMPLEX, 5, {"planning.sparse.TIE_BREAK": 0.0}),
        Task("No origins", TWO_ACTIONS, 5, {"replearn.outcomes.origins": no_origins}),
        Task("No replay of the game", ROOMS, 3, {"replearn.schedule.coarsen": nothing}),
        Task("No return of ignored features", FACTORED_TAXI, 3, {"replearn.relevance.AFFORDABLE": math.inf}),
        Task("No bound on a shared round", DOOR_KEY, 10, {"collect.frontier.ROUND_GROWTH": 1e9}),
        *(
            Task(f"No check that {check}", words, seeds, {f"replearn.trust.{name}": nothing})
            for check, name, words, seeds in (
                ("looks fit the bound", "lumps_looks", BOUNDED, 5),
                ("pairs recur", "Recurrence.seldom_recur", FLICKERING_ROOMS, 3),
                ("pairs don't scatter", "Recurrence.scatter", DISTRACTORS, 5),
                ("familiar pairs settle", "Recurrence.keep_surprising", disguised("salt_and_pepper"), 10),
                ("first states recur", "starts_never_recur", disguised("blank_when_dead"), 5),
            )
        ),
        Task(
            "No spread of spare episodes",
            MNIST,
            4,
            {"collect.actions.FrontierActions._spread_spare": nothing},
        ),
    ],
    "paper": [Task("Published recipe, H=6", lock(6) + "agent=briee_paper stop.episodes=6000", 1)],
    "gpu": [
        *(Task(f"Default job, {device}", f"device={device}", 3) for device in ("cpu", "auto", "cuda")),
        Task("Images, cpu", IMAGES + "device=cpu", 1),
        *(
            Task(f"{name}, cuda, graphs={graphs}", f"{words} device=cuda agent.game.graphs={graphs}", 1)
            for name, words in (("Images", IMAGES), ("One published round at H=100", PUBLISHED_ROUND))
            for graphs in ("false", "true")
        ),
        Task("H=1000, cuda", lock(1000) + "device=cuda", 1),
    ],
}


def run(task: Task, seed: int) -> tuple[dict[str, Any], float]:
    """The summary, and the CPU seconds."""
    config = compose("briee", ["device=cpu", *task.overrides.split(), f"seed={seed}"])
    start = time.process_time()
    with ExitStack() as stack:
        for name, value in task.replaced.items():
            stack.enter_context(patch(f"briee.{name}", value))
        job(config, record := stack.enter_context(Record()))
    assert record.summary is not None
    return record.summary | {"rounds": len(record.history)}, time.process_time() - start


def measure(task: Task, seeds: int) -> str:
    """An unsolved run counts as infinitely many episodes and steps."""
    summaries, seconds = zip(*(run(task, FIRST_SEED + seed) for seed in range(seeds)), strict=True)
    cells = [task.name, f"{sum(summary['solved'] for summary in summaries)} of {seeds}"]
    for key in ("episodes", "env_steps"):
        counts = [summary[key] if summary["solved"] else math.inf for summary in summaries]
        cells.append(f"{statistics.median(counts):,.0f} ({min(counts):,.0f} to {max(counts):,.0f})")
    cells.append(f"{statistics.median(summary['return'] for summary in summaries):.3f}")
    cells.append(f"{statistics.median(seconds):.1f}")
    cells.append(f"{statistics.median(summary['seconds'] for summary in summaries):.1f}")
    cells.append(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10:,}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["locks", "general"], help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, help="instead of each task's own number")
    parser.add_argument("--only", default="", help="the tasks whose name contains this")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - SUITES.keys():
        parser.error(f"no suite is named {', '.join(unknown)}")
    print(
        "| Task | Solved | Episodes | Steps | Return | CPU seconds | Seconds | Peak MB so far |\n"
        + "|---" * 8
        + "|"
    )
    for task in (task for suite in arguments.suites for task in SUITES[suite]):
        if arguments.only in task.name:
            print(measure(task, arguments.seeds or task.seeds), flush=True)


if __name__ == "__main__":
    main()
