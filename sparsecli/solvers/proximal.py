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
from sparsecli.solvers.base import Chunk, Found, Solver
from sparsecli.solvers.penalties import PENALTIES, Penalty
from sparsecli.solvers.sparse import Sparse

# The gap costs as much as three steps, so it is looked at only when most should have closed.
_FIRST_CHECK, _LEAST_WAIT, _MOST_WAIT = 10, 4, 32
_STEPS_PER_DECADE = 12
# Fewer would leave Python too large a share of the time, and more would not stay in cache.
# It is no power of two, whose rows would all fall on the same few lines of the cache.
_WEIGHTS_AT_ONCE = 7 * 2**14


@dataclass(frozen=True)
class Problem:
    """Minimise ½‖known·(x − αD)‖² + ½·ridge·‖α‖² + level·penalty(α), for each column x."""

    atoms: Atoms
    patches: Matrix
    known: NDArray[np.bool_] | None
    levels: Matrix
    penalty: Penalty
    positive: bool
    # For a kernel to work in: two tiles of columns, with a row for every atom.
    space: Matrix

    def on(self, columns: NDArray[np.int64]) -> "Problem":
        return replace(
            self, patches=self.patches.take(columns, 1), levels=self.levels[columns],
            known=None if self.known is None else self.known.take(columns, 1),
            penalty=self.penalty.on(columns),
        )  # fmt: skip

    def residuals(self, codes: Matrix) -> Matrix:
        residuals = self.atoms.rows.T @ codes
        np.subtract(self.patches, residuals, out=residuals)
        return residuals if self.known is None else residuals * self.known

    def shrink(self, codes: Matrix, steps: Matrix) -> None:
        """The proximal step of the penalty and the ridge, in place."""
        if self.positive:
            np.maximum(codes, 0, out=codes)
        self.penalty.shrink(codes, steps * self.levels)
        if ridge := self.atoms.ridges[0]:
            codes /= 1 + steps * ridge

    def judged(self, state: "State", dual: Matrix | None) -> tuple[NDArray, NDArray]:
        """The objective, and the duality gap, which bounds how far that is above the least.

        A residual, the codes' own or `dual`, is a dual point once it is scaled so that its pull on
        the atoms has a dual norm of at most λ. A proximal step leaves just the pull beyond that.
        """
        codes, ridge, noise = state.codes, self.atoms.ridges[0], self.atoms.precision.noise
        residuals, energy = self.residuals(codes), dots(codes, codes)
        dual = residuals if dual is None else dual
        pull = self.atoms.rows @ dual
        if ridge:
            pull -= ridge * codes
        alignment = dots(codes, pull)
        pull *= state.steps
        if self.positive:
            np.maximum(pull, 0, out=pull)
        self.penalty.on(slice(None)).shrink(pull, state.steps * self.levels)
        excess = self.penalty.dual_norm(pull) / state.steps - noise
        scale = np.ones_like(excess)
        np.divide(self.levels, self.levels + excess, where=excess > 0, out=scale)
        cost, apart = self.levels * self.penalty.value(codes), residuals - scale * dual
        objective = (dots(residuals, residuals) + ridge * energy) / 2 + cost
        gap = (dots(apart, apart) + (1 - scale) ** 2 * ridge * energy) / 2
        gap += cost - scale * alignment - noise * np.sqrt(energy)
        gap += self.penalty.unpaid(codes, pull) / state.steps
        return self.penalty.over_runs(np.add, objective), self.penalty.over_runs(np.add, gap)


class State(NamedTuple):
    """`codes` came of proximal steps of length `steps`. `memory` is a method's own."""

    codes: Matrix
    steps: Matrix
    memory: tuple[Matrix, ...] = ()

    def on(self, columns: NDArray[np.int64]) -> "State":
        codes, steps, *memory = (each.take(columns, -1) for each in (*self[:2], *self.memory))
        return State(codes, steps, tuple(memory))


def dots(first: Matrix, second: Matrix) -> Matrix:
    return np.einsum("ap,ap->p", first, second)


def _wait_for(gap: float, goal: float) -> int:
    """About how many more steps it takes."""
    if not gap > goal > 0:
        return _LEAST_WAIT
    return int(min(_LEAST_WAIT + _STEPS_PER_DECADE * math.log10(gap / goal), _MOST_WAIT))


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
        """`codes` are all zero."""

    @abstractmethod
    def advance(self, problem: Problem, state: State) -> State: ...

    def dual(self, problem: Problem, state: State) -> Matrix | None:
        """A residual that is nearer the optimal one than that of the codes."""
        return None

    def solve(self, atoms: Atoms, chunk: Chunk) -> Found:
        count, run = len(chunk.patches), chunk.penalty.run
        levels = chunk.relative(self.lam * atoms.scales[0]).astype(atoms.dtype)
        known = chunk.known.T if len(chunk.known) else None
        space = zeros(2, atoms.width, ROW_MULTIPLE, dtype=atoms.dtype)
        whole = Problem(atoms, chunk.patches.T, known, levels, chunk.penalty, self.positive, space)
        codes, verdicts = np.zeros((count, atoms.count), atoms.dtype), np.zeros(count, np.int8)
        for span in spans(count, max(1, _WEIGHTS_AT_ONCE // atoms.count // run) * run):
            self._minimise(whole.on(np.arange(count)[span]), codes[span], verdicts[span])
        return Found(Sparse.of(np.maximum(codes, 0) if self.positive else codes), verdicts)

    def _minimise(self, problem: Problem, codes: Matrix, verdicts: NDArray[np.int8]) -> None:
        """Fills in `codes` and `verdicts`. Patches that are done leave the problem."""
        state = self.start(problem, np.zeros(codes.shape[::-1], codes.dtype))
        of_zero = problem.penalty.over_runs(np.add, dots(problem.patches, problem.patches) / 2)
        left, done, wait = np.arange(len(codes)), 0, _FIRST_CHECK if self.tol else self.iterations
        while True:
            for _ in range(wait := int(min(wait, self.iterations - done))):
                state = self.advance(problem, state)
            objective, gap = problem.judged(state, self.dual(problem, state))
            closed, done = (gap <= self.tol * objective) | (self.tol == 0), done + wait
            last = closed.all() or done + 1 > self.iterations
            useful = np.flatnonzero((closed | last) & (objective < of_zero[left]))
            codes[left[useful]] = problem.penalty.settled(state.codes).take(useful, 1).T
            verdicts[left] = np.where(closed, CONVERGED, NOT_CONVERGED)
            if last:
                return
            rest = np.flatnonzero(~closed)
            wait = _wait_for(float(gap[rest].sum()), self.tol * float(objective[rest].sum()))
            if closed.any():
                left, problem, state = left[rest], problem.on(rest), state.on(rest)
