"""Decoders are planted by an environment, and must be found from its transitions alone."""

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot
from torch.nn.utils.rnn import pad_sequence

from briee.collect.data import Data
from briee.collect.rows import Rows
from briee.envs.lock import combination_lock, image_lock
from briee.envs.random import random_block_mdp
from briee.networks.decoders import Decoder, FrozenDecoder
from briee.networks.encoder import Encoder
from briee.networks.heads import Head
from briee.networks.trunks import Trunk
from briee.replearn.adversary import find_splits
from briee.replearn.batching import padded, row_mask, similar_sizes
from briee.replearn.config import GameSettings
from briee.replearn.outcomes import Outcomes, OutcomeTable
from briee.replearn.published.game import PublishedGame
from briee.replearn.published.players import orthogonal, ridge_loss
from briee.replearn.published.table import LevelRows
from briee.replearn.regression import RIDGES, Regression
from briee.replearn.response import best_response, merge_states
from briee.replearn.schedule import MinMaxRepLearn

CPU = torch.device("cpu")
LINEAR = Trunk()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def planted(env, rows, states=None, trunk=LINEAR, distort=lambda x: x):
    """Uniform actions from uniformly drawn states of every level."""
    decoder = Decoder(Encoder(trunk, env.observation_shape), env.horizon, CPU, states, share_levels=False)
    data = Data(decoder, env.num_actions)
    add_planted(decoder, data, env, rows, range(env.horizon), distort)
    return decoder, data


def add_planted(decoder, data, env, rows, levels, distort=lambda x: x):
    env.reset(1, data.rows_ever)
    for h in levels:
        env.latent, actions = (
            torch.randint(env.reachable.shape[1], (rows,)),
            torch.randint(env.num_actions, (rows,)),
        )
        before = env.emit(env.latent, h)
        after, rewards, ended = env.step(h, actions, torch.ones(rows, dtype=torch.bool))
        data.add_rows(decoder, h, Rows(distort(before), actions, rewards, distort(after), ended, ended))


def accuracy(env, decoder, h, distort=lambda x: x):
    """The share of fresh pairs on which the decoder agrees about being the same state."""
    latent = torch.arange(env.reachable.shape[1]).repeat(100)
    decoded = FrozenDecoder.of(decoder).decode(distort(env.emit(latent, h)), h)
    return ((decoded[:, None] == decoded) == (latent[:, None] == latent)).float().mean()


def lock(**settings):
    env = combination_lock(3, actions=4, seed=2, **settings)
    secrets = env.mdp.transitions[:, :2, :, 0].argmax(2)
    assert secrets[1, 0] != secrets[1, 1], "the live states must differ for the test to mean anything"
    return env


def test_the_published_loss_is_the_dense_ridge_loss():
    features, actions, targets = torch.randn(50, 4), torch.randint(3, (50,)), torch.randn(50, 2)
    never, weight = torch.zeros(50, dtype=torch.bool), torch.randn(1, 2, 4)
    table = LevelRows.of([Rows(features, actions, never, targets, never, never)], 3)
    states = (features @ weight[0].T).softmax(1).numpy()
    phi = np.stack([np.kron(np.eye(3)[a], s) for s, a in zip(states, actions, strict=True)])
    weights = np.linalg.solve(phi.T @ phi + 0.5 * np.eye(6), phi.T @ targets.numpy())
    expected = np.square(phi @ weights - targets.numpy()).sum() / 50
    assert ridge_loss(weight, table, table.next_features, 0.5).item() == pytest.approx(expected, rel=1e-4)


def regression_on(*features):
    return Regression.on(pad_sequence(features, batch_first=True), row_mask(features, CPU))


def predictions(features, targets):
    """For each ridge: (ridge, rows)."""
    return regression_on(features)[0].predict(targets[None])[0, :, 0]


@pytest.mark.parametrize("rows, width", [(30, 5), (12, 40)])
def test_a_regression_predicts_each_row_as_a_fit_without_it_would(rows, width):
    features, targets = torch.randn(rows, width), torch.randn(1, rows)
    predicted = predictions(features, targets := targets - targets.mean())[0]
    x, y = (features - features.mean(0)).double().numpy(), targets[0].numpy()
    ridge = RIDGES[0] * np.linalg.eigvalsh(x.T @ x)[-1] * np.eye(width)
    for row in range(rows):
        others, answers = np.delete(x, row, 0), np.delete(y, row)
        centred = others - others.mean(0)
        weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ answers)
        expected = answers.mean() + (x[row] - others.mean(0)) @ weights
        assert predicted[row].item() == pytest.approx(expected, abs=1e-4)


def test_with_more_features_than_rows_no_ridge_leaks_a_rows_own_target():
    targets = torch.randn(1, 100)
    predicted = predictions(torch.randn(100, 300), targets - targets.mean())
    assert (predicted @ targets[0] < 0.3 * predicted.norm(dim=1) * targets.norm() + 1e-6).all()


