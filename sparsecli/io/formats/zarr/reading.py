"""Reading the finest level of each image in a Zarr folder, a few planes or rows at a time."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from sparsecli.errors import SparsecliError
from sparsecli.io.disk import read_file
from sparsecli.io.formats.zarr.ngff import Json, Plan, ends_in_a_plane, multiscale_of, read_layout
from sparsecli.io.image import Image
from sparsecli.io.metadata.record import Header, Metadata
from sparsecli.io.names import holds_zarr
from sparsecli.io.series import Series, image_of, make_outlines
from sparsecli.io.storage import Storage
from sparsecli.runtime.limits import check_size

# Threads ask for planes slightly out of turn, so two runs of them are kept.
_RUN_BYTES, _KEPT_RUNS = 2**26, 2
OME_XML, _ANNOTATIONS = "OME/METADATA.ome.xml", ("labels", "tables")
_DEEPEST = 3  # A plate's row, its well, and a field in that.


class _Runs:
    """Planes that share chunks are read together, so that those are not decoded for each."""

    def __init__(self) -> None:
        self._kept: dict[tuple, NDArray] = {}

    def read(self, array: Any, number: int, rows: slice) -> NDArray:
        index = list(map(int, np.unravel_index(number, array.shape[:-2])))
        if max(array.chunks[:-2], default=1) == 1:
            return array[*index, rows]
        axis = int(np.argmax(array.chunks[:-2]))
        size = (rows.stop - rows.start) * array.shape[-1] * array.dtype.itemsize
        chunk = array.chunks[axis]
        length = -(-chunk // -(-chunk * size // _RUN_BYTES))
        within = index[axis] % chunk % length
        index[axis] -= within
        if (key := (array.path, *index, rows.start, rows.stop)) not in self._kept:
            self._kept = dict([*self._kept.items()][1 - _KEPT_RUNS :])
            self._kept[key] = array[
                *index[:axis], slice(index[axis], index[axis] + length), *index[axis + 1 :], rows
            ]
        return self._kept[key][within]


def _check_array(array: Any) -> None:
    facts = array.metadata.to_dict()
    if "pickle" in repr([facts.get(key) for key in ("compressor", "filters", "codecs")]):
        raise SparsecliError("the Zarr array holds pickled objects, which are never loaded")
    if array.ndim < 2:
        raise SparsecliError(f"an array of {array.shape} is not an image")
    check_size(size=math.prod(array.chunks) * array.dtype.itemsize)


def _find_images(node: Any, groups: Json, depth: int = 0) -> Iterator[tuple[Plan, Any]]:
    """Yield each image's plan and its finest level. `groups` gets the other groups' attributes."""
    attributes = node.attrs.asdict()
    if isinstance(node, zarr.Array):
        arrays = [node]
    elif datasets := multiscale_of(attributes).get("datasets"):
        arrays = [node[each["path"]] for each in datasets]
    else:
        groups[node.path] = attributes
        # Shorter names first, so that 10 follows 9.
        for name, child in sorted(node.members(), key=lambda x: (len(x[0]), x[0])):
            is_plain = isinstance(child, zarr.Array)
            if depth < _DEEPEST and name not in _ANNOTATIONS and not (is_plain and child.ndim < 2):
                yield from _find_images(child, groups, depth + 1)
        return
    _check_array(first := arrays[0])
    names = getattr(first.metadata, "dimension_names", None) or first.attrs.get("_ARRAY_DIMENSIONS")
    levels = [] if first is node else [list(each.shape) for each in arrays]
    plan = Plan(node.path, attributes, list(first.shape), names and list(names), levels)
    plan.level_attributes, plan.dtype = [each.attrs.asdict() for each in arrays], first.dtype.name
    plan.fill = np.asarray(first.fill_value).item()
    yield plan, first


def open_zarr(path: Path, axes: str | None) -> Image:
    if not holds_zarr(path):
        raise SparsecliError("the folder holds no Zarr array or group")
    # A store of our own making, since zarr would take some names for addresses.
    store = LocalStore(path, read_only=True)
    is_array = (path / ".zarray").is_file()
    root = (
        zarr.open_array(store, mode="r")
        if is_array
        else zarr.open(store, mode="r", use_consolidated=False)
    )
    groups, runs, series = Json(), _Runs(), list[Series]()
    for plan, array in list(_find_images(root, groups)):
        if not (axes or ends_in_a_plane(plan)):
            raise SparsecliError("its last two axes are no rows and columns; give `axes`")
        blocks = [json.dumps(asdict(plan)).encode()]
        if not series:
            blocks.append(json.dumps([root.metadata.zarr_format, groups]).encode())
            blocks.append(read_file(path / OME_XML) if (path / OME_XML).is_file() else b"")
        # xarray and GDAL mark missing values so. To OME-Zarr it is only a background.
        nodata = plan.fill if plan.fill and math.isfinite(plan.fill) and not plan.levels else None
        metadata = Metadata(nodata=nodata, header=Header("zarr", tuple(blocks)))
        count, storage = math.prod(array.shape[:-2]), Storage(folder=path)
        outlines = make_outlines((*array.shape[-2:], 1), array.dtype, count, metadata, storage)
        series.append(Series(read_layout(plan), outlines, partial(runs.read, array)))
    return image_of(series, "zarr", axes)
