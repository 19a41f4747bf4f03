"""`train`: check the inputs, choose the device, build the agent, and run it."""

import dataclasses
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import (
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    SkipValidation,
    validate_call,
)
from torch import nn

from briee.agent import Briee
from briee.collect.spec import EnvironmentSpec
from briee.datasets.attached import Datasets
from briee.envs.identity import closing_copies, environment_facts, keep_final_episodes, require_final_episodes
from briee.experiment.errors import InputError
from briee.experiment.gym.seeding import own_global_generators
from briee.experiment.record import Record
from briee.experiment.store.settings import flatten
from briee.interfaces import (
    Agent,
    AgentConfig,
    Environment,
    ExposesLatents,
    MayBeHeavy,
    OracleConfig,
    Problem,
    Task,
    TrueStates,
)
from briee.loop import SET_UP, Callback, Loop, Result, Stop
from briee.networks.trunks import Trunk
from briee.runtime.devices import choose_device, own_torch_state, seed_torch, within_memory
from briee.tasks.solve import Solve

WIDE_OBSERVATIONS = 2048
DEFAULT_BUDGET = 1_000_000


@validate_call(config=ConfigDict(arbitrary_types_allowed=True))
def train(
    env: SkipValidation[Environment],
    agent: SkipValidation[AgentConfig | OracleConfig | None] = None,
    *,
    decoder: SkipValidation[Trunk | nn.Module | None] = None,
    task: SkipValidation[Task | None] = None,
    dataset: str | Path | None = None,
    save_dataset: bool = False,
    episodes: PositiveInt = DEFAULT_BUDGET,
    target_return: FiniteFloat | None = None,
    target_share: Annotated[float, Field(gt=0, le=1)] = 0.99,
    when_converged: bool = True,
    seed: NonNegativeInt = 0,
    device: str = "auto",
    record: Record | None = None,
    callback: Callback | None = None,
) -> Result:
    """Train until the policy reaches `target_return`, or the budget of `episodes` is spent.

    The defaults are BRIEE, a linear decoder, and the environment's own device and target, which
    is `target_share` of its optimum where that is known. A run with no target at all ends when the agent
    has converged, unless `when_converged` is false.
    Another `task` than `Solve()` decides by itself when the run is over.
    BRIEE first learns from `dataset`, a dataset.npz or a Minari id; `save_dataset` records every episode.
    An open `record` gives the run a folder, and resumes what that folder holds.
    `callback` sees the metrics of each round, and those that it returns are logged with them.
    """
    spec = EnvironmentSpec.of(env)
    config, trunk = agent or Briee(), Trunk() if decoder is None else decoder
    if not isinstance(trunk, Trunk | nn.Module):
        raise InputError(f"the decoder must be a Trunk or an instance of nn.Module, not {trunk!r:.60}")
    if isinstance(task := task or Solve(), type) or not isinstance(task, Task):
        raise InputError(f"the task must be an object with start(agent), like Solve(), not {task!r:.60}")
    place = device_for(device, config, trunk, spec.observation_shape, spec.device)
    goal = default_target(spec, target_share) if target_return is None else target_return
    facts = {"seed": seed, "agent": _settings(config), "decoder": _settings(trunk), "task": _settings(task)}
    facts["env"] = spec.model_dump(include={"horizon", "num_actions", "observation_shape"})
    with (
        own_torch_state(place),
        own_global_generators(),
        closing_copies(env),
        nullcontext(record) if record else Record() as record,
        within_memory(place),
    ):
        seed_torch(place, seed, SET_UP)
        learner = build_agent(config, trunk, env, place)
        if _is_light(config, trunk, spec.observation_shape):
            torch.set_num_threads(1)
        stop = Stop(episodes, goal, when_converged)
        if objective := task.start(learner):
            if target_return is not None:
                raise InputError(f"a target return means nothing to the task {type(task).__name__}")
            stop = Stop(episodes, None, False, objective)
        datasets = Datasets(env, learner, objective, record, dataset, save_dataset)
        spends_all = goal is None and not (when_converged or objective)
        datasets.require_disk(episodes, deliberate=spends_all or episodes != DEFAULT_BUDGET)
        loop = Loop(env, learner, stop, seed, place, record, callback, datasets)
        facts |= environment_facts(env, place) | datasets.facts
        require_final_episodes(record, env, place)
        bounds = ["agent.latent_states"] if isinstance(config, Briee) else []
        record.begin(episodes, loop.restore, flatten(facts), bounds)
        result = loop.run()
        if not record.interrupted:
            keep_final_episodes(record, env, result.policy, place)
        return result


def device_for(
    name: str, config: object, trunk: object, shape: tuple[int, ...] | None = None, home: Any = None
) -> torch.device:
    """Where a job runs. `auto` is the environment's `home` if it has one, the CPU for a job that is known
    to be light, and otherwise a GPU if there is one."""
    if name == "auto" and home is not None:
        name = str(home)
    place = choose_device("cpu" if name == "auto" and shape and _is_light(config, trunk, shape) else name)
    if home is not None and torch.device(home).type != place.type:
        raise InputError(
            f"the environment is on {home}, but the run is on {place}; build it with that device"
        )
    return place


def _is_light(config: object, trunk: object, shape: tuple[int, ...]) -> bool:
    """Whether a job is a long chain of small steps. Threads and a GPU only add to the cost of each."""
    heavy = isinstance(config, MayBeHeavy) and config.heavy
    return math.prod(shape) < WIDE_OBSERVATIONS and trunk == Trunk() and not heavy


def default_target(spec: EnvironmentSpec, share: float) -> float | None:
    """The environment's own goal, or else a share of its optimum; 99% of −100 is −101."""
    if spec.target_return is not None or (optimum := spec.optimal_return) is None:
        return spec.target_return
    return optimum - (1 - share) * abs(optimum)


def build_agent(config: object, trunk: Trunk | nn.Module, env: Environment, device: torch.device) -> Agent:
    spec = EnvironmentSpec.of(env)
    reading = trunk.reading(spec.layout.leading_image) if isinstance(trunk, Trunk) else trunk
    problem = Problem(spec.horizon, spec.num_actions, spec.observation_shape, reading, device)
    if isinstance(config, type) or not isinstance(config, AgentConfig | OracleConfig):
        raise InputError(f"the agent must be an object with build(problem), like Briee(), not {config!r:.60}")
    if isinstance(config, AgentConfig):
        agent = config.build(problem)
    elif isinstance(env, ExposesLatents):
        states = TrueStates(env.reachable.shape[1], lambda: env.latent.to(problem.device))
        agent = config.build_oracle(problem, states)
    else:
        raise InputError("this agent needs the true latent states, which the environment does not expose")
    if not isinstance(agent, Agent):
        raise InputError(f"{type(agent).__name__} lacks methods of briee.interfaces.Agent; subclass that")
    return agent


def _settings(value: Any) -> Any:
    """What tells two agents or decoders apart, as JSON: their classes, and the fields of dataclasses."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: _settings(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__} | fields
    if isinstance(value, nn.Module):
        return {"class": type(value).__name__, "weights": sum(part.numel() for part in value.parameters())}
    if isinstance(value, list | tuple):
        return [_settings(item) for item in value]
    return value if isinstance(value, str | int | float | None) else {"class": type(value).__name__}
