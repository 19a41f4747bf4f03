"""Levels share a model where they behave alike, and a task that depends on a hidden level is still solved."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from briee.agent import Briee
from briee.envs.gym import GymEnvironment
from briee.envs.lock import combination_lock
from briee.run import train

HORIZON, LENGTH = 12, 6


class Corridor(gymnasium.Env):
    """In each cell one action leads on and the others back. The observation shows the cell, not the level."""

    action_space, observation_space = spaces.Discrete(3), spaces.Box(-9, 9, (LENGTH + 1,), np.float64)

    def __init__(self, noise=0.0, door_opens_at=None, pays_at=None):
        self.noise, self.door_opens_at, self.pays_at = noise, door_opens_at, pays_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.level = 0
        return self.observe(), {}

    def step(self, action):
        shut = self.cell == LENGTH // 2 and self.door_opens_at not in (None, self.level)
        onward = action == self.cell % 3
        self.cell = min(self.cell + (not shut), LENGTH) if onward else max(self.cell - 1, 0)
        won = self.cell == LENGTH and self.pays_at in (None, self.level)
        self.level += 1
        return self.observe(), float(won), won, False, {}

    def observe(self):
        return self.np_random.normal(np.eye(LENGTH + 1)[self.cell], self.noise)


class Password(Corridor):
    """The right action changes with the level, and the observation shows only whether all so far were."""

    def step(self, action):
        self.cell = int(self.cell or action != self.level**2 % 7 % 3)
        self.level += 1
        return self.observe(), float(self.level == HORIZON and not self.cell), False, False, {}


class Toll(Corridor):
    """Nothing moves, and the action that pays changes with the level."""

    def step(self, action):
        self.level += 1
        return self.observe(), (action == self.level % 3) / HORIZON, False, False, {}


class Hurry(Corridor):
    """The reward falls with the level, as in MiniGrid."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * (1 - 0.05 * (self.level - LENGTH)), *rest


def run(make, agent=None, episodes=2000, **kwargs):
    result = train(GymEnvironment(make, HORIZON, kwargs), agent, episodes=episodes, target_return=0.95)
    assert result.summary["solved"]
    return result


@pytest.mark.parametrize("noise", [0.0, 0.05])
@pytest.mark.parametrize(
    "make, kwargs",
    [
        (Password, {}),
        (Toll, {}),
        (Corridor, {"door_opens_at": 7}),
        (Corridor, {"pays_at": 8}),
        (Corridor, {"pays_at": HORIZON - 1}),
    ],
    ids=["password", "toll", "door", "pays at one level", "pays at the last level"],
)
def test_what_depends_on_a_hidden_level_is_solved_by_default(make, kwargs, noise):
    assert run(make, noise=noise, **kwargs).summary["return"] == pytest.approx(1, abs=0.01)


def test_a_reward_that_falls_with_the_level_is_never_worth_waiting_for():
    model = train(GymEnvironment(Hurry, 40), episodes=60, target_return=2).model
    last_cell = np.eye(LENGTH + 1)[[LENGTH - 1]]
    for h in (LENGTH - 1, 15, 39):
        assert model.q(last_cell, h)[0, (LENGTH - 1) % 3] == pytest.approx(
            1 - 0.05 * (h + 1 - LENGTH), abs=0.01
        )


def test_alike_levels_are_shared_by_default_which_saves_steps():
    auto, apart = run(Corridor, noise=0.05), run(Corridor, Briee(share_levels=False), noise=0.05)
    assert auto.history[-1]["shared"] and auto.history[-1]["states"] == LENGTH
    assert not any(row["shared"] for row in apart.history)
    assert auto.summary["env_steps"] < apart.summary["env_steps"]


@pytest.mark.parametrize("share", ["auto", True])
def test_a_locks_levels_are_shared_only_on_request(share):
    result = train(combination_lock(5), Briee(share_levels=share), episodes=2000)
    assert result.summary["solved"] and result.history[-1]["shared"] == (share is True)
