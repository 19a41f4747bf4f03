import sys
from dataclasses import dataclass

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from briee.experiment.cli.build import build
from briee.experiment.cli.keys import merged
from briee.experiment.cli.main import _read_arguments
from briee.experiment.cli.messages import explain
from briee.experiment.cli.sweep import job_folder, job_label
from briee.experiment.errors import InputError
from briee.experiment.terms import SHIPPED

OWN_FILES = {
    "experiment/clean.yaml": "# @package _global_\nseed: 3\nenv:\n  horizon: 4\n",
    "experiment/windows.yaml": "\ufeff# @package _global_\r\nseed: 3  \r\nenv:\r\n    horizon: 4",
    "experiment/remark.yaml": "# Four levels.\n\n# @package _global_\nseed: 3\nenv:\n  horizon: 4\n",
    "experiment/document.yaml": "---\n#@package  _global_\nseed: 3\nenv:\n  horizon: 4\n",
    "experiment/player.yaml": "# @package _global_\nalgo: {player: {_target_: my.P, range_bonus: 0.3}}\n",
    "env/lake.yaml": "defaults: [gym, _self_]\nid: FrozenLake-v1\n",
    "experiment/typo.yaml": "# @package _global_\nstop:\n  episode: 4\n",
    "experiment/dotted.yaml": "# @package _global_\nagent:\n  game.rounds: 4\n",
    "experiment/option.yaml": "# @package _global_\nagent: homer\n",
    "experiment/advised.yaml": "# @package _global_\ndefaults: [override /agent: homer]\n",
    "experiment/empty.yaml": "# @package _global_\nenv:\n",
    "experiment/bare.yaml": "seed: 3\n",
    "experiment/tab.yaml": "env:\n\thorizon: 4\n",
    "decoder/mine.yaml": "_target_: torch.nn.Linear\nin_features: 3\n",
    "root.yaml": "defaults: [briee, _self_]\nseeed: 1\n",
}


@pytest.fixture
def compose(tmp_path, monkeypatch):
    """Checks and composes a command line as the entry point does, without starting a process."""
    for name, text in OWN_FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())

    def compose(*words, package="briee"):
        monkeypatch.setattr(sys, "argv", ["train", "--config-dir", str(tmp_path), *words])
        sources = _read_arguments(SHIPPED / package)
        return sources.configure(sys.argv[1:])[0]

    return compose


@pytest.mark.parametrize("plus", ["", "+", "++"])
def test_a_prefix_changes_nothing(compose, plus):
    config = compose(f"{plus}env=gym", f"{plus}env.id=Zoé (2)=a", f"{plus}env.kwargs.size=4", f"{plus}seed=7")
    assert (config.env.id, config.env.kwargs, config.seed) == ("Zoé (2)=a", {"size": 4}, 7)
    with pytest.raises(InputError, match="unknown key env.horizn; did you mean env.horizon?"):
        compose(f"{plus}env.horizn=3")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["env={horizn:3}"], "unknown key env.horizn"),
        (["seed.value=3"], "seed has no keys"),
        (["~env.horizon"], "not of the form key=value"),
        (["horizon=6"], "did you mean env.horizon?"),
        (["env.id=Taxi-v4"], "unknown key env.id; with these options, env has _target_, horizon"),
        (["env.id=Taxi-v4"], r"\(the key belongs to env=gym\)"),
        (["target.count=10"], r"\(the key belongs to task=cover\)"),
        (["seed=0,1"], "seed has several values; add -m"),
        (["env=gym", "env.kwargs.is_slippery=no"], "would be text; write false"),
        (["-m", "stop.target_return=0.5,None"], "would be text; write null"),
        (["-m", "agent=glob(ppo*)", "agent.width=8"], "unknown key agent.width"),
        (["env=lake", "env.horizn=3"], "did you mean env.horizon?"),
        (["stop=3"], "stop is a section"),
        (["agent=null"], "agent is a section"),
        (["horizon"], "not of the form key=value"),
        (["+experiment=typo"], "unknown key stop.episode;"),
        (["+experiment=dotted"], "agent.game.rounds; in a file, keys are nested"),
        (["+experiment=option"], r"defaults: \[override /agent: NAME\]"),
        (["+experiment=empty"], "env is a section"),
        (["+experiment=bare"], "needs the line: # @package _global_"),
        (["+experiment=tab"], "tab.yaml is not valid YAML"),
        (["--config-name", "root"], "unknown key seeed"),
        (["-m", "env=combolock,combolock_simplex", "env.decoy=0"], "unknown key env.decoy"),
    ],
)
def test_mistakes_are_refused(compose, words, message):
    with pytest.raises(InputError, match=message):
        compose(*words)


