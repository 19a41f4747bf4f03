"""The game's gradient steps, which move the trunk and every head.

The gap is L(blind, f) − L(φ, f): the log loss of predicting the discriminator f(s') without the action, less
that of predicting it from φ(s,a). Here f is the next level's head, and the reward is a second, fixed target.
The discriminator ascends the gap, the decoder descends its loss, and both gradients reach the shared trunk.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from briee.collect.data import Data
from briee.networks.decoders import Decoder
from briee.networks.fixed import UNUSED
from briee.networks.heads import Head
from briee.planning.edges import END
from briee.replearn.config import GameSettings
from briee.replearn.outcomes import REWARD_BINS, reward_bins
from briee.runtime.graphs import repeat
from briee.runtime.optimisers import Adam

MOST_ENTRIES = 2**22  # of the dense table of transitions
SMOOTHING = 0.02  # of the predictions, which bounds the loss of a mislabelled row
MARGIN = 5.0  # the median lead of a head's best logit at the start: a sharp head has no gradient


class Predictors(NamedTuple):
    """The regressions' weights. They come from all rows, since on a minibatch a split of noise would pay."""

    following: Tensor  # (heads, Z, actions, Z + 1), with the end of the episode last
    blind: Tensor  # (heads, Z, Z + 1), under uniform actions
    rewards: Tensor  # (heads, Z, actions, bins)


class Transitions(NamedTuple):
    """Stored steps, with the heads that decode their two observations."""

    head: Tensor
    source: Tensor
    action: Tensor
    reward_bin: Tensor
    next_head: Tensor
    target: Tensor
    ended: Tensor


def objective(rows: Transitions, predictors: Predictors, logits: Tensor, next_logits: Tensor) -> Tensor:
    """The gap, less the reward's log loss, for each row. The blind predictor passes no gradient to φ."""
    heads, own = len(predictors.blind), torch.arange(len(logits), device=logits.device)
    # As a belief over the states of all heads, a row needs no copy of its own head's table.
    at_head = rows.head[:, None, None] == torch.arange(heads, device=logits.device)[:, None]
    states, ended = (logits.softmax(1)[:, None] * at_head).flatten(1), rows.ended[:, None]
    discriminator = torch.cat([next_logits.softmax(1) * ~ended, ended], 1)
    predicted = torch.tensordot(states, predictors.following.flatten(0, 1), 1)[own, rows.action]
    blind = states.detach() @ predictors.blind.flatten(0, 1)
    reward = torch.tensordot(states, predictors.rewards.flatten(0, 1), 1)[own, rows.action, rows.reward_bin]
    return (discriminator * (predicted / blind).log()).sum(1) + reward.log()


@torch.enable_grad()
def train_trunk(decoder: Decoder, data: Data, settings: GameSettings) -> bool:
    """Take `trunk_steps` steps, unless the trunk is frozen or there are no two states to tell apart."""
    trunk, device = decoder.encoder.trunk, decoder.device
    states = max(len(head.bias) for head in decoder.heads)
    trainable = settings.trunk_steps and any(parameter.requires_grad for parameter in trunk.parameters())
    if not trainable or states < 2 or len(decoder.heads) * data.num_actions * states**2 > MOST_ENTRIES:
        return False
    rows, predictors, weights = _tabulate(decoder, data, states)
    centre, weight, bias = _softened_heads(decoder, data, states)
    optimiser = Adam(([*trunk.parameters(), weight, bias], settings.trunk_rate))
    cumulative = torch.as_tensor(weights.cumsum() / weights.sum(), device=device)
    own = torch.arange(2 * settings.batch, device=device)

    def step() -> Tensor:
        drawn = torch.searchsorted(cumulative, cumulative.new_empty(settings.batch).uniform_(0, 1 - 1e-9))
        batch = Transitions(*(column[drawn] for column in rows))
        features = trunk(data.observations[torch.cat([batch.source, batch.target])])
        head = torch.cat([batch.head, batch.next_head])
        logits = (torch.tensordot(features - centre[head], weight, ([1], [1])) + bias)[own, head]
        optimiser.step(loss := -objective(batch, predictors, *logits.chunk(2)).mean())
        return loss.detach()

    repeat(step, settings.trunk_steps, device, settings.graphs)
    for index, old in enumerate(decoder.heads):
        used = len(old.bias)
        decoder.set_head(
            index, Head(centre[index], weight.detach()[index, :, :used], bias.detach()[index, :used])
        )
    decoder.changed_trunk = True
    data.decode(decoder)
    return True


