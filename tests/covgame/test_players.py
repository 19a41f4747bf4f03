import numpy as np
import pytest

from covgame.baselines.certifying import BpiUcbvi, RfExpress
from covgame.baselines.coverage import Gosprl, Learn2Explore
from covgame.complexity import minimum_flow
from covgame.deficit import SHARPNESS, Deficit, deficit_weights
from covgame.experience import Experience
from covgame.explorer import Situation
from covgame.game import Improved, Vanilla
from covgame.hedge import Hedge
from covgame.mdps import builtin
from covgame.mdps.gym import from_gym
from covgame.table import make_table
from covgame.ucbvi import Ucbvi


def regret(hedge, losses_for, arms, rounds):
    state, suffered, totals = hedge.start(arms), 0.0, np.zeros(arms)
    for _ in range(rounds):
        loss = losses_for(state["weights"])
        suffered, totals = suffered + state["weights"] @ loss, totals + loss
        state = hedge.update(state, loss)
    return suffered - totals.min()


@pytest.mark.parametrize("opponent", ["random", "spiteful"])
def test_hedge_keeps_its_regret_bound(opponent):
    rng, arms, rounds = np.random.default_rng(0), 8, 3000
    losses = {
        "random": lambda weights: (rng.random(arms) < np.linspace(0.3, 0.7, arms)).astype(float),
        "spiteful": lambda weights: (weights >= np.median(weights)) * rng.uniform(0.9, 1, arms),
    }
    bound = np.sqrt(2 * rounds * np.log(arms)) + np.sqrt(np.log(arms) / 8)
    assert regret(Hedge(proven=True), losses[opponent], arms, rounds) <= bound


def test_ucbvi_reaches_the_goal_of_frozen_lake(dense):
    mdp = from_gym("FrozenLake-v1", 30, table="simulate")
    truth, rng = dense(mdp), np.random.default_rng(0)
    experience = Experience(mdp.shape, stationary=True, noisy_rewards=False)
    for _ in range(1500):
        experience.add(mdp.play(Ucbvi().plan(experience.model, truth.R.copy(), 0.1), 1, rng))
    assert experience.dataset.rewards[-500:].sum() / 500 > 0.75 * truth.value(truth.R)


@pytest.mark.parametrize(("visits", "expected"), [(2_000, [0, 1]), (5_000, [1, 0])])
def test_the_proven_bonus_is_the_papers(visits, expected):
    # One level, so the bonus is 8β/n, β = log(2SAH/δ) + S·log(8e(n+1)): 0.0575 and 0.0245.
    model = make_table((1, 1, 2), 1, [0, 1], [0, 0], [10**9, visits], [0, 0])
    assert Ucbvi(proven=True).plan(model, np.array([[[0.04, 0]]]), 0.1).ravel().tolist() == expected


class Spy:
    """A policy player that always takes action 0, and remembers its rewards."""

    def __init__(self):
        self.rewards = []

    def plan(self, model, reward, delta):
        self.rewards.append(reward.ravel())
        return np.eye(1, 3)[None]


def rewards_of(game, target, rounds):
    mdp, spy = builtin.random(states=1, actions=3, horizon=1), Spy()
    situation = Situation(
        Experience(mdp.shape, stationary=True, noisy_rewards=False), np.array([[target]]), 0.1
    )
    algo = game(player=spy, adversary=Hedge(proven=True))
    for _ in range(rounds):
        situation.experience.add(mdp.play(*algo.next_round(situation), np.random.default_rng(0)))
        situation.recount()
    return spy.rewards


@pytest.mark.parametrize("game", [Vanilla, Improved])
def test_proven_keeps_a_users_player_and_refuses_constants_that_it_would_drop(game):
    spy = Spy()
    algo = game(player=spy, proven=True)
    assert algo.player is spy and algo.adversary == Hedge(proven=True)
    assert game(Ucbvi(), Hedge(), proven=True).player == Ucbvi(proven=True)
    with pytest.raises(ValueError, match="range_bonus"):
        game(player=Ucbvi(range_bonus=2), proven=True)
    with pytest.raises(ValueError, match="another rate"):
        game(adversary=Hedge(rate=2), proven=True)


@pytest.mark.parametrize(
    "kind", [Deficit, Vanilla, Improved, Hedge, Ucbvi, Gosprl, Learn2Explore, RfExpress, BpiUcbvi]
)
def test_a_mistyped_argument_is_refused(kind):
    with pytest.raises(ValueError, match="chnage"):
        kind(chnage=0.1)


def test_the_players_and_phi_star_work_on_counts_alone():
    # From state 0, action 0 stayed 4 times, and action 1 led to state 1 in 2 tries of 8. The last row starts.
    model = make_table((2, 2, 2), 2, [0, 1, 1, 8], [0, 0, 1, 0], [4, 6, 2, 12], np.zeros(4))
    target = np.zeros(model.shape)
    target[1, 1, 0] = 5
    assert minimum_flow(model, target).phi_star == pytest.approx(5 / 0.25)
    policy = Ucbvi().plan(model, deficit_weights(target, target, SHARPNESS), 0.1)
    assert policy[0, 0].tolist() == [0, 1] and policy[1, 1].tolist() == [1, 0]


def test_vanilla_divides_rewards_and_losses_by_the_normalised_target():
    first, second = rewards_of(Vanilla, [8.0, 4.0, 0.0], 2)
    np.testing.assert_allclose(first, [1 / 4, 1 / 2, 0])
    weight = np.exp(-np.sqrt(8 * np.log(2) / 2) / 2)
    np.testing.assert_allclose(second, [weight / (1 + weight) / 2, 1 / (1 + weight), 0])


def test_improved_restarts_on_the_highest_tier_that_leaves_nothing_unmet():
    rewards = rewards_of(Improved, [2.0, 9.0, 40.0], 3)
    np.testing.assert_allclose(rewards[0], [1 / 3] * 3)
    assert 0 < rewards[1][0] < 1 / 3
    np.testing.assert_allclose(rewards[2], [0, 1 / 2, 1 / 2])
