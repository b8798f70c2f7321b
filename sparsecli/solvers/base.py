"""What every solver shares: atoms prepared once, and patches coded in chunks that stay in cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, require_at_least, require_positive
from sparsecli.kernels.blocks import empty, padded, round_up, zeros
from sparsecli.kernels.codes import row_norms
from sparsecli.records.kinds import Matrix
from sparsecli.runtime.feedback import listener
from sparsecli.runtime.parallel import ordered_map, spans
from sparsecli.solvers.sparse import Sparse, stack

# Their Gram matrix takes a gibibyte.
MAX_ATOMS = 16_384
_CORRELATIONS_PER_CHUNK = 2**18


class Plan(NamedTuple):
    """A kernel and its last arguments, its scratch space, and the most nonzeros of a code."""

    kernel: Callable[..., int]
    arguments: tuple[Any, ...]
    most: int
    scratch_rows: int = 5
    extra_columns: int = 0


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    """A way to code. Its fields are the options that it takes."""

    # Whether the problem is the same for atoms scaled to unit length, which the kernel then gets.
    unit_atoms: ClassVar[bool] = False

    positive: bool = False

    def __post_init__(self) -> None:
        values = vars(self).get
        require_at_least(1, nonzeros=values("nonzeros"), iterations=values("iterations"))
        require_at_least(
            0, **{key: values(key) for key in ("lam", "max_error", "threshold", "tol")}
        )
        require_positive(step=values("step"))

    @abstractmethod
    def plan(self, atoms: Matrix) -> Plan: ...

    @property
    def l1_weight(self) -> float:
        return float(vars(self).get("lam") or 0)

    def penalty(self, weights: Matrix) -> float:
        """What the objective adds to half the squared residuals."""
        return self.l1_weight * float(np.abs(weights).sum())

    def options(self) -> dict[str, Any]:
        set_fields = {key: value for key, value in asdict(self).items() if value is not None}
        return {"solver": type(self).__name__.lower(), **set_fields}


class Coder:
    """A solver bound to atoms. Safe to share between threads."""

    def __init__(self, solver: Solver, atoms: Matrix) -> None:
        if len(atoms) > MAX_ATOMS:
            raise SparsecliError(f"{len(atoms):,} atoms are past the limit of {MAX_ATOMS:,}")
        self._scales = None
        if solver.unit_atoms:
            norms = row_norms(np.ascontiguousarray(atoms))
            self._scales = (1 / np.where(norms > 0, norms, 1)).astype(np.float32)
            atoms = atoms * self._scales[:, None]
        width = round_up(len(atoms))
        self.columns = padded(atoms.T, atoms.shape[1], width)
        # From a copy, since NumPy's symmetric product is slower than the general one.
        self._gram = np.matmul(self.columns.T.copy(), self.columns, out=empty(width, width))
        self.plan = solver.plan(atoms)
        self.chunk_size = max(64, _CORRELATIONS_PER_CHUNK // width)
        self._unfinished: list[int] = []

    def code_chunk(
        self, patches: NDArray, gram: Matrix | None = None, plan: Plan | None = None
    ) -> Sparse:
        patches, plan = np.ascontiguousarray(patches, np.float32), plan or self.plan
        count, width, norms = len(patches), len(self._gram), row_norms(patches)
        if not np.isfinite(norms).all():
            raise SparsecliError("the patches hold NaN or infinite values; inpaint or drop those")
        correlations = np.matmul(patches, self.columns, out=empty(count, width))
        scratch = zeros(plan.scratch_rows, width + plan.extra_columns)
        starts = np.zeros(count + 1, np.int64)
        indices = np.empty(count * plan.most, np.int32)
        weights = np.empty(count * plan.most, np.float32)
        unfinished = plan.kernel(
            correlations, norms, self._gram if gram is None else gram, scratch,
            starts[1:], indices, weights, *plan.arguments,
        )  # fmt: skip
        if unfinished:
            self._unfinished.append(unfinished)
        end = np.cumsum(starts, out=starts)[-1]
        if self._scales is not None:
            weights[:end] *= self._scales.take(indices[:end])
        return Sparse(starts, indices[:end], weights[:end])

    def __call__(self, patches: NDArray) -> Sparse:
        chunks = (patches[span] for span in spans(len(patches), self.chunk_size))
        return stack(ordered_map(self.code_chunk, chunks))

    def warn_if_unfinished(self) -> None:
        if count := sum(self._unfinished):
            listener().warn(
                f"{count:,} patches stopped short of the tolerance; raise `iterations` or `tol`"
            )
