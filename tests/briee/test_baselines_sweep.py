"""launch/compare.sh, with this interpreter standing in for the environment that it would set up."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def compare(tmp_path):
    python = tmp_path / "venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    shutil.copy(ROOT / "pyproject.toml", tmp_path / "venv/installed.toml")

    def run(agents, tasks, *words):
        settings = {"BRIEE_VENV": str(tmp_path / "venv"), "BRIEE_LAUNCHER": "basic"}
        settings |= {"BRIEE_AGENTS": agents, "BRIEE_TASKS": tasks}
        command = [ROOT / "launch/compare.sh", *words]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )

    return run


def reported(folder):
    return list(csv.DictReader((folder / "report/report.csv").read_text("utf-8-sig").splitlines()))


def test_the_quick_form_runs_and_draws_the_chosen_tasks(compare, tmp_path):
    words = "quick", "my runs", "seed=0", "stop.episodes=400", "tracker.mode=disabled"
    result = compare("flambe", "lock,exogenous", *words)
    assert result.returncode == 0, result.stderr
    rows = reported(tmp_path / "my runs")
    assert {(row["env"], row["agent"], row["horizon"], row["censored"]) for row in rows} == {
        *(("combolock", "flambe", horizon, "1") for horizon in ("6", "12", "25")),
        ("combolock_exogenous", "flambe", "10", "1"),
    }
    assert (tmp_path / "my runs/report/episodes_combolock.png").exists()


def test_each_gymnasium_task_is_one_row_for_all_its_seeds(compare, tmp_path):
    for extra in ("bsuite", "shimmy", "minigrid"):
        pytest.importorskip(extra)
    words = "quick", "runs", "seed=0,1", "stop.episodes=1", "tracker.mode=disabled", "env.horizon=1"
    result = compare("ppo", "deep_sea,door_key", *words)
    assert result.returncode == 0, result.stderr
    door_key, deep_sea = reported(tmp_path / "runs")
    assert "DoorKey-5x5" in door_key["env"] and "deep_sea" in deep_sea["env"]
    assert door_key["censored"] == deep_sea["censored"] == "2"


@pytest.mark.parametrize(
    "agents, tasks, typo", [("homer,flambee", "", "flambee"), ("", "lock,sea", "names sea")]
)
def test_a_mistyped_name_is_refused(compare, agents, tasks, typo):
    result = compare(agents, tasks, "quick", "runs")
    assert result.returncode == 2
    assert typo in result.stderr
