"""The transition table `P` of a toy-text environment, and whether the environment follows it."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.toy_text import TaxiEnv

from briee.experiment.gym.making import FixedSeed, layers

# These pass every action, observation and reward on as it is.
_TRANSPARENT = (
    FixedSeed,
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
)


def is_toy_text(env: gymnasium.Env) -> bool:
    """Whether the environment is one of Gymnasium's own with a table, or a subclass of one."""
    inner = env.unwrapped
    return inner.has_wrapper_attr("P") and any(map(_is_shipped, type(inner).__mro__))


def departure(env: gymnasium.Env) -> str | None:
    """What may make the episodes differ from those of `env.unwrapped.P`, if anything."""
    *outer, inner = layers(env)
    if changing := [type(layer).__name__ for layer in outer if type(layer) not in _TRANSPARENT]:
        return f"the wrapper {changing[0]}"
    if is_toy_text(inner) and not (_is_shipped(inner.step) and _is_shipped(inner.reset)):
        return f"the step or reset of {type(inner).__name__}"
    return "the fickle passenger" if isinstance(inner, TaxiEnv) and inner.fickle_passenger else None


def _is_shipped(code: Any) -> bool:
    return code.__module__.startswith("gymnasium.envs.toy_text.")


def table_edges(
    P: Any, states: Sequence[Any], actions: Sequence[Any]
) -> Iterator[tuple[int, float, Any, float, bool]]:
    """Each (pair, probability, next state, reward, terminated) of a toy-text table, with pair = s · A + a."""
    for pair, (state, action) in enumerate(product(states, actions)):
        try:
            outcomes = P[state][action]
        except KeyError:
            outcomes = None
        # Tables often leave out terminal states.
        for chance, after, reward, ended in outcomes or [(1.0, state, 0.0, True)]:
            yield pair, chance, after, reward, bool(ended)
