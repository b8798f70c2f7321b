"""NIfTI-1 and NIfTI-2 in one file, through nibabel. A page is a slice across the third axis."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nibabel import Nifti1Header, Nifti2Header
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from sparsecli.io.formats.base import Format, require_bytes, write_with
from sparsecli.io.formats.volumes import as_numbers, foreign_layout, own_header, write_plane
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.metadata.record import Header, Kind, Metadata
from sparsecli.io.series import Series, fold_axes, image_of, make_outlines
from sparsecli.io.storage import Scaling, Storage

_LETTERS = "ZTCCC"  # of the axes after X and Y
# By their codes in the two parts of `xyzt_units`. A length with no unit is in millimetres.
_MICRONS, _SECONDS = {1: 1e6, 3: 1.0}, {8: 1.0, 16: 1e-3, 24: 1e-6}
_LONGEST_IN_VERSION_1 = 32767


def _read_header(stream: BinaryIO) -> Nifti1Header:
    is_second = stream.read(8).endswith(b"n+2\0")
    stream.seek(0)
    return (Nifti2Header if is_second else Nifti1Header).from_fileobj(stream)


def _steps(header: Nifti1Header) -> dict[str, float]:
    code = int(header["xyzt_units"])
    units = [*[_MICRONS.get(code & 0o7, 1e3)] * 3, _SECONDS.get(code & 0o70, 0)]
    return {
        x: float(zoom) * unit
        for x, zoom, unit in zip("XYZT", header.get_zooms(), units, strict=False)
    }


def _open(path: Path, axes: str | None) -> Image:
    with path.open("rb") as stream:
        header = _read_header(stream)
        stream.seek(0)
        offset = max(header.get_data_offset(), header.single_vox_offset)
        shape, dtype = (
            (*header.get_data_shape(), 1)[: max(header["dim"][0], 2)],
            header.get_data_dtype(),
        )
        require_bytes(path, offset + math.prod(shape) * dtype.itemsize)
        metadata = Metadata(header=Header("nifti", (stream.read(offset),)))
    (width, height), count = shape[:2], math.prod(shape[2:])
    proxy = ArrayProxy(path, ((width, height, count), dtype, offset), mmap=False)

    def read(number: int, rows: slice) -> NDArray:
        plane = proxy[:, rows, number].T
        return structured_to_unstructured(plane) if dtype.names else plane

    slope, intercept = header.get_slope_inter()
    is_plain = dtype.names or (slope or 1, intercept or 0) == (1, 0)
    storage = Storage(scaling=None if is_plain else Scaling(slope, intercept or 0, dtype.name))
    samples, kind = (len(dtype.names), np.uint8) if dtype.names else (1, dtype)
    outlines = make_outlines((height, width, samples), kind, count, metadata, storage)
    layout = Layout(fold_axes([*zip(_LETTERS, shape[2:], strict=False)][::-1]), _steps(header))
    return image_of([Series(layout, outlines, read)], "nifti", axes)


def _zoom(header: Nifti1Header, own: Header) -> None:
    """Make both affines, and the voxel's size, true of the new pixels."""
    to_old = np.diag([1 / own.zoom[0], 1 / own.zoom[1], 1, 1])
    to_old[:2, 3] = own.shift
    if header["sform_code"]:
        header.set_sform(header.get_sform() @ to_old, int(header["sform_code"]))
    if header["qform_code"]:
        corner = header.get_qform() @ to_old[:, 3]
        header["qoffset_x"], header["qoffset_y"], header["qoffset_z"] = corner[:3]
    header["pixdim"][1:3] /= own.zoom


def _changed_header(own: Header, size: tuple[int, ...]) -> Nifti1Header:
    header = _read_header(BytesIO(own.blocks[0]))
    header["dim"][1:3] = size[::-1]
    header["dim"][0] = max(header["dim"][0], 2)
    if own.is_zoomed:
        _zoom(header, own)
    if own.calibration is None:
        header["cal_min"] = header["cal_max"] = header["intent_code"] = 0
    header.set_slope_inter(*own.calibration or (1, 0))
    return header


def _new_header(layout: Layout, size: tuple[int, ...]) -> Nifti1Header:
    """It states the voxel's size, but not how the volume lies in any scanner."""
    shape = [*size[::-1], *map(layout.length, "ZTC")]
    while len(shape) > 2 and shape[-1] == 1:
        shape.pop()
    header = Nifti2Header() if max(shape) > _LONGEST_IN_VERSION_1 else Nifti1Header()
    header.set_data_shape(shape)
    steps = [layout.steps.get(axis, 1e3) / 1e3 for axis in "XYZ"]
    header["pixdim"][1:5] = [*steps, layout.steps.get("T", 1)]
    header.set_xyzt_units(
        "mm" if "X" in layout.steps else None, "sec" if "T" in layout.steps else None
    )
    return header


class _Writer:
    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        first, self._stream, self._lost = expected[0], stream, list[str]()
        if own := own_header(first):
            header, places = _changed_header(own, first.pixels.shape[:2]), np.arange(len(expected))
        else:
            layout = foreign_layout(expected, "nifti", self._lost)
            header, places = _new_header(layout, first.pixels.shape[:2]), layout.places("CTZ")
        header.set_data_dtype({1: first.pixels.dtype, 3: "RGB", 4: "RGBA"}[first.n_samples])
        header.set_data_offset(0)  # nibabel then puts the data after the extensions.
        header.write_to(stream)
        self._dtype = first.pixels.dtype.newbyteorder(header.endianness)
        self._offsets = iter((header.get_data_offset() + places * first.pixels.nbytes).tolist())

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        write_plane(self._stream, next(self._offsets), bands, self._dtype)

    def finish(self, lost: list[str]) -> None:
        lost += self._lost


def _obstacle(page: Page) -> str | None:
    is_deep_colour = page.n_samples > 1 and page.pixels.dtype != np.uint8
    return "colours of more than 8 bits; write TIFF, or give `depth` 8" if is_deep_colour else None


NIFTI = Format(
    open=_open,
    write=partial(write_with, _Writer),
    writer=_Writer,
    prepare=as_numbers,
    obstacle=_obstacle,
    types=None,
    channels=(1, 3, 4),
    metadata=(Kind.DESCRIPTION,),
    pages=True,
)
