"""What the solvers for any penalty share: the problem, and iterating until its duality gap closes.

Arrays here have a column for each patch, so that a step is two matrix products, and a penalty works
on all patches at once, whatever its structure.
"""

import math
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.kernels.blocks import ROW_MULTIPLE, zeros
from sparsecli.kernels.codes import CONVERGED, NOT_CONVERGED
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.parallel import spans
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver
from sparsecli.solvers.penalties import PENALTIES, Penalty
from sparsecli.solvers.sparse import Sparse

# The gap costs as much as three steps, so it is looked at only when most should have closed.
_FIRST_CHECK, _MIN_WAIT, _MAX_WAIT = 10, 4, 32
_STEPS_PER_DECADE = 12
# Fewer would leave Python too large a share of the time, and more would not stay in cache.
# It is no power of two, whose rows would all fall on the same few lines of the cache.
_WEIGHTS_AT_ONCE = 7 * 2**14


@dataclass(frozen=True)
class Problem:
    """The task to minimise ½‖known·(x − αD)‖² + ½·ridge·‖α‖² + level·Ω(α) for each column x."""

    atoms: Atoms
    patches: Matrix
    known: NDArray[np.bool_] | None
    levels: Matrix
    penalty: Penalty
    positive: bool
    # A kernel works in these two tiles of columns, with a row for every atom.
    space: Matrix

    def select(self, columns: NDArray[np.int64]) -> "Problem":
        return replace(
            self,
            patches=self.patches.take(columns, 1),
            levels=self.levels[columns],
            known=None if self.known is None else self.known.take(columns, 1),
            penalty=self.penalty.select(columns),
        )

    def residuals(self, codes: Matrix) -> Matrix:
        residuals = self.atoms.rows.T @ codes
        np.subtract(self.patches, residuals, out=residuals)
        return residuals if self.known is None else residuals * self.known

    def prox(self, codes: Matrix, steps: Matrix) -> None:
        """Apply the proximal operator of the penalty and the ridge, in place."""
        if self.positive:
            np.maximum(codes, 0, out=codes)
        self.penalty.prox(codes, steps * self.levels)
        if ridge := self.atoms.ridges[0]:
            codes /= 1 + steps * ridge

    def objective_and_gap(self, state: "State", dual: Matrix | None) -> tuple[NDArray, NDArray]:
        """Return the objective, and the duality gap, which bounds its distance from the minimum.

        A residual, the codes' own or `dual`, is a dual point once it is scaled so that its
        correlations with the atoms have a dual norm of at most λ. A proximal step leaves just what
        lies beyond that.
        """
        codes = state.codes
        ridge = self.atoms.ridges[0]
        noise = self.atoms.precision.noise
        residuals = self.residuals(codes)
        energy = dots(codes, codes)
        if dual is None:
            dual = residuals
        correlations = self.atoms.rows @ dual
        if ridge:
            correlations -= ridge * codes
        alignment = dots(codes, correlations)
        correlations *= state.steps
        if self.positive:
            np.maximum(correlations, 0, out=correlations)
        # On a copy, since a penalty may remember its last step.
        self.penalty.select(slice(None)).prox(correlations, state.steps * self.levels)
        excess = self.penalty.dual_norm(correlations) / state.steps - noise
        scale = np.ones_like(excess)
        np.divide(self.levels, self.levels + excess, where=excess > 0, out=scale)
        cost = self.levels * self.penalty.value(codes)
        mismatch = residuals - scale * dual
        objective = (dots(residuals, residuals) + ridge * energy) / 2 + cost
        gap = (dots(mismatch, mismatch) + (1 - scale) ** 2 * ridge * energy) / 2
        gap += cost - scale * alignment - noise * np.sqrt(energy)
        gap += self.penalty.free_atom_gap(codes, correlations) / state.steps
        return self.penalty.over_runs(np.add, objective), self.penalty.over_runs(np.add, gap)


