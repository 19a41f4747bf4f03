"""Counts what a GPU could not speed up in the CNN job: its operators, and its reads back to the host.

From the repository's root, with no GPU needed: python -m launch.benchmark_operators
"""

import inspect
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # where "Extending PyTorch" documents it

from launch.benchmark_briee import FIRST_SEED, IMAGES, Task, run

# The host waits for these, since it needs a value or the size of the result.
READS = {
    Tensor.numpy, Tensor.tolist, Tensor.item, Tensor.__bool__, Tensor.__int__, Tensor.__float__,
    Tensor.__index__, Tensor.nonzero, Tensor.unique, Tensor.equal, torch.equal,
}  # fmt: skip
PARTS = {
    "repeat": "The trunk's gradient steps",
    "fit": "The rest of RepLearn",
    "collect": "Collecting",
    "_evaluate": "Evaluation",
    "evaluate": "Evaluation",
}
operators: Counter[str] = Counter()
reads: Counter[str] = Counter()


def part() -> str:
    """The innermost of PARTS that is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name not in PARTS:
        frame = frame.f_back
    return PARTS[frame.f_code.co_name] if frame else "Other"


class CountOperators(TorchDispatchMode):
    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not operator.is_view:
            operators[part()] += 1
        return operator(*args, **kwargs or {})


class CountReads(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in READS:
            reads[part()] += 1
        return function(*args, **kwargs or {})


def main() -> None:
    with CountOperators(), CountReads():
        summary, _ = run(Task("Glyphs", IMAGES), FIRST_SEED)
    print(f"{summary['episodes']:,} episodes in {summary['rounds']} rounds\n")
    print("| Part | Operators, without views | Host reads |\n|---|---|---|")
    for name, count in operators.most_common():
        print(f"| {name} | {count:,} | {reads[name]:,} |")
    print(f"| All | {operators.total():,} | {reads.total():,} |")


if __name__ == "__main__":
    main()
