import argparse
import csv
import itertools
import math
from contextlib import contextmanager

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import stats

from briee.analysis.comparison import learning_curves
from briee.analysis.reference_results import SETTINGS
from briee.experiment.record import Record
from briee.experiment.reports.labels import variants
from briee.experiment.reports.reporting import Report
from briee.experiment.reports.runs import StoredRun, find_runs
from briee.experiment.reports.statistics import censored_median
from briee.experiment.store.settings import flatten
from briee.report import _published, write
from covgame import report as covgame_report

names = itertools.count()


def store(root, choices, config, summary, rows=(), budget=1000, error=None):
    folder = root / f"run{next(names)}"
    config = config | {"stop": {"episodes": budget, "target_share": 0.99}, "noise_seed": config["seed"]}
    with Record(folder, config, choices=choices, derived={"noise_seed": "${seed}"}) as record:
        record.begin(budget)
        for episodes, value in rows:
            record.log({"episodes": episodes, "env_steps": 6 * episodes, "return": value})
        if error:
            record.mark_failed(error)
        elif summary:
            record.finish(summary)
    return folder


def lock_run(root, seed, episodes, solved=True, agent="briee", env=None, **options):
    summary = episodes and {"solved": solved, "episodes": episodes, "return": float(solved)}
    config = {"seed": seed, "env": env or {"horizon": 6}}
    return store(root, {"env": "combolock", "agent": agent}, config, summary, **options)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_interval_agrees_with_scipys_bootstrap():
    values = np.random.default_rng(0).lognormal(size=200)
    expected = stats.bootstrap([values], np.median, method="percentile", rng=1).confidence_interval
    estimate = censored_median(values, [True] * len(values))
    assert (estimate.median, estimate.censored) == (np.median(values), False)
    assert (estimate.low, estimate.high) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("values", "reached", "median", "censored"),
    [
        ([1, 2, 9], [True, True, False], 2, False),
        ([1, 9, 9], [True, False, False], 9, True),
        ([1, 5, 9], [False, True, True], 5, True),  # the first run might have needed more than 5
    ],
)
def test_a_median_that_depends_on_a_censored_run_is_a_bound(values, reached, median, censored):
    estimate = censored_median(values, reached)
    assert (estimate.median, estimate.censored, estimate.high) == (median, censored, math.inf)


def test_a_solved_run_keeps_its_return_until_an_unsolved_one_ends(tmp_path):
    lock_run(tmp_path, 0, 100, rows=[(10, 0.25), (50, None)])
    lock_run(tmp_path, 1, 1000, solved=False, rows=[(10, 0.5)])
    lock_run(tmp_path, 2, 5000, rows=[(10, 0.75)], budget=9000)
    runs = sorted(find_runs(tmp_path), key=lambda run: run.config["seed"])
    episodes, returns = learning_curves(runs)
    assert (episodes[0], episodes[-1]) == (10, 1000)
    np.testing.assert_array_equal(returns[0], np.where(episodes < 100, 0.25, 1))
    np.testing.assert_array_equal(returns[2], 0.75)


def test_runs_that_derive_a_key_in_different_ways_are_different_experiments(shell):
    shell.run("toy", "-m", "seed=1,2", "goal='1${seed}','2${seed}'", "hydra.sweep.dir=sweep")
    found = variants(find_runs(shell.folder), "", lambda key: True)
    assert {label: [(run.config["goal"], run.state) for run in runs] for label, runs in found.items()} == {
        "goal=1${seed}": [("11", "finished"), ("12", "finished")],
        "goal=2${seed}": [("21", "finished"), ("22", "finished")],
    }


