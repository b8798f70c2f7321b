"""Rebuilding images from their convolutional codes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.splines import knot_shape, spline
from sparsecli.patches import dictionaries
from sparsecli.patches.cutting import with_depth
from sparsecli.patches.details import knot_spacings
from sparsecli.records.kinds import Codes, Dictionary, Matrix
from sparsecli.records.validation import image_sizes, require
from sparsecli.runtime.limits import check_size
from sparsecli.runtime.parallel import spans
from sparsecli.solvers.convolutional.frame import Frame, Nonzeros

_PLACES_PER_CHUNK = 2**18


class Synthesis:
    """Convolutional codes with their filters, checked to go together."""

    def __init__(self, codes: Codes, dictionary: Dictionary) -> None:
        shape = codes.patch_shape
        assert shape is not None
        self._codes, self._spacings = codes, knot_spacings(shape)
        self.filters = dictionaries.as_filters(
            replace(dictionary, patch_shape=shape, color_space=codes.color_space)
        )
        sizes = list(map(with_depth, image_sizes(codes)))
        self._frames = [Frame((codes.channels, *x), self.filters.shape[1:]) for x in sizes]
        self._first_rows = np.cumsum([0, *(math.prod(x.places) for x in self._frames)])
        require(self._first_rows[-1] == codes.matrix.shape[0], "codes")
        self._knot_shapes = [knot_shape(each, self._spacings) for each in sizes]
        self._first_knots = np.cumsum([0, *map(math.prod, self._knot_shapes)])
        require(codes.means is None or len(codes.means) == self._first_knots[-1], "means")

    def _nonzeros(self, number: int) -> Iterator[Nonzeros]:
        matrix, (first, end) = self._codes.matrix, self._first_rows[number : number + 2]
        for span in spans(end - first, _PLACES_PER_CHUNK):
            starts = matrix.indptr[first + span.start : first + span.stop + 1]
            places: NDArray = np.arange(span.start, span.stop).repeat(np.diff(starts))
            entries = slice(starts[0], starts[-1])
            yield Nonzeros(
                self._frames[number].corners_of(places),
                matrix.indices[entries].astype(np.int32),
                matrix.data[entries].astype(self.filters.dtype),
            )

    def sum_of(self, number: int, filters: Matrix, weigh: Callable[[Matrix], Matrix]) -> Matrix:
        """Return Σ dₖ ∗ weigh(αₖ) for a view, with any filters of the right shape."""
        frame, parts = self._frames[number], self._nonzeros(number)
        check_size(pixels=math.prod(frame.shape[-2:]))
        return frame.synthesise(filters, (x._replace(weights=weigh(x.weights)) for x in parts))

    def planes(self, number: int) -> Matrix:
        """Return the (channels, depth, height, width) planes of a view, with its smooth part."""
        planes = self.sum_of(number, self.filters, np.positive)
        if (means := self._codes.means) is not None:
            knots = means[slice(*self._first_knots[number : number + 2])].T.astype(planes.dtype)
            knots = knots.reshape(-1, *self._knot_shapes[number])
            planes += spline(knots, planes.shape[1:], self._spacings)
        return planes
