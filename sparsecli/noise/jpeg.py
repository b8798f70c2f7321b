"""JPEG's quantisation, and how far from the file the truth can lie."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.color import LUMA, mix
from sparsecli.imaging.dct import BLOCK_SIDE, block_basis

# The truth is within half a step of the file, and more often near it than far.
_REACH = 0.35


@dataclass(frozen=True, eq=False)
class Quantisation:
    """The 64 `steps` of the brightness's cosines in the image's units, and a block's `origin`."""

    steps: NDArray
    unit: float = 1.0  # One level of 255.
    origin: tuple[int, int] = (0, 0)

    @classmethod
    def of_quality(cls, quality: int, unit: float = 1.0) -> "Quantisation":
        """Return the table that libjpeg uses."""
        from PIL import Image

        Image.new("L", (1, 1)).save(file := BytesIO(), "JPEG", quality=quality)
        return cls(np.array(Image.open(file).quantization[0]), unit)  # type: ignore[attr-defined]

    def excess(self, change: NDArray, unit: float, corner: tuple[int, int]) -> NDArray:
        """Return the part of a change of brightness that would not compress to the same file.

        `change` is grey or RGB planes in steps of `unit`, and starts at `corner` in the image.
        """
        brightness = change[0] if len(change) == 1 else mix(LUMA, change)
        top, left = (
            (origin - x) % BLOCK_SIDE for origin, x in zip(self.origin, corner, strict=True)
        )
        rows, columns = (side // BLOCK_SIDE for side in brightness[top:, left:].shape)
        whole = np.s_[top : top + rows * BLOCK_SIDE, left : left + columns * BLOCK_SIDE]
        shape, basis = (rows, BLOCK_SIDE, columns, BLOCK_SIDE), block_basis(BLOCK_SIDE)
        blocks = brightness[whole].reshape(shape).swapaxes(1, 2)
        cosines, reach = (
            blocks.reshape(-1, BLOCK_SIDE**2) @ basis.T,
            _REACH * self.unit / unit * self.steps,
        )
        blocks = ((cosines - cosines.clip(-reach, reach)) @ basis).reshape(blocks.shape)
        excess = np.zeros_like(brightness)
        excess[whole] = blocks.swapaxes(1, 2).reshape(excess[whole].shape)
        return excess
