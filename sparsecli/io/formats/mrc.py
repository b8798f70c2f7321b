"""MRC and CCP4 maps, through mrcfile. A page is a section, whichever axes the header names."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE, get_ext_header_dtype
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format, require_bytes, write_with
from sparsecli.io.formats.volumes import as_numbers, foreign_layout, own_header, write_plane
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.layout import Layout
from sparsecli.io.metadata.record import Header, Kind, Metadata
from sparsecli.io.series import Series, fold_axes, image_of, make_outlines

_HEADER_BYTES, _MICRONS_PER_ANGSTROM, _VERSION = 1024, 1e-4, 20141
_TYPES = ("int8", "uint8", "int16", "uint16", "float32", "float16", "bool")
# The space groups of a stack of pictures, of a volume, and of the first stack of volumes.
_PICTURES, _VOLUME, _VOLUMES = 0, 1, 401


def _parse(data: bytes) -> Any:
    """Return the fixed part of a header. The mode tells the byte order, as the stamp may not."""
    header = np.frombuffer(bytearray(data[:_HEADER_BYTES]), HEADER_DTYPE.newbyteorder("<"))
    is_swapped = max(header["mode"][0], header["mapc"][0]) >= 2**16
    return header.view(HEADER_DTYPE.newbyteorder(">" if is_swapped else "<"), np.recarray).reshape(
        ()
    )


def _cell_axes(header: Any) -> str:
    """Return the cell's axis along the columns, the rows and the sections."""
    numbers = [int(header.mapc), int(header.mapr), int(header.maps)]
    return "".join("xyz"[each - 1] for each in numbers) if sorted(numbers) == [1, 2, 3] else "xyz"


def _step(header: Any, axis: str) -> float:
    return float(header.cella[axis]) / max(int(header[f"m{axis}"]), 1)


def _has_unsigned_bytes(header: Any) -> bool:
    """Bytes are signed by the standard, but the range shows that many programs' are not."""
    return bool(header.mode == 0 and 0 <= header.dmin < header.dmax and header.dmax > 127)


def _open(path: Path, axes: str | None) -> Image:
    with path.open("rb") as stream:
        header = _parse(stream.read(_HEADER_BYTES))
        width, height, count = int(header.nx), int(header.ny), int(header.nz)
        dtype = (
            np.dtype("u1") if _has_unsigned_bytes(header) else utils.data_dtype_from_header(header)
        )
        start, size = _HEADER_BYTES + max(int(header.nsymbt), 0), width * dtype.itemsize
        require_bytes(path, start + count * height * size)
        stream.seek(0)
        metadata = Metadata(header=Header("mrc", (stream.read(start),)))

    def read(number: int, rows: slice) -> NDArray:
        offset = start + (number * height + rows.start) * size
        return np.fromfile(path, dtype, (rows.stop - rows.start) * width, offset=offset)

    outlines = make_outlines((height, width, 1), dtype, count, metadata)
    letters = "TZ" if header.ispg >= _VOLUMES else "C" if header.ispg == _PICTURES else "Z"
    along = fold_axes(zip(letters, utils.data_shape_from_header(header)[:-2], strict=False))
    sides = (_step(header, axis) * _MICRONS_PER_ANGSTROM for axis in _cell_axes(header))
    layout = Layout(along, dict(zip("XYZ", sides, strict=True)))
    image = image_of([Series(layout, outlines, read)], "mrc", axes)
    return replace(image, series=((),) * count) if letters == "C" and not axes else image


def _zoom(header: Any, extended: bytearray, own: Header) -> None:
    """Keep the map where it was, on its finer grid."""
    has_origin = any(header.origin.item()) or not any(header[f"n{x}start"] for x in "xyz")
    for start, axis, zoom, shift in zip(
        ("nxstart", "nystart"), _cell_axes(header), own.zoom, own.shift, strict=False
    ):
        step = _step(header, axis)
        header[f"m{axis}"] = max(round(int(header[f"m{axis}"]) * zoom), 1)
        header.cella[axis] = int(header[f"m{axis}"]) * step / zoom
        # Programs heed the origin only if it is set, and else the start, which is in whole steps.
        if has_origin:
            header.origin[axis] += shift * step
        header[start] = math.ceil((int(header[start]) + (0 if has_origin else shift)) * zoom - 0.5)
    dtype = get_ext_header_dtype(header.exttyp.item(), header.mode.dtype.byteorder)
    if dtype is not None and len(extended) >= dtype.itemsize * header.nz:
        sections = np.frombuffer(extended, dtype, int(header.nz))
        sections["Pixel size X"] /= own.zoom[0]
        sections["Pixel size Y"] /= own.zoom[1]


