"""Between a task's files and the arrays and dataclasses that the core works on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.common import as_masked_patches
from sparsecli.cli.batch import Batch
from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import InputFile, Request
from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import split
from sparsecli.io.archives import read_data, write_archive
from sparsecli.io.conversions import as_shown
from sparsecli.io.formats.npy import count_axes, write_array
from sparsecli.io.image import Image, Page, map_pages
from sparsecli.io.images import keeping, open_image, open_slices, read_image
from sparsecli.io.lazy import Lazy
from sparsecli.io.names import format_in
from sparsecli.io.nodata import nodata_mask, with_nodata
from sparsecli.io.stacks import stack_planes
from sparsecli.patches.cutting import PATCH_SIZE, has_depth, patch_shape_of, require_patches
from sparsecli.patches.dictionaries import as_dictionary_or_model
from sparsecli.patches.missing import Mask
from sparsecli.patches.rasters import Raster
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import Patches
from sparsecli.records.validation import validate

T = TypeVar("T")


def load_image(file: InputFile, axes: str | None, streamed: bool = True) -> Image:
    """Return the image in a file. If it may be `streamed`, a stack stays on the disk."""
    source = file.source
    if not file.is_on_disk:
        return read_image(file.data, source.name, axes)
    if source.slices:
        return keeping(source, open_slices([x.path for x in source.slices], axes, streamed))
    return keeping(source, open_image(source.path, axes, streamed, source.name))


def input_image(request: Request, streamed: bool = False) -> Image:
    """Return the request's image, with the axes and the no-data value that the user states."""
    image = with_nodata(load_image(request, request.axes, streamed), request.nodata)
    if image.format not in ("fits", "dicom"):
        return image

    def add_history(page: Page) -> Page:
        return replace(page, metadata=page.metadata.with_header(history=request.recipe))

    return replace(image, pages=map_pages(add_history, image.pages))


def as_raster(page: Page, mask: Mask | None = None) -> Raster:
    """Return a page to cut patches from, without its gaps and what the mask selects."""
    hidden = None if page.alpha is None else page.alpha[..., None] == 0
    gaps, shown = nodata_mask(page), as_shown(page).pixels
    if gaps is not None and gaps.shape != shown.shape:
        gaps = np.asarray(gaps.any(axis=2, keepdims=True))
    return Raster.of(shown).without(gaps).without(hidden).masked_by(mask)


def rasters_of(image: Image, cubes: bool, masks: Sequence[Mask] | None = None) -> Sequence[Raster]:
    """Return a raster for each page, or for `cubes` one for each stack."""
    pages = Lazy(
        len(image.pages), lambda at: as_raster(image.pages[at], masks[at] if masks else None)
    )
    if not cubes:
        return pages if image.streamed else list(pages)
    planes = list(pages)
    values, axes = stack_planes([each.values for each in planes], image)
    gaps = [
        np.broadcast_to(False if x.missing is None else x.missing, x.values.shape) for x in planes
    ]
    parts = (split(array, axes, cubes=True) for array in (values, stack_planes(gaps, image)[0]))
    return [Raster(x, is_masked=bool(masks)).without(gap) for x, gap in zip(*parts, strict=True)]


def patch_sources(
    image: Image, chosen: dict[str, Any], masks: Sequence[Mask] | None = None
) -> Sequence[Raster]:
    """Return the rasters to cut patches from.

    They are checked file by file, so that a bad one is named and the sample goes on without it.
    """
    sources = rasters_of(image, wants_cubes(chosen), masks)
    for each in sources:
        require_patches(each.values, patch_shape_of(chosen.get("patch_size", PATCH_SIZE)))
        parts_in(each, chosen.get("color_space"))
    return sources


def wants_cubes(chosen: dict[str, Any]) -> bool:
    return has_depth(patch_shape_of(chosen.get("patch_size", PATCH_SIZE)))


def read_patches(request: Request, mask: NDArray | None = None) -> Patches:
    """Return the patches in the input. What `mask` hides may be NaN."""
    return validate(as_masked_patches(read_data(request.data), mask)[0])


def holds_patches(request: Request, needs_image: bool = False) -> bool:
    """Return whether the input is no image. A bare 2-D array is patches, unless one is needed."""
    is_matrix = request.format == "npy" and not request.axes and count_axes(request.head) == 2
    return request.format == "npz" or (is_matrix and not needs_image)


def parse_array(data: bytes) -> NDArray:
    if format_in(data) != "npy":
        raise SparsecliError("an .npy array is wanted")
    return read_data(data)


def load_arrays(batch: Batch, chosen: dict[str, Any]) -> dict[str, Any]:
    """Return the coding options, with an array in place of each file's name."""
    keys = [key for key in ("weights", "groups") if isinstance(chosen.get(key), str)]
    return chosen | {key: batch.load(chosen[key], parse_array) for key in keys}


def write_patches(patches: Patches, target: Target) -> bytes:
    """Return the bytes of an archive, or of a bare array if the target is an `.npy`."""
    return write_array(patches.patches) if target.format == "npy" else write_archive(patches)


def load_dictionary(batch: Batch, name: str | None, use: Callable[[Any], T]) -> T:
    """Return what `use` makes of the dictionary or the model in a file, or of None for no name.

    It checks the options, so that a mistake is told once and early, with the file's name.
    """

    def parse(data: bytes) -> T:
        return use(as_dictionary_or_model(read_data(data), dtype=None))

    return use(None) if name is None else batch.load(name, parse)