@pytest.mark.parametrize("name", ["007", "2027_01_02", "1e-3", "true"])
def test_a_folder_keeps_the_name_that_was_typed(compose, name):
    compose(f"+hydra.run.dir={name}")
    assert OverridesParser.create().parse_override(sys.argv[1]).value() == name


def test_a_tilde_is_the_home_folder(compose, monkeypatch):
    monkeypatch.setenv("HOME", "/home/zoé b")
    config = compose("hydra.run.dir=~/runs", "env=gym", "env.kwargs.path=~/a~/b", "env.kwargs.mode='off'")
    assert sys.argv[1] == "hydra.run.dir='/home/zoé b/runs'"
    assert config.env.kwargs == {"path": "/home/zoé b/a~/b", "mode": "off"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--seed", "3"], "--seed is not of the form key=value"),
        (["hydra.run.dir="], "hydra.run.dir is empty"),
        (["+hydra.run.dri=a"], "unknown key hydra.run.dri"),
        (["-m", "hydra.run.dir=a"], "give hydra.sweep.dir"),
        (["hydra.sweep.dir=a"], "needs -m"),
        (["hydra/launcher=joblib"], "needs -m"),
    ],
)
def test_a_word_that_hydra_would_ignore_or_misread_is_refused(shell, words, expected):
    assert expected in shell.refusal("toy", *words)
    assert not list(shell.folder.iterdir())


def test_a_users_own_target_takes_any_argument(compose):
    assert compose("decoder=mine", "decoder.out_features=2").decoder.out_features == 2
    assert compose("decoder._target_=my.Net", "decoder.depth=2").decoder.depth == 2
    with pytest.raises(InputError, match="decoder does not fit its _target_: .*'colour'"):
        build(compose("decoder=mine", "decoder.out_features=2", "decoder.colour=red"), "decoder")


@pytest.mark.parametrize("step", [None, "frontier", {"_target_": "built.In", "weight": 1, "cap": 9}])
def test_another_target_replaces_a_step_whatever_it_was(step):
    shipped = {"agent": {"_target_": "built.Agent", "bonus": step, "rounds": 3}}
    own = {"_target_": "my.Ellipsoid", "weight": 1, "inner": {"depth": 2}}
    assert merged(shipped, {"agent": {"bonus": own}})["agent"] == shipped["agent"] | {"bonus": own}
    assert merged(shipped, {"agent": {"bonus": None}})["agent"]["bonus"] is None
    with pytest.raises(InputError, match="unknown key agent.bonus.wait"):
        merged(shipped, {"agent": {"bonus": {"wait": 1}}})


def test_only_another_target_drops_the_built_in_keys(compose):
    def player(*words):
        return compose(*words, package="covgame").algo.player

    assert player(f"algo.player._target_={player()._target_}") == player()
    assert player("algo.player.size=2", "algo.player._target_=my.P") == {"_target_": "my.P", "size": 2}
    # The file's value equals the built-in one, and is still the user's.
    assert player("+experiment=player", "algo.player.a=1") == {"_target_": "my.P", "range_bonus": 0.3, "a": 1}
    own = compose("agent=custom", "agent._target_=my.Agent", "agent.anything=1").agent
    assert own == {"_target_": "my.Agent", "anything": 1}


