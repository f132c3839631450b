"""Approximate a sequence of effects by the best few constant runs."""

import numpy as np

from onetrunk.engine.jit.decorators import kernel
from onetrunk.utils.typing import Array


def find_runs(effect: Array, hessians: Array, run_cost: float) -> Array:
    """Return the run, from 0, of each bin of `effect` (outputs, bins).

    The runs minimize half the Hessian-weighted squared error plus `run_cost` for each run.
    """
    sums = np.zeros((effect.shape[1] + 1, len(effect)), np.complex128)
    np.cumsum((hessians * (effect + 1j)).T, axis=0, out=sums[1:])
    starts, runs = np.empty((2, len(sums)), np.int64)
    _find_runs(sums, run_cost, np.empty(len(sums)), starts, runs)
    return runs[:-1]


@kernel
def _find_runs(sums: Array, run_cost: float, gains: Array, starts: Array, runs: Array) -> None:
    """Dynamic programming: `gains[end]` is the best for the bins before `end`."""
    gains[0] = 0.0
    for end in range(1, len(sums)):
        gains[end] = -np.inf
        for start in range(end):
            gain = gains[start] - run_cost
            for output in range(sums.shape[1]):
                run = sums[end, output] - sums[start, output]
                gain += run.real * run.real / (2 * run.imag + 1e-12)
            if gain > gains[end]:
                gains[end], starts[end] = gain, start
    end, count = len(sums) - 1, 0
    while end:
        for index in range(starts[end], end):
            runs[index] = count
        end, count = starts[end], count + 1
    for index in range(len(sums) - 1):
        runs[index] = count - 1 - runs[index]
