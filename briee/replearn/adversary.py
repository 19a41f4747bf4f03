"""The adversary's move, for linear players: a discriminator, and a rival that splits one state in two.

The first axis of every tensor is a batch of states, which may come from different levels.
"""

import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import logsigmoid

from briee.replearn.outcomes import Outcomes
from briee.replearn.regression import Regression

FOLDS = 3
EM_STEPS = 12
SINGLE_OUTCOMES = 2  # that serve as discriminators, besides the best mixture of all


def find_splits(regression: Regression, outcomes: Outcomes, folds: Tensor) -> tuple[Tensor, Tensor]:
    """Each state's gap to the best rival that splits it, (B,), and each observation's side, (B, rows).

    The gap is the log likelihood, in nats, that the rival gains on outcomes that it never saw: every fold is
    held out in turn. On a few hundred rows, a gap in the training rows would be mostly noise.
    """
    seen, mask = outcomes.seen, regression.mask
    held_out = (folds[:, None] == torch.arange(FOLDS, device=folds.device)[:, None]) * mask  # (B, fold, rows)
    log_odds = _first_splits(regression, outcomes, mask - held_out)  # (B, start · fold, rows)
    training = (mask - held_out).repeat(1, log_odds.shape[1] // FOLDS, 1)
    totals, row_share = training @ seen, mask / mask.sum(-1, keepdim=True)
    prior = outcomes.prior(pooled := outcomes.law(totals))
    for _ in range(EM_STEPS):
        one, other = outcomes.split_laws(log_odds.sigmoid() * training @ seen, totals, pooled, prior)
        members = log_odds.addcmul((one / other).log_() @ seen.mT, training).sigmoid_()
        log_odds = _gaussian_log_odds(regression, members, row_share)
    parts = outcomes.split_laws(log_odds.sigmoid() * training @ seen, totals, pooled, prior)
    laws = torch.cat([*parts, pooled], 1)

    def gain(laws: Tensor) -> Tensor:
        one, other, whole = (laws.log() @ seen.mT).chunk(3, 1)
        return torch.logaddexp(logsigmoid(log_odds) + one, logsigmoid(-log_odds) + other) - whole

    # Noise that persists predicts its own future whatever the action, so blind gains are taken off.
    gains = gain(laws) - gain(laws @ outcomes.blind + outcomes.blind_offset)
    start = (gains * training).sum(-1, keepdim=True).unflatten(1, (-1, FOLDS)).argmax(1, keepdim=True)
    gains, log_odds = (
        part.unflatten(1, (-1, FOLDS)).take_along_dim(start, 1)[:, 0] for part in (gains, log_odds)
    )
    gaps = (gains * held_out).sum(-1, keepdim=True)
    return gaps.sum((1, 2)), log_odds.take_along_dim(gaps.argmax(1, keepdim=True), 1)[:, 0] > 0


def _first_splits(regression: Regression, outcomes: Outcomes, training: Tensor) -> Tensor:
    """Log odds (B, start · fold, rows) along the regressions of the outcomes that the features predict best.

    The first discriminator is the closed form of the game: the top canonical pair of outcomes and features.
    """
    mask, components, shrinkage, leverage, _ = regression
    residuals = (outcomes.residuals().mT[:, None] * training[:, :, None]).flatten(1, 2)  # (B, fold · M, rows)
    moments, squares = residuals @ components, residuals.square()
    # Each outcome's covariance with its own prediction, in deviations of what chance gives.
    strength = moments.square() @ shrinkage.mT - squares @ leverage.mT
    strength /= squares.sum(-1, keepdim=True) * shrinkage.norm(dim=-1)[:, None] + 1e-9
    residuals, moments, strength = (part.unflatten(1, (FOLDS, -1)) for part in (residuals, moments, strength))
    strength, ridge = strength.max(-1)  # (B, fold, M)
    top = strength.masked_fill(outcomes.padding > 0, -torch.inf).topk(SINGLE_OUTCOMES).indices
    ridge = ridge.gather(2, torch.cat([top[..., :1], top], 2))  # (B, fold, discriminator)
    weights = strength.clamp(min=0)[..., None].sqrt()
    moments, weighted = moments * weights, residuals * weights
    shrinkage, leverage = (
        part.take_along_dim(ridge[..., :1], 1)[:, :, None] for part in (shrinkage, leverage)
    )
    covariance = moments * shrinkage @ moments.mT - weighted * leverage @ weighted.mT
    # In float32 this may fail to converge where the features predict next to nothing.
    canonical = torch.linalg.eigh(covariance.double()).eigenvectors[..., -1:].mT.float() @ weighted
    targets = torch.cat([canonical, residuals.take_along_dim(top[..., None], 2)], 2)
    scores = regression.predict(rearrange(targets, "b fold d row -> b (d fold) row"))
    scores = scores.take_along_dim(rearrange(ridge, "b fold d -> b 1 (d fold) 1"), 1)
    scores = _standardised(scores, mask, mask / mask.sum(-1, keepdim=True))[:, 0]
    scores = scores * scores.pow(3).sum(-1, keepdim=True).sign()
    # A state may hide an even split or a rare part, so the cuts lie at the mean and in the longer tail.
    return 2 * torch.cat([scores[:, :FOLDS], scores[:, :FOLDS] - 2, scores[:, FOLDS:] - 1], 1)


def _gaussian_log_odds(regression: Regression, members: Tensor, row_share: Tensor) -> Tensor:
    """Of two Gaussians along the best regression of these memberships: (B, T, rows) -> (B, T, rows)."""
    share = (members @ row_share.mT).clamp_(1e-4, 1 - 1e-4)
    targets, spread = (members - share).mul_(regression.mask), share.addcmul(share, share, value=-1)
    scores = _standardised(regression.predict(targets), regression.mask, row_share)
    covariance, ridge = (scores * (targets * row_share)[:, None]).sum(-1, keepdim=True).max(1, keepdim=True)
    distance = (covariance[:, 0] / spread).clamp_(min=0)
    variance = (1 - spread * distance.square()).clamp_(min=1e-3)
    along = scores.take_along_dim(ridge, 1)[:, 0].addcmul_(distance, share - 0.5)
    return share.logit().addcmul(distance / variance, along)


def _standardised(scores: Tensor, mask: Tensor, row_share: Tensor) -> Tensor:
    """In place, for scores (B, ridge, T, rows) that are 0 at the padding."""
    flat = scores.flatten(1, 2)
    flat.addcmul_(flat @ row_share.mT, mask, value=-1)
    return flat.mul_((flat.square() @ row_share.mT).add_(1e-30).rsqrt_()).view_as(scores)
