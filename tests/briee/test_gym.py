"""The Gymnasium adapter on its own: stepping, copies, tables and refusals."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from briee.collect.sampler import Sampler
from briee.envs.gym import GymEnvironment
from briee.experiment.errors import InputError
from briee.experiment.gym.seeding import repeatable
from briee.interfaces import ExposesLatents


class Scripted(gymnasium.Env):
    """Shows `observe(self)`, and returns `outcome` from each step if there is one."""

    def __init__(self, observe=lambda env: [0.0], outcome=None, build=lambda: None, **own_spaces):
        self.observation_space = own_spaces.get("observations", spaces.Box(-np.inf, np.inf, (1,)))
        self.action_space = own_spaces.get("actions", spaces.Discrete(2))
        self.observe, self.outcome, self.built = observe, outcome, build()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(self), {}

    def step(self, action):
        return self.outcome or (self.observe(self), 0.0, False, False, {})


def play(env, episodes=4, seed=0):
    """The observations of a batch that always takes the first action."""
    sampler = Sampler(env, seed)
    first = sampler.reset(episodes)
    actions = torch.zeros(episodes, dtype=torch.long)
    return torch.stack([first, *(sampler.step(actions).observations for _ in range(env.horizon))])


def test_only_running_episodes_are_stepped_and_counted():
    taken = []

    class Counter(Scripted):
        buffer = np.zeros(1)  # shared by every copy, and reused at every step

        def step(self, action):
            taken.append(action)
            self.buffer[0] = action
            return self.buffer, 10 * action, action == -1, False, {}

    sampler = Sampler(GymEnvironment(Counter, 3, {"actions": spaces.Discrete(3, start=-1)}), 0)
    sampler.reset(3)
    first = sampler.step(torch.tensor([0, 1, 2]))
    sampler.keep(torch.tensor([True, False, True]))
    second = sampler.step(torch.tensor([2, 2, 0]))
    sampler.step(torch.tensor([1, 1, 1]))
    assert taken == [-1, 0, 1, -1] and sampler.steps == 4
    assert first.observations[:, 0].tolist() == [-1, 0, 1] and first.rewards.tolist() == [-10, 0, 10]
    assert first.terminated.tolist() == [True, False, False]
    assert second.rewards.tolist() == [0, 0, -10]


def test_making_the_adapter_resets_nothing():
    resets = []
    env = GymEnvironment(Scripted, 1, {"observe": lambda env: resets.append(1) or [0.0]})
    assert not resets
    env.reset(5, 0)
    assert len(resets) == 5


@pytest.mark.parametrize(
    ("build", "draw"),
    [
        (lambda: None, lambda env: env.np_random.random()),
        (lambda: None, lambda env: np.random.rand()),
        (lambda: None, lambda env: random.random()),
        (np.random.default_rng, lambda env: env.built.random()),
        (lambda: np.random.RandomState(0), lambda env: env.built.rand()),
        (lambda: {"noise": random.Random(0).random}, lambda env: env.built["noise"]()),
    ],
)
def test_noise_follows_the_reset_seed_alone_and_no_two_episodes_share_it(build, draw):
    def make():
        return GymEnvironment(Scripted, 2, {"build": build, "observe": lambda env: [draw(env)]})

    used = make()
    runs = [play(used, 16, seed) for seed in (0, 1)]
    assert torch.equal(play(make(), 16, 1), runs[1])
    assert len(torch.cat(runs).unique()) == 2 * 16 * 3


@pytest.mark.parametrize(
    "build",
    [
        lambda: np.random.default_rng().random(),
        lambda: np.random.RandomState().rand(),
        lambda make=np.random.default_rng: make().random(),  # as after `from numpy.random import`
        lambda: np.random.Generator(np.random.Philox()).random(),
        lambda: gymnasium.utils.seeding.np_random()[0].random(),
        lambda: np.random.rand(),
        lambda: random.Random().random(),
        lambda: random.random(),
        lambda: torch.rand(()).item(),
    ],
)
def test_a_task_drawn_by_the_constructor_is_the_same_in_every_copy(build):
    def tasks(seed):
        env = GymEnvironment(Scripted, 1, {"build": build, "observe": lambda env: [env.built]}, seed=seed)
        return {*play(env).flatten().tolist(), float(np.float32(env.make().built))}

    assert len(tasks(0)) == 1 and tasks(0) == tasks(0) != tasks(1)
    assert build() != build()


def test_a_numpy_that_takes_its_entropy_elsewhere_breaks_no_other_seeding(monkeypatch):
    def draws():
        with repeatable(0):
            return np.random.rand(), random.Random().random()

    expected = draws()
    monkeypatch.delattr(np.random.bit_generator, "randbits")
    assert draws() == expected


def test_heavy_environments_get_fewer_copies():
    shared = np.empty(2**27, np.uint8)
    assert GymEnvironment(Scripted, 1, {"build": lambda: shared}).max_batch == 256
    assert GymEnvironment(Scripted, 1, {"build": lambda: np.empty(10**8, np.uint8)[:9]}).max_batch == 4
    assert list(Sampler(GymEnvironment(Scripted, 1, max_batch=2), 0).batches(5)) == [2, 2, 1]


def test_closing_closes_every_copy_once():
    made, closed = [], []

    class Closing(Scripted):
        def close(self):
            closed.append(self.built)

    env = GymEnvironment(Closing, 1, {"build": lambda: made.append(1) or len(made)})
    env.reset(3, 0)
    env.close()
    assert sorted(closed) == list(range(1, len(made) + 1))


def test_a_time_limit_may_end_the_last_step():
    env = GymEnvironment("FrozenLake-v1", 3, {"is_slippery": False, "max_episode_steps": 3})
    assert play(env).argmax(2).unique().tolist() == [0]


@pytest.mark.parametrize(
    ("id", "horizon", "kwargs", "optimum"),
    [
        ("FrozenLake-v1", 6, {"is_slippery": False}, 1),
        ("FrozenLake-v1", 5, {"is_slippery": False}, 0),
        ("FrozenLake-v1", 2, {"desc": ["SG"]}, 1 / 3 + 2 / 9),
        ("CliffWalking-v1", 20, {}, -13),
        ("Taxi-v4", 20, {}, 7.93),
    ],
)
def test_toy_text_optima(id, horizon, kwargs, optimum):
    assert GymEnvironment(id, horizon, kwargs).optimal_return == pytest.approx(optimum)


def test_toy_text_states_reach_the_diagnostics():
    env = GymEnvironment("FrozenLake-v1", 3, {"is_slippery": False})
    assert [row.nonzero()[:, 0].tolist() for row in env.reachable] == [[0], [0, 1, 4], [0, 1, 2, 4, 8]]
    sampler = Sampler(env, 0)
    sampler.reset(2)
    observations = sampler.step(torch.tensor([1, 2])).observations
    assert env.latent.tolist() == [4, 1] and torch.equal(env.emit(env.latent, 1), observations)


def test_a_table_that_the_environment_may_not_follow_is_ignored():
    def doubled():
        return gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda reward: 2 * reward)

    for env in GymEnvironment(doubled, 8), GymEnvironment("Taxi-v4", 8, {"fickle_passenger": True}):
        assert env.optimal_return is None and not isinstance(env, ExposesLatents)


ONE = Scripted()


@pytest.mark.parametrize(
    ("id", "kwargs", "message"),
    [
        ("Pendulum-v1", {}, "continuous actions"),
        ("FrozenLak-v1", {}, "FrozenLak.*doesn't exist"),
        ("no_such_module:Env-v0", {}, "No module named 'no_such_module'"),
        ("FrozenLake-v1", {"slippery": False}, "unexpected keyword argument 'slippery'"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "KeyError: '5x5'"),
        ("FrozenLake-v1", {"max_episode_steps": 2}, "time limit of 2 steps, below the horizon of 3"),
        (ONE, {}, "a function that makes an env"),
        (lambda: ONE, {}, "the same one twice"),
        (lambda: 3, {}, "not a gymnasium.Env"),
        (gymnasium.Env, {}, "must set its observation_space"),
        (Scripted, {"actions": spaces.MultiDiscrete([2, 2])}, "needs a Discrete action space"),
        (Scripted, {"observations": spaces.Text(5)}, "hold no numbers"),
        (Scripted, {"observations": spaces.Sequence(spaces.Discrete(2))}, "Sequence"),
        (Scripted, {"observe": lambda env: [np.nan]}, "observation is NaN"),
        (Scripted, {"observe": lambda env: [0, 0]}, r"must have the shape \(1,\)"),
        (Scripted, {"observe": lambda env: 2, "observations": spaces.Discrete(2)}, "outside its space"),
        (Scripted, {"outcome": ([np.inf], 0, False, False, {})}, "observation is NaN, infinite"),
        (Scripted, {"outcome": ([0], np.nan, False, False, {})}, "reward of Scripted is NaN"),
        (Scripted, {"outcome": ([0], None, False, False, {})}, "a number as the reward"),
        (Scripted, {"outcome": ([0], 0, False, True, {})}, "truncated an episode after 1 steps"),
        (Scripted, {"outcome": ([0], 0, False, {})}, "terminated, truncated"),
    ],
)
def test_refusals_name_their_cause(id, kwargs, message):
    with pytest.raises(InputError, match=message):
        play(GymEnvironment(id, 3, kwargs))


def test_deep_sea_has_one_action_mapping_without_a_mapping_seed():
    pytest.importorskip("shimmy")
    pytest.importorskip("bsuite")
    seen = play(GymEnvironment("shimmy:bsuite/deep_sea-v0", 12, {"size": 12}), 8)
    assert seen.shape == (13, 8, 12, 12) and (seen == seen[:, :1]).all()


def test_minigrid_shows_its_image_and_direction():
    pytest.importorskip("minigrid")
    env = GymEnvironment("minigrid:MiniGrid-Empty-5x5-v0", 4)
    assert env.layout.leading_image == (7, 7, 3)
    assert play(env)[:, 0, 7 * 7 * 3 :].argmax(1).tolist() == [0, 3, 2, 1, 0]  # four left turns


class Counting(Scripted):
    max_steps = 7


@pytest.mark.parametrize(
    ("id", "kwargs", "horizon"),
    [
        ("Taxi-v4", {}, 200),
        ("FrozenLake-v1", {"max_episode_steps": 9}, 9),
        (Counting, {}, 7),
        (lambda: gymnasium.wrappers.TimeLimit(gymnasium.wrappers.TimeLimit(Counting(), 5), 6), {}, 5),
    ],
)
def test_the_default_horizon_is_the_time_limit(id, kwargs, horizon):
    assert GymEnvironment(id, kwargs=kwargs).horizon == horizon


def test_without_a_time_limit_the_horizon_is_asked_for():
    with pytest.raises(InputError, match="no time limit: set env.horizon"):
        GymEnvironment("CliffWalking-v1")


def test_minigrid_takes_wrappers_and_keeps_one_layout():
    pytest.importorskip("minigrid")
    env = GymEnvironment(
        "MiniGrid-DoorKey-5x5-v0", wrappers=["minigrid.wrappers.FullyObsWrapper"], reset_seed=3
    )
    assert env.horizon == 250 and env.layout.leading_image == (5, 5, 3)
    plain = gymnasium.make("MiniGrid-DoorKey-5x5-v0").unwrapped
    plain.reset(seed=3)
    walls = torch.from_numpy(plain.grid.encode()[..., 0] == 2)
    assert ((env.reset(8, 0)[:, :75].unflatten(1, (5, 5, 3))[..., 0] == 2) == walls).all()


class Noise(gymnasium.ObservationWrapper):
    """Puts a draw beside what the environment shows."""

    def __init__(self, env, draw):
        super().__init__(env)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.draw, self.own = draw, np.random.default_rng(5)

    def reset(self, *, seed=None, options=None):
        self.seeded = np.random.default_rng(seed)
        return super().reset(seed=seed, options=options)

    def observation(self, observation):
        return [observation[0], self.draw(self).random()]


@pytest.mark.parametrize(
    "draw", [lambda w: w.own, lambda w: w.seeded, lambda w: w.np_random, lambda w: random]
)
def test_a_reset_seed_fixes_the_layout_but_not_the_noise_of_a_wrapper(draw):
    kwargs = {"observe": lambda env: [env.np_random.random()]}
    env = GymEnvironment(Scripted, 1, kwargs, wrappers=[lambda env: Noise(env, draw)], reset_seed=4)
    seen = torch.cat([env.reset(episodes, seed) for seed, episodes in enumerate([1, 1, 6])])
    assert seen[:, 0].unique().tolist() == [np.float32(np.random.default_rng(4).random())]
    assert len(seen[:, 1].unique()) == 8


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        ("gymnasium.Wrapper", "must be a list"),
        (["gymnasium.wrappers.Nothing"], "can't import gymnasium.wrappers.Nothing"),
        (["gymnasium.wrappers"], "must list import paths"),
        (["gymnasium.wrappers.TimeLimit"], "the wrapper TimeLimit.*max_episode_steps"),
    ],
)
def test_a_bad_wrapper_is_named(wrappers, message):
    with pytest.raises(InputError, match=message):
        GymEnvironment(Scripted, 1, wrappers=wrappers)


def test_the_exact_return_agrees_with_a_sum_over_every_path():
    env = GymEnvironment("FrozenLake-v1", 5, {"desc": ["SFF", "FHG"]})
    lake = env.make().unwrapped
    for seed in range(5):
        table = np.random.default_rng(seed).integers(1, 4, size=(5, 6))

        def paths(state, h, table=table):
            outcomes = lake.P[state][table[h, state]] if h < 5 else []
            return sum(
                p * (paid + (0 if ended else paths(after, h + 1))) for p, after, paid, ended in outcomes
            )

        exact = env.exact_return(lambda seen, h, table=table: torch.from_numpy(table[h])[seen.argmax(1)])
        assert exact == pytest.approx(paths(0, 0), abs=1e-9) and 0 < exact < env.optimal_return + 1e-9
    assert GymEnvironment(Scripted, 1).exact_return(lambda seen, h: 1 / 0) is None


def test_a_reset_seed_keeps_the_table_only_where_steps_are_certain():
    assert GymEnvironment("FrozenLake-v1", 8, reset_seed=0).optimal_return is None
    env = GymEnvironment("Taxi-v4", 20, reset_seed=0)
    start = gymnasium.make("Taxi-v4").reset(seed=0)[0]
    assert env.reachable[0].nonzero().tolist() == [[start]] and env.optimal_return == 6


@pytest.mark.parametrize(
    ("id", "horizon", "ending"),
    [
        ("CliffWalking-v1", 12, "within 12 steps; env.horizon may be too short, as the way takes 13"),
        ("CliffWalking-v1", 13, None),
        ("FrozenLake-v1", 5, "as the way takes 6"),
        ("FrozenLake-v1", 6, None),
        ("Taxi-v4", 5, "within 5 steps; env.horizon may be too short, as the way takes up to 18"),
        ("Taxi-v4", 17, "% of episodes; env.horizon may be too short, as the way takes 18"),
        ("Taxi-v4", 18, None),
    ],
)
def test_a_goal_beyond_the_horizon_is_named(id, horizon, ending):
    warning = GymEnvironment(id, horizon).horizon_warning()
    assert warning.endswith(ending) if ending else warning is None


def test_a_reward_may_be_an_array_of_one_number():
    env = GymEnvironment(Scripted, 1, {"outcome": ([0], np.array([2.5]), True, False, {})})
    env.reset(1, 0)
    assert env.step(0, torch.tensor([0]), torch.tensor([True])).rewards.tolist() == [2.5]


def test_a_constructor_finds_the_generators_of_the_gpus_seeded(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    found = [
        GymEnvironment(Scripted, 1, {"build": lambda: seeds[-1]}, seed=s).make().built for s in (0, 0, 1)
    ]
    assert found[0] == found[1] != found[2] and seeds[-1] == torch.initial_seed()


@pytest.mark.cuda
def test_a_task_drawn_on_the_gpu_follows_the_seed():
    kwargs = {"build": lambda: torch.rand((), device="cuda").item()}
    found = [GymEnvironment(Scripted, 1, kwargs, seed=seed).make().built for seed in (0, 0, 1)]
    assert found[0] == found[1] != found[2]
