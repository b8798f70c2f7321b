"""Writing a Zarr folder: each image's finest level as its planes come, and then its pyramid."""

import json
import math
import shutil
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore

from sparsecli.io.formats.volumes import foreign_layout, own_header
from sparsecli.io.formats.zarr import ngff
from sparsecli.io.formats.zarr.pyramid import fill_level, reduced_shape
from sparsecli.io.formats.zarr.reading import ANNOTATIONS, OME_XML
from sparsecli.io.image import BAND_ROWS, Page
from sparsecli.io.metadata import ome
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.record import Header

_CHUNK = (BAND_ROWS, 2 * BAND_ROWS)


def _copy_annotations(source: Path, target: Path) -> None:
    """Copy a group's labels and tables. They have their own scales, and so stay true."""
    for name in ANNOTATIONS:
        if (source / name).is_dir() and not (source / name).is_symlink():
            shutil.copytree(source / name, target / name, ignore=_links)


def _links(folder: str, names: list[str]) -> list[str]:
    """Return the names that could lead out of the image."""
    return [name for name in names if Path(folder, name).is_symlink()]


class Writer:
    def __init__(self, folder: Path, expected: Sequence[Page]) -> None:
        self._folder, self._store, self._expected = folder, LocalStore(folder), expected
        self._version, self._groups, self._lost = 3, ngff.Json(), list[str]()
        self._places: list[int] = []  # of the pages that the present image lacks, the last first

    def _create(self, path: str, shape: tuple[int, ...], dtype: np.dtype, **more: Any) -> Any:
        if self._version == 2:
            more |= {
                "compressors": Blosc("zstd", 1),
                "chunk_key_encoding": {"name": "v2", "separator": "/"},
            }
        else:
            more |= {
                "compressors": BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
                "dimension_names": self._plan.names,
            }
        chunks = (*[1] * (len(shape) - 2), *map(min, shape[-2:], _CHUNK))
        return zarr.create_array(
            self._store,
            name=path,
            shape=shape,
            dtype=dtype,
            chunks=chunks,
            zarr_format=self._version,
            **more,
        )

    def _begin_file(self, own: Header, page: Page) -> None:
        self._version, self._groups = json.loads(own.blocks[1])
        for path, attributes in self._groups.items():
            zarr.create_group(
                self._store, path=path, zarr_format=self._version, attributes=attributes
            )
        if text := own.blocks[2].decode():
            if own.is_zoomed:
                move = Move(tuple(self._plan.shape[-2:]), page.pixels.shape[:2], own.zoom)
                text = ome.apply_move(text, move, self._lost)
            (self._folder / OME_XML).parent.mkdir(exist_ok=True)
            (self._folder / OME_XML).write_bytes(
                ome.set_types(text, [page.pixels.dtype.name]).encode()
            )

    def _begin(self, page: Page) -> None:
        size, dtype = page.pixels.shape[:2], page.pixels.dtype
        if own := own_header(page):
            self._plan = plan = ngff.Plan(**json.loads(own.blocks[0]))
            places = np.arange(math.prod(plan.shape[:-2]))
            if len(own.blocks) > 1:
                self._begin_file(own, page)
        else:
            layout = foreign_layout(self._expected, "zarr", self._lost)
            self._plan = plan = ngff.new_plan(layout, size, page.n_samples)
            places = layout.places("TCZ")
        self._own, self._places, self._source = (
            own or Header("zarr"),
            places.tolist()[::-1],
            page.storage.folder,
        )
        shape = (*plan.shape[:-2], *size)
        if plan.levels:
            paths = [
                f"{plan.path}/{x['path']}" for x in ngff.multiscale_of(plan.attributes)["datasets"]
            ]
            self._levels = [self._create(paths[0], shape, dtype)]
            for path, factors, (fine, coarse) in zip(
                paths[1:], ngff.reductions(plan), pairwise(plan.levels), strict=True
            ):
                shape = reduced_shape(shape, factors, np.multiply(coarse, factors) > fine)
                self._levels.append(self._create(path, shape, dtype))
        else:
            self._levels = [self._create(plan.path, shape, dtype, attributes=plan.attributes)]

    def _end(self) -> None:
        plan = self._plan
        if not plan.levels:
            return
        for (fine, coarse), factors in zip(
            pairwise(self._levels), ngff.reductions(plan), strict=True
        ):
            fill_level(fine, coarse, factors)
        ngff.move_levels(plan, self._own)
        ngff.set_windows(plan, self._own, self._levels[-1])
        zarr.open_group(self._store, path=plan.path, zarr_format=self._version).attrs.put(
            plan.attributes
        )
        self._groups[plan.path] = plan.attributes

    def add(self, page: Page, bands: Iterable[Page]) -> None:
        if not self._places:
            self._begin(page)
        array, place, top = self._levels[0], self._places.pop(), 0
        # Colours are channels, which lie outside the planes of a volume.
        depth = array.shape[-3] if page.n_samples > 1 and "z" in (self._plan.names or ()) else 1
        numbers = [
            (place // depth * page.n_samples + x) * depth + place % depth
            for x in range(page.n_samples)
        ]
        for band in bands:
            for number, values in zip(numbers, np.moveaxis(band.pixels, -1, 0), strict=True):
                array[
                    *map(int, np.unravel_index(number, array.shape[:-2])), top : top + len(values)
                ] = values
            top += len(band.pixels)
        if not self._places:
            self._end()

    def finish(self, lost: list[str]) -> None:
        if self._source:
            for path in self._groups:
                _copy_annotations(self._source / path, self._folder / path)
        lost += self._lost
