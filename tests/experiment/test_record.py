import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from briee.experiment import record as record_module
from briee.experiment.errors import InputError, StorageError
from briee.experiment.limits import require_memory
from briee.experiment.record import Record


def config(budget=10, **changes):
    return {"seed": 0, "env": {"horizon": 3}, "stop": {"episodes": budget}} | changes


def leave_partial(folder):
    """Checkpoints after episodes 1 and 2, then a third row that no checkpoint covers."""
    with Record(folder, config()) as record:
        record.begin(10)
        for episodes in (1, 2):
            record.log({"episodes": episodes})
            record.checkpoint({"episodes": episodes})
        record.log({"episodes": 3})


def leave_finished(folder, solved):
    with Record(folder, config()) as record:
        record.begin(10)
        record.log({"episodes": 10})
        record.checkpoint({"episodes": 10})
        return record.finish({"solved": solved, "episodes": 10})


def resume(folder):
    with Record(folder, config()) as record:
        return record.begin(10)


def test_a_notebook_record_needs_no_folder_and_no_heavy_import(tmp_path):
    script = (
        "import sys; from briee.experiment.record import Record\n"
        "with Record() as record:\n"
        "    record.begin(5); record.log({'episodes': 1}); record.checkpoint({}); record.finish({})\n"
        "print(record.history, {'hydra', 'wandb', 'torch', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == "[{'episodes': 1}] set()\n"
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_returns_its_arrays_and_values(tmp_path):
    arrays = {
        "strided": np.arange(12, dtype=np.int16).reshape(3, 4).T,
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 3)),
        "mask": np.array([True, False]),
    }
    values = {"random": np.random.default_rng(1).bit_generator.state, "gap": float("inf"), "none": None}
    with Record(tmp_path, config()) as record:
        record.begin(10)
        record.checkpoint({"levels": [arrays], "values": values, "count": np.int64(3)})
    state = resume(tmp_path)
    assert state["values"] == values and state["count"] == 3
    for name, array in arrays.items():
        np.testing.assert_array_equal(state["levels"][0][name], array, strict=True)


def test_resuming_drops_the_rows_after_the_checkpoint(tmp_path):
    leave_partial(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"episodes": 4, "ret')
    with Record(tmp_path, config()) as record:
        assert record.begin(10) == {"episodes": 2}
        record.log({"episodes": np.int64(3), "gap": float("nan"), "levels": np.array([1, 2])})
    expected = [{"episodes": 1}, {"episodes": 2}, {"episodes": 3, "gap": None, "levels": [1, 2]}]
    assert record.history == expected
    assert [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == expected


@pytest.mark.parametrize(
    ("solved", "budget", "done"), [(True, 20, True), (False, 10, True), (False, 20, False)]
)
def test_only_an_unsolved_run_continues_under_a_raised_budget(tmp_path, solved, budget, done):
    summary = leave_finished(tmp_path, solved)
    with Record(tmp_path, config(budget, tracker={"mode": "online"})) as record:
        assert record.finished == (summary if done else None)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (config(seed=1, env={"horizon": 4}), "env.horizon was 3 and is now 4, seed was 0 and is now 1"),
        (config(budget=5), "stop.episodes is 5, but .* has used 10"),
    ],
)
def test_another_configuration_is_refused_and_changes_nothing(shell, other, message):
    leave_finished(shell.folder, solved=False)
    before = shell.snapshot(".")
    with pytest.raises(InputError, match=message), Record(shell.folder, other):
        pass
    assert shell.snapshot(".") == before


@pytest.mark.parametrize("name", ["dataset.npz", "config.json", "status.json", "model.npz"])
def test_a_file_of_unknown_origin_is_not_overwritten(shell, name):
    (shell.folder / name).write_text('{"mine": 1}')
    before = shell.snapshot(".")
    with pytest.raises(InputError, match=name):
        resume(shell.folder)
    assert shell.snapshot(".") == before


def test_a_truncated_checkpoint_is_reported_and_the_one_before_survives(tmp_path):
    leave_partial(tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(
        InputError, match="truncated or damaged.*delete it to resume from the checkpoint before"
    ):
        resume(tmp_path)
    checkpoint.unlink()
    assert resume(tmp_path) == {"episodes": 1}


def test_files_from_a_newer_release_are_refused(tmp_path):
    leave_partial(tmp_path)
    save_file({}, tmp_path / "checkpoint.safetensors", metadata={"format_version": "99"})
    with pytest.raises(InputError, match="checkpoint.safetensors has format version 99"):
        resume(tmp_path)
    (tmp_path / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="summary.json has format version 99"):
        resume(tmp_path)


def test_lost_metrics_are_noticed(tmp_path):
    leave_partial(tmp_path)
    (tmp_path / "metrics.jsonl").write_text('{"episodes": 1}\n')
    with pytest.raises(InputError, match="has lost rows"):
        resume(tmp_path)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_keeps_the_previous_artefact(tmp_path, number):
    with Record(tmp_path, config()) as record:
        with record.writing("policy.bin") as path:
            path.write_text("whole")
        with pytest.raises(StorageError, match=os.strerror(number)), record.writing("policy.bin") as path:
            path.write_text("ha")
            raise OSError(number, os.strerror(number))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"policy.bin": "whole"}


def test_checkpoints_come_by_time_and_cost_under_a_twentieth(tmp_path, monkeypatch):
    now, saved_at = 0.0, []

    def slow_save(folder, content):
        nonlocal now
        saved_at.append(now)
        now += 10

    monkeypatch.setattr(record_module.time, "monotonic", lambda: now)
    monkeypatch.setattr(record_module.RunFolder, "save_checkpoint", slow_save)
    with Record(tmp_path, config(), checkpoint_seconds=30) as record:
        record.begin(10)
        while now < 10_000:
            now += 1
            if record.checkpoint_due:
                record.checkpoint({})
    assert saved_at[0] == 30
    assert 0.02 < 10 * len(saved_at) / now < 0.05


def test_one_ctrl_c_asks_for_a_checkpoint_and_a_second_stops_at_once(tmp_path):
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), Record(tmp_path, config()) as record:
        record.begin(10)
        assert not record.checkpoint_due
        signal.raise_signal(signal.SIGINT)
        assert record.interrupted and record.checkpoint_due
        signal.raise_signal(signal.SIGINT)
    assert json.loads((tmp_path / "status.json").read_text())["state"] == "interrupted"
    assert signal.getsignal(signal.SIGINT) is handler


def test_memory_is_limited_by_a_slurm_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    require_memory(10**8, "the table")
    with pytest.raises(InputError, match="the table would need about 2.5 TB of memory, and 104.9 MB is"):
        require_memory(25 * 10**11, "the table")
