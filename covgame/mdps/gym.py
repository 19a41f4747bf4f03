"""Gymnasium environments with discrete states and actions."""

import dataclasses
import math
from contextlib import closing
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import NonNegativeInt, PositiveInt, SkipValidation, validate_call

from briee.experiment.arrays import indices, numbers
from briee.experiment.errors import InputError
from briee.experiment.gym.copies import Codec, Copies
from briee.experiment.gym.making import Maker, Source
from briee.experiment.gym.seeding import own_global_generators
from briee.experiment.gym.tables import departure, is_toy_text, table_edges
from covgame.dataset import Dataset, blank_dataset, require_possible
from covgame.mdp import Mdp, draw, from_edges, require_room

_RESETS = 2000  # to estimate the start, for an environment that has a table but does not publish its start
_TRIAL_STEPS = 2000


@validate_call
def from_gym(
    id: SkipValidation[Source],
    horizon: PositiveInt | None = None,
    table: Literal["check", "simulate", "ignore"] = "check",
    stationary: bool | None = None,
    kwargs: dict[str, Any] | None = None,
    *,
    seed: NonNegativeInt = 0,
) -> Mdp:
    """The environment that an id, a class or a function makes. `seed` fixes what its constructor draws.

    With `table="check"` the environment is stepped and each step is checked against its table `P`. "simulate"
    draws from the table instead, which is much faster, and "ignore" treats the environment as having none.
    A table that the environment follows also declares it stationary by default.
    """
    maker = Maker(id, "mdp", kwargs, seed=seed)
    with maker.specimen() as (env, _):
        stepper = _Stepper(maker, env, maker.horizon(env, horizon))
        require_room(stepper.shape)
        stepped = Mdp(
            stepper.shape, stepper.play, None, bool(stationary), noisy_rewards=True, stepped=True,
            digest=stepper.copies.digest, close=stepper.copies.close,
        )  # fmt: skip
        if table == "ignore" or not env.unwrapped.has_wrapper_attr("P"):
            if table == "simulate":
                raise InputError(f"{maker.name} has no transition table P to simulate")
            return stepped
        if (cause := departure(env)) and table == "simulate":
            raise InputError(f"{maker.name} may depart from its table through {cause}: use mdp.table=ignore")
        with closing(stepper.copies), own_global_generators():
            mdp = stepper.read_table(env.unwrapped, stationary)
            if table == "simulate" and not is_toy_text(env):
                stepper.require_followed(mdp)
    if table == "simulate":
        return mdp
    if cause:  # each step is still checked, but the table says nothing of the rewards or of the levels
        return dataclasses.replace(stepped, table=mdp.table)
    return dataclasses.replace(
        stepped, table=mdp.table, stationary=mdp.stationary, noisy_rewards=mdp.noisy_rewards
    )


class _Numbering:
    """Numbers the members of a finite space from 0, in row-major order."""

    def __init__(self, space: spaces.Space, name: str) -> None:
        self.space, self.name = space, name
        parts: list[Any] = list(space.spaces) if isinstance(space, spaces.Tuple) else [space]
        if isinstance(space, spaces.MultiDiscrete):
            self.sizes, self.starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        elif all(isinstance(part, spaces.Discrete) for part in parts):
            self.sizes, self.starts = [int(part.n) for part in parts], [int(part.start) for part in parts]
        else:
            raise InputError(f"{name} must be Discrete, MultiDiscrete or a Tuple of Discrete, not {space}")
        self.size = math.prod(self.sizes)
        self.scalar = isinstance(space, spaces.Discrete)

    def number(self, member: Any) -> int:
        if self.scalar and 0 <= (number := member - self.starts[0]) < self.size:
            return int(number)  # the usual case, met at every step
        number = 0
        digits = (member,) if self.scalar else np.ravel(member)
        for digit, start, size in zip(digits, self.starts, self.sizes, strict=True):
            if not start <= digit < start + size:
                raise InputError(f"{self.name} are declared as {self.space}, but one is {member}")
            number = number * size + int(digit) - start
        return number

    def member(self, number: int) -> Any:
        if self.scalar:
            return number + self.starts[0]
        digits = np.add(np.unravel_index(number, self.sizes), self.starts)
        if isinstance(self.space, spaces.Tuple):
            return tuple(digits.tolist())
        return digits.reshape(self.space.shape)


class _Stepper:
    def __init__(self, maker: Maker, env: gymnasium.Env, horizon: int) -> None:
        self.name = maker.name
        self.states = states = _Numbering(env.observation_space, f"the observations of {self.name}")
        self.actions = _Numbering(env.action_space, f"the actions of {self.name}")
        self.shape = (horizon, states.size, self.actions.size)
        codec = Codec(
            self.actions.size, self.actions.member, lambda observation: [states.number(observation)]
        )
        self.copies = Copies(maker, horizon, codec)

    def play(self, policy: np.ndarray, episodes: int, rng: np.random.Generator) -> Dataset:
        horizon = self.shape[0]
        batch = blank_dataset(episodes, horizon)
        batch.states[:] = batch.actions[:] = -1
        for episode, (states, actions, rewards) in enumerate(zip(*batch[:3], strict=True)):
            # A seed for each episode makes a resumed run exact, whatever generator the environment keeps.
            states[0] = state = self.copies.reset([int(rng.integers(2**32))])[0]
            for h, uniform in enumerate(rng.random(horizon).tolist()):
                actions[h] = action = draw(policy[h, state], uniform)
                (state,), (rewards[h],), (terminated,) = self.copies.step(h, (0,), (action,))
                states[h + 1] = state
                if terminated:
                    batch.terminated[episode] = True
                    break
        return batch

    def require_followed(self, mdp: Mdp) -> None:
        """Refuse to simulate a user's table if uniform episodes of the environment contradict it."""
        table, meaning = mdp.table, f"{self.name} departs from its table and needs mdp.table=ignore"
        assert table is not None
        episodes = math.ceil(_TRIAL_STEPS / table.horizon)
        batch = self.play(np.ones(self.shape), episodes, np.random.default_rng(0))
        require_possible(table, batch, meaning)
        for episode, h in np.argwhere(batch.actions >= 0).tolist():
            state, action, paid = (array[episode, h] for array in batch[:3])
            row = state * table.actions + action
            if not np.isclose(table.reward[table.offsets[row] : table.offsets[row + 1]], paid).any():
                raise InputError(f"{meaning}: action {action} in state {state} paid {paid:.6g}")

    def read_table(self, env: Any, stationary: bool | None) -> Mdp:
        """The MDP whose `P[s][a]` lists (probability, next state, reward, terminated)."""
        states = self.states.size
        members = ([each.member(i) for i in range(each.size)] for each in (self.states, self.actions))
        try:
            edges = [
                (pair, self.states.number(after) + states * ended, chance, reward)
                for pair, chance, after, reward, ended in table_edges(env.P, *members)
            ]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"P[s][a] of {self.name} must list (probability, next state, reward, terminated) for every "
                f"state and action ({error!r}); mdp.table=ignore does without it"
            ) from error
        if env.has_wrapper_attr("initial_state_distrib"):
            initial = numbers(env.initial_state_distrib, "initial_state_distrib", signed=False)
            indices(np.flatnonzero(initial), f"the start states of {self.name}", 0, states)
        else:
            initial = np.bincount([self.copies.reset([seed])[0] for seed in range(_RESETS)]) / _RESETS
        return from_edges(self.shape, initial, *zip(*edges, strict=True), stationary=stationary)
