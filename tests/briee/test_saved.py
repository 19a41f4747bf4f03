"""`briee.evaluate` and `briee.show`, on stored runs and on the model's graph."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from PIL import Image

from briee.agent import Briee
from briee.analysis.film import NoFilm, film
from briee.analysis.gallery import SIDE, as_tiles
from briee.analysis.latent_graph import Graph, by_distance, by_level
from briee.analysis.model_picture import draw_model
from briee.envs.gym import GymEnvironment
from briee.experiment.record import Record
from briee.experiment.store.storage import read_json
from briee.networks.observations import Layout
from briee.run import train

STORED = Path(__file__).parents[1] / "experiment" / "stored"


@pytest.fixture
def tool(command, monkeypatch):
    monkeypatch.syspath_prepend(STORED)
    return lambda name, *words: command(f"briee.{name}", *map(str, words))


class Line(gymnasium.Env):
    """Action 1 leads right and action 0 left. Leaving the last of `cells` cells pays 1."""

    metadata = {"render_modes": ["rgb_array"]}
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, cells=3, render_mode=None):
        self.cells, self.render_mode = cells, render_mode
        self.observation_space = gymnasium.spaces.Discrete(cells + 1)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell = max(self.cell + 2 * action - 1, 0)
        return self.cell, float(self.cell == self.cells), self.cell == self.cells, False, {}

    def render(self):
        return np.full((4, 4, 3), 50 * self.cell, np.uint8) if self.render_mode else None


def learn_line(cells, horizon, shared, **options):
    env, agent = GymEnvironment(Line, horizon, {"cells": cells}), Briee(share_levels=shared, round_episodes=8)
    return env, train(env, agent, episodes=80, when_converged=False, **options)


@pytest.mark.parametrize("name", ["linear", "own_module", "gym_dict", "gym_discrete", "ppo"])
def test_evaluate_agrees_with_the_summary_of_a_released_run(tool, tmp_path, name):
    output = tool("evaluate", STORED / name / "finished", "--episodes", 400, "--out", tmp_path / "a.gif")
    mean, low, high = map(
        float, re.match(r"return (\S+) in 400 episodes, 95% interval \[(\S+), (\S+)\]", output).groups()
    )
    then = read_json(STORED / name / "finished" / "summary.json", sealed=False)["return"]
    assert low < high and low <= mean <= high and low <= then <= high and abs(mean - then) < 0.1


def test_a_film_shows_every_step_of_the_policy(tmp_path):
    env, result = learn_line(3, 5, True)
    film(env.make, result.policy, 0, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        shades = [gif.seek(frame) or gif.convert("L").getpixel((0, 0)) for frame in range(gif.n_frames)]
    assert shades == [0, 50, 100, 150]
    with pytest.raises(NoFilm, match="render"):
        film(lambda **_: Line(), result.policy, 0, tmp_path / "b.gif")


def test_a_folder_from_python_is_shown_and_tracked_but_not_evaluated(tool, tmp_path, monkeypatch):
    with Record(tmp_path / "offline", tracker_mode="offline") as record:
        learn_line(2, 2, True, record=record)
    assert [path.name[:3] for path in tmp_path.glob("offline/wandb/offline-*/**/*.png")] == ["run"]
    monkeypatch.setattr(Record, "online", True)
    with Record(tmp_path, tracker_mode="offline") as record:
        learn_line(2, 2, True, record=record)
    assert sorted(path.stem for path in tmp_path.glob("wandb/offline-*/**/*.png")) == [
        "model",
        "run",
    ]
    tool("show", tmp_path, "--out", tmp_path / "mine.png")
    assert (tmp_path / "mine.png").read_bytes() == (tmp_path / "model.png").read_bytes()
    with pytest.raises(SystemExit, match="made from Python"):
        tool("evaluate", tmp_path)


def test_show_builds_a_users_decoder(tool, tmp_path):
    assert "Wrote" in tool("show", STORED / "own_module" / "finished", "--out", tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").width > 1000


def test_evaluate_builds_a_users_agent_for_its_policys_module(tool, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    words = "agent=custom agent._target_=own_agent.ReinforceConfig env.horizon=2 env.actions=2"
    assert tool("train", *words.split(), "hydra.run.dir=run").startswith("solved")
    assert float(tool("evaluate", "run").split()[1]) > 0.97


def test_bad_input_gets_one_line(tool, tmp_path):
    run = shutil.copytree(STORED / "linear" / "finished", tmp_path / "run")
    (run / "policy.safetensors").write_bytes(b"cut")
    (tmp_path / "empty").mkdir()
    for words, message in [
        (("evaluate", run), "policy.safetensors is truncated"),
        (("evaluate", run, "--episodes", 0), "episodes=0"),
        (("evaluate", run, "--out", run / "config.json"), "must end in .gif"),
        (("evaluate", tmp_path / "empty"), "config.json is missing"),
        (("evaluate", tmp_path), "holds some; give one, such as .*run"),
        (("export", tmp_path, "--minari", "a-v0"), "holds some"),
        (("export", tmp_path / "nowhere", "--minari", "a-v0"), "not a run folder"),
        (("evaluate", STORED / "cover" / "finished"), "a run of covgame"),
        (("show", tmp_path / "nowhere"), "not a run folder"),
        (("show", run, "--out", run / "config.json"), "must end in one of"),
        (("show", STORED / "ppo" / "finished"), "only BRIEE"),
    ]:
        with pytest.raises(SystemExit, match=f"^error: .*{message}"):
            tool(*words)


@pytest.mark.parametrize("name", ["evaluate", "show"])
def test_help_imports_no_torch(name):
    words = [sys.executable, "-X", "importtime", "-m", f"briee.{name}", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "RUN_DIR" in done.stdout and "torch" not in done.stderr


def test_a_shared_graph_is_laid_out_as_the_line_that_it_is():
    model = learn_line(6, 8, True)[1].model
    graph, states = Graph.of(model), model.decode(range(6), 0)
    cell = np.argsort(states)
    assert sorted(map(tuple, cell[graph.ends[graph.flow > 0]])) == [(k, k + 1) for k in range(5)]
    assert graph.mass == pytest.approx(1) and cell[graph.reward > 0].tolist() == [5]
    places = by_distance(graph)[states]
    assert np.linalg.norm(places - places[0], axis=1) == pytest.approx(range(6), abs=0.2)


def test_levels_are_columns_and_no_two_states_share_a_place():
    graph = Graph.of(learn_line(2, 30, False)[1].model)
    places, width = by_level(graph)
    assert width < 30 and len(np.unique(places, axis=0)) == len(places)
    assert (places[:, 0] - width * places[:, 1].round() == graph.level).all()


@pytest.mark.parametrize("shared", [True, False])
def test_a_single_state_is_drawn(tmp_path, shared):
    draw_model(learn_line(1, 1, shared)[1].model, tmp_path / "a.png")
    assert np.array(Image.open(tmp_path / "a.png")).std() > 0


def test_images_keep_their_orientation_whatever_their_channel_order():
    images = torch.zeros(2, 6, 8, 3)
    images[0, :3, :, 0] = 7
    for batch in (images, images.movedim(3, 1)):
        tiles = as_tiles(batch.numpy(), Layout(tuple(batch.shape[1:])))
        assert (tiles[0, : SIDE // 2] == [255, 0, 0]).all() and not tiles[0, SIDE // 2 :].any()
