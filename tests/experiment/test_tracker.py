import json
import socket
import subprocess
import sys

import psutil
import wandb

from briee.experiment import tracker
from briee.experiment.record import Record


def records_of(folder):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(folder / "wandb/latest-run")]
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]


def read_back(folder):
    """The `run` record and the history of the folder's latest W&B run."""
    records = records_of(folder)
    history = [record["history"]["item"] for record in records if "history" in record]
    run = next(record["run"] for record in records if "run" in record)
    return run, [{key: value for key, value in row.items() if not key.startswith("_")} for row in history]


def test_each_job_has_its_own_offline_run_with_every_row_after_a_resume(shell):
    words = ("-m", "seed=0,1", "hydra.sweep.dir=my sweep")
    shell.run("toy", *words, "stop.episodes=2", env={"WANDB_MODE": None})
    shell.run("toy", *words, "stop.episodes=4", env={"WANDB_MODE": None})
    for seed in (0, 1):
        run, history = read_back(shell.folder / f"my sweep/seed={seed}")
        assert (run["run_group"], run["config"]["update"]["seed"]) == ("my sweep", seed)
        rows = shell.rows(f"my sweep/seed={seed}")
        assert history == [{"episodes": index + 1, "return": rows[index]["return"]} for index in range(4)]


def test_an_unreachable_server_leaves_an_offline_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tracker, "_NETWORK_SECONDS", 1.0)
    wandb.teardown()  # W&B reads its environment once
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        with Record(tmp_path, tracker_mode="online") as record:
            record.begin(1)
            record.log({"episodes": 1, "return": 0.5})
        wandb.teardown()
    assert "keeping its run offline" in capsys.readouterr().err
    assert read_back(tmp_path)[1] == [{"episodes": 1, "return": 0.5}]


def test_the_death_of_its_helper_loses_no_metric_and_no_later_run(shell, capsys):
    with Record(shell.folder / "first", tracker_mode="offline") as record:
        record.begin(2)
        record.log({"episodes": 1})
        (helper,) = [child for child in psutil.Process().children() if child.name() == "wandb-core"]
        helper.kill()
        shell.wait_until(lambda: helper.status() == psutil.STATUS_ZOMBIE)
        record.log({"episodes": 2})
    with Record(shell.folder / "second", tracker_mode="offline") as record:
        record.begin(1)
        record.log({"episodes": 1})
    wandb.teardown()
    assert capsys.readouterr().err.count("W&B failed") == 1
    assert shell.rows("first") == [{"episodes": 1}, {"episodes": 2}]
    assert read_back(shell.folder / "second")[1] == [{"episodes": 1}]


def test_dryrun_means_offline_and_a_terminated_run_is_no_success(shell):
    process = shell.start("toy", "hydra.run.dir=run", "hold_at=2", env={"WANDB_MODE": "dryrun"})
    shell.wait_until(lambda: len(shell.rows("run")) == 2)
    process.terminate()
    assert "W&B is offline" in process.communicate()[1]
    assert [
        record["exit"].get("exit_code") for record in records_of(shell.folder / "run") if "exit" in record
    ] == [1]


def test_a_picture_is_among_the_files_of_an_offline_run(tmp_path):
    with Record(tmp_path, tracker_mode="offline") as record:
        record.begin(1)
        with record.writing("run.png") as path:
            path.write_bytes(b"pixels")
    wandb.teardown()
    listed = [each for record in records_of(tmp_path) for each in record.get("files", {}).get("files", [])]
    assert "run.png" in [each["path"] for each in listed]
    assert (tmp_path / "wandb/latest-run/files/run.png").read_bytes() == b"pixels"
