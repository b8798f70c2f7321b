"""Between a task's bytes and the arrays and dataclasses that the core works on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.api.common import as_masked_patches
from sparsecli.cli.batch import Batch
from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import Fetched, Request
from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import split
from sparsecli.io.archives import read_data, write_archive
from sparsecli.io.conversions import to_rgb
from sparsecli.io.formats.npy import write_array
from sparsecli.io.image import NODATA, Image, Page
from sparsecli.io.images import open_stack, read_image
from sparsecli.io.lazy import mapped
from sparsecli.io.names import format_in
from sparsecli.io.nodata import has_marks
from sparsecli.io.stacks import stack_of
from sparsecli.patches.cutting import PATCH_SIZE, has_depth, patch_shape_of, require_patches
from sparsecli.patches.dictionaries import as_dictionary
from sparsecli.patches.missing import Mask, as_mask, missing_pixels, zero_missing
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import Dictionary, Patches
from sparsecli.records.validation import validate
from sparsecli.runtime.feedback import listener


def opened(file: Fetched, axes: str | None, streamed: bool = True) -> Image:
    """If it may be `streamed`, a stack stays on the disk."""
    if streamed and file.held is None:
        return open_stack(Path(file.source.name), axes)
    return read_image(file.data, file.source.name, axes)


def image_in(request: Request, streamed: bool = False) -> Image:
    return with_nodata(opened(request, request.axes, streamed), request.nodata)


def with_nodata(image: Image, value: float | None) -> Image:
    """`value` takes the place of the file's own."""

    def told(page: Page) -> Page:
        hints = {} if NODATA in page.metadata else {"nodata_given": True}
        return replace(
            page, metadata={**page.metadata, NODATA: value}, hints={**page.hints, **hints}
        )

    return image if value is None else replace(image, pages=mapped(told, image.pages))


def warn_of_nodata(image: Image) -> None:
    """For the commands that need whole patches."""
    if any(map(has_marks, image.pages)):
        listener().warn("no-data pixels count as values here; fill them with inpaint first")


def colours_of(image: Image) -> Sequence[NDArray]:
    """Each page's pixels, with inks as RGB."""
    warn_of_nodata(image)
    return mapped(lambda page: to_rgb(page).pixels, image.pages)


def patch_sources(image: Image, chosen: dict[str, Any]) -> Sequence[NDArray]:
    """Pages, or for cubes stacks, with the `source_axes`.

    Checked file by file, so that a bad one is named and the sample goes on without it.
    """
    shape = patch_shape_of(chosen.get("patch_size", PATCH_SIZE))
    sources = colours_of(image)
    if has_depth(shape):
        sources = split(*stack_of(image), cubes=True)
    for each in sources:
        require_patches(zero_missing(each, missing_pixels(each, chosen.get("mask"))), shape)
        parts_in(each, chosen.get("color_space"))
    return sources


def source_axes(chosen: dict[str, Any]) -> str | None:
    return "ZYXS" if has_depth(patch_shape_of(chosen.get("patch_size", PATCH_SIZE))) else None


def patches_or_image(
    request: Request, mask: Mask | None = None, streamed: bool = False
) -> Patches | Image:
    """For the commands in which a bare 2-D array is patches. What `mask` hides may be NaN."""
    found = "tiff" if request.held is None else format_in(request.held)
    if found in ("npz", "npy"):
        item = read_data(request.data)
        if found == "npz" or (item.ndim == 2 and not request.axes):
            return validate(as_masked_patches(item, mask)[0])
    warn_of_nodata(image := image_in(request, streamed))
    return image


def with_arrays(batch: Batch, chosen: dict[str, Any]) -> dict[str, Any]:
    """The coding options, with an array in place of each file's name."""

    def parse(data: bytes) -> NDArray:
        if format_in(data) != "npy":
            raise SparsecliError("an .npy array is wanted")
        return read_data(data)

    named = [key for key in ("weights", "groups", "mask") if isinstance(chosen.get(key), str)]
    arrays = {key: batch.load(chosen[key], parse) for key in named}
    return chosen | arrays | ({"mask": as_mask(arrays["mask"])} if "mask" in arrays else {})


def stored(patches: Patches, target: Target) -> bytes:
    return write_array(patches.patches) if target.format == "npy" else write_archive(patches)


def load_dictionary(
    batch: Batch, name: str | None, rehearse: Callable[[Dictionary | None], Any]
) -> Any:
    """`rehearse` tries the options on next to nothing, so that a mistake is told once and early."""

    def parse(data: bytes) -> Dictionary:
        rehearse(dictionary := as_dictionary(read_data(data), dtype=None))
        return dictionary

    if name is None:
        rehearse(None)
        return None
    return batch.load(name, parse)


def blank_for(dictionary: Dictionary | None) -> NDArray:
    return np.zeros((1, 1, dictionary.channels if dictionary else 1), np.uint8)
