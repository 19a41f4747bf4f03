"""One small lock in many disguises, each of which a user's environment may wear. The defaults solve all."""

import pytest

from briee.envs.gym import GymEnvironment
from briee.run import train
from examples.disguised_lock import LOOKS, DisguisedLock

DISGUISES = {
    "tiny rewards": {"scale": 1e-6},
    "huge rewards": {"scale": 1e6},
    "only costs": {"shift": -100.0},
    "one level": {"levels": 1},
    "one action": {"actions": 1},
    "200 actions": {"levels": 2, "actions": 200},
    "early ends": {"ends_when_dead": True},
    **{look: {"look": look} for look in LOOKS},
}


@pytest.mark.parametrize("name", DISGUISES)
def test_the_defaults_solve_the_lock(name):
    kwargs = {"levels": 7} | DISGUISES[name]
    goal = kwargs.get("scale", 1) * (0.95 + kwargs["levels"] * kwargs.get("shift", 0))
    env = GymEnvironment(DisguisedLock, kwargs["levels"], kwargs)
    episodes = 8000 if name == "salt_and_pepper" else 2500  # on some seeds its looks stay states for long
    assert train(env, episodes=episodes, target_return=goal).summary["solved"]
