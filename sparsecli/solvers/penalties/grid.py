"""Ω(α) = Σ ‖α on a neighbourhood‖₂, over every square of atoms on a torus.

Neighbours are used together, so learning makes them alike: a topographic map (Kavukcuoglu, Ranzato,
Fergus and LeCun, 2009). The squares overlap, so the proximal step is found by coordinate ascent on
its dual (Mairal, Jenatton, Obozinski and Bach, 2011), which goes on from one step to the next.
"""

import math
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsecli.errors import MismatchError
from sparsecli.kernels.shrinking import shrink_groups
from sparsecli.records.kinds import Matrix
from sparsecli.solvers.penalties.base import GroupNorms, require_whole_number

_SWEEPS = 2
_NEARLY_ALL = 0.999


@dataclass(frozen=True, eq=False)
class Grid(GroupNorms):
    """Atoms lie row by row on a torus of `side` by `side`. A neighbourhood's side is `reach`."""

    keyword: ClassVar[str] = "grid"

    reach: int
    side: int
    # What each neighbourhood took from each member in the last step, and from each atom in all.
    duals: list[Matrix] = field(default_factory=list)

    @classmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        reach = require_whole_number(cls.keyword, setting)
        side = math.isqrt(n_atoms)
        if side**2 != n_atoms or reach > side:
            raise MismatchError(
                f"`grid={reach}` needs a square number of atoms, at least {reach**2}, not {n_atoms}"
            )
        return cls(reach, side)

    def options(self) -> dict[str, Any]:
        return {self.keyword: self.reach}

    def arrangement(self) -> NDArray[np.int64]:
        return np.arange(self.side**2).reshape(self.side, self.side)

    def groups(self) -> list[NDArray[np.int64]]:
        torus = np.pad(self.arrangement(), (0, self.reach - 1), "wrap")
        return list(sliding_window_view(torus, (self.reach,) * 2).reshape(-1, self.reach**2))

    def select(self, patches: slice | NDArray[np.int64]) -> Self:
        some = copy(self)
        vars(some)["duals"] = [np.array(each[:, patches], order="C") for each in self.duals]
        return some

    def prox(self, codes: Matrix, levels: Matrix) -> None:
        starts, members = self.csr
        if not self.duals:
            self.duals.extend(
                np.zeros((n, len(levels)), codes.dtype) for n in (len(members), len(codes))
            )
        member_duals, atom_duals = self.duals
        before = codes.copy()
        codes -= atom_duals
        for _ in range(_SWEEPS):
            shrink_groups(codes, starts, members, levels, member_duals)
        np.subtract(before, codes, out=atom_duals)

    def round_to_zero(self, codes: Matrix) -> Matrix:
        """Return the codes with zeros wherever a neighbourhood's dual is inside its ball."""
        norms = np.linalg.norm(self.duals[0].reshape(self.side**2, self.reach**2, -1), axis=1)
        emptied = (norms < _NEARLY_ALL * norms.max(axis=0)).reshape(self.side, self.side, -1)
        for axis in (0, 1):
            emptied = np.any([np.roll(emptied, shift, axis) for shift in range(self.reach)], axis=0)
        return np.where(emptied.reshape(codes.shape), 0, codes)

    def dual_norm(self, correlations: Matrix) -> NDArray:
        return super().dual_norm(correlations) / self.reach
