"""The decoder's move: the softmax-linear head for a set of states, less those that nothing tells apart.

The first axis of every tensor is a batch of heads.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from briee.replearn.outcomes import Outcomes
from briee.replearn.regression import Regression

EM_STEPS = 4
PAIR_FLOATS = 2**20  # of the counts that are compared in one go


def best_response(regression: Regression, members: Tensor, outcomes: Outcomes) -> tuple[Tensor, Tensor]:
    """Weights on the components (B, r, Z) and biases (B, Z), from a guess at each row's state (B, Z, rows).

    A state that has gone has the bias −∞.
    """
    weight, bias, members = _fit_gaussians(regression, members, outcomes)
    merged = merge_states(members, outcomes)
    if (merged.any(-1) != bias.isfinite()).any():
        weight, bias, _ = _fit_gaussians(regression, merged, outcomes)
    return weight, bias


def _fit_gaussians(
    regression: Regression, members: Tensor, outcomes: Outcomes
) -> tuple[Tensor, Tensor, Tensor]:
    """EM for states that are Gaussian with one covariance, and that each have a law of outcomes.

    Linear discriminant analysis needs only the regression of the memberships on the features. Also returns
    each row's state, as a head that had not seen the row would decode it.
    """
    mask, rows = regression.mask, regression.mask.sum(-1, keepdim=True)
    prior = outcomes.prior(outcomes.law(outcomes.seen.sum(1, keepdim=True)))
    for _ in range(EM_STEPS):
        sizes = members.sum(-1, keepdim=True)
        used = sizes >= sizes.amax(1, keepdim=True).clamp(max=1)
        members, shares, sizes = members * used, sizes * used / rows, sizes.where(used, torch.inf)
        targets = members.addcmul(shares, mask, value=-1) / sizes.sqrt()
        predictions = regression.predict(targets)
        # A strong ridge shrinks its predictions, so each is judged at its best scale.
        fits = (predictions * targets[:, None]).sum(-1).clamp(min=0).square()
        ridge = (fits / (predictions.square().sum(-1) + 1e-30)).sum(-1, keepdim=True).argmax(1, keepdim=True)
        scores = predictions.take_along_dim(ridge[..., None], 1)[:, 0].double()
        means, total = scores @ members.mT.double() / sizes.mT, scores @ scores.mT / rows
        within = total - means * shares.mT @ means.mT
        scale = total.diagonal(dim1=1, dim2=2).sum(1, keepdim=True) / used.sum(1)
        within.diagonal(dim1=1, dim2=2).add_(1e-3 * scale + 1e-30)
        weight = torch.linalg.solve_ex(within, means).result  # `solve` would wait for the device
        bias = (shares.log() - (means * weight).sum(1)[..., None] / 2).float()
        logits = weight.mT.float() @ scores.float() + bias
        evidence = outcomes.law(members @ outcomes.seen, prior).log() @ outcomes.seen.mT
        members = (logits + evidence).softmax(1) * mask
    decoded = torch.zeros_like(members).scatter_(1, logits.argmax(1, keepdim=True), mask)
    return regression.weights(targets, ridge) @ weight.float(), bias[..., 0], decoded


def merge_states(members: Tensor, outcomes: Outcomes) -> Tensor:
    """Merge states for as long as two have outcomes that are likelier under one law than under two.

    `members` is one-hot, (B, Z, rows). Each pass merges the pairs that are each other's closest.
    """
    prior = outcomes.prior(outcomes.law(outcomes.seen.sum(1, keepdim=True)))
    own = torch.arange(members.shape[1], device=members.device)

    def log_odds(counts: Tensor, others: Tensor) -> Tensor:
        """That two states differ in some group, against in none."""
        return (softplus(outcomes.differences(counts, others, prior)) - softplus(outcomes.prior_odds)).sum(-1)

    while True:
        counts, used = members @ outcomes.seen, members.any(-1).bool()
        chunks = counts.transpose(0, 1)[:, :, None].split(max(PAIR_FLOATS // max(counts.numel(), 1), 1))
        odds = torch.cat([log_odds(counts, others) for others in chunks]).transpose(0, 1)
        comparable = used[:, None] & used[..., None] & (own != own[:, None])
        least, closest = (odds + odds.mT).where(comparable, torch.inf).min(-1)
        moves = (least <= 0) & (closest.gather(1, closest) == own) & (closest < own)
        if not moves.any():
            return members
        members = (closest.where(moves, own)[:, None] == own[:, None]).float() @ members
