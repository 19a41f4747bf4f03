"""What every baseline owes the runner: it learns, counts, resumes, and saves a policy that loads."""

import gymnasium
import pytest
import torch
from hydra.utils import instantiate
from torch import nn

from briee.collect.sampler import Sampler
from briee.envs.gym import GymEnvironment
from briee.envs.lock import combination_lock, image_lock
from briee.experiment.cli.sources import compose
from briee.experiment.errors import InputError
from briee.experiment.record import Record
from briee.interfaces import Problem, Step, TrueStates
from briee.networks.trunks import Trunk
from briee.policy import load_policy
from briee.run import train

NAMES = ["homer", "moffle", "flambe", "rep_ucb", "lsvi_oracle", "lsvi_rff", "ppo", "ppo_rnd"]
NEURAL = ["homer", "moffle", "lsvi_oracle", "ppo", "ppo_rnd"]
every_agent = pytest.mark.parametrize("name", NAMES)
CPU = torch.device("cpu")


def settings(name):
    return compose("briee", [f"agent={name}"]).agent


def recipe(name, **changes):
    """The agent as its YAML file gives it, with those of the changes that it has a key for."""
    config = settings(name)
    return instantiate(config, _convert_="all", **{key: changes[key] for key in changes if key in config})


def small_lock(**changes):
    return combination_lock(**{"horizon": 3, "actions": 3, "decoy": 0.0, "seed": 1} | changes)


class Altered:
    """A lock that ends at a wrong action, in other units, in small batches, with junk after the end."""

    max_batch = 100

    def __init__(self, scale, offset, reward):
        self.lock, self.units = small_lock(), (scale, offset, reward)
        self.horizon, self.num_actions, self.observation_shape = 3, 3, self.lock.observation_shape
        self.reachable, self.optimal_return = self.lock.reachable, reward
        self.latent = self.lock.latent

    def shown(self, observations):
        self.latent = self.lock.latent
        return observations * self.units[0] + self.units[1]

    def emit(self, latent, h):
        return self.lock.emit(latent, h) * self.units[0] + self.units[1]

    def reset(self, episodes, seed):
        return self.shown(self.lock.reset(episodes, seed))

    def step(self, h, actions, running):
        observations, rewards, _ = self.lock.step(h, actions, running)
        ended = self.lock.latent == 2
        return Step(self.shown(observations).masked_fill(ended[:, None], 777), rewards * self.units[2], ended)


class Bandit(gymnasium.Env):
    """One constant observation, and one step that costs least with action 1."""

    action_space, observation_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 9, (1,))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.high, {}

    def step(self, action):
        return self.observation_space.high, action - 2.0, True, False, {}


def share_of_secrets(policy, lock):
    """How often the policy takes the secret action in a live state, by the lock's own table."""
    live, right = torch.arange(2).repeat(100), []
    for h in range(lock.horizon):
        actions = policy.act(lock.emit(live, h).numpy(), h)
        right.append(lock.mdp.transitions[h, live, torch.from_numpy(actions), 2] == 0)
    return torch.cat(right).float().mean()


@every_agent
def test_yaml_repeats_the_defaults(name):
    assert recipe(name) == type(recipe(name))()


@every_agent
def test_learns_a_lock_and_saves_a_policy_that_knows_its_secret(name, tmp_path):
    lock = small_lock()
    result = train(lock, recipe(name), episodes=10_000)
    result.policy.save(tmp_path / "policy.safetensors")
    assert result.summary["solved"]
    assert share_of_secrets(load_policy(tmp_path), lock) > 0.98


def test_moffle_keeps_states_apart_at_levels_that_it_has_only_just_reached():
    """Such a level has no states yet, so the spread of its observations must not count as noise."""
    lock = combination_lock(horizon=6, seed=3)
    result = train(lock, recipe("moffle", level_episodes=2000), episodes=12_000, seed=3)
    assert share_of_secrets(result.policy, lock) > 0.98


@every_agent
@pytest.mark.parametrize("units", [(1e4, 1e5, 1e-4), (1e-4, 0.0, 1e4)])
def test_learns_in_any_units_when_episodes_end_early(name, units):
    assert train(Altered(*units), recipe(name, level_episodes=200), episodes=5000).summary["solved"]


@every_agent
def test_learns_a_gymnasium_environment(name):
    env = GymEnvironment("FrozenLake-v1", 3, {"desc": ["SF", "HF", "FG"], "is_slippery": False})
    agent = recipe(name, level_episodes=100, latent_states=4)
    assert train(env, agent, episodes=3000).summary["solved"]


