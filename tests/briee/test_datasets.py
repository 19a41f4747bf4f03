"""Recorded and given datasets, against what the environments themselves saw."""

import os
import shutil
import signal
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from briee.agent import Briee
from briee.baselines.ppo import Ppo
from briee.datasets import files, writer
from briee.envs.gym import GymEnvironment
from briee.envs.lock import combination_lock
from briee.experiment.errors import DamagedFile, InputError, StorageError
from briee.experiment.record import Record
from briee.experiment.store.archive import require_intact
from briee.export import export_minari
from briee.model import load_model
from briee.replearn.appearance import estimate_noise
from briee.run import train
from briee.tasks.cover import Cover
from briee.tasks.mixture import without_luck
from covgame.dynamics import reachability
from covgame.mdps.gym import from_gym
from covgame.run import run as collect
from covgame.table import make_table
from covgame.target import Target
from covgame.tasks.cover import Cover as TabularCover

H = 4


class Ladder(gymnasium.Env):
    """Action 6 climbs, 5 waits and 7 ends the episode. Every field of an observation shows the rung."""

    action_space = spaces.Discrete(3, start=5)
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (32, 32), np.uint8),
        rest=spaces.Tuple([spaces.Discrete(H + 1, start=-2), spaces.Box(0, 9, (1,), np.float64)]),
    )

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return self.observe(), {}

    def step(self, action):
        self.rung += int(action == 6)
        return self.observe(), float(self.rung == H), bool(action == 7), False, {}

    def observe(self):
        image = (np.arange(1024).reshape(32, 32) * (7 + self.rung) % 256).astype(np.uint8)
        return {"image": image, "rest": (self.rung - 2, np.array([self.rung / 3] if self.rung else [0]))}


def run(folder, env, agent=None, **options):
    with Record(folder, checkpoint_seconds=0) as record:
        return train(env, agent, record=record, **options)


def arrays(folder):
    with np.load(folder / "dataset.npz") as file:
        return dict(file)


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], strict=True)


@pytest.fixture(autouse=True)
def small_parts_and_no_pictures(monkeypatch, tmp_path):
    for module in (files, writer):
        monkeypatch.setattr(module, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr("briee.analysis.picture.draw_run", lambda *given: given[-1].touch())
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


@pytest.fixture
def ladder(tmp_path):
    run(tmp_path / "ladder", GymEnvironment(Ladder, H), task=Cover(2))
    return tmp_path / "ladder"


@pytest.mark.parametrize("agent", [Briee(), Briee(rollin="uniform", level_episodes=4), Ppo()])
def test_a_dataset_holds_every_episode_whole_and_as_emitted(tmp_path, agent):
    options = {"episodes": 30, "when_converged": False, "save_dataset": True}
    summary = run(tmp_path, GymEnvironment(Ladder, H), agent, **options).summary
    data, env = arrays(tmp_path), Ladder()
    assert (len(data["actions"]), (data["actions"] >= 0).sum()) == (30, summary["env_steps"])
    assert data["observations.image"].dtype == np.uint8 and data["observations.rest.1"].dtype == np.float64
    for row, actions in enumerate(data["actions"]):
        seen, rewards, ended = [env.reset()[0]], np.zeros(H), False
        for h, action in enumerate(actions):
            assert (action == -1) == ended
            if not ended:
                observation, rewards[h], ended, _, _ = env.step(action + 5)
                seen.append(observation)
        assert ended == data["terminated"][row] and (rewards == data["rewards"][row]).all()
        for h, observation in enumerate(seen):
            assert (data["observations.image"][row, h] == observation["image"]).all()
            assert (data["observations.rest.0"][row, h], data["observations.rest.1"][row, h]) == observation[
                "rest"
            ]
    require_intact(tmp_path / "dataset.npz")
    assert not (tmp_path / "dataset.parts").exists()


def test_recording_plays_abandoned_episodes_out_and_changes_nothing_else(tmp_path):
    plain = train(combination_lock(5)).summary
    recorded = run(tmp_path, combination_lock(5), save_dataset=True).summary
    assert plain["solved"] and recorded["episodes"] == plain["episodes"]
    assert plain["env_steps"] < recorded["env_steps"] == 5 * plain["episodes"]


def stop_at(episodes, how):
    def callback(row):
        if row["episodes"] >= episodes:
            how()

    return callback


def crash():
    raise SystemError


def test_crashes_signals_and_a_raised_budget_give_the_same_dataset(tmp_path):
    env, options = combination_lock(3, 3), {"task": Cover(20)}
    whole = run(tmp_path / "whole", env, **options).summary
    with pytest.raises(SystemError):
        run(tmp_path / "run", env, callback=stop_at(20, crash), **options)
    with pytest.raises(KeyboardInterrupt):
        run(
            tmp_path / "run",
            env,
            callback=stop_at(60, lambda: os.kill(os.getpid(), signal.SIGINT)),
            **options,
        )
    assert 60 <= len(arrays(tmp_path / "run")["actions"]) < whole["episodes"]
    with pytest.raises(SystemError):
        run(tmp_path / "run", env, callback=stop_at(150, crash), **options)
    assert run(tmp_path / "run", env, **options).summary["covered"]
    assert_same(arrays(tmp_path / "run"), arrays(tmp_path / "whole"))

    assert not run(tmp_path / "short", env, episodes=50, **options).summary["covered"]
    first = arrays(tmp_path / "short")["observations"]
    assert run(tmp_path / "short", env, **options).summary["covered"]
    assert (arrays(tmp_path / "short")["observations"][:50] == first).all()


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 200)])
def test_a_lost_part_is_named(tmp_path, damage):
    with pytest.raises(SystemError):
        run(tmp_path, combination_lock(3, 3), task=Cover(20), callback=stop_at(20, crash))
    damage(sorted((tmp_path / "dataset.parts").iterdir())[1])
    with pytest.raises(DamagedFile, match="dataset.parts.*restore it"):
        run(tmp_path, combination_lock(3, 3), task=Cover(20))


