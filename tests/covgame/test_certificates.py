import itertools

import numpy as np
import pytest
from scipy.special import rel_entr

from briee.experiment.errors import InputError
from briee.experiment.record import Record
from covgame.baselines.certifying import BpiUcbvi, RfExpress
from covgame.baselines.coverage import Uniform
from covgame.deficit import Deficit
from covgame.experience import Experience
from covgame.game import Improved
from covgame.mdps import builtin
from covgame.mdps.dense import from_arrays
from covgame.mdps.gym import from_gym
from covgame.run import run
from covgame.table import make_table
from covgame.tasks.aims import gain_target
from covgame.tasks.best_policy import BestPolicy
from covgame.tasks.confidence import kl_ball_max, kl_radius
from covgame.tasks.reward_free import RewardFree, load_model, trajectory_distance

SMALL = builtin.random(states=3, actions=2, horizon=3, successors=2, seed=1)
MDPS = [SMALL, builtin.chain(3, 4), builtin.grid(2, 3), builtin.lock(2, 3), builtin.tree(3, slip=0.2)]


@pytest.mark.parametrize("p", [[0.5, 0.5, 0], [0.97, 0.02, 0.01]])
def test_the_kl_radius_holds_at_all_times_at_once(p):
    runs, delta, rng = 400, 0.2, np.random.default_rng(0)
    counts = rng.multinomial(1, p, (runs, 150)).cumsum(1)
    failed = np.zeros(runs, bool)
    for n, seen in enumerate(counts.swapaxes(0, 1), 1):
        rows, successors = np.nonzero(seen)
        model = make_table((1, 2, runs // 2), 1, rows, successors, seen[seen > 0], 0 * rows)
        failed |= rel_entr(seen / n, p).sum(1) > kl_radius(model, delta * (runs + 1))[:-1]
    assert failed.mean() <= delta


@pytest.mark.parametrize("radius", [1e-4, 0.05, 2.0])
@pytest.mark.parametrize("top", [0.6, 1.0])
def test_the_kl_ball_against_a_search(radius, top):
    a, b = np.meshgrid(*[np.linspace(0, 1, 1501)] * 2)
    allowed = (a + b <= 1) & (rel_entr(0.7, a) + rel_entr(0.3, b) <= radius)
    searched = (0.1 * a + 0.6 * b + top * (1 - a - b))[allowed].max()
    assert (
        searched - 1e-12
        <= kl_ball_max(np.array([7.0, 3]), np.array([0.1, 0.6]), top, radius)
        <= searched + 1e-3
    )


def test_the_distance_bounds_the_variation_of_every_policy(dense):
    model = run(SMALL, RewardFree(), budget=3000).answer.model
    truth, states = dense(SMALL), range(3)
    estimate = np.zeros((7, 3))
    estimate[model.edge_rows, model.successor] = model.probability
    worst = 0
    for first, *second in itertools.product(range(2), repeat=4):
        paths = [
            np.array([P[0, first, s] * P[s, second[s]] for s in states])
            for P in (truth.P[0], estimate[:-1].reshape(3, 2, 3))
        ]
        worst = max(worst, abs(paths[0] - paths[1]).sum() / 2)
    assert worst <= trajectory_distance(model, 0.1) < 0.25


@pytest.mark.parametrize("mdp", MDPS)
@pytest.mark.parametrize(("budget", "targets"), [(30, "gain"), (5_000_000, "gain"), (5_000_000, "doubling")])
def test_every_plan_loses_no_more_than_its_bound(mdp, budget, targets, dense):
    result = run(mdp, RewardFree(epsilon=0.2, targets=targets), budget=budget)
    assert result.summary["certified"] == (result.summary["epsilon"] <= 0.2) == (budget > 30)
    truth, rng = dense(mdp), np.random.default_rng(0)
    single = np.eye(np.prod(mdp.shape)).reshape(-1, *mdp.shape)
    for reward in [*single, *rng.random((10, *mdp.shape)) / mdp.shape[0]]:
        plan = result.answer.plan(reward)
        assert truth.loss(reward, plan.policy) <= plan.loss_bound + 1e-9
        assert plan.loss_bound <= result.summary["epsilon"]


@pytest.mark.parametrize("mdp", MDPS)
@pytest.mark.parametrize(("budget", "targets"), [(30, "gain"), (5_000_000, "gain"), (5_000_000, "doubling")])
def test_the_bounds_enclose_the_policy_and_the_optimum(mdp, budget, targets, dense):
    result, truth = run(mdp, BestPolicy(targets=targets), budget=budget), dense(mdp)
    best = result.answer
    assert best.lower <= truth.value(truth.R, best.policy) <= truth.value(truth.R) <= best.upper
    assert result.summary["certified"] == (result.summary["epsilon"] <= 0.1) == (budget > 30)


@pytest.mark.parametrize(
    ("task", "algo"),
    [(RewardFree, RfExpress()), (RewardFree, Uniform()), (BestPolicy, BpiUcbvi()), (BestPolicy, Improved())],
)
def test_baselines_stop_by_the_same_rule(task, algo):
    episodes = [run(SMALL, task(epsilon=0.3), each).summary["episodes"] for each in (algo, Deficit())]
    assert 1 / 3 < episodes[0] / episodes[1] < 3


@pytest.mark.parametrize("task", [RewardFree, BestPolicy])
def test_aiming_at_the_gain_saves_episodes(task):
    gain, doubling = (
        run(builtin.grid(3, 6), task(0.2, targets=each)).summary["episodes"] for each in ("gain", "doubling")
    )
    assert gain < doubling


def test_a_gain_target_makes_the_default_reward_proportional_to_the_gain():
    experience = Experience((1, 2, 2), stationary=True, noisy_rewards=False)
    n = experience.visits
    n[:] = [[1e6, 2e6], [4e6, 1e6]]
    c = gain_target(experience, np.array([[[1.0, 1], [0.04, 0]]])).ravel()
    reward = (1 - n.ravel()[:3] / c[:3]) ** Deficit().sharpness
    np.testing.assert_allclose(reward / reward[0], [1, 0.5, 0.01], rtol=1e-4)
    assert c[3] == 0


@pytest.mark.parametrize("task", [RewardFree, BestPolicy])
def test_one_step_from_a_random_start(task):
    mdp = from_arrays(np.full((2, 2, 2), 0.5), [0.5, 0.5], np.eye(2), horizon=1)
    assert run(mdp, task(), budget=100_000).summary["certified"]


def test_epsilon_is_in_the_units_of_the_range(dense):
    P, R = dense(SMALL).P[0], dense(SMALL).R[0]
    plain = run(from_arrays(P, 0, R, horizon=3), BestPolicy(0.2), budget=500, algo=Uniform()).answer
    task = BestPolicy(epsilon=12, return_range=(-30, 30))
    shifted = run(from_arrays(P, 0, 60 * R - 10, horizon=3), task, budget=500, algo=Uniform()).answer
    assert (shifted.lower, shifted.upper) == pytest.approx(
        (60 * plain.lower - 30, 60 * plain.upper - 30), abs=1e-3
    )


def test_continuous_rewards_without_a_table():
    best = run(from_gym("CovgameCorridor-v0", 3), BestPolicy(epsilon=0.4)).answer
    assert best.certified and best.lower <= 0.3**3 / 2 <= best.upper


def test_a_dataset_counts_towards_a_certificate_only_with_the_true_rewards():
    old = run(SMALL, BestPolicy(0.2)).dataset
    assert run(SMALL, BestPolicy(0.2), dataset=old).summary["episodes"] == 0
    with pytest.raises(InputError, match="rewards are not this MDP's"):
        run(SMALL, BestPolicy(0.2), dataset=old._replace(rewards=0 * old.rewards))


def test_pooling_levels_saves_episodes(dense):
    P = dense(SMALL).P[0]
    pooled, apart = (
        run(from_arrays(P, 0, horizon=8, stationary=declared), RewardFree(0.3)).summary["episodes"]
        for declared in (True, False)
    )
    assert 3 * pooled < apart


def test_a_saved_model_plans_alike(tmp_path):
    with Record(tmp_path) as record:
        model = run(SMALL, RewardFree(0.3), record=record).answer
    reward = np.random.default_rng(0).random((3, 2)) / 3
    ours, loaded = model.plan(reward), load_model(tmp_path).plan(reward)
    assert ours[1:] == loaded[1:] and (ours.policy == loaded.policy).all()


def test_rewards_outside_their_range_are_refused():
    model = run(SMALL, RewardFree(0.5)).answer
    with pytest.raises(InputError, match=r"from 1.5 to 1.5, outside the stated return_range \[0, 1\]"):
        model.plan(np.full((3, 2), 0.5))
    assert model.plan(np.full((3, 2), 0.5), return_range=(0, 2)).value == pytest.approx(1.5)
    with pytest.raises(InputError, match="entries range from 0 to 7"):
        model.plan(7 * np.eye(1, 18, 2).reshape(3, 3, 2))  # on a state that no episode starts in
    with pytest.raises(InputError, match="from -1500 to -13"):
        run(from_gym("CliffWalking-v1", 15), BestPolicy())
    with pytest.raises(InputError, match="returns of episodes range from"):
        run(from_gym("CovgameCorridor-v0", 6), BestPolicy(0.01, return_range=(0, 0.1)))


@pytest.mark.parametrize("task", [RewardFree, BestPolicy])
@pytest.mark.parametrize(
    "bad",
    [
        {"epsilon": 0},
        {"epsilon": 1},
        {"epsilon": np.nan},
        {"delta": 0},
        {"delta": 1},
        {"return_range": (1, 0)},
        {"targets": "all"},
    ],
)
def test_arguments_out_of_range_are_named(task, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        task(**bad)
