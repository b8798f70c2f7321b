"""Between a task's files and the arrays and dataclasses that the core works on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from sparsecli.api.common import as_masked_patches
from sparsecli.cli.batch import Batch
from sparsecli.cli.outputs import Target
from sparsecli.cli.tasks import InputFile, Request
from sparsecli.errors import SparsecliError
from sparsecli.imaging.axes import split
from sparsecli.io.archives import read_data, write_archive
from sparsecli.io.conversions import to_rgb
from sparsecli.io.formats.npy import count_axes, write_array
from sparsecli.io.image import Image
from sparsecli.io.images import open_image, read_image
from sparsecli.io.lazy import lazy_map
from sparsecli.io.names import format_in
from sparsecli.io.nodata import has_nodata, with_nodata
from sparsecli.io.stacks import to_array
from sparsecli.patches.cutting import PATCH_SIZE, has_depth, patch_shape_of, require_patches
from sparsecli.patches.dictionaries import as_dictionary_or_model
from sparsecli.patches.missing import Mask, as_mask, missing_pixels, zero_missing
from sparsecli.patches.sampling import parts_in
from sparsecli.records.kinds import Patches
from sparsecli.records.validation import validate
from sparsecli.runtime.feedback import listener

T = TypeVar("T")


def load_image(file: InputFile, axes: str | None, streamed: bool = True) -> Image:
    """Return the image in a file. If it may be `streamed`, a stack stays on the disk."""
    if streamed and file.is_on_disk:
        return open_image(Path(file.source.name), axes)
    return read_image(file.data, file.source.name, axes)


def input_image(request: Request, streamed: bool = False) -> Image:
    """Return the request's image, with the axes and the no-data value that the user states."""
    return with_nodata(load_image(request, request.axes, streamed), request.nodata)


def warn_of_nodata(image: Image) -> None:
    """Warn if there are no-data pixels, for the commands that need whole patches."""
    if any(map(has_nodata, image.pages)):
        listener().warn("no-data pixels count as values here; fill them with inpaint first")


def patch_sources(image: Image, chosen: dict[str, Any]) -> Sequence[NDArray]:
    """Return the arrays to cut patches from: pages, or for cubes, stacks with the `source_axes`.

    They are checked file by file, so that a bad one is named and the sample goes on without it.
    """
    shape = patch_shape_of(chosen.get("patch_size", PATCH_SIZE))
    warn_of_nodata(image)
    sources: Sequence[NDArray]
    if has_depth(shape):
        sources = split(*to_array(image), cubes=True)
    else:
        sources = lazy_map(lambda page: to_rgb(page).pixels, image.pages)
    for each in sources:
        require_patches(zero_missing(each, missing_pixels(each, chosen.get("mask"))), shape)
        parts_in(each, chosen.get("color_space"))
    return sources


def source_axes(chosen: dict[str, Any]) -> str | None:
    """Return the axes of what `patch_sources` gives, or None for pages."""
    return "ZYXS" if has_depth(patch_shape_of(chosen.get("patch_size", PATCH_SIZE))) else None


def patches_or_image(
    request: Request, mask: Mask | None = None, streamed: bool = False
) -> Patches | Image:
    """Return the input, where a bare 2-D array counts as patches. What `mask` hides may be NaN."""
    is_matrix = request.format == "npy" and not request.axes and count_axes(request.head) == 2
    if request.format == "npz" or is_matrix:
        return validate(as_masked_patches(read_data(request.data), mask)[0])
    image = input_image(request, streamed)
    warn_of_nodata(image)
    return image


def load_arrays(batch: Batch, chosen: dict[str, Any]) -> dict[str, Any]:
    """Return the coding options, with an array in place of each file's name."""

    def parse(data: bytes) -> NDArray:
        if format_in(data) != "npy":
            raise SparsecliError("an .npy array is wanted")
        return read_data(data)

    keys = [key for key in ("weights", "groups", "mask") if isinstance(chosen.get(key), str)]
    arrays = {key: batch.load(chosen[key], parse) for key in keys}
    if "mask" in arrays:
        arrays["mask"] = as_mask(arrays["mask"])
    return chosen | arrays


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
