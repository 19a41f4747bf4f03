"""The runner, the definition of solved, and the saved policy."""

import numpy as np
import pytest
import torch

from briee.agent import Briee
from briee.envs.exogenous_locks import exogenous_lock
from briee.envs.gym import GymEnvironment
from briee.envs.lock import SimplexLock, combination_lock
from briee.envs.random import random_block_mdp
from briee.experiment.errors import InputError
from briee.experiment.record import Record
from briee.interfaces import Problem
from briee.networks.trunks import Trunk
from briee.planning.dense import RidgeLsvi
from briee.policy import load_policy
from briee.replearn.config import GameSettings
from briee.replearn.published.game import PublishedGame
from briee.run import train

QUICK_PAPER = Briee(
    start="random",
    rollin="uniform",
    latent_states=3,
    warm_up=100,
    warm_up_horizon=2,
    window=200,
    game=PublishedGame(rounds=2, ascent_steps=2, descent_steps=2),
    planner=RidgeLsvi(),
)


def timeless(history):
    return [{key: value for key, value in row.items() if not key.endswith("seconds")} for row in history]


def train_in(folder, env, *arguments, **settings):
    with Record(folder) as record:
        return train(env, *arguments, record=record, **settings)


@pytest.mark.parametrize(
    "env, agent",
    [
        (combination_lock(12), Briee()),
        (combination_lock(1), Briee()),
        (combination_lock(8, decoy=0, step_reward=0.1), Briee()),
        (combination_lock(6, decoy=-300.0, step_reward=-1.0), Briee()),
        (combination_lock(6, distractors=4), Briee(latent_states=5)),
        (combination_lock(3), Briee(rollin="uniform", planner=RidgeLsvi(sigma="first"))),
        (combination_lock(4), Briee(quota=0.3)),
        (SimplexLock(6, target_return=0.85), Briee()),
    ],
    ids=[
        "sparse",
        "one level",
        "dense",
        "costs",
        "distractors",
        "Σ from D alone",
        "a small quota",
        "simplex",
    ],
)
def test_briee_solves(env, agent):
    assert train(env, agent, episodes=10_000).summary["solved"]


def test_the_game_alone_comes_near_the_optimum():
    result = train(combination_lock(3), Briee(start="random"), episodes=10_000, target_share=0.97)
    assert result.summary["solved"]


def test_the_saved_policy_is_near_optimal_by_exact_dynamic_programming(tmp_path):
    env = random_block_mdp(4, states=5, actions=3, seed=3)
    train_in(tmp_path, env, Briee(latent_states=7), episodes=4000, target_return=2)
    policy, occupancy, value = load_policy(tmp_path), env.mdp.initial, 0
    for h in range(4):
        actions = policy.act(env.emit(torch.arange(5), h), h)
        value += occupancy @ env.mdp.rewards[h, range(5), actions]
        occupancy = occupancy @ env.mdp.transitions[h, range(5), actions]
    assert value > 0.95 * env.optimal_return


@pytest.mark.parametrize("agent", [Briee(), QUICK_PAPER])
def test_every_reset_is_counted_and_the_budget_is_never_exceeded(agent):
    env, resets = combination_lock(20), []
    reset = env.reset
    env.reset = lambda episodes, seed: resets.append(episodes) or reset(episodes, seed)
    summary = train(env, agent, episodes=333).summary
    assert (summary["episodes"], summary["solved"]) == (333, False)
    assert resets[:2] == [20, 20]  # the replays that identify the environment
    assert sum(resets[2:]) == 333 + summary["eval_episodes"]


def test_the_same_seed_gives_the_same_run():
    first, again, other = (timeless(train(combination_lock(4), seed=seed).history) for seed in (3, 3, 4))
    assert first == again != other
    assert {"return", "depth", "decoder_accuracy", "gap", "splits", "states", "bonus"} <= first[-1].keys()


@pytest.mark.parametrize(
    "make, agent, decoder, cut",
    [
        (lambda: combination_lock(6), Briee(), None, 100),
        (lambda: combination_lock(6), Briee(window=60), None, 200),
        (lambda: combination_lock(4), Briee(start="random"), None, 300),
        (lambda: exogenous_lock(3, actions=4), Briee(), None, 300),
        (lambda: GymEnvironment("FrozenLake-v1", 10), Briee(), None, 40),
        (lambda: combination_lock(4), Briee(game=GameSettings(trunk_steps=10)), Trunk("mlp", width=16), 200),
        (lambda: combination_lock(6), QUICK_PAPER, None, 400),
    ],
    ids=["default", "window", "game alone", "exogenous", "shared levels", "mlp", "published"],
)
def test_a_raised_budget_continues_exactly(tmp_path, make, agent, decoder, cut):
    def run(folder, episodes):
        return train_in(tmp_path / folder, make(), agent, decoder=decoder, episodes=episodes, target_return=2)

    whole = run("whole", 3 * cut)
    run("parts", min(row["episodes"] for row in whole.history if row["episodes"] >= cut))  # a round's end
    assert timeless(run("parts", 3 * cut).history) == timeless(whole.history)
    policies = [load_policy(tmp_path / folder).module.state_dict() for folder in ("whole", "parts")]
    torch.testing.assert_close(*policies, rtol=0, atol=0)


