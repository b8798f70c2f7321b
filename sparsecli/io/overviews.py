"""A TIFF's reduced copies of its pages. They are made again from the results, not worked on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.masks import dilate
from sparsecli.imaging.pixels import to_type
from sparsecli.io.conversions import opaque_alpha
from sparsecli.io.gaps import with_nan
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.changes import resample
from sparsecli.io.nodata import mark_nodata
from sparsecli.io.stacks import own_axes

# Lanczos reaches three pixels, and twice as far when each overview is made from the last.
_WIDEST_FILTER = 6


def _is_copy(small: Page, page: Page) -> bool:
    """Return whether it could be the page at a lower resolution, unlike a slide's label."""
    (low, narrow), (height, width) = small.pixels.shape[:2], page.pixels.shape[:2]
    same_shape = low <= height and abs(low * width - narrow * height) <= max(height, width)
    samples = [(x.pixels.shape[2], x.pixels.dtype, x.storage.inks) for x in (small, page)]
    return same_shape and samples[0] == samples[1]


def find_overviews(image: Image) -> dict[int, int]:
    """Return the number of each overview, with that of the page which it shows."""
    if image.streamed:
        return {}
    pages, full = image.pages, list[int]()
    by_size: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number, page in enumerate(pages):
        (by_size[page.pixels.shape] if page.storage.tiff.reduced else full).append(number)
    owners: dict[int, int] = {}
    for numbers in by_size.values():
        fitting = [each for each in full if _is_copy(pages[numbers[0]], pages[each])]
        if len(fitting) == len(numbers):
            owners |= dict(zip(numbers, fitting, strict=True))
    return owners


def without_overviews(image: Image) -> Image:
    if not (owners := find_overviews(image)):
        return image
    pages = [page for number, page in enumerate(image.pages) if number not in owners]
    return replace(image, pages=pages, axes=own_axes(pages))


def _sums(array: NDArray, size: tuple[int, ...]) -> NDArray:
    """Return the sum of the pixels that each one of a smaller image stands for."""
    for axis, length in enumerate(size):
        starts = np.arange(length) * array.shape[axis] // length
        array = np.add.reduceat(array, starts, axis=axis, dtype=np.float64)
    return array


def _means(array: NDArray, size: tuple[int, ...]) -> NDArray:
    """Return the mean of those pixels that are finite, or NaN if none is."""
    known = np.isfinite(array)
    with np.errstate(invalid="ignore"):
        return _sums(np.where(known, array, 0), size) / _sums(known, size)


def _reach(overview: Page, page: Page) -> int:
    """Return how far each pixel of an overview may have seen past those that it stands for."""
    from sparsecli.imaging.resampling import nearest  # It loads Pillow, which few files need.

    small, size = overview.pixels, overview.pixels.shape[:2]
    step = round(len(page.pixels) / len(small))
    plain = _means(page.pixels, size), nearest(page.pixels, size), page.pixels[::step, ::step]
    slack = 0 if small.dtype.kind == "f" else 1
    fits = (x.shape == small.shape and np.allclose(x, small, atol=slack) for x in plain)
    return 0 if any(fits) else _WIDEST_FILTER


def _draw_again(overview: Page, old: Page, new: Page) -> Page:
    """Return the overview of a page that has changed from `old` to `new`."""
    sides = zip(overview.pixels.shape[:2], old.pixels.shape, new.pixels.shape, strict=False)
    size = tuple(max(1, round(side * after / before)) for side, before, after in sides)
    means = _means(with_nan(new), size)
    pixels, alpha = to_type(means, new.pixels.dtype), None
    if new.alpha is not None and overview.alpha is not None:
        alpha = to_type(_means(new.alpha, size), new.alpha.dtype)
        if overview.storage.alpha_is_mask:
            alpha[alpha > 0] = opaque_alpha(new)
    if old.pixels.shape != new.pixels.shape:
        overview = resample(replace(overview, alpha=None), lambda _: pixels)
    else:
        changed = _sums((old.pixels != new.pixels).any(axis=2), size) > 0
        same = ~dilate(changed, _reach(overview, old))
        pixels[same], means[same] = overview.pixels[same], with_nan(overview)[same]
        if alpha is not None and overview.alpha is not None:
            alpha[same] = overview.alpha[same]
    return mark_nodata(replace(overview, pixels=pixels, alpha=alpha), np.isnan(means))


def with_overviews(owners: dict[int, int], old: Sequence[Page], results: list[Page]) -> list[Page]:
    """Return the results of the other pages, with the overviews among them as in `old`."""
    new = dict(zip((x for x in range(len(old)) if x not in owners), results, strict=True))
    for number, owner in owners.items():
        new[number] = _draw_again(old[number], old[owner], new[owner])
    return [new[number] for number in range(len(old))]
