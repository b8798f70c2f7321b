"""How badly the surroundings of each pixel are coded, which shows what a dictionary never saw."""

import numpy as np
from numpy.typing import NDArray

from sparsecli.coding.convolutional import Synthesis
from sparsecli.coding.decoding import Decoder
from sparsecli.imaging.pixels import type_range
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import cut
from sparsecli.patches.details import View
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import Codes, Dictionary, Matrix

# The width of the Gaussian surroundings, over the side of an atom.
_WIDTH = 0.3


def error_maps(images: list[Raster], codes: Codes, dictionary: Dictionary) -> list[NDArray]:
    """Return for each image the local root mean square error, in its own units, without channels.

    Filters can rebuild anything to within λ, so their error includes twice the penalty.
    """
    assert codes.patch_shape is not None
    widths = [_WIDTH * side for side in codes.patch_shape]
    decoder = Decoder(codes, dictionary)
    synthesis = Synthesis(codes, dictionary) if codes.is_convolutional else None
    maps, number = [], 0
    for image in images:
        sides = image.values.shape[:-1]
        errors, counts = np.zeros((2, *sides))
        for part in image.parts(codes.channels == 3):
            view = View.of(part, codes.color_space, dictionary.atoms.dtype)
            if synthesis:
                squares = np.square(view.planes - synthesis.planes(number), dtype=float)
                squares += 2 * synthesis.penalties(number)
            else:
                squares = _of_patches(view.planes.reshape(-1, *sides), codes, decoder, number)
            known = True if part.holes is None else ~part.holes
            errors += squares.mean(axis=0).reshape(sides) * known
            counts += known
            number += 1
        local = np.sqrt(_local_mean(errors, counts, widths)) * type_range(image.values.dtype)
        maps.append(local.astype(dictionary.atoms.dtype))
    return maps


def _of_patches(planes: Matrix, codes: Codes, decoder: Decoder, number: int) -> NDArray:
    """Return each sample's mean squared error among the patches that hold it."""
    assert codes.patch_shape is not None
    canvas = Canvas(planes.shape, codes.patch_shape, float)
    for rows, corners in decoder.patches_of(number):
        canvas.add(np.square(cut(planes, codes.patch_shape, corners) - rows, dtype=float), corners)
    return canvas.finish()


def _local_mean(errors: NDArray, counts: NDArray, widths: list[float]) -> NDArray:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only the map needs it.

    for each in (errors, counts):
        gaussian_filter(each, widths, output=each, mode="constant")
    return np.divide(errors, counts, out=errors, where=counts > 0)
