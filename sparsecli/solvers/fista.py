"""Iterative soft thresholding with momentum."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.records.kinds import Matrix
from sparsecli.solvers.ista import Ista
from sparsecli.solvers.penalties import Prox
from sparsecli.solvers.proximal import Problem, State, dots


def reference(
    patch: NDArray, atoms: NDArray, lam: float, prox: Prox, step: float, iterations: int
) -> NDArray:
    """Return the code after some of ISTA's steps, each taken from the extrapolated point y.

        y = α + (t − 1)/t′·(α − α_before),   t′ = (1 + √(1 + 4t²))/2

    Beck and Teboulle (2009). t starts again from 1 whenever the momentum points uphill, as in
    O'Donoghue and Candès (2015).
    """
    code = np.zeros(len(atoms))
    extrapolated = np.zeros(len(atoms))
    t = 1.0
    for _ in range(iterations):
        new = prox(extrapolated + step * atoms @ (patch - extrapolated @ atoms), step * lam)
        if (extrapolated - new) @ (new - code) > 0:
            t = 1
        next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
        extrapolated = new + (t - 1) / next_t * (new - code)
        code, t = new, next_t
    return code


@dataclass(frozen=True, kw_only=True)
class Fista(Ista):
    """Minimise what `Ista` does, with momentum and restarts."""

    accelerated: ClassVar[bool] = True
    stable_below: ClassVar[float] = 4 / 3

    iterations: int = 10_000

    def start(self, problem: Problem, codes: Matrix) -> State:
        return super().start(problem, codes)._replace(memory=(codes, np.ones_like(problem.levels)))

    def advance(self, problem: Problem, state: State) -> State:
        extrapolated, t = state.memory
        codes = super().advance(problem, State(extrapolated, state.steps)).codes
        change = codes - state.codes
        uphill = problem.penalty.over_runs(np.add, dots(extrapolated - codes, change)) > 0
        t = np.where(uphill, 1, t)
        next_t = (1 + np.sqrt(1 + 4 * t**2)) / 2
        change *= (t - 1) / next_t
        return State(codes, state.steps, (codes + change, next_t))
