"""Prototypes and the noise around them, on Gaussian clusters whose centres are known."""

import numpy as np
import pytest
import torch

from briee.networks.heads import Head, Prototypes
from briee.replearn.appearance import Noise, estimate_noise, residual_noise
from briee.replearn.clustering import Guess, cluster

WIDTH, DEVIATION = 20, 0.1
NOISE = Noise(WIDTH * DEVIATION**2, (2 * WIDTH) ** 0.5 * DEVIATION**2, 1e-10)  # the moments of a χ²
seeds = pytest.mark.parametrize("seed", range(3))


def clusters(seed, states, rows, deviation=DEVIATION):
    torch.manual_seed(seed)
    labels = torch.arange(rows) % states
    return torch.randn(states, WIDTH)[labels] + deviation * torch.randn(rows, WIDTH), labels


def same_partition(one, other):
    return torch.equal(one[:, None] == one, other[:, None] == other)


def distances(features):
    return torch.cdist(features.double(), features.double()).square().fill_diagonal_(torch.inf).numpy()


@seeds
@pytest.mark.parametrize("states", [1, 4, 40])
def test_the_noise_is_read_from_the_closest_pairs(seed, states):
    noise = estimate_noise(distances(clusters(seed, states, 200)[0]), WIDTH, 1e-10)
    assert noise.mean == pytest.approx(NOISE.mean, rel=0.1)
    assert noise.deviation == pytest.approx(NOISE.deviation, rel=0.2)


def test_observations_that_repeat_have_no_noise_and_a_lone_one_has_no_estimate():
    assert estimate_noise(distances(clusters(0, 5, 50, deviation=0)[0]), WIDTH, 1e-10).mean == 0
    assert estimate_noise(np.full((1, 1), np.inf), WIDTH, 1e-10) is None


@seeds
def test_the_noise_around_small_states_is_not_underestimated(seed):
    noise = residual_noise(*clusters(seed, 200, 600), Noise(5.0, 1.0, 0.0))
    assert noise[:2] == pytest.approx(NOISE[:2], rel=0.1)


def test_the_radius_is_a_quantile_of_the_noise():
    squares = np.random.default_rng(0).chisquare(WIDTH, 200_000) * DEVIATION**2
    assert (squares > NOISE.radius(2.0)).mean() == pytest.approx(0.02275, rel=0.1)


@seeds
@pytest.mark.parametrize("states, rows", [(1, 300), (7, 300), (300, 1200)])
def test_clustering_finds_the_planted_states(seed, states, rows):
    features, labels = clusters(seed, states, rows)
    (head,) = cluster([Guess(features)], NOISE, 1000)
    assert same_partition(head.decode(features), labels)
    assert torch.equal(head.softmax_linear()(features).max(1).values, torch.ones(rows))
    assert torch.equal(head.softmax_linear().decode(features), head.decode(features))


@seeds
def test_refining_splits_what_is_wide_and_merges_what_is_close(seed):
    features, labels = clusters(seed, 4, 400)
    guess = torch.where(labels == 1, 0, labels)
    guess[(labels == 3) & (torch.rand(400) < 0.5)] = 4
    (head,) = cluster([Guess(features, guess)], NOISE, 100)
    assert same_partition(head.decode(features), labels)


def test_heads_in_one_batch_keep_their_own_states_even_where_those_look_alike():
    features, labels = clusters(0, 6, 1500)
    parts = [labels < 4, torch.arange(1500) == 7, labels < 1, labels >= 0, labels > 3]
    heads = cluster([Guess(features[own], labels[own] // 2) for own in parts], NOISE, 100)
    for own, head in zip(parts, heads, strict=True):
        assert len(head.bias) == len(labels[own].unique())
        assert same_partition(head.decode(features[own]), labels[own])


@pytest.mark.parametrize("most", [8, 1000])
def test_prototypes_grow_for_new_states_alone_and_up_to_a_bound(most):
    features, labels = clusters(0, 30, 1500)
    (first,) = cluster([Guess(features[labels < 5])], NOISE, most)
    assert first.grown(features[labels < 5], most)[0] is first
    head, states = first.grown(features, most)
    assert isinstance(head, Prototypes) and len(head.bias) == min(most, 30)
    assert torch.equal(states[labels < 5], first.decode(features[labels < 5]))
    assert same_partition(states, labels) == (most > 30)


def test_a_head_from_centres_decodes_to_the_nearest():
    torch.manual_seed(0)
    centres, points = 100 + torch.randn(9, 3), 100 + torch.randn(300, 3)
    nearest = (points[:, None] - centres).square().sum(-1).argmin(1)
    assert torch.equal(Head.nearest(centres).decode(points), nearest)