@pytest.mark.parametrize("agent, decoder", [(Briee(), Trunk("mlp", width=16)), (QUICK_PAPER, None)])
def test_a_loaded_policy_acts_like_the_trained_one(tmp_path, agent, decoder):
    env = combination_lock(3)
    trained = train_in(tmp_path, env, agent, decoder=decoder, episodes=400).policy
    observations, loaded = env.reset(200, 1), load_policy(tmp_path)
    for h in range(3):
        assert np.array_equal(loaded.act(observations.numpy(), h), trained.act(observations, h).numpy())
    with pytest.raises(InputError, match="from 0 to 2"):
        loaded.act(observations, 3)


def test_a_lost_policy_is_named_and_written_again_from_the_checkpoint(tmp_path):
    path, first = tmp_path / "policy.safetensors", train_in(tmp_path, combination_lock(2)).summary
    whole = load_policy(tmp_path).module.q
    for spoil in (lambda data: data[:20], lambda data: data[:-4] + b"four", None):
        path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
        with pytest.raises(InputError, match="policy.safetensors is (truncated|damaged|missing)"):
            load_policy(tmp_path)
        assert train_in(tmp_path, combination_lock(2)).summary | {"seconds": 0} == first | {"seconds": 0}
        assert torch.equal(load_policy(tmp_path).module.q, whole)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"agent": Briee(start="random")}, "agent.start was linear and is now random"),
        ({"decoder": Trunk("mlp")}, "decoder.kind was linear and is now mlp"),
        ({"env": combination_lock(3)}, "env.horizon was 2 and is now 3"),
    ],
)
def test_a_folder_refuses_another_run(tmp_path, other, message):
    train_in(tmp_path, combination_lock(2), episodes=10)
    with pytest.raises(InputError, match=message):
        train_in(tmp_path, **{"env": combination_lock(2)} | other)


def test_an_unsolved_run_names_a_bound_that_is_too_low():
    env = random_block_mdp(4, states=8, actions=3, branching=2)
    summary = train(env, Briee(latent_states=2), episodes=2500, target_return=2).summary
    assert "agent.latent_states=2 is probably too few" in summary["warning"]


def test_a_bound_holds_and_a_raised_one_resumes(tmp_path):
    def run(bound, episodes):
        env = random_block_mdp(3, states=6, actions=3, branching=2)
        return train_in(tmp_path, env, Briee(latent_states=bound), episodes=episodes, target_share=0.95)

    bounded = run(2, 400)
    assert not bounded.summary["solved"] and 3 < max(row["states"] for row in bounded.history) <= 3 * 2
    raised = run("auto", 3000)
    assert raised.summary["solved"] and raised.history[: len(bounded.history)] == bounded.history
    assert raised.history[-1]["states"] > 3 * 2


def test_a_run_without_a_goal_ends_when_it_has_converged_or_else_spends_its_budget():
    env = combination_lock(3, actions=3)
    env.optimal_return = None
    summary = train(env, episodes=5000).summary
    assert summary["converged"] and summary["solved"] is None
    assert summary["episodes"] < 1000 and summary["return"] > 0.99
    assert train(env, episodes=1000, when_converged=False).summary["episodes"] == 1000


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"game": PublishedGame(), "latent_states": 3}, "needs start=random"),
        ({"game": PublishedGame(), "start": "random"}, "an integer as latent_states"),
        ({"warm_up": 10}, "warm_up needs rollin=uniform"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Briee(**settings)


def test_a_job_too_large_is_refused_before_any_episode():
    with pytest.raises(InputError, match="would need about .* of memory"):
        Briee().build(Problem(10**6, 10**5, (4,), Trunk(), torch.device("cpu")))


def test_the_curve_waits_for_the_steps_of_four_whole_episodes():
    history = train(combination_lock(40), episodes=300).history
    points = [row["env_steps"] for row in history if "return" in row]
    assert points[0] == history[0]["env_steps"] and len(points) > 3
    assert np.diff(points).min() >= 4 * 40
