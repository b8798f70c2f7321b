"""Cutting planes that are too large for memory into bands of whole rows."""

import math
from fractions import Fraction
from typing import NamedTuple

from sparsecli.imaging.tiling import ALIGNMENT, MARGIN_SHARE
from sparsecli.runtime.parallel import spans


class Band(NamedTuple):
    """Gives the rows in `own`, and sees those in `seen`. Each row becomes `ratio` new ones."""

    own: slice
    seen: slice
    ratio: Fraction

    def _new(self, offset: int) -> slice:
        return slice(
            *(math.floor((x - offset) * self.ratio) for x in (self.own.start, self.own.stop))
        )

    @property
    def given(self) -> slice:
        """These are the rows of the whole result that it gives."""
        return self._new(0)

    @property
    def kept(self) -> slice:
        """These are the same rows, in the result for all that it sees."""
        return self._new(self.seen.start)


class Banding(NamedTuple):
    """What a job needs of bands. A result's row depends on `margin` rows to each side.

    The job may make `size` of the planes, at a density of `factor` if it also crops. It is
    `exact` if it measures nothing, so that bands give just what whole planes would.
    """

    margin: int = 64
    size: tuple[int, int] | None = None
    factor: Fraction | None = None
    exact: bool = False

    def bands(self, height: int, rows: int) -> list[Band]:
        """Return equal bands of about so many rows. Each starts where a new row does."""
        ratio = self.factor or Fraction(self.size[0] if self.size else height, height)
        step = math.lcm(ratio.denominator, ALIGNMENT)
        margin = -(-self.margin // step) * step
        count = max(height // max(rows, int(margin / MARGIN_SHARE), step), 1)
        owns = spans(height // step * step, -(-(height // step) // count) * step or 1)
        owns = [*owns[:-1], slice(owns[-1].start if owns else 0, height)]
        seens = (slice(max(x.start - margin, 0), min(x.stop + margin, height)) for x in owns)
        return [Band(own, seen, ratio) for own, seen in zip(owns, seens, strict=True)]