class State(NamedTuple):
    """Codes that came of proximal steps of length `steps`, and a method's own `memory`."""

    codes: Matrix
    steps: Matrix
    memory: tuple[Matrix, ...] = ()

    def select(self, columns: NDArray[np.int64]) -> "State":
        codes, steps, *memory = (each.take(columns, -1) for each in (*self[:2], *self.memory))
        return State(codes, steps, tuple(memory))


def dots(first: Matrix, second: Matrix) -> Matrix:
    """Return the dot product of each pair of columns."""
    return np.einsum("ap,ap->p", first, second)


def _steps_to_close(gap: float, goal: float) -> int:
    """Return about how many more steps the gap takes to reach the goal."""
    if not gap > goal > 0:
        return _MIN_WAIT
    return int(min(_MIN_WAIT + _STEPS_PER_DECADE * math.log10(gap / goal), _MAX_WAIT))


@dataclass(frozen=True, kw_only=True)
class Proximal(Solver):
    """Go from zero codes until the gap is under `tol` times the objective."""

    handles: ClassVar[Collection[str]] = tuple(PENALTIES)
    convex: ClassVar[bool] = True
    unit_atoms: ClassVar[bool] = False

    lam: float
    ridge: float | None = None
    iterations: int = 10_000
    tol: float = 1e-4

    @abstractmethod
    def start(self, problem: Problem, codes: Matrix) -> State:
        """Return the first state, for `codes` that are all zero."""

    @abstractmethod
    def advance(self, problem: Problem, state: State) -> State:
        """Return the state after one more step."""

    def dual(self, problem: Problem, state: State) -> Matrix | None:
        """Return a residual that is nearer the optimal one than the codes' own, if one is known."""
        return None

    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        count = len(chunk.patches)
        run = chunk.penalty.run
        levels = chunk.relative(self.lam * atoms.scales[0]).astype(atoms.dtype)
        known = chunk.known.T if len(chunk.known) else None
        space = zeros(2, atoms.width, ROW_MULTIPLE, dtype=atoms.dtype)
        whole = Problem(atoms, chunk.patches.T, known, levels, chunk.penalty, self.positive, space)
        codes = np.zeros((count, atoms.count), atoms.dtype)
        status = np.zeros(count, np.int8)
        # A kernel takes as long over a part of its tile as over the whole.
        at_once = max(_WEIGHTS_AT_ONCE // atoms.count // ROW_MULTIPLE, 1) * ROW_MULTIPLE
        for span in spans(count, max(1, at_once // run) * run):
            self._minimise(whole.select(np.arange(count)[span]), codes[span], status[span])
        return Solution(Sparse.from_dense(np.maximum(codes, 0) if self.positive else codes), status)

    def _minimise(self, problem: Problem, codes: Matrix, status: NDArray[np.int8]) -> None:
        """Fill in `codes` and `status`. Patches that are done leave the problem."""
        state = self.start(problem, np.zeros(codes.shape[::-1], codes.dtype))
        energies = dots(problem.patches, problem.patches)
        zero_objective = problem.penalty.over_runs(np.add, energies / 2)
        active = np.arange(len(codes))
        done = 0
        wait = _FIRST_CHECK if self.tol else self.iterations
        while True:
            wait = int(min(wait, self.iterations - done))
            for _ in range(wait):
                state = self.advance(problem, state)
            objective, gap = problem.objective_and_gap(state, self.dual(problem, state))
            done += wait
            closed = (gap <= self.tol * objective) | (self.tol == 0)
            last = closed.all() or done + 1 > self.iterations
            useful = np.flatnonzero((closed | last) & (objective < zero_objective[active]))
            codes[active[useful]] = problem.penalty.round_to_zero(state.codes).take(useful, 1).T
            status[active] = np.where(closed, CONVERGED, NOT_CONVERGED)
            if last:
                return
            rest = np.flatnonzero(~closed)
            wait = _steps_to_close(float(gap[rest].sum()), self.tol * float(objective[rest].sum()))
            if closed.any():
                active = active[rest]
                problem = problem.select(rest)
                state = state.select(rest)
