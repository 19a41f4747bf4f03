"""The stored steps and their counts, against plain tallies of the steps that were given."""

import copy

import numpy as np
import pytest
import torch

from briee.collect.columns import Columns, Stack
from briee.collect.data import Data, Steps
from briee.networks.decoders import Decoder
from briee.networks.encoder import Encoder
from briee.networks.heads import Head
from briee.networks.trunks import Trunk
from briee.planning.edges import END
from briee.planning.sparse import IMPATIENCE, value_iteration
from briee.runtime.state import from_stored, to_stored

CPU, H, Z, A = torch.device("cpu"), 4, 5, 3


def blank(shared=False):
    """Observations are one-hot, and the decoder knows them."""
    decoder = Decoder(Encoder(Trunk(), (Z,)), H, CPU, share_levels=shared)
    for index in range(len(decoder.heads)):
        decoder.set_head(index, Head.nearest(torch.eye(Z)))
    (data := Data(decoder, A)).decode(decoder)
    return decoder, data


def fill(decoder, data, seed, rows, most=np.inf, alter=lambda h, steps: None):
    """Steps of a random MDP whose levels are alike. Returns columns (h, z, a, z' or END, r) of them all."""
    rng, levels = np.random.default_rng(seed), []
    laws, means = rng.dirichlet(np.ones(Z + 1), (Z, A)).cumsum(-1), rng.normal(size=(Z, A))
    for h in range(H):
        z, a = rng.integers(Z, size=rows), rng.integers(A, size=rows)
        following = (rng.random((rows, 1)) > laws[z, a]).sum(1) - 1 if h < H - 1 else np.full(rows, END)
        rewards = rng.normal(means[z, a], 0.1)
        alter(h, ((z == 0) & (a == 1), following, rewards))
        going_on, shown = np.flatnonzero(following != END), torch.eye(Z)
        after = data.observe(decoder, shown[following[going_on]], h + 1) if len(going_on) else None
        before, finals = data.observe(decoder, shown[z], h), torch.zeros(rows - len(going_on), Z)
        data.add(h, Steps(before, a, rewards, going_on, after, finals), most)
        levels.append((np.full(rows, h), z, a, following, rewards))
    return [np.concatenate(column) for column in zip(*levels, strict=True)]


def tally(h, z, a, following, rewards):
    """Counts, reward sums and sums of squares: (3, H, Z, A, Z + 1), with the end last."""
    sums = np.zeros((3, H, Z, A, Z + 1))
    for power in range(3):
        np.add.at(sums[power], (h, z, a, following), rewards**power)
    return sums


