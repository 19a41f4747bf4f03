"""python -m briee.report DIR: the cost of solving and the final return by horizon, and learning curves."""

import argparse
from collections.abc import Sequence

from briee.analysis import reference_results
from briee.analysis.comparison import AXES, draw_costs, draw_curves, draw_returns
from briee.experiment.reports.figures import styles_of
from briee.experiment.reports.labels import variants
from briee.experiment.reports.reporting import Experiment, Report, command_line, file_names, main
from briee.experiment.reports.runs import StoredRun, grouped
from briee.experiment.store.settings import whole_number


def belongs(run: StoredRun) -> bool:
    return "env" in run.choices or "solved" in run.summary


def write(runs: list[StoredRun], report: Report, flags: argparse.Namespace) -> None:
    experiments = _experiments(runs)
    columns = {
        "episodes": (Experiment.cost, ",.0f"),
        "env_steps": (lambda experiment: experiment.cost("env_steps"), ",.0f"),
        "return": (Experiment.final_return, ".4g"),
    }
    report.tabulate(experiments, "solved", columns)
    _warn_of_unequal_budgets(experiments)
    drawn = [each for each in experiments if each.finished]
    styles = styles_of(each.labels["agent"] for each in drawn)
    by_env = grouped(drawn, lambda each: each.labels["env"])
    for of_env, name in zip(by_env.values(), file_names(list(by_env)), strict=True):
        if aimed := [each for each in of_env if each.has_goal and each.cost(flags.axis)]:
            published = (
                _published(aimed[0].finished[0]) if flags.published and flags.axis == "episodes" else []
            )
            draw_costs(report, f"{flags.axis}_{name}", aimed, styles, flags.axis, published)
        if scored := [each for each in of_env if each.final_return()]:
            draw_returns(report, f"returns_{name}", scored, styles)
        prefix = "curves" if flags.axis == "episodes" else f"curves_{flags.axis}"
        draw_curves(report, f"{prefix}_{name}", of_env, styles, flags.axis)


def _warn_of_unequal_budgets(experiments: Sequence[Experiment]) -> None:
    """The budget is not in a label, so nothing else shows that some returns had more episodes."""
    by_task = grouped(experiments, lambda each: (each.labels["env"], each.labels["horizon"]))
    for (env, horizon), rivals in by_task.items():
        runs = [run for each in rivals for run in each.finished]
        spent = min((run.summary["episodes"] for run in runs if not run.settled), default=None)
        if spent and any(run.summary["episodes"] > spent for run in runs):
            where = f"{env} at horizon {horizon}" if horizon else env
            print(
                f"On {where}, returns are not at one budget: a run spent its {spent:,} episodes, "
                "and others used more."
            )


def _experiments(runs: Sequence[StoredRun]) -> list[Experiment]:
    def defines_task(key: str) -> bool:
        return key.partition(".")[0] in ("env", "stop", "task", "target")

    experiments = []
    for task, of_task in grouped(runs, lambda run: run.choices.get("task", "solve")).items():
        envs = variants(of_task, "env", lambda key: defines_task(key) and key != "env.horizon", ["env.id"])
        for env, of_env in envs.items():
            labels = {"env": env if task == "solve" else f"{env} task={task}"}
            for agent, of_agent in variants(of_env, "agent", lambda key: not defines_task(key)).items():
                horizons = grouped(of_agent, _horizon)
                for horizon in sorted(horizons, key=lambda value: value or 0):
                    experiments.append(
                        Experiment(labels | {"agent": agent, "horizon": horizon}, horizons[horizon])
                    )
    return experiments


def _horizon(run: StoredRun) -> int | None:
    """None where the environment chose it."""
    return whole_number(run.config.get("env.horizon"))


def _published(run: StoredRun) -> Sequence[reference_results.Published]:
    """The published figures for this run's environment, unless it changed that environment or its goal."""
    env = run.choices.get("env", "")
    settings = {f"env.{key}": value for key, value in reference_results.SETTINGS.get(env, {}).items()}
    same = all(run.config.get(key) == value for key, value in (settings | reference_results.GOAL).items())
    return (
        reference_results.RESULTS.get(env, []) if same and run.choices.get("task", "solve") == "solve" else []
    )


if __name__ == "__main__":
    parser = command_line("briee")
    parser.add_argument("--axis", choices=AXES, default="episodes", help="what the figures count")
    parser.add_argument(
        "--no-published", dest="published", action="store_false", help="leave out published figures"
    )
    main("briee", parser.parse_args(), belongs, write)