def test_briees_report_drops_no_run(shell):
    root = shell.folder / "mes résultats"
    for seed, episodes in enumerate([300, 100, 200]):
        lock_run(root, seed, episodes)
        lock_run(root, seed, 1000, solved=False, agent="homer")
    lock_run(root, 0, 50, solved=False, budget=50)
    lock_run(root, 3, None, error=ValueError("=1+1"))
    lock_run(root, 4, None)
    (lock_run(root, 5, 100) / "summary.json").write_text("{")
    lock_run(root, 0, 70, agent="=cmd|$x^$")

    printed = shell.run("briee.report", str(root)).stdout
    assert "200 [100, 300]" in printed and ">1,000 [1,000, inf]" in printed and "ValueError: =1+1" in printed
    table = {row["agent"]: row for row in read_csv(root / "report/report.csv")}
    assert set(table) == {"briee", "homer", "'=cmd|$x^$"}
    counts = ("solved", "censored", "failed", "unfinished", "episodes_median")
    assert [float(table["briee"][key]) for key in counts] == [3, 0, 1, 1, 200]
    assert [float(table["homer"][key]) for key in counts] == [0, 3, 0, 0, 1000]
    states = sorted(row["state"] for row in read_csv(root / "report/runs.csv"))
    assert states == ["failed", *["finished"] * 7, "repeated", "unfinished", "unreadable"]
    for name in ("episodes_combolock", "curves_combolock"):
        assert (root / f"report/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (root / f"report/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_covgames_report_divides_each_run_by_its_own_phi_star(shell):
    for count, (seed, (episodes, phi_star)) in itertools.product(
        (20, 100), enumerate([(3, 1), (4, 4), (4, 2)])
    ):
        choices = {"mdp": "chain", "task": "cover", "algo": "deficit"}
        summary = {"covered": True, "episodes": count * episodes, "phi_star": 20 * phi_star}
        store(shell.folder, choices, {"seed": seed, "target": {"count": count, "path": None}}, summary)
    shell.run("covgame.report", ".", "--out", "paper")
    table = read_csv(shell.folder / "paper/report.csv")
    assert [(row["target"], float(row["tau_over_phi_star_median"])) for row in table] == [
        ("count=20", 2),
        ("count=100", 10),
    ]
    assert (shell.folder / "paper/chain_cover.pdf").exists()
    assert "holds no run of briee.train" in shell.refusal("briee.report", ".")


@pytest.mark.parametrize(
    "change, shown",
    [
        ({"stop.target_share": 0.99}, True),
        ({"stop.target_share": 0.5}, False),
        ({"stop.target_return": 0.5}, False),
        ({"env.actions": 2}, False),
    ],
)
def test_published_figures_appear_only_beside_the_same_lock_and_goal(tmp_path, change, shown):
    lock = {"actions": 10, "noise": 0.1, "distractors": 0, "flip": False, "decoy": 0.1, "step_reward": 0.0}
    config = {f"env.{key}": value for key, value in lock.items()} | change
    run = StoredRun(tmp_path, "finished", config=config, choices={"env": "combolock"})
    assert bool(_published(run)) == shown


class UnsavedReport(Report):
    """Keeps each figure to look at."""

    def __init__(self, root, axis="episodes", published=True):
        super().__init__(root / "report")
        self.pictures = {}
        write(find_runs(root), self, argparse.Namespace(axis=axis, published=published))

    @contextmanager
    def figure(self, name, size):
        yield self.pictures.setdefault(name, Figure(size))


def test_runs_without_a_goal_are_compared_by_their_return(tmp_path):
    endings = [
        {"solved": None},
        {"solved": None, "converged": True},
        {"solved": False},
    ]  # the last is format 1's
    for seed, (ending, episodes, value) in enumerate(zip(endings, (1000, 300, 1000), (7, 9, 8), strict=True)):
        summary = {"episodes": episodes, "env_steps": 6 * episodes, "return": value, "target_return": None}
        config = {"seed": seed, "env": {"id": "Maze-v0", "horizon": None}}
        store(tmp_path, {"env": "gym"}, config, summary | ending, rows=[(10, 1.0)])
    pictures = UnsavedReport(tmp_path, axis="env_steps").pictures
    (row,) = read_csv(tmp_path / "report/report.csv")
    assert (row["solved"], row["censored"], row["no_goal"], row["episodes_censored"]) == (
        "0",
        "0",
        "3",
        "False",
    )
    assert [float(row[f"return_{part}"]) for part in ("low", "median", "high")] == [7, 8, 9]
    assert float(row["env_steps_median"]) == 6000
    assert set(pictures) == {"returns_gym_id=Maze-v0", "curves_env_steps_gym_id=Maze-v0"}
    (curve,) = pictures["curves_env_steps_gym_id=Maze-v0"].axes[0].lines
    assert curve.get_xydata().tolist() == [[60, 1], [1800, 1], [6000, 8]]


@pytest.mark.parametrize("published", [True, False])
def test_each_published_curve_states_its_bar(tmp_path, published):
    lock_run(tmp_path, 0, 100, env={"horizon": 6} | SETTINGS["combolock"])
    picture = UnsavedReport(tmp_path, published=published).pictures["episodes_combolock"]
    labels = [text.get_text() for legend in picture.legends for text in legend.texts]
    assert ("PPO+RND\nto half the optimum" in labels) if published else labels == ["briee"]
    assert picture.axes[0].get_ylabel() == ("episodes" if published else "episodes to reach the goal")


@pytest.mark.parametrize("name", ["curves", "episodes", "returns"])
def test_equal_results_are_all_visible(tmp_path, name):
    for agent in "abcde":
        lock_run(tmp_path, 0, 100, agent=agent, rows=[(10, 0.25), (50, 0.5)])
    picture = UnsavedReport(tmp_path, published=False).pictures[f"{name}_combolock"]
    colours = [to_rgb(line.get_color()) for line in picture.legends.pop().get_lines()]
    (canvas := FigureCanvasAgg(picture)).draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3] / 255
    assert len(set(colours)) == 5
    assert all((np.abs(pixels - colour).max(axis=-1) < 0.1).sum() > 20 for colour in colours)


