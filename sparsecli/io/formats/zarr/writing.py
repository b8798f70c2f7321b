"""Writing a Zarr folder: each image's finest level as its planes come, and then its pyramid."""

import json
import math
import shutil
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore

from sparsecli.io.disk import adding_files
from sparsecli.io.formats.volumes import foreign_layout, own_header
from sparsecli.io.formats.zarr import ngff
from sparsecli.io.formats.zarr.pyramid import fill_level, reduced_shape
from sparsecli.io.formats.zarr.reading import OME_XML
from sparsecli.io.image import BAND_ROWS, Page
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.record import Header

_CHUNK = (BAND_ROWS, 2 * BAND_ROWS)


def _copy_rest(source: Path, target: Path, skipped: set[Path]) -> None:
    """Copy what lies beside the images, such as labels. A link could lead anywhere."""
    target.mkdir(exist_ok=True)
    for entry in sorted(source.iterdir()):
        copy = target / entry.name
        # The one lists the old arrays, and the other may be this very output.
        is_stale = entry.name.startswith((".zmetadata", ".sparsecli-"))
        if entry.is_symlink() or entry in skipped or is_stale:
            continue
        if entry.is_dir():
            _copy_rest(entry, copy, skipped)
        elif entry.is_file() and not copy.exists():
            shutil.copyfile(entry, copy)


def _fill_value(plan: ngff.Plan, page: Page) -> float | None:
    if page.metadata.nodata is not None and not page.storage.nodata_given:
        return page.metadata.nodata
    return plan.fill if page.pixels.dtype.name == plan.dtype else 0


def _create_array(store: LocalStore, version: int, plan: ngff.Plan, **facts: Any) -> Any:
    if version == 2:
        facts["compressors"] = Blosc("zstd", 1)
        facts["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    else:
        facts["compressors"] = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
        facts["dimension_names"] = plan.names
    *outer, height, width = facts["shape"]
    chunks = (*[1] * len(outer), min(height, _CHUNK[0]), min(width, _CHUNK[1]))
    return zarr.create_array(store, chunks=chunks, zarr_format=version, **facts)


class _Pyramid:
    """One image in the making. `places` say which of its planes each page is, in turn."""

    def __init__(
        self, store: LocalStore, version: int, plan: ngff.Plan, first: Page, places: NDArray
    ) -> None:
        self._plan, self._own = plan, first.metadata.header or Header("zarr")
        self.places = deque(places.tolist())
        values = {"dtype": first.pixels.dtype, "fill_value": _fill_value(plan, first)}
        create = partial(_create_array, store, version, plan, **values)
        shape = (*plan.shape[:-2], *first.pixels.shape[:2])
        if not plan.levels:
            self._levels = [create(name=plan.path, shape=shape, attributes=plan.attributes)]
            return
        self._group = zarr.open_group(store, path=plan.path, zarr_format=version)
        shapes, steps = [shape], zip(ngff.reductions(plan), pairwise(plan.levels), strict=True)
        for factors, (fine, coarse) in steps:
            shapes.append(reduced_shape(shapes[-1], factors, np.multiply(coarse, factors) > fine))
        levels = zip_longest(ngff.level_paths(plan), shapes, plan.level_attributes)
        self._levels = [create(name=x, shape=size, attributes=facts) for x, size, facts in levels]

    def add(self, bands: Iterable[Page]) -> None:
        array, top = self._levels[0], 0
        # Colours become channels, each of which is a whole volume.
        depth = array.shape[-3] if "z" in (self._plan.names or ())[-3:-2] else 1
        volume, plane = divmod(self.places.popleft(), depth)
        for band in bands:
            rows = slice(top, top := top + len(band.pixels))
            for colour in range(band.n_samples):
                number = (volume * band.n_samples + colour) * depth + plane
                index = map(int, np.unravel_index(number, array.shape[:-2]))
                with adding_files():
                    array[*index, rows] = band.pixels[..., colour]

    def finish(self) -> None:
        if not (plan := self._plan).levels:
            return
        for factors, levels in zip(ngff.reductions(plan), pairwise(self._levels), strict=True):
            fill_level(*levels, factors)
        ngff.move_levels(plan, self._own)
        ngff.set_windows(plan, self._own, self._levels[-1])
        with adding_files():
            self._group.attrs.put(plan.attributes)


class Writer:
    def __init__(self, folder: Path, expected: Sequence[Page]) -> None:
        self._folder, self._store, self._expected = folder, LocalStore(folder), expected
        self._version, self._lost = 3, list[str]()
        self._stale: list[str] = []  # the paths of what the input has, and is not to be copied
        self._image: _Pyramid | None = None

    def _write_groups(self, own: Header, plan: ngff.Plan, page: Page) -> None:
        """Write what lies around the images: the groups of a plate, or the OME-XML of a set."""
        self._version, groups = json.loads(own.blocks[1])
        for path, facts in groups.items():
            zarr.create_group(self._store, path=path, zarr_format=self._version, attributes=facts)
        if text := own.blocks[2].decode():
            if own.is_zoomed:
                move = Move(tuple(plan.shape[-2:]), page.pixels.shape[:2], own.zoom)
                text = ome.apply_move(text, move, self._lost)
            text = ome.set_types(text, [page.pixels.dtype.name])
            (self._folder / OME_XML).parent.mkdir(exist_ok=True)
            (self._folder / OME_XML).write_bytes(text.encode())

    def _begin(self, page: Page) -> _Pyramid:
        if own := own_header(page):
            plan = ngff.Plan(**json.loads(own.blocks[0]))
            places = np.arange(math.prod(plan.shape[:-2]))
            if len(own.blocks) > 1:
                self._write_groups(own, plan, page)
        else:
            layout = foreign_layout(self._expected, "zarr", self._lost)
            plan = ngff.new_plan(layout, page.pixels.shape[:2], page.n_samples)
            places = layout.places("TCZ")
        self._stale += ngff.level_paths(plan, every=True) if plan.levels else [plan.path]
        if own and own.is_zoomed:
            self._stale += self._coordinates(plan, page)
        return _Pyramid(self._store, self._version, plan, page, places)

    def _coordinates(self, plan: ngff.Plan, page: Page) -> list[str]:
        """Return the arrays in which xarray keeps the places of the old rows and columns."""
        arrays = ngff.level_paths(plan) if plan.levels else [plan.path]
        paths = [
            str(PurePosixPath(x).parent / str(name))
            for x in arrays
            for name in (plan.names or [])[-2:]
        ]
        found = [x for x in paths if page.storage.folder and (page.storage.folder / x).is_dir()]
        self._lost += ["coordinates of the old pixels"] * bool(found)
        return found

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        if self._image is None or not self._image.places:
            with adding_files():
                self._image = self._begin(page)
        self._image.add(bands)
        if not self._image.places:
            self._image.finish()

    def finish(self, lost: list[str]) -> None:
        if (source := self._expected[0].storage.folder) and "" not in self._stale:
            with adding_files():
                _copy_rest(source, self._folder, {source / path for path in self._stale})
        lost += self._lost
