"""What both reports share: the command line, the table in the terminal, and the CSV files."""

import argparse
import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from briee.experiment.cli.messages import explained_errors
from briee.experiment.errors import InputError
from briee.experiment.reports.figures import figure
from briee.experiment.reports.runs import StoredRun, find_runs
from briee.experiment.reports.statistics import Estimate, censored_median
from briee.experiment.store.storage import explaining_write_errors, writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass
class Experiment:
    """The seeds of one experiment."""

    labels: dict[str, Any]
    runs: list[StoredRun]

    @property
    def finished(self) -> list[StoredRun]:
        return [run for run in self.runs if run.state == "finished"]

    @property
    def has_goal(self) -> bool:
        return any(run.has_goal for run in self.finished)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "reached": sum(run.reached for run in self.finished),
            "censored": sum(run.has_goal and not run.reached for run in self.finished),
            "no_goal": sum(not run.has_goal for run in self.finished),
            "failed": sum(run.state == "failed" for run in self.runs),
            "unfinished": sum(run.state in ("interrupted", "unfinished") for run in self.runs),
        }

    def cost(self, key: str = "episodes", per: str | None = None) -> Estimate | None:
        """The median of the summary's `key` when the goal was reached, or at the end if there was none.

        It is in units of the summary's key `per`, if one is given.
        """
        runs = [run for run in self.finished if key in run.summary and (per is None or run.summary.get(per))]
        values = [run.summary[key] / (run.summary[per] if per else 1) for run in runs]
        return censored_median(values, [run.reached or not run.has_goal for run in runs]) if runs else None

    def final_return(self) -> Estimate | None:
        """The median return of the saved policies."""
        values = [run.summary["return"] for run in self.finished if run.summary.get("return") is not None]
        return censored_median(values, [True] * len(values)) if values else None


Column = tuple[Callable[[Experiment], Estimate | None], str]  # an estimate, and the format to print it in
Writer = Callable[[list[StoredRun], "Report", argparse.Namespace], None]


class Report:
    """The folder that a report's files go to."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[str] = []
        with explaining_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)

    def tabulate(self, experiments: Sequence[Experiment], goal: str, columns: Mapping[str, Column]) -> None:
        """Print a row for each experiment, and write report.csv. `goal` names the count of successes."""
        aimless = any(experiment.counts["no_goal"] for experiment in experiments)
        printed, stored = [], []
        for experiment in experiments:
            counts = {goal if name == "reached" else name: n for name, n in experiment.counts.items()}
            stored.append(experiment.labels | counts)
            printed.append({key: value for key, value in stored[-1].items() if aimless or key != "no_goal"})
            for name, (estimator, spec) in columns.items():
                estimate = estimator(experiment)
                printed[-1][name] = estimate and estimate.describe(spec)
                parts = asdict(estimate) if estimate else {}
                stored[-1] |= {f"{name}_{part}": value for part, value in parts.items()}
        _print_table(printed)
        print(
            "Medians over seeds [95% bootstrap interval]. Censored runs missed their goal; > marks a bound."
        )
        if aimless:
            print("Runs without a goal show what they used, and are compared by their return.")
        self.write_csv("report.csv", stored)

    def write_csv(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        # Without the byte-order mark, Excel reads accents in its local code page.
        with (
            writing(self.folder / name) as path,
            path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
        ):
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
        self.files.append(name)

    @contextmanager
    def figure(self, name: str, size: tuple[float, float]) -> Iterator["Figure"]:
        """Yield an empty figure, and save it as PNG and PDF."""
        with (
            writing(self.folder / f"{name}.png") as png,
            writing(self.folder / f"{name}.pdf") as pdf,
            figure(png, pdf, size=size) as picture,
        ):
            yield picture
        self.files.append(f"{name}.{{png,pdf}}")


def file_names(labels: Sequence[str]) -> list[str]:
    """A distinct and portable part of a file name for each label."""
    names = [re.sub(r"[^\w.=-]+", "_", label, flags=re.ASCII)[:100] or "runs" for label in labels]
    clash = len({name.lower() for name in names}) < len(names)
    return [f"{name}_{index}" if clash else name for index, name in enumerate(names)]


def command_line(package: str) -> argparse.ArgumentParser:
    """The arguments that both reports take."""
    parser = argparse.ArgumentParser(
        f"python -m {package}.report", description="A table, CSV files and figures from the runs in a folder."
    )
    parser.add_argument("folder", type=Path, help="searched at any depth, so it may hold several sweeps")
    parser.add_argument("--out", type=Path, help="where the files go (default: FOLDER/report)")
    return parser


@explained_errors()
def main(
    package: str, flags: argparse.Namespace, belongs: Callable[[StoredRun], bool], write: Writer
) -> None:
    """Give `write` the runs that `belongs` accepts, and list them all."""
    root, out = flags.folder, flags.out or flags.folder / "report"
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    runs = find_runs(root)
    own = [run for run in runs if belongs(run)]
    for run in runs:
        if run.state == "finished" and not belongs(run):
            run.state, run.note = "foreign", f"not a run of {package}.train"
    if not own:
        _print_others(runs)
        raise InputError(f"{root} holds no run of {package}.train")
    report = Report(out)
    write(own, report, flags)
    report.write_csv("runs.csv", [_describe(run, root) for run in runs])
    _print_others(runs)
    print(f"\nWrote to {out}: {', '.join(report.files)}")


def _describe(run: StoredRun, root: Path) -> dict[str, Any]:
    folder = f"./{run.folder.relative_to(root).as_posix()}"  # or a spreadsheet reads 2027-01-02 as a date
    return {
        "folder": folder,
        "state": run.state,
        "note": run.note,
        **run.choices,
        **run.summary,
        **run.config,
    }


def _print_others(runs: Sequence[StoredRun]) -> None:
    if others := [run for run in runs if run.state != "finished"]:
        print(f"\nNot in the medians ({len(others)} of {len(runs)} runs):")
        for run in others:
            print(f"  {run.folder}: {run.state}: {run.note}")


def _print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    names = list(rows[0])
    lines = [names, *(["-" if row[name] is None else str(row[name]) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
