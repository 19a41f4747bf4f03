"""D and D' against their definitions, in an environment whose observations tell the whole history."""

import itertools

import numpy as np
import pytest
import torch
from scipy.stats.contingency import chi2_contingency, crosstab

from briee.agent import Briee
from briee.collect.actions import spread_actions, stratified_actions
from briee.collect.rollouts import collect_at_random, follow
from briee.collect.sampler import Sampler
from briee.collect.uniform import switch_at_every_level
from briee.envs.lock import combination_lock
from briee.interfaces import Problem, Step
from briee.networks.heads import Head
from briee.networks.trunks import Trunk

H, A, GREEDY = 5, 4, 2


class Diary:
    """Observes every action so far, and -1 for those to come. With `fatal`, that action ends an episode."""

    horizon, num_actions, observation_shape = H, A, (H,)

    def __init__(self, fatal=None):
        self.fatal, self.resets, self.steps = fatal, 0, 0

    def reset(self, episodes, seed):
        self.resets += episodes
        self.history = torch.full((episodes, H), -1.0)
        return self.history

    def step(self, h, actions, running):
        self.steps += int(running.sum())
        self.history[:, h] = actions
        return Step(self.history, actions.float(), actions == (-1 if self.fatal is None else self.fatal))


def greedy(observations, h):
    return torch.eye(A)[GREEDY].expand(len(observations), A)


def agent_for(env, **settings):
    problem = Problem(env.horizon, env.num_actions, env.observation_shape, Trunk(), torch.device("cpu"))
    return Briee(**settings).build(problem)


def is_uniform(actions):
    return (actions.long().bincount(minlength=A) / len(actions)).tolist() == pytest.approx(
        [1 / A] * A, abs=0.04
    )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_d_follows_the_policy_and_d_prime_follows_one_uniform_action():
    env, each = Diary(), 2000
    sampler = Sampler(env, 0)
    levels = switch_at_every_level(sampler, greedy, each)
    for h in range(H):
        first, second = (levels[h].take(levels[h].second == side) for side in (False, True))
        assert (first.size, second.size) == (each, each * (h > 0))
        assert (first.states[:, :h] == GREEDY).all() and is_uniform(first.actions)
        assert torch.equal(levels[h].next_states[:, h], levels[h].actions.float())
        assert (
            torch.equal(levels[h].rewards, levels[h].actions.float())
            and (levels[h].states[:, h:] == -1).all()
        )
        if h:
            assert (second.states[:, : h - 1] == GREEDY).all()
            assert is_uniform(second.states[:, h - 1]) and is_uniform(second.actions)
    assert sampler.episodes == env.resets == H * each
    assert sampler.steps == env.steps == each * (2 + 3 + 4 + 5 + 5)


def test_episodes_follow_the_policy_to_the_unknown_pairs_and_then_try_them():
    env = Diary()
    agent, sampler = agent_for(env, share_levels=False, round_episodes=12), Sampler(env, 0)
    for h, rows in follow(sampler, 400, lambda x, h: torch.randint(1 if h == 2 else A, x.shape[:1])).items():
        agent.data.add_rows(agent.decoder, h, rows)
    agent.rollins.collect(sampler, agent.explorer)
    new = agent.data.rows["number"] >= 400 * H
    level, action = (agent.data.rows[name][new] for name in ("level", "action"))
    assert set(action[level < 2]) == {A - 1}  # the best reward on the way
    assert set(action[level == 2]) >= {1, 2, 3}


def test_an_observation_that_ends_d_and_starts_d_prime_is_stored_once():
    env = combination_lock(3)
    agent = agent_for(env, rollin="uniform")
    states = [agent.round(Sampler(env, seed))["states"] for seed in range(2)]
    stored = agent.data.observations[np.arange(agent.data.labels.size)]
    assert len(stored.unique(dim=0)) == len(stored) and max(states) <= 2 + 3 + 3


@pytest.mark.parametrize("episodes", [3, 10, 21])
def test_stratified_actions_are_even_and_uniform_for_each_episode(episodes):
    rng = np.random.default_rng(0)
    draws = torch.tensor(np.stack([stratified_actions(np.full(A, 2), episodes, rng) for _ in range(2000)]))
    counts = torch.eye(A)[draws].sum(1)
    assert (counts.sum(1) == episodes).all() and (counts.amax(1) - counts.amin(1) <= 1).all()
    assert all(is_uniform(actions) for actions in draws.T)


def test_stratified_actions_take_the_most_lacking_first_and_no_known_one():
    missing, rng = np.array([0, 5, 1, 0]), np.random.default_rng(0)
    assert stratified_actions(missing, 3, rng).tolist() == [1, 1, 1]
    assert np.bincount(stratified_actions(missing, 50, rng), minlength=A).tolist() == missing.tolist()


