"""A change of where pixels lie."""

from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Move(NamedTuple):
    """Pixels are transposed, flipped where `down` or `across` is −1, and enlarged by `factors`."""

    before: tuple[int, ...]  # height and width
    after: tuple[int, ...]
    factors: tuple[float, float] = (1, 1)  # along x and y
    transpose: bool = False
    down: int = 1
    across: int = 1

    @classmethod
    def between(
        cls, before: tuple[int, ...], after: tuple[int, ...], factor: float | None = None
    ) -> "Move":
        """Return a change of size. If it also crops, `factor` is that of the pixels' density."""
        return cls(before, after, (factor or after[1] / before[1], factor or after[0] / before[0]))

    @property
    def turns(self) -> bool:
        return self.transpose or self.down < 0 or self.across < 0

    def pair(self, x: T, y: T) -> tuple[T, T]:
        """Return two values for the old x and y in the order of the new x and y."""
        return (y, x) if self.transpose else (x, y)

    def point(self, x: float, y: float) -> tuple[float, float]:
        """Return where a pixel has gone."""
        x, y = self.pair(x * self.factors[0], y * self.factors[1])
        height, width = self.after
        return x if self.across > 0 else width - 1 - x, y if self.down > 0 else height - 1 - y

    def factor(self, axis: str) -> float:
        """Return the enlargement along the axis X or Y, in upper or lower case."""
        return self.factors["xy".index(axis.lower())]

    def length(self, old: int, axis: str) -> int:
        """Return the new length of a side of this page, or of another that is moved alike."""
        at = "yx".index(axis.lower())
        if old == self.before[at]:
            return self.pair(*self.after)[at]
        return int(round(old * self.factor(axis), 6))
