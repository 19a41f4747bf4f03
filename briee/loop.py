"""The loop that every agent runs in: round, evaluate, log, checkpoint, stop."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from briee.agent import BrieeAgent
from briee.analysis.evaluation import PASS_EPISODES, ROUNDING, Evaluator
from briee.analysis.monitor import Monitor
from briee.collect.spec import EnvironmentSpec
from briee.datasets.attached import Datasets
from briee.experiment.errors import DifferentRun, InputError
from briee.experiment.record import Record
from briee.interfaces import Agent, Environment, KnowsTable, Metrics, Objective, Stateful
from briee.migrations.version_1 import checkpoint_from_version_1
from briee.model import NO_MODEL, Model
from briee.policy import FILE_NAME, Policy
from briee.runtime.devices import derive_seed, seed_torch
from briee.runtime.state import from_stored, to_stored

SET_UP, ROUNDS, TRAINING, EVALUATION, GIVEN = range(5)  # the random streams

Callback = Callable[[Metrics], Metrics | None]


class Stop(NamedTuple):
    budget: int
    goal: float | None
    when_converged: bool
    objective: Objective | None = None  # a task's own, in place of the goal and of convergence


class Outcome(NamedTuple):
    policy: Policy
    summary: dict[str, Any]
    history: list[dict[str, Any]]


class Result(Outcome):
    """It unpacks as (policy, summary, history), and also has the agent's `model`."""

    learned: Model | None = None

    @property
    def model(self) -> Model:
        if self.learned is None:
            raise InputError(NO_MODEL)
        return self.learned


