"""From an id, a class or a function to a Gymnasium environment, with its wrappers and its time limit."""

import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from briee.experiment.errors import InputError
from briee.experiment.gym.seeding import parts_of, repeatable

Source = str | Callable[..., gymnasium.Env]
Wrapping = str | Callable[[gymnasium.Env], gymnasium.Env]

# Importing these packages registers the ids that start so.
_REGISTERED_BY = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid", "bsuite/": "shimmy"}


class Maker:
    """Makes an environment at each call, always with the same random draws.

    Cloning one would be wrong for array views, closures and handles, and could not survive a resume.
    `group` is the section of the configuration that describes the environment, for messages.
    """

    def __init__(
        self,
        source: Source,
        group: str,
        kwargs: dict[str, Any] | None = None,
        wrappers: Sequence[Wrapping] = (),
        reset_seed: int | None = None,
        seed: int = 0,
    ) -> None:
        self.group, self._reset_seed, self._seed = group, reset_seed, seed
        if isinstance(source, str):
            # Our checks replace Gymnasium's, which would repeat each warning for every copy.
            self.name, make = source, partial(gymnasium.make, _with_module(source), disable_env_checker=True)
        elif callable(source):
            self.name, make = getattr(source, "__name__", "the environment"), partial(source)
        else:
            raise InputError(
                f"{group}.id must be a Gymnasium id or a function that makes an env, not {source!r:.60}"
            )
        self._make = partial(make, **kwargs or {})
        if isinstance(wrappers, str) or not isinstance(wrappers, Sequence):
            raise InputError(f"{group}.wrappers must be a list, as in '{group}.wrappers=[module.Wrapper]'")
        self._wrappers = [self._imported(wrapper) for wrapper in wrappers]

    def __call__(self, **kwargs: Any) -> gymnasium.Env:
        """A new environment, which the caller must close."""
        with repeatable(self._seed), ExitStack() as on_failure:
            env = _built(self.name, partial(self._make, **kwargs))
            on_failure.callback(lambda: env.close())
            if self._reset_seed is not None:
                env = FixedSeed(env, self._reset_seed)
            for wrapper in self._wrappers:
                env = _built(f"the wrapper {getattr(wrapper, '__name__', wrapper)}", partial(wrapper, env))
            on_failure.pop_all()
        return env

    @contextmanager
    def specimen(self) -> Iterator[tuple[gymnasium.Env, int]]:
        """An environment to read spaces and tables from, and the bytes that each further copy takes."""
        # The first call also runs imports and fills caches, whose draws and data no other will repeat.
        with self() as first, self() as env:
            if env.unwrapped is first.unwrapped:
                raise InputError(
                    f"{self.name} must make a new environment each time, but gave the same one twice"
                )
            if not all(map(env.has_wrapper_attr, ("observation_space", "action_space"))):
                raise InputError(f"{self.name} must set its observation_space and its action_space")
            for layer in layers(env):
                if isinstance(layer, NormalizeObservation | NormalizeReward) and layer.update_running_mean:
                    raise InputError(
                        f"{self.name} is wrapped in {type(layer).__name__}, whose statistics change with "
                        "each episode, so a result would not hold on a fresh copy. Remove that wrapper"
                    )
            shared = {id(part) for part in parts_of(first)}
            yield env, sum(_bytes(part) for part in parts_of(env) if id(part) not in shared)

    def horizon(self, env: gymnasium.Env, wanted: int | None) -> int:
        """`wanted` if the time limit of `env` allows it, and by default that limit."""
        if env.unwrapped.spec is None:  # a TimeLimit tells its limit only by adding it to a spec
            env.unwrapped.spec = EnvSpec("Unregistered-v0")
        limits = [spec.max_episode_steps for layer in layers(env) if (spec := layer.spec)]
        limit = min(filter(None, limits), default=None)
        if wanted is None:
            inner = env.unwrapped  # MiniGrid counts its steps by itself
            own = inner.get_wrapper_attr("max_steps") if inner.has_wrapper_attr("max_steps") else None
            if known := [
                int(steps) for steps in (limit, own) if isinstance(steps, int | np.integer) and steps > 0
            ]:
                return min(known)
            raise InputError(
                f"{self.name} has no time limit: set {self.group}.horizon to the most steps in an episode"
            )
        if limit is not None and limit < wanted:
            raise InputError(
                f"{self.name} has a time limit of {limit} steps, below the horizon of {wanted}: "
                f"lower {self.group}.horizon or raise {self.group}.kwargs.max_episode_steps"
            )
        return wanted

    def _imported(self, wrapper: Wrapping) -> Callable[[gymnasium.Env], gymnasium.Env]:
        try:
            found = pkgutil.resolve_name(wrapper) if isinstance(wrapper, str) else wrapper
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"can't import {wrapper} of {self.group}.wrappers: {error}") from error
        if not callable(found):
            raise InputError(
                f"{self.group}.wrappers must list import paths such as module.Wrapper, not {wrapper!r:.60}"
            )
        return found


class FixedSeed(gymnasium.Wrapper):
    """Resets the environment inside with one seed. The wrappers outside still get fresh noise."""

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        super().__init__(env)
        self.fixed_seed = seed
        self._outer_seed: int | None = None
        self._outer_generator: np.random.Generator | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._outer_seed, self._outer_generator = seed, None
        return self.env.reset(seed=self.fixed_seed, options=options)

    @property
    def np_random(self) -> np.random.Generator:
        if self._outer_generator is None:
            self._outer_generator = np.random.default_rng(self._outer_seed)
        return self._outer_generator

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._outer_generator = value


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Each wrapper from the outside in, then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def _with_module(id: str) -> str:
    for start, module in _REGISTERED_BY.items():
        if id.startswith(start) and id not in gymnasium.registry:
            if find_spec(module) is None:
                raise InputError(f"{id} needs the package {module}, which is not installed")
            return f"{module}:{id}"
    return id


def _built(name: str, make: Callable[[], Any]) -> gymnasium.Env:
    try:
        env = make()
    except Exception as error:  # a constructor may refuse its arguments with any kind of error
        raise InputError(f"can't make {name}: {type(error).__name__}: {error}") from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} made {env!r:.60}, which is not a gymnasium.Env")
    return env


def _bytes(part: Any) -> int:
    torch = sys.modules.get("torch")
    return part.numel() * part.element_size() if torch and torch.is_tensor(part) else sys.getsizeof(part)