def table_of(actions, following):
    rows = np.arange(len(actions))
    return OutcomeTable.of(len(rows), rows, actions.numpy(), following.long().numpy(), int(actions.max()) + 1)


def splits(*states):
    """Each state is (features, actions, following)."""
    outcomes = Outcomes.of([table_of(*state[1:]) for state in states], CPU)
    folds = torch.as_tensor(padded([np.arange(len(state[0])) % 3 for state in states]))
    return find_splits(regression_on(*(state[0] for state in states))[0], outcomes, folds)


def split(*state):
    gaps, sides = splits(state)
    return gaps[0], sides[0]


def hidden_halves(seed, share, rows=600):
    """A quiet feature shows a hidden bit, beside a loud bit and Gaussian noise that mean nothing."""
    torch.manual_seed(seed)
    hidden, loud = torch.rand(rows) < share, torch.rand(rows) < 0.5
    features = 0.1 * torch.randn(rows, 12)
    features[:, 0] += hidden
    features[:, 1] += 10 * loud
    return features @ torch.linalg.qr(torch.randn(12, 12)).Q, hidden, torch.randint(4, (rows,))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_the_adversary_finds_a_planted_split(seed, share):
    features, hidden, actions = hidden_halves(seed, share)
    gap, side = split(features, actions, actions == hidden)
    agreement = (side == hidden).float().mean()
    assert gap > 3 * GameSettings().stop_nats and max(agreement, 1 - agreement) > 0.98


@pytest.mark.parametrize("rows", [40, 600])
def test_the_adversary_does_not_split_what_changes_no_outcome(rows):
    for seed in range(10):
        features, _, actions = hidden_halves(seed, 0.5, rows)
        following = torch.rand(rows) < (actions + 1) / 5
        assert split(features, actions, following)[0] < GameSettings().stop_nats


@pytest.mark.parametrize("seed", range(3))
def test_the_adversary_does_not_split_on_noise_that_only_predicts_itself(seed):
    features, hidden, actions = hidden_halves(seed, 0.5)
    persisting = hidden ^ (torch.rand(len(hidden)) < 0.1)
    assert split(features, actions, persisting)[0] < GameSettings().stop_nats


@pytest.mark.parametrize("seed", range(3))
def test_states_merge_if_and_only_if_they_behave_alike(seed):
    torch.manual_seed(seed)
    states, actions = torch.randint(6, (1500,)), torch.randint(4, (1500,))
    following = (actions == states % 3) * torch.randint(1, 3, (1500,))
    members, outcomes = one_hot(states).T[None].float(), Outcomes.of([table_of(actions, following)], CPU)
    merged = merge_states(members, outcomes)[0].argmax(0)
    assert torch.equal(merged[:, None] == merged, states[:, None] % 3 == states % 3)


def unequal_states():
    """They differ in their rows, their actions and their outcomes, so each is padded along some axis."""
    states = []
    for seed, (rows, actions, outcomes) in enumerate([(600, 2, 2), (150, 4, 2), (300, 3, 5)]):
        features, hidden, action = hidden_halves(seed, 0.4, rows)
        following = (action % actions == hidden) * torch.randint(1, outcomes, (rows,))
        states.append(((features + seed, action % actions, following), hidden))
    return zip(*states, strict=True)


def test_a_state_gets_the_same_split_in_a_batch_as_alone():
    states, _ = unequal_states()
    for state, gap, side in zip(states, *splits(*states), strict=True):
        own_gap, own_side = split(*state)
        assert gap.item() == pytest.approx(own_gap.item(), rel=1e-2)
        assert (side[: len(own_side)] == own_side).float().mean() in (0, 1)


def test_a_head_gets_the_same_response_in_a_batch_as_alone():
    def logits(states, guesses):
        regression, *_ = regression_on(*(state[0] for state in states))
        members = torch.as_tensor(padded([one_hot(guess).T.float().numpy() for guess in guesses]))
        outcomes = Outcomes.of([table_of(*state[1:]) for state in states], CPU)
        weights, biases = best_response(regression, members, outcomes)
        every = regression.components @ weights + biases[:, None]
        return [
            own[: len(guess), bias.isfinite()]
            for own, guess, bias in zip(every, guesses, biases, strict=True)
        ]

    states, hidden = unequal_states()
    guesses = [hidden[0].long(), hidden[1].long(), hidden[2] * torch.randint(1, 3, hidden[2].shape)]
    for state, guess, truth, batched in zip(states, guesses, hidden, logits(states, guesses), strict=True):
        assert torch.equal(batched.argmax(1) > 0, truth)
        torch.testing.assert_close(batched, logits([state], [guess])[0], rtol=1e-2, atol=0.05)


def test_batches_hold_every_set_once_with_bounded_padding():
    sizes = np.random.default_rng(0).geometric(1 / 2000, 200).tolist()
    batches = list(similar_sizes(sizes, 8000))
    assert sorted(sum(batches, [])) == list(range(200))
    for own in ([sizes[position] for position in batch] for batch in batches):
        assert len(own) == 1 or len(own) * max(own) <= min(1.5 * sum(own) + 1024, 8000)


