"""The comparison on MiniGrid judges every agent by the same evaluator, and ends a run at its limits."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("minigrid")


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("launch.benchmark_minigrid")


def empty_room(benchmark, goal):
    """Episodes of one step, which can earn nothing."""
    keys = f"env=gym env.id=minigrid:MiniGrid-Empty-5x5-v0 env.horizon=1 stop.target_return={goal}"
    return benchmark.Task("Empty", keys)


def test_every_longer_limit_belongs_to_a_task(benchmark):
    assert benchmark.MORE_STEPS.keys() <= {task.name for task in benchmark.TASKS}


@pytest.mark.parametrize("agent", ["ppo_rnd", "sb3_ppo"])
def test_a_run_ends_at_its_goal_or_at_a_limit(benchmark, agent, monkeypatch):
    if agent == "sb3_ppo":
        pytest.importorskip("stable_baselines3")
    monkeypatch.setitem(benchmark.ZOO, "n_steps", 2)  # rounds of 16 steps, as ppo_rnd has here
    monkeypatch.setitem(benchmark.ZOO, "batch_size", 16)
    assert benchmark.measure(empty_room(benchmark, -1), agent, 0, 1, 60)[:2] == (True, 16)
    assert benchmark.measure(empty_room(benchmark, 1), agent, 0, 20, 60)[:2] == (False, 32)
    assert benchmark.measure(empty_room(benchmark, 1), agent, 0, 20, 0)[:2] == (False, 16)


def test_sb3_trains_on_normalised_observations_and_not_on_their_bytes(benchmark, monkeypatch):
    sb3, stored = pytest.importorskip("stable_baselines3"), []
    monkeypatch.setattr(sb3.PPO, "train", lambda model: stored.append(model.rollout_buffer.observations))
    monkeypatch.setitem(benchmark.ZOO, "n_steps", 8)
    keys = "env=gym env.id=minigrid:MiniGrid-DoorKey-5x5-v0 env.horizon=4 stop.target_return=1"
    benchmark.measure(benchmark.Task("DoorKey", keys), "sb3_ppo", 0, 1, 60)
    assert -10 <= stored[0].min() < 0 < stored[0].max() <= 10


def test_an_unsolved_run_counts_as_infinitely_many_steps(benchmark):
    quick, slow = benchmark.Measurement(True, 10, 1, 2), benchmark.Measurement(True, 5000, 3, 4)
    capped = benchmark.Measurement(False, 2000, 5, 6)
    assert benchmark.cell([quick, slow, capped]) == "5,000 steps, 3.0 s (4.0 s); 2 of 3"
    assert benchmark.cell([quick, capped, capped]) == "Unsolved within 2,000 steps, 5.0 s (6.0 s); 1 of 3"
