"""What the readers of CZI, ND2 and LIF share: many axes, of which OME has only three."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.io.image import Page
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.series import Series, fold_axes
from sparsecli.runtime.limits import check_size

# Returns some rows of the plane that has these indices.
Read = Callable[[dict[str, int], slice], NDArray]


def series_by_place(
    sizes: Mapping[str, int], letters: Mapping[str, str], layout: Layout, outline: Page, read: Read
) -> Iterator[Series]:
    """Yield a series for each step along the axes that `letters` do not name as T, Z or C.

    Those are tiles, positions, views and phases, whose planes lie in no common volume.
    """
    check_size(pages=math.prod(sizes.values()))
    inner = sorted(sizes.keys() & letters, key=lambda x: ("TZC".index(letters[x]), x))
    outer = [axis for axis in sizes if axis not in inner]
    lengths = [sizes[axis] for axis in inner]
    layout = replace(layout, axes=fold_axes((letters[axis], sizes[axis]) for axis in inner))

    def read_plane(place: dict[str, int], number: int, rows: slice) -> NDArray:
        within = map(int, np.unravel_index(number, lengths))
        return read(place | dict(zip(inner, within, strict=True)), rows)

    for indices in np.ndindex(*(sizes[axis] for axis in outer)):
        place = dict(zip(outer, indices, strict=True))
        steps = (f"{axis}={at}" for axis, at in place.items() if sizes[axis] > 1)
        named = replace(layout, name=" ".join([layout.name, *steps]).strip())
        yield Series(named, [outline] * math.prod(lengths), partial(read_plane, place))