def test_nested_targets_are_built_and_their_errors_name_their_keys():
    def built(**step):
        node = {"_target_": "types.SimpleNamespace", "plain": {"steps": [step]}}
        return build(OmegaConf.create({"agent": node}), "agent", extra=Opaque(1))

    agent = built(_target_="fractions.Fraction", numerator=1, denominator=4)
    assert (agent.plain, agent.extra) == ({"steps": [0.25]}, Opaque(1))
    assert (
        built(_target_="fractions.Fraction", _partial_=True, numerator=1).plain["steps"][0](denominator=2)
        == 0.5
    )
    with pytest.raises(InputError, match="agent.plain.steps.0 does not fit its _target_: .*'colour'"):
        built(_target_="fractions.Fraction", colour=1)
    with pytest.raises(InputError, match="steps.0._target_ can't be imported: .*No module named 'absent'"):
        built(_target_="absent.Ellipsoid")
    with pytest.raises(ZeroDivisionError):  # a bug in the user's class keeps its traceback
        built(_target_="fractions.Fraction", numerator=1, denominator=0)


@dataclass
class Opaque:
    """Hydra would turn a dataclass into a config."""

    value: int


def test_torch_running_out_of_memory_is_no_bug():
    import torch

    assert (
        explain(torch.OutOfMemoryError("Tried to allocate\n2 GiB"))
        == "out of memory. Tried to allocate 2 GiB"
    )
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert explain(caught.value).startswith("out of memory")
    assert explain(RuntimeError("shapes differ")) is None


def test_a_file_can_choose_an_option_as_advised(compose):
    assert compose("+experiment=advised").agent == compose("agent=homer").agent


@pytest.mark.parametrize("name", ["clean", "windows", "remark", "document"])
def test_a_file_means_the_same_whatever_stands_above_its_package_line(compose, name):
    assert compose(f"+experiment={name}") == compose("seed=3", "env.horizon=4")


def test_a_file_hidden_by_a_built_in_one_is_refused(compose, tmp_path):
    (tmp_path / "decoder/linear.yaml").write_text("kind: mlp")
    with pytest.raises(InputError, match="linear.yaml has the name of a built-in config"):
        compose()


def test_job_folders_are_distinct_and_stay_inside_the_sweep():
    values = ["../a/b", "../a_b", "é", "è", "x" * 500, "x" * 501]
    names = {job_folder([f"++mdp.path={value}", "++stop.episodes=9"], swept=()) for value in values}
    assert len(names) == len(values)
    assert all("/" not in name and len(name) < 140 and "episodes" not in name for name in names)


@pytest.mark.parametrize("package", ["briee", "covgame"])
@pytest.mark.parametrize(("word", "status"), [("--help", 0), ("+stop.episode=3", 1)])
def test_help_and_typos_import_nothing_heavy(shell, package, word, status):
    answer = shell.run(package, word, status=status, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in answer.stderr.splitlines()}
    assert "hydra" in imported and not imported & {"torch", "numpy", "numba", "scipy", "wandb", "matplotlib"}
    assert ("stop.episodes?" in answer.stderr) if status else (f"python -m {package}.train" in answer.stdout)
    assert not list(shell.folder.iterdir())


@pytest.mark.parametrize(
    ("package", "word", "expected"),
    [
        ("briee", "env=combolok", "unknown option env=combolok; choose from combolock,"),
        ("briee", "agent.game.rounds=-1", "error: agent.game.rounds=-1: input should be greater than or"),
        ("briee", "agent.latent_states=1", "agent.latent_states=1: input should be 'auto', or input should"),
        ("briee", "env.horizon=1000000", "of memory"),
        ("covgame", "stop.episodes=0", "stop.episodes=0: input should be greater"),
    ],
)
def test_a_bad_value_gets_one_line_and_leaves_no_run(shell, package, word, expected):
    assert expected in shell.refusal(package, word, env={"WANDB_MODE": "offline"})
    assert not list(shell.folder.iterdir())


def test_a_jobs_label_shows_the_seed_that_a_long_folder_name_lost():
    short = ["++seed=3", "++env.seed=1", "++stop.episodes=9"]
    assert job_label(job_folder(short, swept=["seed"]), short) == "env.seed=1,seed=3"
    long = [*short, f"++env.wrappers=[{'module.Wrapper,' * 9}]"]
    folder = job_folder(long, swept=["seed"])
    assert job_label(folder, long) == f"{folder} (seed=3)"
