"""Iterative soft thresholding with momentum."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.solvers.ista import Ista
from sparsecli.solvers.penalties import Shrink
from sparsecli.solvers.proximal import Problem, State, dots


def reference(
    patch: NDArray, atoms: NDArray, lam: float, shrink: Shrink, step: float, iterations: int
) -> NDArray:
    """ISTA's step, taken from  y = α + (t − 1)/t′·(α − α_before),  with  t′ = (1 + √(1 + 4t²))/2.

    Beck and Teboulle (2009). t starts again from 1 whenever the momentum points uphill, as in
    O'Donoghue and Candès (2015).
    """
    code, leading, pace = np.zeros(len(atoms)), np.zeros(len(atoms)), 1.0
    for _ in range(iterations):
        new = shrink(leading + step * atoms @ (patch - leading @ atoms), step * lam)
        pace = 1 if (leading - new) @ (new - code) > 0 else pace
        next_pace = (1 + np.sqrt(1 + 4 * pace**2)) / 2
        code, leading, pace = new, new + (pace - 1) / next_pace * (new - code), next_pace
    return code


@dataclass(frozen=True, kw_only=True)
class Fista(Ista):
    """`Ista` with momentum and restarts."""

    accelerated: ClassVar[bool] = True
    stable_below: ClassVar[float] = 4 / 3

    iterations: int = 10_000

    def start(self, problem: Problem, codes: Matrix) -> State:
        return super().start(problem, codes)._replace(memory=(codes, np.ones_like(problem.levels)))

    def advance(self, problem: Problem, state: State) -> State:
        leading, pace = state.memory
        codes = super().advance(problem, State(leading, state.steps)).codes
        change = codes - state.codes
        uphill = problem.penalty.over_runs(np.add, dots(leading - codes, change)) > 0
        pace = np.where(uphill, 1, pace)
        next_pace = (1 + np.sqrt(1 + 4 * pace**2)) / 2
        change *= (pace - 1) / next_pace
        return State(codes, state.steps, (codes + change, next_pace))
