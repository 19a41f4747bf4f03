"""The facts by which a run folder knows its environment again."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol, runtime_checkable

import torch

from briee.collect.sampler import Sampler
from briee.collect.spec import EnvironmentSpec
from briee.experiment.errors import InputError
from briee.experiment.gym import final_episodes
from briee.experiment.gym.final_episodes import Actions
from briee.experiment.gym.replay import Digest, agreed, as_facts, diagnose, probe_actions
from briee.experiment.gym.seeding import generators_of, reseed, seeded
from briee.experiment.record import Record
from briee.interfaces import Environment, Stateful
from briee.policy import Policy


@runtime_checkable
class Closable(Protocol):
    def close(self) -> None: ...


@runtime_checkable
class HoldsCopies(Closable, Protocol):
    """An environment that opens copies of a simulator when it needs them, and compares them by itself."""

    def digest(self) -> dict[str, float]: ...


@contextmanager
def closing_copies(env: Environment) -> Iterator[None]:
    """Afterwards, close the copies that `env` has opened. It stays usable."""
    try:
        yield
    finally:
        if isinstance(env, HoldsCopies):
            env.close()


def environment_facts(env: Environment, device: torch.device) -> dict[str, str]:
    """For `Record.begin`. A few seeded episodes are played, which no agent sees."""
    if isinstance(env, HoldsCopies):
        return as_facts(env.digest())
    if not _may_replay(env):
        return {}
    actions = probe_actions(env.num_actions, env.horizon)[: EnvironmentSpec.of(env).max_batch].tolist()
    plays = [_replay(env, device, actions) for _ in range(2)]
    if plays[0] != plays[1] and _carries_state(env, device, actions):
        raise InputError(
            f"{type(env).__name__} carries state from one batch to the next: with the same seed and actions, "
            "two batches differ. Its reset must restore everything, or it needs a state_dict"
        )
    return as_facts(agreed(*plays), _where(env, device))


def keep_final_episodes(record: Record, env: Environment, policy: Policy, device: torch.device) -> None:
    """Store a few episodes of a run's policy, for `require_final_episodes`."""
    if record.folder and _may_replay(env):
        sampler, actions = Sampler(env, 0, device=device), []
        with seeded(0), torch.no_grad():
            observations = sampler.reset(next(sampler.batches(final_episodes.EPISODES)))
            for h in range(env.horizon):
                actions.append(policy.greedy(observations, h))
                observations = sampler.step(actions[-1]).observations
                if not sampler.running.any():
                    break
        rewards = partial(_rewards, env, device)
        final_episodes.keep(record, torch.stack(actions, 1).tolist(), rewards, _setting(env, device))


def require_final_episodes(record: Record, env: Environment, device: torch.device) -> None:
    if _may_replay(env):
        final_episodes.require_same_rewards(record, partial(_rewards, env, device), _setting(env, device))


def _may_replay(env: Environment) -> bool:
    """The episodes of a stateful environment may depend on its past, which replays would add to."""
    return isinstance(env, HoldsCopies) or not isinstance(env, Stateful)


def _where(env: Environment, device: torch.device) -> str:
    """Each kind of device has its own random streams."""
    home = torch.device(EnvironmentSpec.of(env).device or device)
    return "" if isinstance(env, HoldsCopies) else f" on {home.type}"


def _setting(env: Environment, device: torch.device) -> str:
    return f"horizon {env.horizon} and {env.num_actions} actions{_where(env, device)}"


def _rewards(env: Environment, device: torch.device, actions: Actions) -> float | None:
    return agreed(*(_replay(env, device, actions) for _ in range(3))).get("rewards")


def _carries_state(env: Environment, device: torch.device, actions: Actions) -> bool:
    """Whether clones play alike until one of them has been used, even with their generators restarted."""

    def replay(clone: Environment) -> Sequence[float]:
        for generator in generators_of(clone):
            reseed(generator, 0)
        return _replay(clone, device, actions)

    try:
        replay(used := copy.deepcopy(env))
    except Exception:  # it holds a handle, say, which leaves nothing to compare with
        return False
    return diagnose(partial(replay, used), lambda: partial(replay, copy.deepcopy(env))) is not None


def _replay(env: Environment, device: torch.device, actions: Actions) -> Sequence[float]:
    digest, sampler = Digest(), Sampler(env, 0, device=device)
    with seeded(0):
        digest.add([], [sampler.reset(len(actions)).cpu().numpy()])
        for chosen in torch.tensor(actions, device=device).T.contiguous():
            running = sampler.running.cpu()
            observations, rewards, terminated = (part.cpu()[running].numpy() for part in sampler.step(chosen))
            digest.add([rewards, terminated], [observations])
    return digest.sums
