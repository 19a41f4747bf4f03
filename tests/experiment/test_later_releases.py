"""A run outlives its release's defaults. Each test edits a copy of the shipped configs."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from briee.experiment.cli import main, sources
from briee.experiment.reports.labels import variants
from briee.experiment.reports.runs import find_runs
from briee.experiment.store import defaults
from covgame.deficit import Deficit

SHIPPED, STORED = sources.SHIPPED, Path(__file__).parent / "stored"
WORDS = ("covgame.train", "mdp.states=3", "mdp.horizon=3", "target.count=5")
REVISED = '["covgame.deficit.Deficit"]\nrevision = 2'


def moved(*, colour="red", power=8, **keys):
    return Deficit(**{"sharpness": power} | keys)


@pytest.fixture
def release(tmp_path, monkeypatch):
    def release(notes="", gone=(), **keys):
        folder = shutil.copytree(SHIPPED, tmp_path / "conf")
        file = folder / "covgame/algo/deficit.yaml"
        node = yaml.safe_load(file.read_text()) | keys
        file.write_text(yaml.safe_dump({key: value for key, value in node.items() if key not in gone}))
        (folder / "covgame/resuming.toml").write_text(notes)
        for module in main, sources, defaults:
            monkeypatch.setattr(module, "SHIPPED", folder)
        defaults._shipped.cache_clear()

    monkeypatch.setattr("covgame.deficit.moved", moved, raising=False)
    yield release
    defaults._shipped.cache_clear()


@pytest.fixture
def launch(command):
    return lambda folder, *words: command(*WORDS, *words, f"hydra.run.dir=runs/{folder}")


@pytest.fixture(params=["format 1", "today's format"])
def unfinished(request, launch):
    if request.param == "format 1":
        shutil.copytree(STORED / "cover/interrupted", "runs/old")
    else:
        launch("old", "stop.episodes=7")


def algo(folder):
    return json.loads(Path("runs", folder, "config.json").read_text())["config"]["algo"]


def report_rows():
    found = variants(find_runs(Path("runs")), "algo", lambda key: key.startswith("algo"))
    return {label: [run.folder.name for run in runs] for label, runs in found.items()}


def test_a_run_keeps_a_default_that_has_changed(unfinished, release, launch):
    release(change=0.25)
    with pytest.raises(SystemExit, match="algo.change was 0.5 and is now 0.25"):
        launch("old", "algo.change=0.25")
    assert "covered after" in launch("old") and "already finished" in launch("old")
    assert "already finished" in launch("old", "algo.change=0.5")
    launch("new", "seed=1")
    assert report_rows() == {"deficit change=0.25": ["new"], "deficit change=0.5": ["old"]}


@pytest.mark.parametrize("base", ["deficit", "gosprl"])
def test_a_users_option_that_extends_a_built_in_one_resumes(release, launch, base):
    Path("own/algo").mkdir(parents=True)
    Path("own/algo/mine.yaml").write_text(f"defaults: [{base}, _self_]\nplayer: {{range_bonus: 0.2}}")
    words = ("--config-dir", "own", "algo=mine")
    launch("old", *words, "stop.episodes=7")
    before = algo("old")
    assert "already finished" in launch("old", *words, "stop.episodes=7")
    release(change=0.1)
    assert "covered after" in launch("old", *words) and algo("old") == before


def test_a_moved_target_and_an_added_key_change_nothing(unfinished, release, launch):
    release(_target_="covgame.deficit.moved", colour="red")
    with pytest.raises(SystemExit, match="algo.colour was red and is now blue"):
        launch("old", "algo.colour=blue")
    launch("new", "seed=1")
    assert report_rows() == {"deficit": ["new", "old"]}
    assert "covered after" in launch("old")
    assert report_rows() == {"deficit": ["new", "old"]}


@pytest.mark.parametrize(("words", "change"), [((), 0.25), (("algo.change=0.5", "algo.sharpness=8"), 0.5)])
def test_revised_code_gets_todays_defaults_and_its_own_row(unfinished, release, launch, words, change):
    shutil.copytree("runs/old", "runs/untouched")
    release(REVISED, gone=["sharpness"], change=0.25)
    assert "covered after" in launch("old", *words) and "already finished" in launch("old", *words)
    assert algo("old")["change"] == change and "sharpness" not in algo("old")
    launch("new", "seed=1")
    assert report_rows() == {"deficit": ["new"], "deficit@1": ["untouched"], "deficit@1+2": ["old"]}


def test_a_key_that_has_gone_serves_only_the_run_that_set_it(release, launch, command):
    sweep = (*WORDS, "-m", "algo.sharpness=3,4", "hydra.sweep.dir=sweep")
    launch("old", "algo.sharpness=3", "stop.episodes=7")
    command(*sweep, "stop.episodes=7")
    release(gone=["sharpness"])
    for folder, word in [("old", "algo.sharpness=4"), ("new", "algo.sharpness=3")]:
        with pytest.raises(SystemExit, match="unknown key algo.sharpness"):
            launch(folder, word)
    printed = launch("old", "algo.sharpness=3")
    assert "covered after" in printed and "this release has no algo.sharpness" in printed
    assert command(*sweep).count(": covered after") == 2
    launch("new", "seed=1")
    assert report_rows() == {"deficit": ["new"], "deficit sharpness=3": ["old"]}


def test_a_key_that_has_gone_serves_a_sweep_whose_folder_is_a_variable(release, command, monkeypatch):
    monkeypatch.setenv("FOLDER", "sweep")  # as in launch/sweep.sh
    sweep = (*WORDS, "-m", "algo.sharpness=3,4", "hydra.sweep.dir=${oc.env:FOLDER}")
    command(*sweep, "stop.episodes=7")
    release(gone=["sharpness"])
    assert command(*sweep).count(": covered after") == 2


@pytest.mark.parametrize("word", ["algo=uniform", "algo=gosprl", "algo.change=0.1", "task=reward_free"])
def test_a_revision_lets_no_other_run_in(unfinished, release, command, word):
    release(REVISED, gone=["sharpness"], change=0.25)
    words = WORDS[:-1] if word.startswith("task") else WORDS
    with pytest.raises(SystemExit, match="holds a different run"):
        command(*words, word, "hydra.run.dir=runs/old")


def test_a_renamed_key_keeps_the_value_that_its_user_set(release, launch):
    launch("old", "algo.sharpness=3", "stop.episodes=7")
    notes = '["covgame.deficit.moved"]\nrevision = 2\nrenamed = { sharpness = "power" }'
    release(notes, gone=["sharpness"], _target_="covgame.deficit.moved", power=8)
    assert "warning" not in launch("old", "algo.sharpness=3") and algo("old")["power"] == 3
    assert "already finished" in launch("old", "algo.sharpness=3")
    assert "already finished" in launch("old", "algo.power=3")


def test_a_users_class_still_gets_the_keys_that_it_inherited(launch, monkeypatch):
    given = []
    monkeypatch.setattr(
        "covgame.deficit.mine", lambda **keys: given.append(keys) or Deficit(**keys), raising=False
    )
    file = shutil.copytree(STORED / "cover/interrupted", Path("runs/old")) / "config.json"
    file.write_text(file.read_text().replace("covgame.deficit.Deficit", "covgame.deficit.mine"))
    assert "covered after" in launch("old", "algo._target_=covgame.deficit.mine")
    assert "already finished" in launch("old", "algo._target_=covgame.deficit.mine")
    assert given[0].keys() == {"player", "sharpness", "change"}


def test_a_bound_may_rise_but_not_fall(release, launch):
    release('["covgame.deficit.Deficit"]\nbounds = ["sharpness"]')
    launch("old", "stop.episodes=7")
    assert "covered after" in launch("old", "algo.sharpness=9")
    with pytest.raises(SystemExit, match="algo.sharpness was 9 and is now 8"):
        launch("old")


def test_a_number_is_one_setting_however_it_was_typed(launch):
    launch("a", "algo.sharpness=3")
    launch("b", "algo.sharpness=3.0", "seed=1")
    assert report_rows() == {"deficit": ["a", "b"]}