def test_the_game_recovers_a_planted_decoder_from_a_random_start():
    env = lock()
    decoder, data = planted(env, 1500)
    metrics = MinMaxRepLearn(by_appearance=False).fit(decoder, data)
    assert accuracy(env, decoder, 1) > 0.99
    assert metrics["splits"] >= 4 and not metrics["by_appearance"]


def test_with_no_rounds_the_game_learns_nothing():
    decoder, data = planted(lock(), 1500)
    MinMaxRepLearn(by_appearance=False, game=GameSettings(rounds=0)).fit(decoder, data)
    assert decoder.total_states == 3


def test_the_published_game_recovers_a_planted_decoder():
    env = lock()
    decoder, data = planted(env, 400, 3)
    PublishedGame(rounds=4, batch=128).fit(decoder, data)
    assert accuracy(env, decoder, 1) > 0.95


def test_the_game_leaves_a_right_decoder_alone():
    decoder, data = planted(lock(), 300)
    metrics = MinMaxRepLearn().fit(decoder, data)
    assert metrics["by_appearance"] and not metrics["splits"] and decoder.total_states == 9


@pytest.mark.parametrize(
    "settings, states, distort",
    [
        ({}, None, lambda x: x),
        ({}, 3, lambda x: x),
        ({}, 8, lambda x: x),
        ({}, None, lambda x: 1e-4 * x - 1),
        ({}, None, lambda x: x * torch.logspace(-3, 3, 8)),
        ({"distractors": 8, "loudness": 10.0}, None, lambda x: x),
    ],
    ids=["plain", "tight bound", "spare states", "scaled and shifted", "uneven scales", "distractors"],
)
def test_the_default_recovers_a_planted_decoder(settings, states, distort):
    env = lock(**settings)
    decoder, data = planted(env, 800, states, distort=distort)
    MinMaxRepLearn().fit(decoder, data)
    assert accuracy(env, decoder, 1, distort) > 0.99


def test_an_mlp_undoes_sign_flips():
    env = lock(flip=True)
    decoder, data = planted(env, 400, trunk=Trunk("mlp"))
    replearn = MinMaxRepLearn(by_appearance=False, game=GameSettings(trunk_steps=50))
    for _ in range(2):
        add_planted(decoder, data, env, 150, range(3))
        replearn.fit(decoder, data)
    assert accuracy(env, decoder, 1) > 0.99


def test_training_the_trunk_beats_its_random_features():
    scores = []
    for steps in (0, 300):
        torch.manual_seed(0)
        env = image_lock(3, actions=3, noise=0.8, seed=2)
        decoder, data = planted(env, 1000, trunk=Trunk("cnn", width=32))
        MinMaxRepLearn(game=GameSettings(trunk_steps=steps)).fit(decoder, data)
        scores.append(accuracy(env, decoder, 1))
    assert scores[1] > scores[0] + 0.03


def test_only_levels_that_grew_are_refitted():
    env = combination_lock(5)
    (decoder, data), replearn = planted(env, 200), MinMaxRepLearn()
    assert [replearn.fit(decoder, data)["levels_fitted"] for _ in range(2)] == [5, 0]
    add_planted(decoder, data, env, 200, [2])
    assert replearn.fit(decoder, data)["levels_fitted"] == 2


def test_a_full_window_does_not_stop_the_heads_or_the_trunk_from_learning():
    env = lock()
    decoder, data = planted(env, 300, trunk=Trunk("mlp", width=8))
    replearn = MinMaxRepLearn(game=GameSettings(trunk_steps=2))
    for _ in range(4):
        before = decoder.encoder.embed(probe := env.reset(5, 0))
        add_planted(decoder, data, env, 300, range(3))
        data.forget(200)
        assert replearn.fit(decoder, data)["levels_fitted"] == 3
        assert not torch.equal(decoder.encoder.embed(probe), before)


@pytest.mark.parametrize("shape", [(5, 2, 64, 64), (3, 40), (7, 40, 1)])
def test_orthogonal_weights_are_orthonormal(shape):
    singular_values = np.linalg.svd(orthogonal(shape, CPU).numpy(), compute_uv=False)
    np.testing.assert_allclose(singular_values, 1, atol=1e-4)


@pytest.mark.parametrize("states, reported", [(3, True), (6, False)])
def test_too_few_states_are_reported(states, reported):
    decoder, data = planted(random_block_mdp(3, states=6, actions=3, branching=2), 1500, states)
    (replearn := MinMaxRepLearn()).fit(decoder, data)
    assert bool(replearn.advice(decoder)) == reported and max(map(decoder.states, range(3))) <= states


def test_an_untrained_decoder_is_not_blamed_on_the_bound():
    env = lock()
    (decoder, data), replearn = planted(env, 1500, 3), MinMaxRepLearn(by_appearance=False)
    for h in range(3):
        decoder.set_head(h, Head.nearest(torch.randn(3, *env.observation_shape)))
    data.decode(decoder)
    replearn.fit(decoder, data)
    assert not replearn.advice(decoder)
