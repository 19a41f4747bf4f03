"""One runner for every algorithm and task: it alone plays episodes, counts them and decides when to stop."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, SkipValidation, validate_call

from briee.experiment.errors import InputError
from briee.experiment.gym import final_episodes
from briee.experiment.gym.replay import as_facts
from briee.experiment.gym.seeding import own_global_generators
from briee.experiment.record import Record
from covgame.dataset import Dataset, blank_dataset, covering_episodes, read_dataset, require_possible
from covgame.deficit import Deficit
from covgame.experience import Experience
from covgame.explorer import LONGEST_ROUND, Explorer, Situation
from covgame.mdp import Mdp
from covgame.picture import draw_run
from covgame.tasks.cover import Cover
from covgame.tasks.task import Task

log = logging.getLogger(__name__)
_DATASET = "dataset.npz"
_LONGEST_STEPPED_ROUND = 64  # a request to stop waits for one round, and a simulator may be slow
_REVIEW_GROWTH = 0.04  # so a certificate is noticed at most 4% late


@dataclass(frozen=True)
class CollectionResult:
    dataset: Dataset  # any episodes given, then the new ones
    answer: Any  # the task's: a Coverage, a RewardFreeModel or a CertifiedPolicy
    summary: dict[str, Any]
    history: list[dict[str, Any]]


@validate_call(config={"arbitrary_types_allowed": True})
def run(
    mdp: SkipValidation[Mdp],
    task: SkipValidation[Task | None] = None,
    algo: SkipValidation[Explorer | None] = None,
    *,
    seed: NonNegativeInt = 0,
    budget: PositiveInt = 5_000_000,
    dataset: SkipValidation[Path | str | Dataset | None] = None,
    record: SkipValidation[Record | None] = None,
) -> CollectionResult:
    """Play at most `budget` episodes until `task` is done, topping up `dataset` if one is given.

    A `record` with a folder saves the episodes so far before Ctrl-C takes effect, and resumes from there.
    """
    if record is None:
        with Record() as in_memory:
            return run(mdp, task, algo, seed=seed, budget=budget, dataset=dataset, record=in_memory)
    output = record.folder and (record.folder / _DATASET).resolve()
    if isinstance(dataset, Path | str) and Path(dataset).resolve() == output:
        raise InputError(f"this run would overwrite {dataset}: top it up in another folder")
    task = task or Cover()
    experience = Experience(mdp.shape, stationary=mdp.stationary, noisy_rewards=mdp.noisy_rewards)
    if dataset is not None:
        experience.add(read_dataset(dataset, mdp.shape, mdp.table))
    task.begin(mdp, experience)
    if isinstance(task, Cover) and task.flow and task.flow.phi_star > budget:
        log.warning(f"φ* exceeds the budget of {budget:,}: raise stop.episodes, or set target.threshold")
    runner = _Runner(mdp, task, algo or Deficit(), experience, seed, record)
    runner.start(budget)
    try:
        with own_global_generators():  # which a simulator reseeds for each episode
            runner.collect(budget)
    except BaseException:
        with suppress(OSError):  # the disk may be what failed
            runner.save_dataset()
        raise
    finally:
        mdp.close()
    return runner.finish()


class _Runner:
    def __init__(
        self, mdp: Mdp, task: Task, algo: Explorer, experience: Experience, seed: int, record: Record
    ) -> None:
        self.mdp, self.task, self.algo, self.experience, self.record = mdp, task, algo, experience, record
        self.given, self.seed = experience.episodes, seed
        # Topping up a run with its own seed must not replay its noise.
        self.rng = np.random.default_rng([seed, self.given])
        self.first_review = task.review(experience)
        self.situation = Situation(experience, self.first_review.target, task.delta)
        self.done, self.next_review = self.first_review.done, 1
        digest = hashlib.sha256(self.first_review.target.tobytes())
        for array in (*experience.dataset[:4], *(mdp.table[4:] if mdp.table else ())):
            digest.update(np.ascontiguousarray(array).data)
        self.inputs = digest.hexdigest()

    @property
    def episodes(self) -> int:
        return self.experience.episodes - self.given

    def start(self, budget: int) -> None:
        final_episodes.require_same_rewards(self.record, self.rewards, str(self.mdp.shape))
        facts = {"seed": self.seed, "the MDP, target or dataset has changed: their digest": self.inputs[:12]}
        saved = self.record.begin(budget, self.require_same_inputs, facts | as_facts(self.mdp.digest()))
        if saved is None:
            self.record.log({"episodes": 0, **self.first_review.metrics})
            return
        played = saved["dataset"]
        self.experience.add(blank_dataset(len(played["states"]), self.mdp.shape[0])._replace(**played))
        self.situation = Situation(self.experience, saved["target"], self.task.delta, saved["memory"])
        self.rng.bit_generator.state = saved["rng"]
        self.next_review = saved["next_review"]

    def rewards(self, actions: final_episodes.Actions) -> float | None:
        return self.mdp.digest(actions).get("rewards")

    def require_same_inputs(self, saved: dict[str, Any]) -> None:
        if saved["inputs"] != self.inputs:
            raise InputError(
                f"the MDP, target or dataset has changed since the run in {self.record.folder} began"
            )

    def collect(self, budget: int) -> None:
        record = self.record
        while not self.done and self.episodes < budget and not record.interrupted:
            if record.checkpoint_due:
                self.checkpoint()
            self.play_round(budget)
        if not self.done:
            self.checkpoint()

    def play_round(self, budget: int) -> None:
        situation, until = self.situation, min(self.next_review, budget)
        if situation.shortfall:
            policy, episodes = self.algo.next_round(situation)
        else:  # no state is known yet, so there is nothing to aim at
            policy, episodes = np.ones(self.mdp.shape), 1
        longest = _LONGEST_STEPPED_ROUND if self.mdp.stepped else LONGEST_ROUND
        end = min(self.episodes + min(episodes, longest), until)
        self.play(policy, end - self.episodes)
        while self.episodes < end and situation.shortfall:
            self.play(policy, end - self.episodes)
        if self.episodes >= until or not situation.shortfall:
            self.review()

    def play(self, policy: np.ndarray, episodes: int) -> None:
        """Play up to `episodes`, but none after the one that finishes the task."""
        mdp, situation = self.mdp, self.situation
        may_finish = self.task.stops_on_cover and episodes > situation.shortfall
        if may_finish and mdp.stepped:
            episodes = max(situation.shortfall, 1)
        batch = mdp.play(policy, episodes, self.rng)
        if may_finish and not mdp.stepped:
            # Draws from a table are free, so the spare ones are dropped unseen.
            batch = batch.between(0, covering_episodes(batch, situation.missing))
        self.experience.add(batch)
        if mdp.stepped and mdp.table is not None:
            require_possible(mdp.table, batch, "the environment needs mdp.table=ignore")
        situation.recount()

    def review(self) -> None:
        self.done, target, metrics = self.task.review(self.experience)
        if not np.array_equal(target, self.situation.target):
            self.situation.target, self.situation.memory = target, {}
            self.situation.recount()
        # A review's cost grows with the MDP, so a large one waits for an episode per hundred triplets.
        wait = max(self.episodes * _REVIEW_GROWTH, self.experience.counts.size / 100)
        self.next_review = self.episodes + int(wait) + 1
        self.record.log({"episodes": self.episodes, **metrics})

    def checkpoint(self) -> None:
        self.record.checkpoint(
            {
                "inputs": self.inputs,
                "dataset": self.experience.dataset.between(self.given, None)._asdict(),
                "target": self.situation.target,
                "memory": self.situation.memory,
                "rng": self.rng.bit_generator.state,
                "next_review": self.next_review,
            }
        )

    def save_dataset(self) -> None:
        if self.record.folder is not None:
            with self.record.writing(_DATASET) as path:
                self.experience.dataset.save(path)

    def finish(self) -> CollectionResult:
        record, answer = self.record, self.task.answer(self.experience)
        summary = {**answer.summary, "episodes": self.episodes, "given_episodes": self.given}
        self.save_dataset()
        if record.folder is not None:
            with record.writing(self.task.file_name) as path:
                answer.save(path)
            with record.writing("run.png") as path:
                draw_run(path, record.history, summary.get("phi_star"))
            if self.mdp.stepped and self.experience.episodes and not record.interrupted:
                played = self.experience.dataset
                best = played.rewards.sum(1).argsort()[-final_episodes.EPISODES :]
                actions = played.actions[best].clip(0).tolist()
                final_episodes.keep(record, actions, self.rewards, str(self.mdp.shape))
        return CollectionResult(self.experience.dataset, answer, record.finish(summary), record.history)