def test_a_size_beyond_the_disk_is_refused_but_the_default_budget_is_not(tmp_path, monkeypatch):
    disk = SimpleNamespace(free=10**7)  # about 30,000 of these episodes
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    for options in ({"save_dataset": True, "episodes": 10**5}, {"task": Cover(10**5)}):
        with pytest.raises(InputError, match="GB of disk.*stop.episodes to at most"):
            run(tmp_path, combination_lock(3, 3), **options)
    assert not list(tmp_path.iterdir())
    with pytest.raises(StorageError, match="make room and resume"):
        run(
            tmp_path,
            combination_lock(3, 3),
            task=Cover(5),
            callback=stop_at(9, lambda: setattr(disk, "free", 9)),
        )
    disk.free = 10**7
    assert run(tmp_path, combination_lock(3, 3), task=Cover(5)).summary["covered"]


def test_a_dataset_needs_a_folder():
    with pytest.raises(InputError, match="needs a run folder"):
        train(combination_lock(2), save_dataset=True)


def test_a_cover_of_the_ladder_visits_every_true_triplet(ladder):
    data, counts = arrays(ladder), np.zeros((H, H, 3))
    episodes, levels = np.nonzero(data["actions"] >= 0)
    np.add.at(
        counts,
        (levels, data["observations.rest.0"][episodes, levels] + 2, data["actions"][episodes, levels]),
        1,
    )
    assert ((counts >= 2) == np.tri(H, dtype=bool)[..., None]).all()


def test_covered_holds_under_the_saved_decoder_at_a_cost_near_phi_star(tmp_path):
    summary = run(tmp_path, combination_lock(3, 4), task=Cover(60)).summary
    data, model = arrays(tmp_path), load_model(tmp_path)
    # Each level's wrong actions end 2·3·N episodes, and 2·N more take the last right ones.
    assert summary["covered"] and summary["episodes"] <= 1.25 * 60 * (3 * 6 + 2)
    assert summary["phi_star"] == pytest.approx(1200, rel=0.15)
    for h in range(3):
        counts = np.bincount(model.decode(data["observations"][:, h], h) * 4 + data["actions"][:, h])
        assert (counts >= 60).sum() == 4 * (3 if h else 2)


