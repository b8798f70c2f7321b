"""How a TIFF's samples differ from a page's pixels. Each change here is its own inverse."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sparsecli.imaging.pixels import type_range
from sparsecli.io.conversions import white_level
from sparsecli.io.image import Page
from sparsecli.io.metadata.record import Metadata

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def flip_lab_signs(pixels: NDArray) -> NDArray:
    """Return Lab's signed a and b as offset ones, in which neutral colours are neighbours."""
    flips = np.zeros(pixels.shape[2], pixels.dtype)
    flips[1:3] = (int(type_range(pixels.dtype)) + 1) // 2
    return pixels ^ flips


def invert_pixels(page: Page) -> NDArray:
    """Return the page's integer pixels with black and white exchanged."""
    white = page.storage.white
    return page.pixels.dtype.type(white) - page.pixels if white else ~page.pixels


def invert_nodata(page: Page) -> Metadata:
    """Return the page's metadata, with the no-data value that its inverted pixels have."""
    if page.metadata.nodata is None or page.pixels.dtype.kind != "u":
        return page.metadata
    return replace(page.metadata, nodata=white_level(page) - page.metadata.nodata)
