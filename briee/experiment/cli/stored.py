"""Build the parts of a stored run again. This runs the code that its configuration names."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from briee.experiment.cli.build import build
from briee.experiment.errors import DamagedFile
from briee.experiment.gym.seeding import repeatable
from briee.experiment.store.defaults import updated
from briee.experiment.store.folder import RunFolder, require_one_run


class StoredConfig:
    """A run's keys, in today's terms. `package` is None if no command line started the run."""

    def __init__(self, folder: Path) -> None:
        require_one_run(folder)
        if (run := (files := RunFolder(folder)).read_config()) is None:
            raise DamagedFile(f"{files.config} is missing")
        self.package, self.keys, today = run.package, OmegaConf.create(), updated(run)
        for key, value in {**today.derived, **today.config}.items() if run.package else ():
            OmegaConf.update(self.keys, key, value)

    def build(self, group: str, **extra: Any) -> Any:
        """With the random draws that the constructor made in the run."""
        with repeatable(self.keys.seed):
            return build(self.keys, group, **extra)
