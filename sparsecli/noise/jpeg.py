"""JPEG's quantisation: how much noise it makes, and how far from the file the truth can lie."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.dct import BLOCK_DCT, BLOCK_SIDE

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
        """The table that libjpeg uses."""
        from PIL import Image

        Image.new("L", (1, 1)).save(file := BytesIO(), "JPEG", quality=quality)
        return cls(np.array(Image.open(file).quantization[0]), unit)  # type: ignore[attr-defined]

    @property
    def sigma(self) -> float:
        """Of the white noise that is about as strong, by a rule of thumb."""
        coarsest = self.steps.reshape(BLOCK_SIDE, BLOCK_SIDE)[:3, :3].mean()
        return self.unit * float(np.sqrt(0.69 * coarsest**1.3))

    def allowed(self, change: NDArray, corner: tuple[int, int]) -> NDArray:
        """As much of a change of brightness as would, compressed again, give the same file.

        `change` is a plane whose first pixel is at `corner` in the image.
        """
        out = change.copy()
        starts = ((origin - x) % BLOCK_SIDE for origin, x in zip(self.origin, corner, strict=True))
        whole = out[tuple(slice(start, None) for start in starts)]
        rows, columns = (side // BLOCK_SIDE for side in whole.shape)
        blocks = whole[: rows * BLOCK_SIDE, : columns * BLOCK_SIDE]
        blocks = blocks.reshape(rows, BLOCK_SIDE, columns, BLOCK_SIDE).swapaxes(1, 2)
        reach = _REACH * self.unit * self.steps
        cosines = (blocks.reshape(-1, BLOCK_SIDE**2) @ BLOCK_DCT.T).clip(-reach, reach)
        blocks[:] = (cosines @ BLOCK_DCT).reshape(blocks.shape)
        return out