def test_a_stratified_action_says_nothing_about_the_next():
    env = Diary()
    agent = agent_for(env, share_levels=False, round_episodes=2000)
    agent.rollins.collect(Sampler(env, 0), agent.explorer)
    rows = agent.data.level(1).take(slice(2000))
    first, second = rows.states[:, 0], rows.actions
    assert second.bincount().tolist() == [500] * A
    assert chi2_contingency(crosstab(first, second).count).pvalue > 0.01


def test_the_quota_rises_once_every_pair_is_known():
    env = combination_lock(2, actions=3)
    agent, sampler = agent_for(env, share_levels=False), Sampler(env, 0)
    quotas = [agent.round(sampler)["quota"] for _ in range(30)]
    assert quotas[0] == 1 and quotas[-1] > 4
    assert (agent.data.model.visits(1).min(1) > 4).sum() == 3  # the states of a level


@pytest.mark.parametrize("rollin", ["frontier", "uniform"])
def test_no_step_after_an_end_is_stored_or_counted(rollin):
    env = Diary(fatal=0)
    agent, sampler = agent_for(env, rollin=rollin, round_episodes=500), Sampler(env, 0)
    agent.round(sampler)
    assert rollin == "uniform" or agent.data.model.steps == env.steps
    before, random = env.steps, collect_at_random(sampler, 500)
    assert sampler.steps == env.steps == before + sum(rows.size for rows in random.values())
    for rows in [*map(agent.data.level, range(H)), *random.values()]:
        assert not (rows.states == 0).any()
    for rows in [*map(agent.data.level, range(H - 1)), *random.values()]:
        assert torch.equal(rows.terminated, rows.actions == 0)


@pytest.mark.parametrize("rollin", ["frontier", "uniform"])
def test_the_budget_and_the_batch_limit_hold(rollin):
    env = Diary()
    env.max_batch = 30
    agent, sampler = agent_for(env, rollin=rollin, round_episodes=100), Sampler(env, 0, budget=70)
    agent.round(sampler)
    assert env.resets == 70 and len(env.history) == 10
    assert agent.data.level(0).size == (70 if rollin == "frontier" else 70 // H)
    with pytest.raises(RuntimeError, match="budget"):
        sampler.reset(1)


def test_a_window_keeps_the_last_rows():
    env = Diary()
    agent, sampler = agent_for(env), Sampler(env, 0)
    old, new = collect_at_random(sampler, 10), collect_at_random(sampler, 10)
    for h, rows in [*old.items(), *new.items()]:
        agent.data.add_rows(agent.decoder, h, rows)
    agent.data.forget(12)
    for kept, before, after in zip(agent.data.level(3), old[3], new[3], strict=True):
        assert torch.equal(kept, torch.cat([before[-2:], after]))


def test_a_run_never_stores_more_than_its_window():
    env = combination_lock(4)
    agent, sampler = agent_for(env, window=25, round_episodes=40), Sampler(env, 0)
    for _ in range(4):
        agent.round(sampler)
        assert np.bincount(agent.data.rows["level"]).max() == 25 and agent.data.labels.size <= 2 * 25 * 4


def test_the_episodes_of_one_state_take_turns_among_its_good_actions():
    states = np.array([1, 0, 1, 1, 0, 1, 2, 2])
    q = np.array([[1.0, 9, 2], [9.5, 1, 10], [-3, -1, -2]])
    assert spread_actions(q[states], states).tolist() == [2, 1, 0, 2, 1, 0, 1, 1]


def test_a_state_that_is_hardly_ever_met_does_not_raise_the_quota():
    """Action 0 leads to an untried state 9 times in 100, and action 1 surely to one at the last level."""
    horizon = 30
    env = combination_lock(horizon, actions=2)
    agent = Briee().build(Problem(horizon, 2, env.observation_shape, Trunk(), torch.device("cpu")))
    for h in range(horizon):
        agent.decoder.heads[h] = Head.nearest(torch.eye(3, *env.observation_shape))

    def count(h, state, action, following, times=100):
        agent.data.model.add(
            h, np.full(times, 2 * state + action), np.full(times, following), np.zeros(times)
        )

    count(0, 0, 0, 0, 91), count(0, 0, 0, 2, 9), count(0, 0, 1, 1)
    for h, state, action in itertools.product(range(1, horizon), (0, 1), (0, 1)):
        if (h, state) != (horizon - 1, 1):
            count(h, state, action, state if h + 1 < horizon else -1)
    agent.rollins.states = agent.decoder.total_states
    metrics = agent.rollins.collect(Sampler(env, 0, budget=1), agent.explorer)
    assert metrics["quota"] == 1 and metrics["reach"] == pytest.approx(1)
