"""How a TIFF's samples differ from a page's pixels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL.ExifTags import Base
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from sparsecli.imaging.color import LUMA
from sparsecli.imaging.pixels import to_type, type_range

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def flip_lab_signs(pixels: NDArray) -> NDArray:
    """Return Lab's signed a and b as offset ones, in which neutrals are neighbours, or back."""
    flips = np.zeros(pixels.shape[2], pixels.dtype)
    flips[1:3] = (int(type_range(pixels.dtype)) + 1) // 2
    return pixels ^ flips


def ycbcr_to_rgb(samples: NDArray, stored: TiffPage) -> NDArray:
    """Return (..., samples) with the first three as RGB, by the formulas of TIFF 6, section 21."""

    def fractions(code: int, usual: ArrayLike) -> NDArray:
        terms = stored.tags.valueof(code)
        return np.asarray(usual, float) if terms is None else np.divide(terms[::2], terms[1::2])

    white = 2 ** int(np.max(stored.bitspersample)) - 1
    middle = (white + 1) // 2
    luma = fractions(Base.YCbCrCoefficients, LUMA)
    references = fractions(Base.ReferenceBlackWhite, [0, white, middle, white, middle, white])
    zeros, tops = references[::2], references[1::2]
    matrix = np.array([luma, [0, 0, 1] - luma, [1, 0, 0] - luma])
    matrix[1:] /= 2 - 2 * luma[[2, 0], None]
    matrix = np.linalg.inv(matrix) * [white, middle - 1, middle - 1] / (tops - zeros)
    colours = (samples[..., :3] - zeros.astype(np.float32)) @ matrix.T.astype(np.float32)
    return np.concatenate([to_type(colours.clip(0, white), samples.dtype), samples[..., 3:]], -1)
