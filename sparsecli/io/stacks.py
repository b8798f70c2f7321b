"""The pages of a file as one array with named axes: the file's own, or those that a user states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.errors import SparsecliError, verbatim
from sparsecli.imaging.axes import PlaneAxes, are_axes, misfit, plane_axes
from sparsecli.io.arrays import array_of, pages_of
from sparsecli.io.conversions import to_rgb
from sparsecli.io.image import AXES, Image, Page, split_alpha
from sparsecli.io.metadata.dimensions import described_axes, shaped_in
from sparsecli.runtime.limits import check_size

# Hints that hold only while a page's samples stay together.
_OF_SAMPLES = (
    "inks", "premultiplied", "alpha_at", "further_alphas", "alpha_is_mask", "quantisation",
)  # fmt: skip
_MOST_SAMPLES = 4


def _is_uniform(image: Image) -> bool:
    return len({(x.pixels.shape, x.pixels.dtype, x.alpha is None) for x in image.outlines}) == 1


def axes_of(image: Image) -> PlaneAxes:
    """Pages of mixed size or type stand alone, like channels."""
    if image.axes is not None:
        return image.axes
    count = len(image.pages)
    return described_axes(image.outlines[0], count) if _is_uniform(image) else (("C", count),)


def stack_of(image: Image) -> tuple[NDArray, str]:
    pages = [to_rgb(page).pixels for page in image.pages]
    if len({(page.shape, page.dtype) for page in pages}) > 1:
        raise SparsecliError(
            "the pages differ in size or type, so they are no stack to cut cubes from"
        )
    axes = [each for each in axes_of(image) if each[1] > 1] if _is_uniform(image) else []
    lengths = dict(axes) if axes and len(dict(axes)) == len(axes) else {"Z": len(pages)}
    return np.stack(pages).reshape(*lengths.values(), *pages[0].shape), "".join(lengths) + "YXS"


def with_axes(image: Image, axes: str | None) -> Image:
    """With a page for each plane of `axes`, which name the axes of the file's array."""
    first = image.outlines[0]
    if axes is None:
        return _with_own_axes(image)
    if not _is_uniform(image):
        raise SparsecliError(f"`axes={axes!r}` do not fit pages that differ in size or type")
    inner = first.pixels.shape[:2]
    samples = first.pixels.shape[2] + (first.alpha is not None)
    planar = samples > 1 and first.hints.get("planar", False) and axes[-3:-1] != "YX"
    if samples > 1 or (axes[-3:-1] == "YX" and shaped_in(first)[1][-3:] == [*inner, 1]):
        inner = (samples, *inner) if planar else (*inner, samples)
    shape = (*(length for _, length in axes_of(image)), *inner)
    sides = axes[-2:] if planar or len(inner) == 2 else axes[-3:-1]
    if len(axes) != len(shape) or (samples > 1 and sides != "YX"):
        raise misfit(axes, shape)
    image = replace(image, axes=plane_axes(axes, shape))
    own = "SYX" if planar else "YXS"[: len(inner)]
    if axes.endswith(own) and "S" not in axes.removesuffix(own):
        return image
    if "S" in axes and shape[axes.index("S")] > _MOST_SAMPLES:
        raise misfit(axes, shape)
    return replace(image, pages=_regrouped(image, axes, shape, own))


def _with_own_axes(image: Image) -> Image:
    """tifffile stores three or four planes as colours, though its description may know better."""
    first = image.outlines[0]
    axes, _ = shaped_in(first)
    if first.pixels.shape[2] > 1 and are_axes(axes) and {axes[-3:][0], axes[-1]} & set("TZ"):
        try:
            return with_axes(image, axes)
        except SparsecliError as error:
            raise SparsecliError(
                f"the file's own axes, {verbatim(axes)}, are unusable; give `axes`"
            ) from error
    return image


def _regrouped(image: Image, axes: str, shape: tuple[int, ...], own: str) -> list[Page]:
    """For planes that are not the file's pages. `own` are the axes of those."""
    check_size(size=sum(page.pixels.nbytes for page in image.outlines))
    pages = list(image.pages)
    array = np.stack([np.atleast_3d(page.samples()) for page in pages])
    planes = pages_of((np.moveaxis(array, 3, 1) if own == "SYX" else array).reshape(shape), axes)
    hints = {key: pages[0].hints[key] for key in pages[0].hints.keys() & set(_OF_SAMPLES)}
    note = {"axes": axes, "shape": shape, "own": own, "alpha": pages[0].alpha is not None}

    def described(number: int, plane: Page) -> Page:
        page = pages[number * len(pages) // len(planes)].without(*_OF_SAMPLES)
        noted = {**page.hints, "regrouped": note | {"hints": hints}}
        return replace(page, pixels=plane.pixels, alpha=plane.alpha, hints=noted)

    return [described(*each) for each in enumerate(planes)]


def as_stored(planes: Sequence[Page]) -> Sequence[Page]:
    """The converse of `with_axes`: the pages of the file that the planes came from."""
    if not (note := planes[0].hints.get("regrouped")):
        return planes
    array, own = array_of(planes, note["axes"], note["shape"]), note["own"]
    stored = array.reshape(-1, *array.shape[-len(own) :])
    stored = np.moveaxis(stored, 1, 3) if own == "SYX" else stored
    # A description follows the size of pages, but not their number.
    stays_true = array.shape[: -len(own)] == tuple(note["shape"][: -len(own)])

    def page(number: int, samples: NDArray) -> Page:
        plane = planes[min(-(-number * len(planes) // len(stored)), len(planes) - 1)]
        if number or not stays_true:
            metadata = {key: x for key, x in plane.metadata.items() if key != AXES}
            lost = [AXES] * (not number and AXES in plane.metadata)
            plane = replace(plane, metadata=metadata).without("shaped").losing(*lost)
        pixels, alpha = split_alpha(samples, note["alpha"])
        hints = {**plane.without("regrouped").hints, **note["hints"]}
        return replace(plane, pixels=pixels, alpha=alpha, hints=hints)

    return [page(*each) for each in enumerate(stored)]
