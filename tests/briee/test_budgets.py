"""What the product is for: well-known tasks take few episodes. Each limit is 1.3 times a measurement."""

import pytest

from briee.experiment.cli.sources import compose
from briee.experiment.record import Record
from briee.job import job

LOCK = "env.horizon=25"
EXOGENOUS = "env=combolock_exogenous env.horizon=4"
DEEP_SEA = (
    "env=gym env.id=shimmy:bsuite/deep_sea-v0 env.horizon=12 +env.kwargs.size=12 +env.kwargs.mapping_seed=0 "
    "stop.target_return=0.98"
)
DOOR_KEY = (
    "env=gym env.id=minigrid:MiniGrid-DoorKey-5x5-v0 env.horizon=30 env.reset_seed=0 "
    "env.wrappers=[minigrid.wrappers.FullyObsWrapper] stop.target_return=0.5"
)
KEY_CORRIDOR = "env=gym env.id=minigrid:MiniGrid-KeyCorridorS3R1-v0 stop.target_return=0.9"
# Name: the module that it needs, its keys, and the most episodes that seeds 0, 1 and 2 may take together.
TASKS = {
    "lock": ("torch", LOCK, 2100),
    "dense lock": ("torch", "env=combolock_dense env.horizon=10", 830),
    "exogenous lock": ("torch", EXOGENOUS, 2700),
    "random Block MDP": ("torch", "env=random env.horizon=5 env.states=6 stop.target_share=0.95", 3700),
    "coin flips": ("torch", "env=combolock_distractors env.horizon=4 env.distractors=6", 5580),
    "CliffWalking": ("gymnasium", "env=gym env.id=CliffWalking-v1 env.horizon=15", 160),
    "DeepSea": ("shimmy", DEEP_SEA, 128),
    "DoorKey": ("minigrid", DOOR_KEY, 132),
    "nine mazes": ("torch", "env=mazes stop.target_share=0.95", 304),
    "simplex lock": ("torch", "env=combolock_simplex", 5400),
    "KeyCorridor": ("minigrid", KEY_CORRIDOR, 400),
}


def summary(words, episodes, seed=0):
    config = compose("briee", [*words.split(), "device=cpu", f"stop.episodes={episodes}", f"seed={seed}"])
    with Record() as record:
        job(config, record)
    return record.summary | {"states": record.history[-1].get("states")}


@pytest.mark.parametrize("name", TASKS)
def test_the_defaults_solve_a_task_within_its_episodes(name):
    module, words, limit = TASKS[name]
    pytest.importorskip(module)
    runs = [summary(words, limit, seed) for seed in range(3)]
    assert all(run["solved"] for run in runs)
    assert sum(run["episodes"] for run in runs) <= limit


def test_thousands_of_states_share_their_levels():
    words = "env=gym env.id=examples.random_graph:RandomGraph-v0 env.horizon=20 env.kwargs.states=3000"
    run = summary(f"{words} stop.when_converged=false", 900)
    assert run["return"] == 1 and 2950 <= run["states"] <= 3000


def test_a_weak_feature_is_kept_once_the_data_can_afford_it():
    """The dealer's card is beyond the player's control, and matters only a little in most hands."""
    assert summary("env=gym env.id=Blackjack-v1 env.horizon=8", 15_000)["states"] > 270  # of 280


def test_the_published_recipe_solves_a_short_lock():
    assert summary("agent=briee_paper env.horizon=2 env.actions=2 stop.target_share=0.9", 200)["solved"]


@pytest.mark.parametrize(
    "words, episodes",
    [(f"{LOCK} agent.planner.bonus=0", 2100), (f"{EXOGENOUS} agent.game.rounds=0", 2700)],
    ids=["no bonus", "no game"],
)
def test_the_bonus_and_the_game_do_the_work(words, episodes):
    assert summary(words, episodes)["return"] < 0.5