class Glitch(gymnasium.Env):
    """One state, whose noisy observation is far off in one of 300 steps."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-99, 99, (8,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.normal(50 * (self.np_random.random() < 1 / 300), 1, 8), 0.0, False, False, {}


def test_a_barely_reachable_state_is_left_out_and_counted(tmp_path):
    summary = run(tmp_path, GymEnvironment(Glitch, 2), task=Cover(400), episodes=5000).summary
    assert summary["covered"] and summary["states_left_out"] and summary["episodes"] < 1200


def test_a_top_up_keeps_the_given_episodes_and_adds_only_what_is_missing(ladder, tmp_path):
    source, env = ladder / "dataset.npz", GymEnvironment(Ladder, H)
    before, given = source.read_bytes(), arrays(ladder)
    run(tmp_path / "big", env, task=Cover(10))
    big = len(arrays(tmp_path / "big")["actions"])
    summary = run(tmp_path / "more", env, task=Cover(10), dataset=source).summary
    more, count = arrays(tmp_path / "more"), len(given["actions"])
    assert summary["covered"] and summary["given_episodes"] == count and summary["episodes"] < big
    assert len(more["actions"]) == count + summary["episodes"] and source.read_bytes() == before
    assert (more["observations.image"][:count] == given["observations.image"]).all()
    again = run(tmp_path / "none", env, task=Cover(10), dataset=tmp_path / "more/dataset.npz").summary
    assert again["covered"] and again["episodes"] == 0
    with pytest.raises(InputError, match="own dataset"):
        run(ladder, env, task=Cover(2), dataset=source)


def test_good_episodes_spare_most_of_the_exploration(tmp_path):
    alone = run(tmp_path, combination_lock(8), save_dataset=True).summary
    helped = train(combination_lock(8), dataset=tmp_path / "dataset.npz", seed=1).summary
    assert helped["solved"] and helped["episodes"] <= alone["episodes"] / 4


def test_an_interrupt_while_learning_from_a_dataset_loses_nothing(ladder, tmp_path, monkeypatch):
    options = {"task": Cover(5), "dataset": ladder / "dataset.npz"}
    run(tmp_path / "whole", GymEnvironment(Ladder, H), **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        append = writer.DatasetWriter.append
        patch.setattr(writer.DatasetWriter, "append", lambda *both: (append(*both), os.kill(os.getpid(), 2)))
        run(tmp_path / "run", GymEnvironment(Ladder, H), **options)
    run(tmp_path / "run", GymEnvironment(Ladder, H), **options)
    assert_same(arrays(tmp_path / "run"), arrays(tmp_path / "whole"))


FAULTS = {
    "observations in .* has shape": lambda data: data.update(observations=data["observations"][:, :-1]),
    "lacks rewards": lambda data: data.pop("rewards"),
    "actions in .* from -1 to 9": lambda data: data["actions"].__setitem__((1, 1), 10),
    "actions in .* once an episode has ended": lambda data: data["actions"].__setitem__((1, 1), -1),
    "only if terminated": lambda data: data["actions"].__setitem__((1, 2), -1),
    "rewards in .* NaN": lambda data: data["rewards"].__setitem__((0, 0), np.nan),
    "observations in .* NaN": lambda data: data["observations"].__setitem__((0, 3, 0), np.inf),
    "rewards in .* real numbers": lambda data: data.update(rewards=data["rewards"].astype(object)),
    "states in .* Discrete": lambda data: data.update(states=data.pop("observations")),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_wrong_array_is_named(tmp_path, message):
    data = {
        "observations": np.zeros((2, 4, 8)),
        "actions": np.zeros((2, 3), int),
        "rewards": np.zeros((2, 3)),
    }
    FAULTS[message](data := data | {"terminated": np.zeros(2, bool)})
    np.savez(tmp_path / "given.npz", **data)
    with pytest.raises(InputError, match=message):
        train(combination_lock(3), dataset=tmp_path / "given.npz")


def test_other_actions_agents_and_files_are_refused(tmp_path):
    run(tmp_path, combination_lock(2, 3), save_dataset=True)
    with pytest.raises(InputError, match="actions in .* space of 3, but this environment has 4"):
        train(combination_lock(2, 4), dataset=tmp_path / "dataset.npz")
    with pytest.raises(InputError, match="only BRIEE"):
        train(combination_lock(2, 3), Ppo(), dataset=tmp_path / "dataset.npz")
    with pytest.raises(InputError, match="absent.npz can't be read"):
        train(combination_lock(2, 3), dataset=tmp_path / "absent.npz")


def test_minari_reads_back_what_was_exported_and_a_run_learns_from_it(ladder, tmp_path):
    minari, data = pytest.importorskip("minari"), arrays(ladder)
    assert export_minari(ladder, "me/ladder-v0") == len(data["actions"])
    dataset = minari.load_dataset("me/ladder-v0")
    assert dataset.action_space == Ladder.action_space and len(dataset) == len(data["actions"])
    for row, episode in enumerate(dataset):
        steps, seen = (data["actions"][row] >= 0).sum(), episode.observations
        for name, array in {
            "image": seen["image"],
            "rest.0": seen["rest"][0],
            "rest.1": seen["rest"][1],
        }.items():
            np.testing.assert_array_equal(array, data[f"observations.{name}"][row, : steps + 1], strict=True)
        assert (episode.actions == data["actions"][row, :steps] + 5).all()
        assert episode.terminations.sum() == data["terminated"][row] == 1 - episode.truncations[-1]

    run(tmp_path / "back", GymEnvironment(Ladder, H), task=Cover(2), dataset="me/ladder-v0", episodes=1)
    back = {
        name: array[: len(dataset)] if array.ndim else array
        for name, array in arrays(tmp_path / "back").items()
    }
    assert_same(back, data)
    for name, message in (("me/ladder-v0", "already exists"), ("../ladder-v0", "not a valid Minari id")):
        with pytest.raises(InputError, match=message):
            export_minari(ladder, name)
    assert len(minari.load_dataset("me/ladder-v0")) == len(dataset)
    with pytest.raises(InputError, match="actions in .* but the horizon is 3"):
        train(GymEnvironment(Ladder, H - 1), dataset="me/ladder-v0")
    with pytest.raises(InputError, match="neither a file nor"):
        train(GymEnvironment(Ladder, H), dataset="me/absent-v0")


def test_a_covgame_dataset_is_learned_from_and_exported(tmp_path):
    lake = {"is_slippery": False}
    with Record(tmp_path / "lake") as record:
        mdp = from_gym("FrozenLake-v1", 6, kwargs=lake)
        data = collect(mdp, TabularCover(Target(1)), record=record).dataset
    summary = train(GymEnvironment("FrozenLake-v1", 6, lake), dataset=tmp_path / "lake/dataset.npz").summary
    assert summary["solved"] and summary["episodes"] <= 5 and summary["given_episodes"] == len(data.states)

    minari = pytest.importorskip("minari")
    data.ending_unknown[0] = True
    data.save(tmp_path / "lake/dataset.npz")
    export_minari(tmp_path / "lake", "lake-v0")
    dataset = minari.load_dataset("lake-v0")
    assert (dataset.observation_space, dataset.action_space) == (spaces.Discrete(16), spaces.Discrete(4))
    for episode, states, _, rewards, terminated, unknown in zip(dataset, *data, strict=True):
        assert episode.observations.tolist() == states[states >= 0].tolist()
        assert episode.rewards.tolist() == rewards[: len(episode)].tolist()
        assert (episode.terminations[-1], episode.infos["ending_unknown"][-1]) == (terminated, unknown)


def test_noise_is_measured_on_many_observations_of_good_episodes():
    env = combination_lock(100)
    env.reset(1, seed=0)
    observations = env.emit(torch.arange(512) % 2, 0).double()
    distances = torch.cdist(observations, observations).square().fill_diagonal_(torch.inf).numpy()
    truth = float(observations[::2].var(0).sum())
    assert estimate_noise(distances, 128, 1e-6).mean == pytest.approx(truth, rel=0.05)


def test_an_outcome_that_fell_by_chance_does_not_make_a_state_reachable():
    # Both actions misdecode about once in 300 steps, but the second has had two in its first 100.
    table = make_table((2, 2, 2), 2, [0, 0, 1, 1, 8], [0, 1, 0, 1, 0], [2990, 10, 98, 2, 3100], np.zeros(5))
    assert reachability(table)[1, 1] == pytest.approx(0.02)
    assert reachability(without_luck(table))[1] == pytest.approx([1, 0], abs=0.007)
