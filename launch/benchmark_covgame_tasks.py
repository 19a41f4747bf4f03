"""The certificate tables of docs/covgame-results.md: python launch/benchmark_covgame_tasks.py TABLE"""

import argparse
from collections.abc import Iterator
from typing import Literal

import numpy as np
from benchmark_covgame import median_cell, print_header, print_row

from covgame.baselines.certifying import BpiUcbvi, RfExpress
from covgame.baselines.coverage import Uniform
from covgame.deficit import Deficit
from covgame.dynamics import expected_return, mean_reward, reachability
from covgame.explorer import Explorer
from covgame.mdp import Mdp
from covgame.mdps import builtin
from covgame.mdps.gym import from_gym
from covgame.run import run
from covgame.table import Table
from covgame.tasks.best_policy import BestPolicy
from covgame.tasks.reward_free import RewardFree

BUDGET = 3_000_000
Kind = type[RewardFree] | type[BestPolicy]
Rule = tuple[Literal["gain", "doubling"], Explorer]  # the task's targets, and who plays
# A baseline ignores the target, but each one that it meets brings an extra test of the bound.
# Doubling targets are met more often, which saves the baselines up to 5% of their episodes.
RULES: dict[Kind, dict[str, Rule]] = {
    RewardFree: {
        "default": ("gain", Deficit()),
        "RF-Express, tuned": ("doubling", RfExpress()),
        "PCE": ("doubling", Deficit()),
        "RF-Express, as published": ("doubling", RfExpress(scale=1)),
        "uniform": ("doubling", Uniform()),
    },
    BestPolicy: {
        "default": ("gain", Deficit()),
        "BPI-UCBVI": ("doubling", BpiUcbvi()),
        "PRINCIPLE": ("doubling", Deficit()),
        "RF-Express, tuned": ("doubling", RfExpress()),
        "uniform": ("doubling", Uniform()),
    },
}


def median_episodes(mdp: Mdp, kind: Kind, rule: Rule, seeds: range, epsilon: float = 0.1) -> str:
    task, algo = kind(epsilon, targets=rule[0]), rule[1]
    summaries = (run(mdp, task, algo, seed=seed, budget=BUDGET).summary for seed in seeds)
    return median_cell((s["episodes"] if s["certified"] else np.inf for s in summaries), BUDGET, ",.0f")


def compare(mdps: dict[str, Mdp], seeds: range, columns: int | None = None) -> None:
    for kind, rules in RULES.items():
        names = list(rules)[:columns]
        print_header("MDP", *names)
        for name, mdp in mdps.items():
            print_row(name, *(median_episodes(mdp, kind, rules[each], seeds) for each in names))
        print()


def baselines(seeds: range) -> None:
    mdps = {name: getattr(builtin, name)() for name in ("chain", "tree", "random", "grid")}
    mdps |= {"lock, H=5": builtin.lock(horizon=5), "FrozenLake": from_gym("FrozenLake-v1", 10, "simulate")}
    compare(mdps, seeds)


def unseen(seeds: range) -> None:
    """MDPs that no rule was tuned on."""
    mdps = {
        "chain, 9 states, H=16": builtin.chain(9, 16),
        "tree, 3 actions, slip 0.3": builtin.tree(4, 3, 0.3, seed=5),
        "random, 15 states, H=5": builtin.random(15, 4, 5, 4, seed=5),
        "random, by level": builtin.random(6, 3, 5, stationary=False, seed=6),
        "grid, 3 × 3, slip 0.4": builtin.grid(3, 8, 0.4),
        "lock, 3 actions, H=8": builtin.lock(8, 3, seed=2),
        "FrozenLake, not slippery": from_gym("FrozenLake-v1", 10, "simulate", kwargs={"is_slippery": False}),
    }
    compare(mdps, seeds, columns=3)


def epsilon(seeds: range) -> None:
    columns = [(kind, name) for kind, rules in RULES.items() for name in list(rules)[:2]]
    print_header("ε", "1/ε²", *(f"{kind.__name__}, {name}" for kind, name in columns))
    for value in (0.4, 0.2, 0.1, 0.05, 0.025):
        cells = (
            median_episodes(builtin.chain(), kind, RULES[kind][name], seeds, value) for kind, name in columns
        )
        print_row(value, f"{value**-2:,.0f}", *cells)


def rewards(table: Table, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """100 rewards: 1 on a single triplet, rarest first; then random ones, on all levels or on one."""
    chance = np.broadcast_to(reachability(table)[..., None], table.shape).ravel()
    rarest = np.argsort(np.where(chance > 0, chance, np.inf), kind="stable")[
        : min(30, np.count_nonzero(chance))
    ]
    yield from (np.eye(1, len(chance), triplet).reshape(table.shape) for triplet in rarest)
    for index in range(100 - len(rarest)):
        level = np.arange(table.horizon) == rng.integers(table.horizon)
        yield rng.random(table.shape) * (level[:, None, None] if index % 2 else 1 / table.horizon)


def loss(table: Table, reward: np.ndarray, policy: np.ndarray) -> float:
    return expected_return(table, reward) - expected_return(table, reward, policy)


def validity(seeds: range) -> None:
    """A run fails if any loss exceeds its bound, or if the best policy's bounds miss a true value."""
    mdps = {
        "chain, 4 states, H=5": builtin.chain(4, 5),
        "random, 5 states, H=4": builtin.random(5, 2, 4),
        "lock, 3 actions, H=3": builtin.lock(3, 3),
    }
    print_header("MDP", "Stopped", "Reward-free failures", "Largest loss / bound", "Best-policy failures")
    for name, mdp in mdps.items():
        assert (table := mdp.table) is not None
        own_reward = mean_reward(table)
        for budget in (BUDGET, 200):
            shares, missed = [], 0
            for seed in seeds:
                model = run(mdp, RewardFree(), seed=seed, budget=budget).answer
                plans = [
                    (reward, model.plan(reward)) for reward in rewards(table, np.random.default_rng(seed))
                ]
                shares.append(
                    max(loss(table, r, plan.policy) / (plan.loss_bound + 1e-12) for r, plan in plans)
                )
                best = run(mdp, BestPolicy(), seed=seed, budget=budget).answer
                value, optimum = (expected_return(table, own_reward, each) for each in (best.policy, None))
                missed += value < best.lower or optimum > best.upper
            stopped = "at ε = 0.1" if budget == BUDGET else f"after {budget} episodes"
            failures = (f"{count} of {len(seeds)}" for count in (sum(share > 1 for share in shares), missed))
            print_row(name, stopped, next(failures), f"{max(shares):.2f}", next(failures))


if __name__ == "__main__":
    tables = {
        "baselines": (baselines, 10),
        "unseen": (unseen, 10),
        "epsilon": (epsilon, 10),
        "validity": (validity, 200),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    measure, seeds = tables[options.table]
    measure(range(options.seeds or seeds))