def modelled(data):
    sums = np.zeros((3, H, Z, A, Z + 1))
    for h, edges in enumerate(data.model.levels):
        for power, name in enumerate(("count", "reward", "square")):
            sums[power, h, edges["pair"] // A, edges["pair"] % A, edges["next"]] = edges[name]
    return sums


@pytest.mark.parametrize("seed, rows, bonus", [(0, 200, 0.0), (1, 200, 2.0), (2, 12, 0.0), (3, 12, 2.0)])
@pytest.mark.parametrize("shared", [False, True])
def test_sparse_value_iteration_is_dense_dynamic_programming(seed, rows, bonus, shared):
    decoder, data = blank(shared)
    steps = fill(decoder, data, seed, rows)
    (counts, rewards, _), worst = tally(*steps), steps[-1].min()
    if shared:  # the last level keeps its own rewards, where it has any
        pooled, paid = counts[:-1].sum(0), rewards[:-1].sum(0)
        own = counts[-1].sum(-1, keepdims=True) > 0
        counts[:-1], rewards[:-1] = pooled, paid
        counts[-1], rewards[-1] = np.where(own, counts[-1], pooled), np.where(own, rewards[-1], paid)
    extra = bonus * np.random.default_rng(seed).random((H, Z, A))
    q, values = value_iteration(data.model, range(H), extra.__getitem__ if bonus else None), np.zeros(Z)
    for h in reversed(range(H)):
        table = np.zeros((Z, A))
        for z, a in np.ndindex(Z, A):
            if visits := counts[h, z, a].sum():
                future = (1 - IMPATIENCE / H) * counts[h, z, a, :Z] @ values
                table[z, a] = (rewards[h, z, a].sum() + future) / visits + extra[h, z, a]
            else:
                table[z, a] = (H - h * shared) * extra[h, z, a] if bonus else (H - h) * worst
        assert q[h] == pytest.approx(table, abs=1e-4)
        values = table.max(1)


def move(h, steps):
    pair, following, _ = steps
    if h < H - 1:
        following[pair] = h


def pay(h, steps):
    pair, _, rewards = steps
    rewards[pair] += h == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alter, varying", [(lambda h, steps: None, []), (move, [1]), (pay, [1])])
def test_only_the_pairs_that_depend_on_the_level_leave_the_pool(seed, alter, varying):
    decoder, data = blank(shared=True)
    counts, rewards, _ = tally(*fill(decoder, data, seed, 600, alter=alter))
    assert data.model.effects.varying.tolist() == varying
    means = rewards[:-1].sum((0, 3)) / counts[:-1].sum((0, 3))
    if varying:
        means[0, 1] = rewards[1, 0, 1].sum() / counts[1, 0, 1].sum()
    assert data.model.kernel(1).reward == pytest.approx(means)


@pytest.mark.parametrize("shared", [False, True])
def test_a_new_decoder_relabels_and_merges_every_count_though_few_rows_are_stored(shared):
    decoder, data = blank(shared)
    batches = [fill(decoder, data, seed, 100, most=2) for seed in range(6)]
    h, z, a, following, rewards = map(np.concatenate, zip(*batches, strict=True))
    assert data.rows.size < len(h) / 2 and modelled(data) == pytest.approx(tally(h, z, a, following, rewards))
    label = np.array([2, 0, 1, 2, 0, END])
    for index in range(len(decoder.heads)):
        decoder.set_head(index, Head(torch.zeros(Z), torch.eye(3)[label[:Z]], torch.zeros(3)))
    data.decode(decoder)
    assert modelled(data) == pytest.approx(tally(h, label[z], a, label[following], rewards))


def test_a_split_shares_out_the_counts_and_keeps_their_totals():
    decoder, data = blank()
    decoder.reset(shared=False)
    data.decode(decoder)
    batches = [fill(decoder, data, seed, 100, most=40) for seed in range(4)]
    given = tally(*map(np.concatenate, zip(*batches, strict=True)))
    for h in range(H):
        decoder.set_head(h, Head.nearest(torch.eye(Z)))
    data.decode(decoder)
    assert data.rows.size < given[0].sum() and modelled(data).sum((2, 4)) == pytest.approx(given.sum((2, 4)))


def test_forgetting_rows_changes_no_count_and_a_new_decoder_then_counts_only_the_window():
    decoder, data = blank()
    steps = fill(decoder, data, 0, 100)
    data.forget(30)
    assert modelled(data) == pytest.approx(tally(*steps))
    recent = tally(*(column.reshape(H, -1)[:, -30:].ravel() for column in steps))
    decoder.changed_heads = set(range(H))
    data.decode(decoder)
    assert modelled(data)[0] == pytest.approx(tally(*steps)[0] * (recent[0] > 0))


@pytest.mark.parametrize("shared", [False, True])
def test_restored_data_go_on_as_the_original_does(shared):
    (decoder, data), (_, restored) = blank(shared), blank(shared)
    first = fill(decoder, data, 0, 60, most=2)
    restored.load_state_dict(from_stored(copy.deepcopy(to_stored(data.state_dict())), CPU))
    for each in (data, restored):
        second = fill(decoder, each, 1, 60, most=2)
        assert modelled(each) == pytest.approx(tally(*first) + tally(*second))
    np.testing.assert_equal(*(to_stored(each.state_dict()) for each in (data, restored)))


@pytest.mark.parametrize("other", [0.5, -1.0, 256.0, 1e10, 255.00002])
def test_images_are_stored_as_bytes_for_as_long_as_that_loses_nothing(other):
    stack, images = Stack((4, 4), CPU), torch.arange(256.0).view(-1, 4, 4)
    for part in images.split(3):
        stack.append(part)
    assert stack.bytes == 256 and torch.equal(stack[np.arange(16)], images)
    stack.append(last := torch.full((1, 4, 4), other))
    stack.append(images)
    assert torch.equal(stack[np.arange(33)], torch.cat([images, last, images]))


def test_columns_grow_and_shrink_without_losing_a_row():
    columns = Columns(number=np.int64, unnamed=float)
    for start in range(0, 700, 7):
        assert columns.append(7, number=start + np.arange(7))[0] == start
    columns.keep(np.arange(0, 700, 2))
    columns.append(1, number=700)
    assert columns["number"].tolist() == list(range(0, 701, 2)) and not columns["unnamed"].any()
