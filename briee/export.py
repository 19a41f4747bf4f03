"""python -m briee.export RUN_DIR --minari me/maze-v0: the dataset of a briee or covgame run, for Minari."""

import argparse
from pathlib import Path

import numpy as np

from briee.datasets.files import FILE_NAME, UNKNOWN, EpisodeFile, FieldSpace, Spaces, array_names
from briee.datasets.minari_format import write_minari
from briee.experiment.cli.messages import explained_errors
from briee.experiment.errors import InputError
from briee.experiment.store.archive import require_intact
from briee.experiment.store.folder import require_one_run


def export_minari(run: Path | str, name: str) -> int:
    """Write the run's episodes as the local Minari dataset `name`, and return their number."""
    if (path := Path(run) / FILE_NAME).with_suffix(".parts").exists():
        raise InputError(f"the run in {run} is under way or was killed; let it finish, or resume it, first")
    if not path.exists():
        require_one_run(Path(run))
        raise InputError(f"{path} is missing: a briee run writes it when it stops, with save_dataset=true")
    require_intact(path)
    file = EpisodeFile(path)
    if file.spaces:
        return write_minari(name, file.chunks(array_names(file.spaces)), file.spaces, file.headers)
    if absent := {"states", "rewards", "terminated"} - file.headers.keys():
        raise InputError(f"{path} was not written by a run: it lacks {', '.join(sorted(absent))}")
    chunks = file.chunks(["states", "actions", "rewards", "terminated", UNKNOWN])
    renamed = (chunk | {"observations": chunk["states"]} for chunk in chunks)
    return write_minari(
        name, renamed, _covgame_spaces(file), file.headers | {"observations": file.headers["states"]}
    )


def _covgame_spaces(file: EpisodeFile) -> Spaces:
    """The sizes are in the task's own file. Only best_policy's lacks the actions, but it tries them all."""
    lowest, states, actions = 0, 1, 1
    for chunk in file.chunks(["states", "actions"]):
        # A dataset that was topped up may have -1 in place of a terminal state.
        lowest = min(lowest, int(chunk["states"][:, 1:][chunk["actions"] >= 0].min()))
        states = max(states, int(chunk["states"].max()) + 1)
        actions = max(actions, int(chunk["actions"].max()) + 1)
    if (path := file.path.with_name("coverage.npz")).exists():
        _, states, actions = np.load(path)["counts"].shape
    elif (path := file.path.with_name("model.npz")).exists():
        _, states, actions = np.load(path)["shape"].tolist()
    elif (path := file.path.with_name("policy.npz")).exists():
        states = np.load(path)["policy"].shape[1]
    return Spaces((FieldSpace((), (states - lowest,), (lowest,)),), actions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m briee.export", description="Write a run's dataset for Minari."
    )
    parser.add_argument("run", type=Path, metavar="RUN_DIR", help="the folder of a briee or covgame run")
    parser.add_argument("--minari", required=True, metavar="ID", help="the new dataset, such as me/maze-v0")
    flags = parser.parse_args()
    with explained_errors():
        print(f"Wrote {export_minari(flags.run, flags.minari):,} episodes as {flags.minari}")
