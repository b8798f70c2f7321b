"""What a solver is: its options, and a way to code one chunk of patches of unit length."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import OptionError, require_at_least, require_positive, verbatim
from sparsecli.kernels.blocks import empty
from sparsecli.kernels.codes import BLOCK_ROWS
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.atoms import Atoms
from sparsecli.solvers.penalties import L1, Penalty
from sparsecli.solvers.penalties.l1 import Weighted
from sparsecli.solvers.sparse import Sparse

# Rows of working space in which a kernel's vectors lie.
_SCRATCH_ROWS = 8
# Beside patches of unit length, these are as good as zero and infinity, and their squares fit.
_NEARLY_ZERO, _NEARLY_INFINITE = 1e-18, 1e12
_LARGEST = float(np.finfo(float).max)


class Chunk(NamedTuple):
    """Patches that were divided by their `norms`.

    They are 0 where not `known`. A mask with no rows means that everything is known.
    """

    patches: Matrix
    norms: NDArray[np.float64]
    known: NDArray[np.bool_]
    penalty: Penalty

    def relative(self, amount: float) -> NDArray[np.float64]:
        """Return a length in the data's units as it is for each unit patch."""
        return np.minimum(amount / self.norms, _NEARLY_INFINITE)

    def max_errors(self, max_error: float | None) -> NDArray[np.float64]:
        """Return the squared residual at which each unit patch may stop."""
        if not max_error:
            return np.full(len(self.norms), -1.0)  # Rounding can take a residual below 0.
        return self.relative(max_error) ** 2

    def costs(self, lam: float, atoms: Atoms) -> tuple[NDArray[np.float64], Matrix]:
        """Return each patch's level and each atom's cost, whose product is the ℓ1 weight."""
        assert isinstance(self.penalty, Weighted)
        unit = min(float(self.norms.max()) / lam, _LARGEST) if lam else atoms.scales.min()
        # A power of two, so that no patch's rounding depends on the others.
        unit = math.ldexp(0.5, math.frexp(unit)[1])
        weights = self.penalty.weights
        costs = empty(len(weights), atoms.width, dtype=atoms.dtype)
        costs[:, atoms.count :] = 0
        used = costs[:, : atoms.count]
        scales = np.minimum(atoms.scales / unit, _NEARLY_INFINITE**3).astype(atoms.dtype)
        np.multiply(weights, scales, out=used, casting="same_kind").clip(
            _NEARLY_ZERO, _NEARLY_INFINITE, out=used
        )
        return self.relative(lam * unit), costs


class Solution(NamedTuple):
    """Codes, and for each patch a status as `kernels.codes` defines them."""

    codes: Sparse
    status: NDArray[np.int8]


@dataclass(frozen=True, kw_only=True)
class Solver(ABC):
    """A way to code. Its fields are the options that it takes, and `handles` has the others."""

    handles: ClassVar[Collection[str]] = ()
    # Whether it minimises ½‖x − αD‖² + λ·penalty for a norm, rather than counting atoms.
    convex: ClassVar[bool] = False
    # Whether it can be given atoms that are each scaled to unit length.
    unit_atoms: ClassVar[bool] = True

    positive: bool = False
    penalty: Penalty = L1

    def __post_init__(self) -> None:
        for keyword, value in vars(self).items():
            if not isinstance(value, Real | np.bool_ | np.ndarray | Penalty | None):
                raise OptionError(f"`{keyword}` must be a number, not {verbatim(repr(value))}")
        values = vars(self).get
        require_at_least(1, nonzeros=values("nonzeros"), iterations=values("iterations"))
        amounts = ("lam", "ridge", "max_error", "threshold", "tol")
        require_at_least(0, **{key: values(key) for key in amounts})
        require_positive(step=values("step"))

    @classmethod
    def unhandled(cls, keywords: Collection[str]) -> list[str]:
        """Return those of the keywords that this solver cannot take."""
        own = {each.name for each in fields(cls)}
        return [each for each in keywords if each not in own and each not in cls.handles]

    @classmethod
    def lam_for(cls, correlation: float, atom_length: float) -> float:
        """Return the λ at which an atom enters once it has this correlation with the residual."""
        return correlation

    def check(self, atoms: Atoms) -> None:  # noqa: B027  (most suit any atoms)
        """Refuse options that do not suit these atoms."""

    @abstractmethod
    def solve(self, atoms: Atoms, chunk: Chunk) -> Solution:
        """Return the codes of the chunk's unit patches on the scaled atoms."""

    def amount(self, keyword: str) -> float:
        """Return an option that not every solver has, or 0 if it is absent or left out."""
        return float(vars(self).get(keyword) or 0)

    def cost(self, codes: Sparse, n_atoms: int, penalty: Penalty) -> NDArray[np.float64]:
        """Return what each patch's objective adds to half its squared residual."""
        costs = self.amount("lam") * penalty.value_of_sparse(codes, n_atoms)
        if ridge := self.amount("ridge"):
            costs += ridge / 2 * codes.row_sums(codes.weights.astype(float) ** 2)
        return costs

    def options(self) -> dict[str, Any]:
        """Return the solver's name and options, as plain values for a file to remember."""
        own = {key: value for key, value in vars(self).items() if value is not None}
        del own["penalty"]
        return {"solver": type(self).__name__.lower(), **own, **self.penalty.options()}


def run_kernel(
    kernel: Callable[..., None],
    atoms: Atoms,
    chunk: Chunk,
    max_nonzeros: int,
    *arguments: Any,
    extra_rows: int = 0,
    extra_columns: int = 0,
    gram: Matrix | None = None,
) -> Solution:
    """Return the solution of a kernel that takes its arguments as `kernels.codes` describes."""
    count = len(chunk.patches)
    dtype = atoms.dtype
    block = empty(max(BLOCK_ROWS, min(chunk.penalty.run, count) + 3), atoms.width, dtype=dtype)
    scratch = empty(_SCRATCH_ROWS + extra_rows, atoms.width + extra_columns, dtype=dtype)
    scratch[:_SCRATCH_ROWS] = 0
    starts = np.zeros(count + 1, np.int64)
    status = np.zeros(count, np.int8)
    indices = np.empty(count * max_nonzeros, np.int32)
    weights = np.empty(count * max_nonzeros, dtype)
    kernel(
        chunk.patches,
        atoms.columns,
        atoms.gram if gram is None else gram,
        block,
        scratch,
        starts[1:],
        indices,
        weights,
        status,
        *arguments,
    )
    end = starts.cumsum(out=starts)[-1]
    return Solution(Sparse(starts, indices[:end], weights[:end]), status)
