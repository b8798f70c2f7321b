"""How badly the surroundings of each pixel are coded, which shows what a dictionary never saw.

A strong edge costs more than a faint one, however well the atoms know it. Neither kind of map
counts that, or every edge of a sound part would look like a flaw.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.coding.decoding import Decoder
from sparsecli.coding.synthesis import Synthesis
from sparsecli.errors import SparsecliError
from sparsecli.imaging.pixels import type_range
from sparsecli.kernels.codes import row_norms
from sparsecli.patches.averaging import Canvas
from sparsecli.patches.cutting import Shape, cut
from sparsecli.patches.details import View
from sparsecli.patches.missing import Mask, known_at
from sparsecli.patches.rasters import Raster
from sparsecli.records.kinds import CENTER, Codes, Dictionary, Matrix

# The width of the Gaussian surroundings, over the side of an atom.
_WIDTH, _WIDER = 0.3, 1.2
# Past so many deviations from its wider surroundings, each further one adds this share of error.
_USUAL_DEVIATIONS, _PER_DEVIATION = 1.5, 0.4

# From (channels, ...) planes to their mean over the channels and the known surroundings.
LocalMean = Callable[[NDArray], NDArray]


def error_maps(images: list[Raster], codes: Codes, dictionary: Dictionary) -> list[NDArray]:
    """Return for each image the local root mean square error, in its own units."""
    assert codes.patch_shape is not None
    shape, dtype = codes.patch_shape, dictionary.atoms.dtype
    decoder = Decoder(codes, dictionary)
    synthesis = Synthesis(codes, dictionary) if codes.is_convolutional else None
    maps, number = [], 0
    for image in images:
        sides, parts = image.values.shape[:-1], image.parts(codes.channels == 3)
        squares = np.zeros(sides)
        for part in parts:
            planes = View.of(part, codes.color_space, dtype).planes
            known = np.ones(sides, bool) if part.holes is None else ~part.holes
            local_mean = _local_mean(known, np.multiply(shape, _WIDTH))
            if synthesis:
                own = _of_filters(planes, synthesis, number, codes.options["coding"], local_mean)
            else:
                planes = planes.reshape(-1, *sides)
                own = local_mean(_of_patches(planes, part.holes, shape, decoder, number))
            if CENTER in codes.preprocessing.steps and own.any():
                wider_mean = _local_mean(known, np.multiply(shape, _WIDER))
                own *= _stain_factors(local_mean(planes) - wider_mean(planes), own, known) ** 2
            squares += own
            number += 1
        maps.append((np.sqrt(squares / len(parts)) * type_range(image.values.dtype)).astype(dtype))
    return maps


def _local_mean(known: Mask, widths: NDArray) -> LocalMean:
    from scipy.ndimage import gaussian_filter  # Slow to import, and only the map needs it.

    blur = partial(gaussian_filter, sigma=widths, mode="constant")
    shares = np.maximum(blur(known, output=np.float32), np.finfo(np.float32).tiny)
    return lambda planes: blur(planes.mean(axis=0).reshape(known.shape) * known) / shares


def _stain_factors(departures: NDArray, squares: NDArray, known: Mask) -> NDArray:
    """Return what errors are multiplied by where the brightness stands out from what is around.

    The atoms never see the smooth part, and would miss a stain or the inside of a spot.
    """
    # White noise alone would give departures of a tenth of the errors.
    variance = np.mean(departures**2 + squares / 100, where=known)
    deviations = np.abs(departures) / np.sqrt(variance) * known
    return 1 + _PER_DEVIATION * np.maximum(deviations - _USUAL_DEVIATIONS, 0)


def _of_patches(
    planes: Matrix, holes: Mask | None, shape: Shape, decoder: Decoder, number: int
) -> NDArray:
    """Return each sample's mean squared error among its patches, once their contrast is fitted."""
    canvas = Canvas(planes.shape, shape, float)
    for rows, corners in decoder.patches_of(number):
        known = True if holes is None else known_at(holes, shape, corners, len(planes))
        channels = rows.reshape(len(rows), len(planes), -1).astype(float)
        patterns = (channels - channels.mean(axis=2, keepdims=True)).reshape(rows.shape) * known
        errors = np.subtract(cut(planes, shape, corners), rows, dtype=float) * known
        energies = np.maximum(np.vecdot(patterns, patterns), np.finfo(float).tiny)
        errors -= patterns * (np.vecdot(errors, patterns) / energies)[:, None]
        canvas.add(errors**2, corners)
    if not canvas.weights.all():
        raise SparsecliError("the patches must cover the image for an `error_map`; lower `stride`")
    return canvas.finish()


def _of_filters(
    planes: Matrix, synthesis: Synthesis, number: int, coding: Mapping[str, Any], mean: LocalMean
) -> NDArray:
    """Return twice the local objective, less the penalty of one filter with the same energy.

    Filters can rebuild anything to within λ, but they need many nonzeros for what is new to them.
    """
    filters = synthesis.filters
    lengths = row_norms(filters.reshape(len(filters), -1))
    inverses = 1 / np.where(lengths, lengths, np.inf)
    costs = coding["lam"] * np.asarray(coding.get("weights", 1)) * inverses
    # A nonzero's penalty is spread as its filter's squares are.
    spreads = (np.square(filters.T, dtype=float) * costs * inverses).T
    penalty = mean(synthesis.sum_of(number, spreads.astype(filters.dtype, order="C"), np.abs))
    energy = mean(np.square(synthesis.sum_of(number, filters, np.positive), dtype=float))
    least = costs[lengths > 0].min(initial=costs.max()) * np.sqrt(energy / filters[0].size)
    errors = mean(np.square(planes - synthesis.planes(number), dtype=float))
    return errors + 2 * np.maximum(penalty - least, 0)