def _new_header(layout: Layout, size: tuple[int, ...]) -> Any:
    header, depth, steps = _parse(bytes(_HEADER_BYTES)), layout.length("Z"), layout.length("T")
    if layout.length("C") > 1 and depth * steps > 1:
        raise SparsecliError("MRC cannot hold channels beside depth or time; write TIFF")
    header.ispg = _PICTURES if depth == 1 else _VOLUME if steps == 1 else _VOLUMES
    header.mapc, header.mapr, header.maps, header.nversion = 1, 2, 3, _VERSION
    header.cellb = (90, 90, 90)
    for axis, length in zip("zyx", (depth, *size), strict=True):
        header[f"m{axis}"] = length
        header.cella[axis] = length * layout.steps.get(axis.upper(), 0) / _MICRONS_PER_ANGSTROM
    return header


class _Writer:
    """The header is written last, since it has the statistics of the values."""

    def __init__(self, stream: BinaryIO, expected: Sequence[Page]) -> None:
        self._stream, self._lost, first = stream, list[str](), expected[0]
        height, width, _ = first.pixels.shape
        if own := own_header(first):
            header, places = _parse(own.blocks[0]), np.arange(len(expected))
            self._extended = bytearray(own.blocks[0][_HEADER_BYTES:])
            if own.is_zoomed:
                _zoom(header, self._extended, own)
        else:
            layout, self._extended = foreign_layout(expected, "mrc", self._lost), bytearray()
            header, places = _new_header(layout, (height, width)), layout.places("CTZ")
        self._header = header
        order = header.mode.dtype.byteorder
        self._dtype = first.pixels.dtype.newbyteorder(order)
        header.nx, header.ny, header.nz = width, height, len(expected)
        header.mode = utils.mode_from_dtype(self._dtype)
        header.map, header.machst = b"MAP ", utils.machine_stamp_from_byte_order(order)
        start = _HEADER_BYTES + int(header.nsymbt)
        self._offsets = iter((start + places * first.pixels.nbytes).tolist())
        self._moments: list[tuple[float, ...]] = []

    def _measure(self, bands: Iterable[Page]) -> Iterator[Page]:
        for band in bands:
            if (x := band.pixels[np.isfinite(band.pixels)]).size:
                self._moments.append(
                    (x.size, x.min(), x.max(), x.mean(dtype=float), x.var(dtype=float))
                )
            yield band

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        write_plane(self._stream, next(self._offsets), self._measure(bands), self._dtype)

    def finish(self, lost: list[str]) -> None:
        header, moments = self._header, np.array(self._moments or [(1, 0, 0, 0, 0)], float)
        counts, lows, highs, means, variances = moments.T
        mean = np.average(means, weights=counts)
        header.dmin, header.dmax, header.dmean = lows.min(), highs.max(), mean
        header.rms = np.average(variances + (means - mean) ** 2, weights=counts) ** 0.5
        self._stream.seek(0)
        self._stream.write(header.tobytes() + self._extended)
        lost += self._lost


def _prepare(page: Page) -> Page:
    """Unsigned bytes become 16 bits, as mrcfile has it, since readers differ on them."""
    page = page if page.pixels.dtype == np.float16 else as_numbers(page)
    return (
        replace(page, pixels=page.pixels.astype(np.uint16))
        if page.pixels.dtype == np.uint8
        else page
    )


def _obstacle(page: Page) -> str | None:
    dtype = page.pixels.dtype.name
    return None if dtype in _TYPES else f"{dtype} pixels; write TIFF"


MRC = Format(
    open=_open,
    write=partial(write_with, _Writer),
    writer=_Writer,
    prepare=_prepare,
    obstacle=_obstacle,
    types=None,
    channels=(1,),
    metadata=(Kind.DESCRIPTION,),
    pages=True,
)
