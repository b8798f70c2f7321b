"""The pages of a file as one array with named axes: the file's own, or those that a user states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, verbatim
from sparsecli.imaging.axes import PlaneAxes, are_axes, misfit, plane_axes
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.image import Image, Page, are_alike, outlines_of, split_alpha
from sparsecli.io.metadata.dimensions import read_axes, read_series, read_shape_note
from sparsecli.io.metadata.record import Kind
from sparsecli.io.storage import Regrouping
from sparsecli.runtime.limits import check_size

_MOST_SAMPLES = 4


def own_axes(pages: Sequence[Page]) -> PlaneAxes:
    """Return the axes that the pages' metadata gives. Pages that differ count as channels."""
    return read_axes(pages[0], len(pages)) if are_alike(pages) else (("C", len(pages)),)


def make_image(pages: Sequence[Page], format: str, axes: str | None, lossy: bool = False) -> Image:
    """Return the image of a file's pages, with a page for each plane of `axes` if it is given."""
    first = outlines_of(pages)[0]
    own = read_axes(first, len(pages)) if are_alike(pages) else (("C", len(pages)),)
    image = Image(pages, format, lossy, own, read_series(first, len(pages)))
    if axes is not None or not are_alike(pages):
        return with_axes(image, axes, first)
    # tifffile stores three or four planes as colours, though its description may know better.
    noted, _ = read_shape_note(first)
    if first.pixels.shape[2] > 1 and are_axes(noted) and {noted[-3:][0], noted[-1]} & set("TZ"):
        try:
            return _apply_axes(image, first, noted)
        except SparsecliError as error:
            raise SparsecliError(
                f"the file's own axes, {verbatim(noted)}, are unusable; give `axes`"
            ) from error
    return image


def with_axes(image: Image, axes: str | None, first: Page) -> Image:
    """Return the image with the axes that a user states, if any. `first` is its first outline."""
    if axes is None:
        return image
    if not are_alike(image.pages):
        raise SparsecliError(f"`axes={axes!r}` do not fit pages that differ in size or type")
    return _apply_axes(replace(image, series=()), first, axes)


def _page_layout(page: Page, axes: str) -> tuple[str, tuple[int, ...]]:
    """Return the axes and the shape that a page has within the file's array of `axes`."""
    size, samples = page.pixels.shape[:2], page.n_samples
    samples_last = axes[-3:-1] == "YX"
    if samples > 1 and page.storage.tiff.planar and not samples_last:
        return "SYX", (samples, *size)
    if samples > 1 or (samples_last and read_shape_note(page)[1][-3:] == [*size, 1]):
        return "YXS", (*size, samples)
    return "YX", size


def _apply_axes(image: Image, first: Page, axes: str) -> Image:
    """Return the image with a page for each plane of `axes`, which name its array's axes."""
    page_axes, page_shape = _page_layout(first, axes)
    shape = (*(length for _, length in image.axes), *page_shape)
    sides = axes[-3:-1] if page_axes == "YXS" else axes[-2:]
    if len(axes) != len(shape) or (first.n_samples > 1 and sides != "YX"):
        raise misfit(axes, shape)
    if axes.endswith(page_axes) and "S" not in axes.removesuffix(page_axes):
        return replace(image, axes=plane_axes(axes, shape))
    if "S" in axes and shape[axes.index("S")] > _MOST_SAMPLES:
        raise misfit(axes, shape)
    regrouping = Regrouping(
        axes,
        shape,
        page_axes,
        has_alpha=first.alpha is not None,
        inks=first.storage.inks,
        premultiplied=first.storage.premultiplied,
        alpha_is_mask=first.storage.alpha_is_mask,
    )
    check_size(size=first.pixels.nbytes * len(image.pages))
    planes = _regroup(list(image.pages), regrouping)
    return replace(image, pages=planes, axes=plane_axes(axes, shape))


def _regroup(pages: list[Page], regrouping: Regrouping) -> list[Page]:
    """Return the planes that run across a file's pages."""
    array = np.stack([np.atleast_3d(page.samples()) for page in pages])
    if regrouping.page_axes == "SYX":
        array = np.moveaxis(array, 3, 1)
    planes = pages_of(array.reshape(regrouping.shape), regrouping.axes)

    def describe(number: int, plane: Page) -> Page:
        page = pages[number * len(pages) // len(planes)]
        # These hold only while a page's samples stay together.
        storage = replace(
            page.storage,
            inks=None,
            premultiplied=False,
            alpha_is_mask=False,
            further_alphas=(),
            jpeg=replace(page.storage.jpeg, quantisation=()),
            regrouping=regrouping,
        )
        return replace(page, pixels=plane.pixels, alpha=plane.alpha, storage=storage)

    return [describe(number, plane) for number, plane in enumerate(planes)]


def undo_regrouping(planes: Sequence[Page]) -> Sequence[Page]:
    """Return the pages of the file that the planes came from."""
    if (regrouping := planes[0].storage.regrouping) is None:
        return planes
    array = array_of(planes, regrouping.axes, regrouping.shape)
    ndim = len(regrouping.page_axes)
    stack = array.reshape(-1, *array.shape[-ndim:])
    if regrouping.page_axes == "SYX":
        stack = np.moveaxis(stack, 1, 3)
    # A description follows the size of pages, but not their number.
    same_count = array.shape[:-ndim] == regrouping.shape[:-ndim]
    pages, is_repaired = [], any(plane.repaired is not None for plane in planes)
    for number, samples in enumerate(stack):
        plane = planes[min(-(-number * len(planes) // len(stack)), len(planes) - 1)]
        storage = replace(
            plane.storage,
            inks=regrouping.inks,
            premultiplied=regrouping.premultiplied,
            alpha_is_mask=regrouping.alpha_is_mask,
            regrouping=None,
        )
        if number > 0:
            plane = replace(plane, metadata=plane.metadata.without(Kind.DESCRIPTION))
        if number > 0 or not same_count:
            plane = plane.discard(Kind.DESCRIPTION)
            storage = replace(storage, tiff=replace(storage.tiff, shape_note=""))
        pixels, alpha = split_alpha(samples, regrouping.has_alpha)
        repaired = np.ones(pixels.shape[:2], bool) if is_repaired else None
        pages.append(replace(plane, pixels=pixels, alpha=alpha, storage=storage, repaired=repaired))
    return pages


def stack_planes(planes: list[NDArray], image: Image) -> tuple[NDArray, str]:
    """Return an array for each of the image's pages as one array, and that array's axes."""
    if len({(plane.shape, plane.dtype) for plane in planes}) > 1:
        raise SparsecliError(
            "the pages differ in size or type, so they are no stack to cut cubes from"
        )
    axes = [(axis, length) for axis, length in image.axes if length > 1]
    lengths = dict(axes)
    if not (axes and len(lengths) == len(axes) and are_alike(image.pages)):
        lengths = {"Z": len(planes)}
    return np.stack(planes).reshape(*lengths.values(), *planes[0].shape), "".join(lengths) + "YXS"