class Loop:
    def __init__(
        self, env: Environment, agent: Agent, stop: Stop, seed: int, device: torch.device, record: Record,
        callback: Callback | None, datasets: Datasets,
    ) -> None:  # fmt: skip
        self.env, self.agent, self.stop, self.seed = env, agent, stop, seed
        self.record, self.callback, self.datasets = record, callback, datasets
        self.sampler = datasets.sampler(derive_seed(seed, TRAINING), stop.budget, device)
        self.evaluator = Evaluator(
            env, self.sampler, stop.goal, derive_seed(seed, EVALUATION), lambda: record.interrupted
        )
        self.monitor = Monitor(agent, self.evaluator)
        self.unlogged: Metrics | None = None  # a round's metrics, until the evaluation that is due has ended
        self.warnings: dict[str, str] = {}

    def run(self) -> Result:
        record = self.record
        if isinstance(self.env, KnowsTable):
            self._warn("horizon", self.env.horizon_warning())
        self._open_datasets()
        while not record.interrupted and (self.unlogged or not self._is_over()):
            self._advance()
            if record.checkpoint_due and not record.interrupted:
                self._checkpoint()
        with self.monitor.policy() as policy:
            if not record.interrupted:
                self.evaluator.evaluate(policy, PASS_EPISODES)
            self._checkpoint()
            with record.writing(FILE_NAME) as path:
                policy.save(path)
        if self.datasets.writer:
            self.datasets.writer.close()
        summary = self._summary()
        if record.folder and record.history:
            from briee.analysis.picture import draw_run

            with record.writing("run.png") as path:
                draw_run(record.history, self.stop.goal, self.env, self.sampler, path)
        # This picture takes a second, and `briee.show` can draw it later from the folder.
        if (model := self._model()) and record.online and not record.interrupted:
            from briee.analysis.model_picture import draw_model

            with record.writing("model.png") as path:
                draw_model(model, path)
        policy.module.eval()
        result = Result(policy, record.finish(summary), record.history)
        result.learned = model
        return result

    def _model(self) -> Model | None:
        if not isinstance(self.agent, BrieeAgent):
            return None
        return Model(self.agent.decoder, self.agent.data, EnvironmentSpec.of(self.env).layout)

    def _open_datasets(self) -> None:
        if self.datasets.writer:
            self.datasets.writer.open()
        while (offline := self.datasets.offline) and offline.pending and not self.record.interrupted:
            seed_torch(self.sampler.device, self.seed, GIVEN, offline.learned)
            offline.learn_more()
            if not offline.pending:
                self.datasets.review()

    def _is_over(self) -> bool:
        return self.sampler.remaining <= 0 or self._is_settled()

    def _is_settled(self) -> bool:
        if self.stop.objective:
            return self.stop.objective.reached()
        return self.evaluator.solved or self._converged()

    def _converged(self) -> bool:
        asked = self.stop.goal is None and self.stop.when_converged and self.sampler.episodes > 0
        return asked and bool(self.agent.converged())

    def _advance(self) -> None:
        """One round and its row, or as much of them as an interruption leaves time for."""
        self.unlogged = self.unlogged or self._round()
        if row := self.monitor.row(self.unlogged, self.record.history):
            self.record.log(row | (self.callback and self.callback(dict(row)) or {}))
            self.unlogged = None

    def _round(self) -> Metrics:
        sampler, before = self.sampler, self.sampler.episodes
        seed_torch(sampler.device, self.seed, ROUNDS, before)
        metrics = self.agent.round(sampler)
        if sampler.episodes == before:
            raise InputError(f"a round of {type(self.agent).__name__} must spend at least one episode")
        sampler.finish()
        metrics = dict(metrics or {}) | self.datasets.review(last=sampler.remaining <= 0)
        self._warn("agent", self.agent.warning())
        return metrics | {"episodes": sampler.episodes, "env_steps": sampler.steps}

    def _summary(self) -> dict[str, Any]:
        sampler, solved, converged = self.sampler, self.evaluator.solved, self._converged()
        mean, interval = self.evaluator.estimate()
        optimum = EnvironmentSpec.of(self.env).optimal_return
        if solved and optimum == mean == 0:
            self._warn("horizon", "the best return within the horizon is 0; env.horizon may be too short")
        if not (self.record.interrupted or self._is_settled()):
            seed_torch(sampler.device, self.seed, ROUNDS, sampler.episodes)
            self._warn("advice", self.agent.advice())
        summary = {
            "solved": None if self.stop.goal is None else solved,
            "converged": converged and not self.record.interrupted,
            "episodes": sampler.episodes,
            "env_steps": sampler.steps,
            "eval_episodes": self.evaluator.episodes,
            "return": mean,
            "return_interval": interval,
            "target_return": self.stop.goal,
            "optimal_return": optimum,
            "device": str(sampler.device),
        }
        summary |= self.datasets.summary
        summary |= self.stop.objective.summary() if self.stop.objective else {}
        return summary | ({"warning": "; ".join(self.warnings.values())} if self.warnings else {})

    def _warn(self, topic: str, text: str | None) -> None:
        if text and topic not in self.warnings and text not in self.warnings.values():
            self.warnings[topic] = text
            logging.getLogger("briee").warning("warning: %s", text)

    @property
    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Any] = {"agent": self.agent, "sampler": self.sampler, "evaluator": self.evaluator}
        optional = {"env": self.env, "objective": self.stop.objective, **self.datasets.parts}
        return parts | {name: part for name, part in optional.items() if isinstance(part, Stateful)}

    def _checkpoint(self) -> None:
        if self.record.folder:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            schedule = [self.monitor.evaluated_at, self.monitor.retry_at, self.unlogged]
            described = model.describe() if (model := self._model()) else None
            self.record.checkpoint(to_stored(state | {"schedule": schedule, "model": described}))

    def restore(self, stored: dict[str, Any]) -> None:
        state = from_stored(stored, self.sampler.device)
        if "verdict" in state:
            state = checkpoint_from_version_1(state, self.evaluator.state_dict())
        for name, part in self._parts.items():
            part.load_state_dict(state.get(name, {}))
        self.monitor.evaluated_at, self.monitor.retry_at, self.unlogged = state["schedule"]
        if (summary := self.record.unconfirmed) and summary.get("return_interval"):
            self._confirm(summary)

    def _confirm(self, summary: dict[str, Any]) -> None:
        """After an edit to the user's code, a finished run's policy must still earn what its summary says."""
        evaluator = Evaluator(self.env, self.sampler, self.stop.goal, derive_seed(self.seed, EVALUATION))
        with self.monitor.policy() as policy:
            evaluator.evaluate(policy, PASS_EPISODES)
        (mean, now), then = evaluator.estimate(), summary["return_interval"]
        if now and max(now[0] - then[1], then[0] - now[1]) > ROUNDING * abs(then[0]):
            sign = f"the policy that earned {summary['return']:.6g} now earns {mean:.6g}"
            raise DifferentRun(self.record.folder, f"the environment or its code has changed, and {sign}")