@pytest.mark.parametrize("name", [name for name in NAMES if name != "lsvi_oracle"])
def test_learns_when_nothing_varies_and_no_episode_goes_on(name):
    env = GymEnvironment(Bandit, 3)
    assert train(env, recipe(name, level_episodes=20), episodes=500, target_return=-1).summary["solved"]


@every_agent
@pytest.mark.parametrize("budget", [1, 61])
def test_spends_exactly_a_budget_that_cuts_a_round_short(name, budget):
    result = train(small_lock(), recipe(name, level_episodes=30), episodes=budget, target_return=2)
    assert result.summary["episodes"] == budget
    assert result.policy.module.weights.isfinite().all()


@pytest.mark.parametrize(
    ("name", "kind"), [(name, "linear") for name in NAMES] + [("homer", "mlp"), ("lsvi_oracle", "mlp")]
)
def test_a_resumed_run_ends_where_an_unbroken_one_does(name, kind, tmp_path):
    def run(budget, folder=None):
        agent = recipe(name, level_episodes=40, steps=10, round_episodes=40)
        with Record(folder) as record:
            limits = {"episodes": budget, "target_return": 2}
            return train(small_lock(), agent, decoder=Trunk(kind, 16), record=record, **limits)

    whole = run(500)
    run(whole.history[len(whole.history) // 2 - 1]["episodes"], tmp_path)
    resumed = run(500, tmp_path)
    assert [row["env_steps"] for row in resumed.history] == [row["env_steps"] for row in whole.history]
    assert torch.equal(resumed.policy.module.weights, whole.policy.module.weights)
    for ours, theirs in zip(
        *(r.policy.module.features.state_dict().values() for r in (resumed, whole)), strict=True
    ):
        assert torch.equal(ours, theirs)


@every_agent
def test_rounds_make_tensors_on_the_problems_device_and_greedy_draws_nothing(name):
    lock, chosen = small_lock(), recipe(name, level_episodes=30, steps=2)
    problem, states = Problem(3, 3, lock.observation_shape, Trunk(), CPU), TrueStates(3, lambda: lock.latent)
    torch.manual_seed(0)
    agent = chosen.build_oracle(problem, states) if name == "lsvi_oracle" else chosen.build(problem)
    sampler = Sampler(lock, 0)
    with torch.device("meta"):  # where any tensor goes that is not told a device
        for _ in range(4):
            agent.round(sampler)
        generator = torch.get_rng_state()
        q = agent.policy()
    assert q.weights.device == CPU
    assert torch.equal(generator, torch.get_rng_state())


@pytest.mark.parametrize("name", ["homer", "lsvi_oracle", "ppo"])
def test_a_neural_decoder_learns_what_no_linear_one_can(name):
    lock = small_lock(horizon=2, flip=True)
    result = train(lock, recipe(name), decoder=Trunk("mlp", 32), episodes=5000)
    assert share_of_secrets(result.policy, lock) > 0.98


@pytest.mark.parametrize("name", NEURAL)
@pytest.mark.parametrize("own", [False, True])
def test_a_policy_with_a_trunk_loads_and_acts_the_same(name, own, tmp_path):
    def module():
        return nn.Sequential(nn.Flatten(), nn.Linear(256, 8), nn.Tanh()) if own else None

    lock, agent = image_lock(horizon=2, actions=3), recipe(name, level_episodes=20, steps=3)
    policy = train(lock, agent, decoder=module() or Trunk("cnn", 8), episodes=40, target_return=2).policy
    policy.save(tmp_path / "policy.safetensors")
    loaded, observations = load_policy(tmp_path, decoder=module()), lock.reset(50, seed=0)
    assert torch.equal(loaded.module.features(observations, 1), policy.module.features(observations, 1))
    assert torch.equal(loaded.act(observations, 1), policy.act(observations, 1))


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(NEURAL)))
def test_an_agent_that_cannot_use_a_trunk_says_so(name):
    with pytest.raises(InputError, match="decoder=linear"):
        train(small_lock(), recipe(name), decoder=Trunk("mlp"))


def test_the_oracle_refuses_an_environment_without_true_states():
    with pytest.raises(InputError, match="true latent states"):
        train(GymEnvironment(Bandit, 3), recipe("lsvi_oracle"))


@every_agent
def test_sizes_that_cannot_fit_are_refused(name):
    huge = dict.fromkeys(["level_episodes", "round_episodes"], 10**13)
    agent = recipe(name, ppo={"width": 10**7}, **huge)
    with pytest.raises(InputError, match="of memory"):
        train(small_lock(), agent, episodes=10**14)


@every_agent
def test_a_nan_observation_is_named(name):
    with pytest.raises(InputError, match="an observation at level 0 is NaN"):
        train(Altered(float("nan"), 0.0, 1.0), recipe(name), episodes=100)