def test_equal_lines_show_between_their_markers(tmp_path):
    for agent, horizon in itertools.product("ab", (3, 12)):
        lock_run(tmp_path, 0, 100, agent=agent, env={"horizon": horizon})
    picture = UnsavedReport(tmp_path).pictures["returns_combolock"]
    colours = [to_rgb(line.get_color()) for line in picture.legends.pop().get_lines()]
    (canvas := FigureCanvasAgg(picture)).draw()
    middle = np.array_split(np.asarray(canvas.buffer_rgba())[..., :3] / 255, 7, axis=1)[3]
    assert all((np.abs(middle - colour).max(axis=-1) < 0.1).sum() > 10 for colour in colours)


@pytest.mark.parametrize(("episodes", "warned"), [(1000, False), (3000, True)])
def test_returns_at_unequal_budgets_are_pointed_out(tmp_path, capsys, episodes, warned):
    lock_run(tmp_path, 0, 1000, solved=False, agent="homer")
    lock_run(tmp_path, 0, episodes, budget=5000)
    UnsavedReport(tmp_path)
    assert ("returns are not at one budget" in capsys.readouterr().out) == warned


def labels(option, *agents):
    configs = [flatten({"agent": {"_target_": "briee.agent.Briee"} | agent}) for agent in agents]
    runs = [StoredRun(None, "finished", config=config, choices={"agent": option}) for config in configs]
    return set(variants(runs, "agent", lambda key: True))


def test_labels_name_classes_and_only_the_keys_that_tell_runs_apart():
    built_in, mine = {"_target_": "briee.Elliptical", "scale": 1}, {"_target_": "my.Counts", "weight": 1}
    assert labels("briee", {"bonus": mine}) == {"briee bonus=Counts"}
    assert labels("briee", *({"bonus": each} for each in (built_in, mine, mine | {"weight": 2}, "none"))) == {
        "briee bonus=Elliptical",
        "briee bonus=Counts bonus.weight=1",
        "briee bonus=Counts bonus.weight=2",
        "briee bonus=none",
    }
    assert labels("custom", {"_target_": "my.A", "size": 1}, {"_target_": "my.B"}) == {"A", "B"}
    assert labels("custom", {"_target_": "my.A"}, {"_target_": "your.A"}) == {"my.A", "your.A"}
    assert labels("my_file", {"_target_": "my.A"}) == {"my_file"}


def test_a_cover_run_of_briee_is_not_covgames():
    run = StoredRun(None, "finished", choices={"env": "combolock"}, summary={"covered": True})
    assert not covgame_report.belongs(run)
    assert covgame_report.belongs(StoredRun(None, "finished", summary={"covered": True}))
