"""Nikon's ND2, through nd2. Each position of the stage is a series."""

from functools import partial
from typing import BinaryIO

import numpy as np
from nd2 import ND2File
from numpy.typing import NDArray

from sparsecli.io.formats.base import Format, open_with
from sparsecli.io.formats.microscopes import series_by_place
from sparsecli.io.image import Image
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.series import image_of, make_outlines

_LETTERS = {axis: axis for axis in "TZC"}


def _steps(file: ND2File) -> dict[str, float]:
    volume = file.metadata.channels[0].volume
    sides = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
    steps = {axis: side for axis, side, is_known in sides if is_known}
    periods = (loop.parameters.periodMs for loop in file.experiment if loop.type == "TimeLoop")
    return steps | {"T": next(periods, 0) / 1e3}


def _read(stream: BinaryIO, axes: str | None) -> Image:
    file = ND2File(stream)
    sizes = dict(file.sizes)
    shape = tuple(sizes.pop(axis, 1) for axis in "YXS")
    loops = {axis: length for axis, length in sizes.items() if axis != "C"}

    def read(place: dict[str, int], rows: slice) -> NDArray:
        number = np.ravel_multi_index([place[axis] for axis in loops], tuple(loops.values()))
        frame = file.read_frame(number).reshape(-1, *shape)
        return frame[place.get("C", 0), rows, :, ::-1]  # Colour is BGR.

    names = [each.channel.name for each in file.metadata.channels]
    [outline] = make_outlines(shape, file.dtype, 1)
    series = series_by_place(sizes, _LETTERS, Layout((), _steps(file), names), outline, read)
    return image_of(list(series), "nd2", axes)


ND2 = Format(open=partial(open_with, _read))
