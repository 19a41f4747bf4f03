"""Exogenous noise must not become states, and must not hide the states that actions bring about."""

import numpy as np
import pytest
import torch

from briee.agent import Briee
from briee.collect.data import Data
from briee.envs.block import LatentMDP
from briee.envs.exogenous import Bits, ExogenousBlockMDP
from briee.envs.exogenous_locks import RotatedScene, exogenous_lock
from briee.envs.gym import GymEnvironment
from briee.envs.lock import lock_tables
from briee.networks.decoders import Decoder
from briee.networks.encoder import Encoder
from briee.networks.heads import Head
from briee.networks.trunks import Trunk
from briee.replearn.coarsening import only_exogenous_is_lost
from briee.replearn.origins import UNSURE, origins
from briee.run import train
from examples.factored_taxi import Factored
from examples.rooms import Rooms

CPU = torch.device("cpu")


def empty_data(states, actions=2):
    """For a decoder with these numbers of states at its levels."""
    decoder = Decoder(Encoder(Trunk(), (8,)), len(states), CPU)
    decoder.heads = [Head.nearest(torch.eye(count, 8)) for count in states]
    return Data(decoder, actions)


def count(data, h, state, action, following, times=100):
    data.model.add(h, np.full(times, 2 * state + action), np.full(times, following), np.zeros(times))


def test_origins_follow_an_action_through_an_idle_level_and_ignore_a_bit():
    """A state is 2 · (the first action) + (a bit that never changes)."""
    data = empty_data([2, 4, 4])
    for action in (0, 1):
        for bit in (0, 1):
            count(data, 0, bit, action, 2 * action + bit)
        for state in range(4):
            count(data, 1, state, action, state)
    found = origins(data.model, [2])
    assert found[0][0] == found[0][1]
    assert np.array_equal(found[1][:, None] == found[1], found[2][:, None] == found[2])
    assert found[2][0] != found[2][2] and UNSURE not in found[2]


def test_a_state_that_is_often_decoded_wrongly_has_no_origin():
    data = empty_data([1, 2])
    count(data, 0, 0, 0, 0, 2000), count(data, 0, 0, 0, 1, 60), count(data, 0, 0, 1, 1)
    assert origins(data.model, [1])[1].tolist() == [0, UNSURE]


@pytest.mark.parametrize("seed", range(2))
def test_a_lock_whose_two_actions_are_equally_good_on_average_is_solved(seed):
    env = exogenous_lock(8, actions=2, seed=seed)
    assert train(env, episodes=1500, seed=seed).summary["solved"]


def test_a_lock_is_solved_in_which_every_other_step_takes_any_action():
    initial, transitions, *rewards = lock_tables(6, 4, torch.Generator().manual_seed(0), 0.0, 0.0)
    transitions[1:-1:2, :2] = initial
    env = ExogenousBlockMDP(
        LatentMDP(initial, transitions, *rewards), RotatedScene(3, 6, Bits(8, 0.1), 0.1, CPU), CPU
    )
    assert train(env, episodes=1500).summary["solved"]


@pytest.mark.parametrize("role", ["none", "moves the cell", "pays", "follows the action"])
def test_a_difference_is_exogenous_only_if_it_has_no_role(role):
    rng, data, steps = np.random.default_rng(0), empty_data([1, 1]), 2000
    cell, bit, action = (rng.integers(values, size=steps) for values in (16, 2, 4))
    next_cell = cell ^ (action % 2) ^ (bit * (role == "moves the cell"))
    next_bit = rng.integers(2, size=steps) | (action // 2 * (role == "follows the action"))
    data.labels.append(2 * steps, episode=np.tile(np.arange(steps), 2))
    ends = {"source": np.arange(steps), "target": steps + np.arange(steps)}
    data.rows.append(steps, **ends, action=action, reward=bit * (role == "pays"))
    cells = np.append(cell, next_cell)
    assert only_exogenous_is_lost(data, 2 * cells + np.append(bit, next_bit), cells) == (role == "none")


def test_looks_that_differ_by_bits_merge_into_the_cells_of_the_rooms():
    result = train(GymEnvironment(Rooms, 30), episodes=500, target_return=0.9)
    states = [row["states"] for row in result.history]
    assert result.summary["solved"] and max(states) > 500 and states[-1] <= 49


def test_levels_come_to_share_a_head_that_the_game_had_learned_apart(monkeypatch):
    monkeypatch.setattr("briee.replearn.start.levels_look_alike", lambda *_: False)  # too early to tell
    env = GymEnvironment(Rooms, 30, {"task": 2})
    history = train(env, Briee(start="random"), episodes=600, target_return=0.9, seed=2).history
    assert any(row["splits"] for row in history if not row["shared"])
    assert history[-1]["shared"] and history[-1]["states"] <= 49


def test_a_destination_that_seldom_matters_is_not_ignored_for_long():
    env = GymEnvironment("Taxi-v4", 20, wrappers=[Factored])
    assert train(env, episodes=600, target_return=7.5).summary["solved"]


def test_a_trunk_that_loses_its_many_prototypes_does_not_leave_them_to_the_game():
    env = GymEnvironment(Rooms, 30, {"flip_probability": 0.1})
    history = train(env, decoder=Trunk("mlp"), episodes=30, target_return=2).history
    assert all(row["by_appearance"] or row["states"] <= 49 for row in history)
