"""Makes a user's code repeatable, whichever of the usual random generators it draws from.

Torch is never imported here. Its generators are seeded too once a program has loaded it.
"""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def side_seed(seed: int, index: int) -> int:
    """A 32-bit seed for another generator of the episode that `seed` starts."""
    return (seed * 0x9E3779B1 + 0x7F4A7C15 * (index + 1)) % 2**32


@contextmanager
def own_global_generators() -> Iterator[None]:
    """Leave the caller's `random` and `np.random` as they were."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextmanager
def seeded(seed: int, torch_seed: int | None = None) -> Iterator[None]:
    """Inside, the global generators follow `seed`, on every GPU too. Afterwards they are as they were."""
    with own_global_generators(), ExitStack() as stack:
        seed_global_generators(seed)
        if torch := sys.modules.get("torch"):
            # Reading a GPU's generator would start CUDA, which a run on the CPU should not pay for.
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            if not gpus:  # they are then to start from the seed that the caller gave torch
                stack.callback(torch.cuda.manual_seed_all, torch.initial_seed())
            stack.enter_context(torch.random.fork_rng(gpus))
            torch_seed = seed if torch_seed is None else torch_seed
            torch.default_generator.manual_seed(torch_seed)
            torch.cuda.manual_seed_all(torch_seed)
        yield


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """`seeded`, and new NumPy or Python generators that are given no seed follow `seed` as well.

    NumPy has no public way to choose the entropy of `default_rng()`, and replacing that function would miss
    code that has imported it by name. So this replaces the undocumented `randbits`, where NumPy asks for it.
    Under a NumPy that asks elsewhere, such generators stay unseeded, and `Copies` refuses a task they draw.
    """
    entropy, seed_python = random.Random(str(seed)), random.Random.seed

    def seed_new(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_python(self, entropy.getrandbits(128) if a is None else a, version)

    with (
        seeded(entropy.getrandbits(64), entropy.getrandbits(63)),
        _replaced(np.random.bit_generator, "randbits", entropy.getrandbits),
        _replaced(random.Random, "seed", seed_new),
    ):
        yield


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Inside, `owner` has `value` in place of its attribute `name`, if it has one."""
    with ExitStack() as stack:
        if name in vars(owner):
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, value)
        yield


def generators_of(holder: object) -> list[Any]:
    """Every random generator among the `parts_of` an object."""
    torch = sys.modules.get("torch")
    kinds = (np.random.Generator, np.random.RandomState, random.Random, *([torch.Generator] if torch else []))
    return [part for part in parts_of(holder) if issubclass(type(part), kinds)]


def reseed(generator: Any, seed: int) -> None:
    """Restart, in place, a generator that `generators_of` found."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, np.random.RandomState | random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


def parts_of(holder: object) -> Iterator[Any]:
    """The objects that `holder` holds, short of classes, modules and their globals."""
    seen, waiting = set(), list[Any]([holder])
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, FunctionType):
            waiting += part.__closure__ or ()
        elif isinstance(part, np.ndarray):
            waiting.append(part.base)
        else:
            waiting += gc.get_referents(part)
