"""Ω(α) = Σ_v ‖α on v and its descendants‖₂, so an atom is used only if its ancestors are.

Jenatton, Mairal, Obozinski and Bach (2011), who show that shrinking from the leaves up is exact.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import MismatchError, OptionError, verbatim
from sparsecli.solvers.penalties.base import GAP, GroupNorms, require_whole_number


def _parse_branching(setting: Any) -> tuple[int, ...]:
    """Return the children at each level, from '10,2,2' or (10, 2, 2)."""
    parts = setting.split(",") if isinstance(setting, str) else np.atleast_1d(setting).tolist()
    if not parts or not all(str(each).strip().isdecimal() for each in parts):
        raise OptionError(f"`tree` must be like 10,2,2, not {verbatim(repr(setting))}")
    return tuple(require_whole_number("tree", int(each)) for each in parts)


def _size(branching: tuple[int, ...]) -> int:
    return sum(math.prod(branching[:depth]) for depth in range(len(branching) + 1))


@dataclass(frozen=True, eq=False)
class Tree(GroupNorms):
    """`branching` has the children of a node at each level. Atoms are in depth-first order."""

    keyword: ClassVar[str] = "tree"

    branching: tuple[int, ...]

    @classmethod
    def from_setting(cls, setting: Any, n_atoms: int) -> Self:
        if (size := _size(branching := _parse_branching(setting))) != n_atoms:
            raise MismatchError(f"this `tree` has {size} nodes, but there are {n_atoms} atoms")
        return cls(branching)

    @classmethod
    def n_atoms_for(cls, setting: Any) -> int:
        return _size(_parse_branching(setting))

    def options(self) -> dict[str, Any]:
        return {self.keyword: list(self.branching)}

    def _levels(self) -> list[tuple[NDArray[np.int64], int]]:
        """Return for each level from the root down its nodes, and the size of their subtrees."""
        levels = [(np.zeros(1, np.int64), _size(self.branching))]
        for children in self.branching:
            parents = levels[-1][0]
            size = (levels[-1][1] - 1) // children
            levels.append((np.add.outer(parents + 1, np.arange(children) * size).ravel(), size))
        return levels

    def groups(self) -> list[NDArray[np.int64]]:
        return [node + np.arange(size) for nodes, size in self._levels()[::-1] for node in nodes]

    def arrangement(self) -> NDArray[np.int64]:
        """Return a table with a row for each child of the root, and a gap between levels."""
        (root, _), *levels = self._levels()
        gap = np.full((self.branching[0], 1), GAP)
        first = gap.copy()
        first[len(first) // 2] = root
        blocks = (nodes.reshape(len(gap), -1) for nodes, _ in levels)
        return np.hstack([first, *(part for block in blocks for part in (gap, block))])
