"""A solver bound to atoms, and all that makes its codes right on any data.

Patches and atoms are scaled to unit length. The few codes that rounding may have spoilt are found
again in float64, and one that is even then worse than no code at all is dropped.
"""

import math
import threading
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsecli.errors import SparsecliError
from sparsecli.kernels.codes import UNRELIABLE, normalize_rows, restore_units, row_norms
from sparsecli.patches.missing import zero_unknown
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Solution, Solver
from sparsecli.solvers.penalties import Penalty
from sparsecli.solvers.precision import PRECISIONS, Precision
from sparsecli.solvers.sparse import Sparse, stack

# Their Gram matrix takes a gibibyte.
MAX_ATOMS = 16_384
_WEIGHTS_PER_CHUNK = 2**19
_ALL_KNOWN = np.empty((0, 0), bool)

Known = NDArray[np.bool_]


class Coder:
    """A solver with its atoms, safe to share between threads. Codes have the type `dtype`."""

    def __init__(self, solver: Solver, atoms: Matrix, dtype: DTypeLike = np.float32) -> None:
        if len(atoms) > MAX_ATOMS:
            raise SparsecliError(f"{len(atoms):,} atoms are past the limit of {MAX_ATOMS:,}")
        self.solver = solver
        self.atoms = atoms
        self.dtype = np.dtype(dtype)
        self._scaled = self._scale_atoms(PRECISIONS[self.dtype])
        solver.check(self._scaled)
        self.chunk_size = self.whole_runs(max(64, _WEIGHTS_PER_CHUNK // self._scaled.width))
        self._local = threading.local()
        self._unfinished: list[int] = []
        self._underflowed: list[int] = []

    def whole_runs(self, count: int) -> int:
        """Return the next number of patches at which no run that shares a support is cut."""
        return count + -count % self.solver.penalty.run

    def __call__(self, patches: NDArray, known: Known | None = None) -> Sparse:
        """Return the codes of any number of patches, which are coded in parallel chunks."""

        def code(span: slice) -> Sparse:
            return self.code_chunk(patches[span], None if known is None else known[span], span)

        parts = ordered_map(code, spans(len(patches), self.chunk_size))
        return stack(parts, len(patches), self.dtype)

    def code_chunk(
        self, patches: NDArray, known: Known | None = None, span: slice = slice(None)
    ) -> Sparse:
        """Return the codes of patches on their `known` entries. `span` is their place among all."""
        if known is None:
            known = _ALL_KNOWN
        else:
            patches = zero_unknown(patches, known)
            known = np.array(known, bool, order="C")
        patches = np.ascontiguousarray(patches, float if patches.dtype == float else self.dtype)
        penalty = self.solver.penalty.select(span)
        solution = self._solve(self._scaled, patches, known, penalty)
        if solution.status.any():
            return self._repair(solution, patches, known, penalty)
        return solution.codes

    def warn_if_unfinished(self) -> None:
        if count := sum(self._unfinished):
            listener().warn(
                f"{count:,} patches stopped short of the tolerance; raise `iterations` or `tol`"
            )
        if count := sum(self._underflowed):
            listener().warn(f"the codes of {count:,} patches {self._out_of_range('small')}")

    def _out_of_range(self, adjective: str) -> str:
        wider = "" if self.dtype == float else ", or give `dtype='float64'`"
        return f"are too {adjective} for {self.dtype}; rescale the data or the atoms{wider}"

    def _scale_atoms(self, precision: Precision) -> Atoms:
        return Atoms(self.atoms, self.solver.amount("ridge"), self.solver.unit_atoms, precision)

    @cached_property
    def _scaled_for_retry(self) -> Atoms:
        return self._scale_atoms(self._scaled.precision.for_retry())

    def _buffer(self, shape: tuple[int, ...], dtype: type[np.floating]) -> Matrix:
        """Return this thread's buffer. Fresh memory for each chunk would slow OMP by a tenth."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if len(getattr(self._local, "space", ())) < size:
            self._local.space = np.empty(size, np.uint8)
        return self._local.space[:size].view(dtype).reshape(shape)

    def _solve(self, atoms: Atoms, patches: Matrix, known: Known, penalty: Penalty) -> Solution:
        unit = self._buffer(patches.shape, atoms.dtype)
        norms = np.empty(len(patches))
        if not normalize_rows(patches, penalty.run, unit, norms):
            raise SparsecliError("the patches hold NaN or infinite values; `mask` or drop those")
        with np.errstate(over="ignore"):
            codes, status = self.solver.solve(atoms, Chunk(unit, norms, known, penalty))
        limits = atoms.precision
        restore_units(*codes, norms, atoms.scales, limits.trusted_norm, limits.max_scale, status)
        return Solution(codes, status)

    def _repair(
        self, solution: Solution, patches: Matrix, known: Known, penalty: Penalty
    ) -> Sparse:
        """Return the codes with the unreliable found again, and those worse than none dropped."""
        codes = solution.codes.to_dense(len(self.atoms))
        status = solution.status
        worst = penalty.over_runs(np.maximum, status)
        rows = np.flatnonzero(worst)
        again = np.flatnonzero(worst == UNRELIABLE)
        if len(again):
            some = known[again] if len(known) else known
            second = self._solve(
                self._scaled_for_retry, patches[again], some, penalty.select(again)
            )
            with np.errstate(over="ignore"):
                codes[again] = second.codes.to_dense(len(self.atoms))
                status[again] = second.status
            if not np.isfinite(codes[again]).all():
                raise SparsecliError(f"the codes {self._out_of_range('large')}")
            lost = (np.diff(second.codes.starts) > 0) & ~codes[again].any(axis=1)
            self._underflowed.append(int(lost.sum()))
        self._unfinished.append(int(np.count_nonzero(status)))
        seen = known[rows] if len(known) else None
        useless = self._worse_than_zero(codes[rows], patches[rows], seen, penalty.select(rows))
        codes[rows[useless]] = 0
        return Sparse.from_dense(codes)

    def _worse_than_zero(
        self, codes: Matrix, patches: Matrix, known: Known | None, penalty: Penalty
    ) -> NDArray[np.bool_]:
        sparse = Sparse.from_dense(codes.astype(float))
        residuals = sparse.residuals(patches, self.atoms, known)
        with np.errstate(over="ignore", invalid="ignore"):
            gains = (row_norms(patches) ** 2 - row_norms(residuals) ** 2) / 2
            gains -= self.solver.cost(sparse, len(self.atoms), penalty)
        return penalty.over_runs(np.add, gains) < 0
