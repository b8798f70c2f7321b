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
_LEAST, _MOST = 1e-18, 1e12
_LARGEST = float(np.finfo(float).max)


class Chunk(NamedTuple):
    """`patches` were divided by `norms`. They are 0 where not `known`, which may have no rows."""

    patches: Matrix
    norms: NDArray[np.float64]
    known: NDArray[np.bool_]
    penalty: Penalty

    def relative(self, amount: float) -> NDArray[np.float64]:
        """A length in the data's units, for each unit patch."""
        return np.minimum(amount / self.norms, _MOST)

    def allowed(self, max_error: float | None) -> NDArray[np.float64]:
        """The squared residual at which to stop. Rounding can take one below 0, but not to −1."""
        return self.relative(max_error) ** 2 if max_error else np.full(len(self.norms), -1.0)

    def costs(self, lam: float, atoms: Atoms) -> tuple[NDArray[np.float64], Matrix]:
        """The ℓ1 penalty of each patch and atom, as the product of a level and a cost."""
        assert isinstance(self.penalty, Weighted)
        unit = min(float(self.norms.max()) / lam, _LARGEST) if lam else atoms.scales.min()
        # A power of two, so that no patch's rounding depends on the others.
        unit, weights = math.ldexp(0.5, math.frexp(unit)[1]), self.penalty.weights
        costs = empty(len(weights), atoms.width, dtype=atoms.dtype)
        used, costs[:, atoms.count :] = costs[:, : atoms.count], 0
        scales = np.minimum(atoms.scales / unit, _MOST**3).astype(atoms.dtype)
        np.multiply(weights, scales, out=used, casting="same_kind").clip(_LEAST, _MOST, out=used)
        return self.relative(lam * unit), costs


class Found(NamedTuple):
    """Codes, and for each patch one of the verdicts in `kernels.codes`."""

    codes: Sparse
    verdicts: NDArray[np.int8]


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
        own = {each.name for each in fields(cls)}
        return [each for each in keywords if each not in own and each not in cls.handles]

    @classmethod
    def lam_for(cls, correlation: float, atom_length: float) -> float:
        """The λ at which an atom is worth using from this correlation with the residual on."""
        return correlation

    def check(self, atoms: Atoms) -> None:  # noqa: B027  (most suit any atoms)
        """Refuse options that do not suit these atoms."""

    @abstractmethod
    def solve(self, atoms: Atoms, chunk: Chunk) -> Found: ...

    def amount(self, keyword: str) -> float:
        """An option that not every solver has, and that is 0 if left out."""
        return float(vars(self).get(keyword) or 0)

    def cost(self, codes: Sparse, n_atoms: int, penalty: Penalty) -> NDArray[np.float64]:
        """What each patch's objective adds to half its squared residual."""
        costs = self.amount("lam") * penalty.of(codes, n_atoms)
        if ridge := self.amount("ridge"):
            costs += ridge / 2 * codes.row_sums(codes.weights.astype(float) ** 2)
        return costs

    def options(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if value is not None}
        del own["penalty"]
        return {"solver": type(self).__name__.lower(), **own, **self.penalty.options()}


def run_kernel(
    kernel: Callable[..., None], atoms: Atoms, chunk: Chunk, most: int, *arguments: Any,
    extra_rows: int = 0, extra_columns: int = 0, gram: Matrix | None = None,
) -> Found:  # fmt: skip
    """Call a kernel as `kernels.codes` describes. A code has at `most` so many nonzeros."""
    count, dtype = len(chunk.patches), atoms.dtype
    ahead = empty(max(BLOCK_ROWS, min(chunk.penalty.run, count) + 3), atoms.width, dtype=dtype)
    scratch = empty(_SCRATCH_ROWS + extra_rows, atoms.width + extra_columns, dtype=dtype)
    scratch[:_SCRATCH_ROWS] = 0
    starts, verdicts = np.zeros(count + 1, np.int64), np.zeros(count, np.int8)
    indices, weights = np.empty(count * most, np.int32), np.empty(count * most, dtype)
    kernel(
        chunk.patches, atoms.columns, atoms.gram if gram is None else gram, ahead, scratch,
        starts[1:], indices, weights, verdicts, *arguments,
    )  # fmt: skip
    end = starts.cumsum(out=starts)[-1]
    return Found(Sparse(starts, indices[:end], weights[:end]), verdicts)