def _tabulate(decoder: Decoder, data: Data, states: int) -> tuple[Transitions, Predictors, np.ndarray]:
    """The stored steps, the predictors fitted to them, and how often to draw each step."""
    level, source, action, target = (data.rows[name] for name in ("level", "source", "action", "target"))
    head, ended = level * (not decoder.shared), target == END
    state, following = data.labels["state"][source], np.where(ended, states, data.labels["state"][target])
    reward_bin = np.zeros_like(state)
    for index in np.unique(head):
        reward_bin[head == index] = reward_bins(data.rows["reward"][head == index])
    moves = np.zeros((len(decoder.heads), states, data.num_actions, states + 1))
    pays = np.zeros((*moves.shape[:3], REWARD_BINS))
    np.add.at(moves, (head, state, action, following), 1)
    np.add.at(pays, (head, state, action, reward_bin), 1)
    # A state where the action changes nothing has next to no gradient, and rare transitions have the most.
    weights = (_information(moves) + _information(pays) + 0.02)[head, state]
    weights /= moves[head, state, action, following] ** 0.5
    next_head = np.minimum(head + (not decoder.shared), len(decoder.heads) - 1)
    columns = head, source, action, reward_bin, next_head, np.where(ended, source, target), ended
    tables = (law := _law(moves)), law.mean(2), _law(pays)
    return (
        Transitions(*(torch.as_tensor(column, device=decoder.device) for column in columns)),
        Predictors(*(torch.as_tensor(table, dtype=torch.float32, device=decoder.device) for table in tables)),
        weights,
    )


def _law(counts: np.ndarray) -> np.ndarray:
    """Each pair's frequencies, smoothed towards the outcomes that its head has seen at all."""
    seen = counts.any((1, 2), keepdims=True) + 1e-4
    seen /= seen.sum(-1, keepdims=True)
    return (1 - SMOOTHING) * (counts + 0.3 * seen) / (counts.sum(-1, keepdims=True) + 0.3) + SMOOTHING * seen


def _information(counts: np.ndarray) -> np.ndarray:
    """Between a uniform action and the outcome, in each state: (heads, Z)."""
    visits = counts.sum(-1, keepdims=True)
    law = counts / np.maximum(visits, 1)
    blind = law.sum(2, keepdims=True) / np.maximum((visits > 0).sum(2, keepdims=True), 1)
    return (law * np.log((law + 1e-9) / (blind + 1e-9))).sum(-1).mean(-1)


def _softened_heads(decoder: Decoder, data: Data, states: int) -> tuple[Tensor, nn.Parameter, nn.Parameter]:
    """All heads' centres, weights and biases, stacked."""
    centres, weights, biases = [], [], []
    for index, own in enumerate(decoder.heads):
        head, scale = own.softmax_linear(), 1.0
        if len(head.bias) > 1 and len(recent := data.at(decoder.levels_of(index))[-1000:]):
            best, second = head.logits(data.features(recent)).topk(2, 0).values
            scale = MARGIN / max(float((best - second).median()), 1e-6)
        spare = (0, states - len(head.bias))
        centres.append(head.centre.float())
        weights.append(pad(head.weight.float() * scale, spare))
        biases.append(pad(head.bias.float() * scale, spare, value=UNUSED))
    return torch.stack(centres), nn.Parameter(torch.stack(weights)), nn.Parameter(torch.stack(biases))
