"""Exogenous features are found from transitions alone, and the features that matter are kept."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from briee.envs.gym import GymEnvironment
from briee.envs.lock import combination_lock
from briee.envs.mazes import Mazes
from briee.networks.heads import Metric, Prototypes
from briee.replearn.appearance import Noise, recurring_directions
from briee.replearn.prediction import Predictor
from briee.replearn.relevance import discretise
from briee.run import train
from briee.tasks.reward_free import RewardFree


class Delivery(gymnasium.Env):
    """A corridor that pays at the end which a flag names. Three dice are thrown once an episode."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-9, 9, (6,), np.float64)

    def __init__(self, drift=0.0):
        self.drift = drift

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.flag, self.dice = 4, self.np_random.integers(2), self.np_random.integers(6, size=3)
        return self.observe(), {}

    def step(self, action):
        self.cell += 2 * action - 1
        return self.observe(), float(self.cell == 8 * self.flag), self.cell in (0, 8), False, {}

    def observe(self):
        return np.array([self.cell, self.flag, *self.dice, self.np_random.uniform(-self.drift, self.drift)])


@pytest.mark.parametrize("drift", [0.0, 3.0])
def test_dice_are_ignored_and_a_flag_that_only_the_reward_reads_is_kept(drift):
    result = train(GymEnvironment(Delivery, 12, {"drift": drift}), episodes=1500, target_return=0.99)
    assert result.summary["solved"]
    observations = [[4, 0, 1, 2, 3, 0], [4, 0, 5, 0, 0, drift], [4, 1, 1, 2, 3, 0], [5, 0, 1, 2, 3, 0]]
    same, other_dice, other_flag, other_cell = result.model.decode(np.array(observations, float), 1)
    assert same == other_dice and len({same, other_flag, other_cell}) == 3


@pytest.mark.parametrize("noise", [0.0, 0.03])
def test_the_states_of_many_mazes_are_the_cells_of_the_controlled_one(noise):
    env = Mazes(horizon=16, mazes=4, size=4, noise=noise, seed=1)
    model = train(env, task=RewardFree(0.1), episodes=3000).model
    cells = env.reachable[-1].nonzero()[:, 0]
    states = model.decode(env.emit(cells.repeat(20), 15), 15).reshape(20, -1)
    assert (states == states[0]).all() and len(set(states[0])) == len(cells)


def test_a_feature_is_cut_at_its_gaps_and_a_continuous_one_is_not():
    rng = np.random.default_rng(0)
    values = rng.integers(4, size=2000)
    codes = discretise(np.stack([values**2, values + rng.normal(0, 0.02, 2000), rng.random(2000)]))
    assert (codes[:2] == values).all() and not codes[2].any()


@pytest.mark.parametrize("seed", range(10))
def test_only_a_variable_that_holds_across_episodes_has_a_gain(seed):
    rng = np.random.default_rng(seed)
    context, telling, idle = rng.integers(4, size=(3, 400))
    episode = np.arange(400) // 10
    assert Predictor(context, (context + telling) % 4, episode).gain(telling) > 100
    assert Predictor(context, (context + telling) % 4, episode).gain(idle) < 4
    assert Predictor(context, rng.integers(4, size=40)[episode], episode).gain(episode) < 4


def test_coin_flips_that_appearance_could_tell_apart_do_not_become_the_states():
    assert train(combination_lock(6, distractors=4), episodes=4000).summary["solved"]


@pytest.mark.parametrize("recurring", [True, False])
def test_directions_are_stressed_only_if_they_recur_across_levels(recurring):
    torch.manual_seed(0)
    width, sizes = 1024, torch.full((3,), 20.0)
    noise = Noise(0.01 * width, 0.01 * (2 * width) ** 0.5, 0)
    heads = []
    for level in range(8):
        means = torch.eye(width)[3 * level * (not recurring) :][:3] + 0.1 * torch.randn(3, width) / 20**0.5
        heads.append(Prototypes.of(torch.zeros(width), means, sizes, noise.mean, noise.radius()))
    stress = recurring_directions(heads, noise)
    if recurring:
        assert len(stress) == 2 and stress[:, :3].square().sum() > 0.85 * stress.square().sum()
    else:
        assert stress is None


def test_a_head_under_a_metric_decodes_as_its_softmax_form():
    torch.manual_seed(0)
    kept, features = torch.rand(40) < 0.7, torch.randn(200, 40)
    metric = Metric(kept, torch.linalg.qr(torch.randn(40, 2) * kept[:, None]).Q.T)
    head = Prototypes.of(features[0], metric(features[:6] - features[0]), torch.ones(6), 0, 1, metric)
    nearest = torch.cdist(metric(features), metric(features[:6])).argmin(1)
    assert head.decode(features).equal(nearest) and head.softmax_linear().decode(features).equal(nearest)
    assert torch.allclose(head.unstressed_means(), (features[:6] - features[0]) * kept, atol=1e-5)
