"""The command line of both packages: Hydra, with keys checked first and user errors reduced to one line."""

import argparse
import itertools
import os
import signal
import sys
from pathlib import Path

import hydra
from hydra.core.override_parser.types import Glob
from omegaconf import DictConfig, OmegaConf

from briee.experiment.cli import sweep
from briee.experiment.cli.messages import explained_errors
from briee.experiment.cli.overrides import given_folder, parse
from briee.experiment.cli.resuming import stored_runs
from briee.experiment.cli.sources import Sources
from briee.experiment.cli.workers import stop_workers
from briee.experiment.errors import InputError
from briee.experiment.terms import SHIPPED

_HYDRA_FLAGS = ("--cfg", "--info", "--hydra-help")


def main(package: str | Path, job: str) -> None:
    """Run `job(config, record)`, given by its dotted path, once or for each job of a sweep."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of printing them
    signal.signal(signal.SIGINT, stop_workers)
    signal.signal(signal.SIGTERM, stop_workers)

    def task(_: DictConfig) -> None:
        from briee.experiment.cli.job import run_job  # so that help and typos wait for none of its imports

        run_job(sources, job)

    try:
        with explained_errors():
            sources = _read_arguments(SHIPPED / package)
            sources.search()
            hydra.main(None, sources.root, version_base="1.3")(task)()
    except KeyboardInterrupt:  # a second Ctrl-C
        sys.exit(128 + signal.SIGINT)


def _read_arguments(package: Path) -> Sources:
    """Check the keys of every job, and rewrite `sys.argv` as Hydra needs it."""
    parser = argparse.ArgumentParser(f"python -m {package.name}.train", add_help=False, allow_abbrev=False)
    parser.usage = "%(prog)s [flags] [group=option ...] [key=value ...] [hydra.{run,sweep}.dir=FOLDER]"
    parser.add_argument("-h", "--help", action="store_true", help="list the groups and keys, and exit")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values, as in seed=0,1,2")
    parser.add_argument("--config-dir", "-cd", type=Path, metavar="DIR", help="add your own YAML files")
    parser.add_argument("--config-name", "-cn", default=package.name, metavar="NAME", help="your root config")
    parser.epilog = f"Hydra's {', '.join(_HYDRA_FLAGS)} work too."
    flags, words = parser.parse_known_args()
    passed = [word for word in words if "=" not in word] if set(words) & set(_HYDRA_FLAGS) else []
    sources = Sources(package, flags.config_name, flags.config_dir and flags.config_dir.resolve())
    if sources.own:
        sources.require_visible(sources.own)
    overrides = [parse(word, sources, sweeping=flags.multirun) for word in words if word not in passed]
    sweep.require_right_mode({each.key_or_group for each in overrides}, flags.multirun)
    jobs, checked = 1, []
    for override in overrides:
        key, value = override.key_or_group, override.value()
        if isinstance(value, Glob):
            values = value.filter(sources.options(key))
        elif override.is_sweep_override():
            if not (flags.multirun or flags.help):
                raise InputError(
                    f"{key} has several values; add -m to sweep them, or write {key}=[a,b] for a list "
                    f"and \"{key}='a,b'\" for text"
                )
            values = list(override.sweep_string_iterator())
        else:
            values = [str(override.input_line).partition("=")[2]]
        jobs *= len(values)
        if not (sources.is_group(key) or key.endswith("_target_")):  # its other values have the same keys
            values = values[:1]
        checked.append([f"{override.get_key_element()}={each}" for each in values])
    folder = given_folder(overrides, "hydra.sweep.dir" if flags.multirun else "hydra.run.dir")
    runs = stored_runs(folder.glob("*") if flags.multirun else [folder]) if folder else []
    for job in itertools.product(*checked):
        config, choices = sources.configure(job, runs)
        if flags.help:
            groups = "".join(f"  {group}: {', '.join(sources.options(group))}\n" for group in sorted(choices))
            print(f"{parser.format_help()}\nGroups:\n{groups}\nKeys:")
        if flags.help or passed == ["--cfg", "job"]:
            print(OmegaConf.to_yaml(config), end="")
            sys.exit()
    first = ["-m", *sweep.prepared(overrides, jobs)] if flags.multirun else []
    sys.argv[1:] = [*first, *(str(each.input_line) for each in overrides), *passed]
    return sources
