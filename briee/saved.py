"""What the commands `evaluate` and `show` do with a run folder."""

from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt, validate_call
from torch import nn

from briee.analysis.confidence import interval
from briee.analysis.evaluation import ERROR
from briee.analysis.evidence import play
from briee.analysis.film import NoFilm, film
from briee.analysis.model_picture import draw_model
from briee.collect.sampler import Sampler
from briee.collect.spec import EnvironmentSpec
from briee.envs.gym import GymEnvironment
from briee.envs.identity import Closable
from briee.experiment.cli.stored import StoredConfig
from briee.experiment.errors import InputError
from briee.experiment.store.folder import RunFolder
from briee.experiment.store.storage import writing
from briee.experiment.store.tensors import load_tensors
from briee.interfaces import Environment, KnowsTable, Stateful
from briee.loop import EVALUATION
from briee.migrations.version_1 import checkpoint_from_version_1
from briee.model import load_model
from briee.policy import FILE_NAME, Policy, load_policy
from briee.run import build_agent
from briee.runtime.devices import choose_device, derive_seed
from briee.runtime.state import from_stored

PICTURES = (".png", ".pdf", ".svg")


@validate_call
def show_run(run: Path, states: Annotated[int, Field(ge=1, le=3000)], out: Path | None) -> None:
    config, out = _config_of(run), out or run / "model.png"
    if out.suffix not in PICTURES:
        raise InputError(f"--out must end in one of {', '.join(PICTURES)}, not {out}")
    model = load_model(run, decoder=_own_trunk(config))
    with writing(out) as path:
        draw_model(model, path, states)
    print(f"Wrote {out}")


@validate_call
def evaluate_run(
    run: Path, episodes: PositiveInt, seed: NonNegativeInt, device: str, out: Path | None
) -> None:
    config, place, out = _config_of(run), choose_device(device), out or run / "episode.gif"
    if out.suffix != ".gif":
        raise InputError(f"--out must end in .gif, not {out}")
    if config.package is None:
        raise InputError(
            f"{run} was made from Python, so it does not say how to build its environment. "
            "Load its policy with briee.policy.load_policy, and play that in your own environment"
        )
    env = config.build("env", device=str(place))
    with closing(env) if isinstance(env, Closable) else nullcontext():
        policy = _policy(run, config, env, place)
        seen = _restore(run, env, policy, place)
        # A stream that neither training nor its evaluations have used, whatever the seed.
        sampler = Sampler(env, derive_seed(seed, EVALUATION, 1), device=place)
        played = (play(policy, sampler, batch, lambda: False) for batch in sampler.batches(episodes))
        returns = np.concatenate([batch.returns for batch in played if batch])
        low, high = interval(returns, min([returns.min(), *seen]), max([returns.max(), *seen]), ERROR)
        line = f"return {returns.mean():.6g} in {episodes:,} episodes"
        line += f", {1 - ERROR:.0%} interval [{low:.6g}, {high:.6g}]"
        with torch.inference_mode():
            exact = env.exact_return(policy.greedy) if isinstance(env, KnowsTable) else None
        known = {"exact": exact, "optimal_return": EnvironmentSpec.of(env).optimal_return}
        print(line + "".join(f", {key} {value:.6g}" for key, value in known.items() if value is not None))
    try:
        if not isinstance(env, GymEnvironment):
            raise NoFilm("only Gymnasium environments render")
        film(env.make, policy, seed, out)
        print(f"Wrote {out}")
    except NoFilm as reason:
        print(f"No GIF: {reason}")


def _config_of(run: Path) -> StoredConfig:
    if (config := StoredConfig(run)).package not in ("briee", None):
        raise InputError(f"{run} is a run of {config.package}.train, not of briee.train")
    return config


def _own_trunk(config: StoredConfig) -> nn.Module | None:
    trunk = config.build("decoder") if config.package else None
    return trunk if isinstance(trunk, nn.Module) else None


def _policy(run: Path, config: StoredConfig, env: Environment, device: torch.device) -> Policy:
    """A user's agent is built only to give a fresh instance of its policy's module."""
    spec, module = EnvironmentSpec.of(env), None
    if "own" in load_tensors(run / FILE_NAME)[1].get("policy", {}).get("module", {}):
        module = build_agent(config.build("agent"), config.build("decoder"), env, device).policy()
    policy = load_policy(run, str(device), _own_trunk(config), module=module)
    then = policy.horizon, policy.layout.shape, policy.try_out().shape[1]
    if then != (now := (spec.horizon, spec.observation_shape, spec.num_actions)):
        raise InputError(
            f"the environment has changed: its horizon, observation shape and number of actions are {now}, "
            f"but those of the policy in {run} are {then}"
        )
    return policy


def _restore(run: Path, env: Environment, policy: Policy, device: torch.device) -> list[float]:
    """Put `env` as the run left it. Returns the run's extreme returns, which an interval must allow for."""
    files = RunFolder(run)
    if isinstance(env, GymEnvironment):
        env.use_layout(policy.layout)
    elif isinstance(env, Stateful):
        env.load_state_dict(from_stored(files.require_checkpoint()["env"], device))
    if (saved := files.load_checkpoint()) is None:
        return []
    state = from_stored(saved["state"], device)
    if "verdict" in state:
        state = checkpoint_from_version_1(state, {"extremes": []})
    _, loss, gain = state["sampler"]["extremes"].tolist()
    return [value for value in (-loss, gain, *state["evaluator"]["extremes"]) if np.isfinite(value)]
