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
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.base import Chunk, Found, Solver
from sparsecli.solvers.penalties import Penalty
from sparsecli.solvers.precision import PRECISIONS, Precision
from sparsecli.solvers.sparse import Sparse, stack

# Their Gram matrix takes a gibibyte.
MAX_ATOMS = 16_384
_WEIGHTS_PER_CHUNK = 2**19
_ALL_KNOWN = np.empty((0, 0), bool)

Known = NDArray[np.bool_]


class Coder:
    """Safe to share between threads. Codes have the type `dtype`."""

    def __init__(self, solver: Solver, atoms: Matrix, dtype: DTypeLike = np.float32) -> None:
        if len(atoms) > MAX_ATOMS:
            raise SparsecliError(f"{len(atoms):,} atoms are past the limit of {MAX_ATOMS:,}")
        self.solver, self.atoms, self.dtype = solver, atoms, np.dtype(dtype)
        self._scaled = self._scaled_for(PRECISIONS[self.dtype])
        solver.check(self._scaled)
        self.chunk_size = self.whole_runs(max(64, _WEIGHTS_PER_CHUNK // self._scaled.width))
        self._kept = threading.local()
        self._unfinished: list[int] = []
        self._vanished: list[int] = []

    def whole_runs(self, count: int) -> int:
        """The next number of patches at which no run that shares a support is cut."""
        return count + -count % self.solver.penalty.run

    def __call__(self, patches: NDArray, known: Known | None = None) -> Sparse:
        def code(span: slice) -> Sparse:
            return self.code_chunk(patches[span], None if known is None else known[span], span)

        parts = ordered_map(code, spans(len(patches), self.chunk_size))
        return stack(parts, len(patches), self.dtype)

    def code_chunk(
        self, patches: NDArray, known: Known | None = None, span: slice = slice(None)
    ) -> Sparse:
        """Only `known` entries count. `span` says which of all the patches these are."""
        if known is None:
            known = _ALL_KNOWN
        else:
            patches, known = np.where(known, patches, 0), np.array(known, bool, order="C")
        patches = np.ascontiguousarray(patches, float if patches.dtype == float else self.dtype)
        penalty = self.solver.penalty.on(span)
        found = self._solve(self._scaled, patches, known, penalty)
        return self._repaired(found, patches, known, penalty) if found.verdicts.any() else found[0]

    def warn_if_unfinished(self) -> None:
        if count := sum(self._unfinished):
            listener().warn(
                f"{count:,} patches stopped short of the tolerance; raise `iterations` or `tol`"
            )
        if count := sum(self._vanished):
            listener().warn(f"the codes of {count:,} patches {self._out_of_range('small')}")

    def _out_of_range(self, way: str) -> str:
        wider = ", or give `dtype='float64'`" * (self.dtype != float)
        return f"are too {way} for {self.dtype}; rescale the data or the atoms{wider}"

    def _scaled_for(self, precision: Precision) -> Atoms:
        return Atoms(self.atoms, self.solver.amount("ridge"), self.solver.unit_atoms, precision)

    @cached_property
    def _careful(self) -> Atoms:
        return self._scaled_for(self._scaled.precision.careful())

    def _space_for(self, shape: tuple[int, ...], dtype: type[np.floating]) -> Matrix:
        """Each thread keeps its own. Fresh memory for every chunk costs OMP a tenth of its time."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if len(getattr(self._kept, "space", ())) < size:
            self._kept.space = np.empty(size, np.uint8)
        return self._kept.space[:size].view(dtype).reshape(shape)

    def _solve(self, atoms: Atoms, patches: Matrix, known: Known, penalty: Penalty) -> Found:
        unit = self._space_for(patches.shape, atoms.dtype)
        norms = np.empty(len(patches))
        if not normalize_rows(patches, penalty.run, unit, norms):
            raise SparsecliError("the patches hold NaN or infinite values; `mask` or drop those")
        with np.errstate(over="ignore"):
            codes, verdicts = self.solver.solve(atoms, Chunk(unit, norms, known, penalty))
        limits = atoms.precision
        restore_units(*codes, norms, atoms.scales, limits.trusted, limits.widest, verdicts)
        return Found(codes, verdicts)

    def _repaired(self, found: Found, patches: Matrix, known: Known, penalty: Penalty) -> Sparse:
        codes, verdicts = found.codes.dense(len(self.atoms)), found.verdicts
        gravest = penalty.over_runs(np.maximum, verdicts)
        rows, again = np.flatnonzero(gravest), np.flatnonzero(gravest == UNRELIABLE)
        if len(again):
            some = known[again] if len(known) else known
            second = self._solve(self._careful, patches[again], some, penalty.on(again))
            with np.errstate(over="ignore"):
                codes[again], verdicts[again] = second.codes.dense(len(self.atoms)), second.verdicts
            if not np.isfinite(codes[again]).all():
                raise SparsecliError(f"the codes {self._out_of_range('large')}")
            lost = (np.diff(second.codes.starts) > 0) & ~codes[again].any(axis=1)
            self._vanished.append(int(lost.sum()))
        self._unfinished.append(int(np.count_nonzero(verdicts)))
        seen = known[rows] if len(known) else None
        codes[rows[self._worse_than_zero(codes[rows], patches[rows], seen, penalty.on(rows))]] = 0
        return Sparse.of(codes)

    def _worse_than_zero(
        self, codes: Matrix, patches: Matrix, known: Known | None, penalty: Penalty
    ) -> NDArray[np.bool_]:
        sparse = Sparse.of(codes.astype(float))
        residuals = sparse.residuals(patches, self.atoms, known)
        with np.errstate(over="ignore", invalid="ignore"):
            gains = (row_norms(patches) ** 2 - row_norms(residuals) ** 2) / 2
            gains -= self.solver.cost(sparse, len(self.atoms), penalty)
        return penalty.over_runs(np.add, gains) < 0
