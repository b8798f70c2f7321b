"""A mask file, and its fit to the pages of an image."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sparsecli.cli.batch import Batch
from sparsecli.cli.contents import load_image, parse_array
from sparsecli.cli.folders import Partners
from sparsecli.cli.inputs import blame_file, is_folder
from sparsecli.cli.tasks import InputFile, Request
from sparsecli.errors import SparsecliError, verbatim
from sparsecli.imaging.masks import Mask, dilate, selection
from sparsecli.imaging.pixels import size_of
from sparsecli.io.conversions import as_shown
from sparsecli.io.image import Image, Page
from sparsecli.io.lazy import Lazy, lazy_map
from sparsecli.io.nodata import nodata_mask
from sparsecli.io.overviews import without_overviews
from sparsecli.patches.missing import as_mask


def _load_mask_image(file: InputFile, axes: str | None) -> Image:
    """Return the mask. An array has the image's axes if they fit, but may be one plane for all."""
    if axes and file.format == "npy":
        with suppress(SparsecliError):
            return load_image(file, axes)
    return load_image(file, None)


def _selection(lossy: bool, page: Page) -> Mask:
    """Return what a page selects. In a min-is-white TIFF that may be what is black."""
    if (gaps := nodata_mask(page)) is not None:
        page = replace(page, pixels=page.pixels * ~gaps)
    tiff, shown = page.storage.tiff, np.atleast_3d(as_shown(page).samples())
    if not (tiff.black_bits or tiff.negative) or page.alpha is not None or shown.dtype.kind == "f":
        return selection(shown, lossy)
    numbers = selection(page.pixels if tiff.negative else ~page.pixels, lossy)
    # tifffile stores True as black. Other programs show the marks, which are the lesser part.
    software = b"".join(tag.value for tag in tiff.incidental_tags)
    is_array = bool(tiff.shape_note or page.metadata.description) or b"tifffile" in software
    return numbers if is_array or numbers.mean() <= 0.5 else selection(shown, lossy)


@dataclass(frozen=True)
class MaskFile:
    name: str
    pages: Sequence[Mask]
    sizes: list[tuple[int, ...]]

    @classmethod
    def read(cls, file: InputFile, axes: str | None) -> "MaskFile":
        image = without_overviews(_load_mask_image(file, axes))
        masks = lazy_map(partial(_selection, image.is_compressed), image.pages)
        return cls(file.source.name, masks, [page.pixels.shape[:2] for page in image.outlines])

    def for_pages(self, pages: Sequence[Page]) -> Sequence[Mask]:
        """Return a mask for each page. A mask file of one page serves them all."""
        if len(self.pages) not in (1, len(pages)):
            raise SparsecliError(
                f"the mask {verbatim(self.name)} has {len(self.pages)} pages, "
                f"but the image has {len(pages)}"
            )
        sizes = self.sizes * (len(pages) // len(self.pages))
        fits_one = any(size == x.pixels.shape[:2] for size, x in zip(sizes, pages, strict=True))
        return Lazy(
            len(pages),
            lambda at: self._fit(self.pages[at % len(self.pages)], pages[at], fits_one),
        )

    def _fit(self, mask: Mask, page: Page, fits_another: bool) -> Mask:
        """Return the mask at the page's size. Only a mask that fits another page is resized."""
        height, width = size = page.pixels.shape[:2]
        if mask.shape == size:
            return mask
        if fits_another and not mask.any():
            return np.zeros(size, bool)
        same_aspect = abs(height * mask.shape[1] - width * mask.shape[0]) <= 2 * max(mask.shape)
        if not (fits_another and (same_aspect or page.storage.tiff.reduced)):
            raise SparsecliError(
                f"the mask {verbatim(self.name)} is {size_of(mask)}, "
                f"but the image is {size_of(page.pixels)}"
            )
        if same_aspect:
            return _shrink(mask, size)
        # A thumbnail of another shape is stretched, or has bars.
        scale = min(height / mask.shape[0], width / mask.shape[1])
        inner = _shrink(mask, tuple(max(1, round(side * scale)) for side in mask.shape))
        bars = [(x // 2, x - x // 2) for x in np.subtract(size, inner.shape)]
        return dilate(_shrink(mask, size) | np.pad(inner, bars), 1)


def _shrink(mask: Mask, size: tuple[int, ...]) -> Mask:
    """A pixel is damaged if any that it stands for is."""
    for axis, length in enumerate(size):
        starts = np.arange(length) * mask.shape[axis] // length
        mask = np.logical_or.reduceat(mask, starts, axis=axis)
    return mask


@dataclass(frozen=True)
class CodingMask:
    """The --mask of `learn` and `encode`: an array for patches, or as in `inpaint` for images."""

    file: InputFile | None = None
    array: NDArray | None = None

    @classmethod
    def load(cls, batch: Batch, name: str | None) -> "CodingMask":
        def parse(file: InputFile) -> "CodingMask":
            if file.format == "npy":
                return cls(file, as_mask(parse_array(file.data)))
            load_image(file, None)  # A damaged one is refused once.
            return cls(file)

        if name is not None and is_folder(name):
            batch.partners = Partners(name, "mask", batch.settings.recursive)
        return cls() if name is None or is_folder(name) else batch.open(name, parse)

    def for_patches(self, request: Request) -> NDArray | None:
        if self.array is None and (self.file or request.partner):
            raise SparsecliError("the `mask` of patches must be an .npy array")
        return self.array

    def for_image(self, image: Image, request: Request) -> Sequence[Mask] | None:
        if (file := request.partner or self.file) is None:
            return None
        if self.array is not None and self.array.ndim < 2:
            size = image.outlines[0].pixels.shape[:2]
            raise SparsecliError(f"`mask` has the shape {self.array.shape}, and the image {size}")
        with blame_file(file.source):
            drawn = MaskFile.read(file, request.axes or ("ZYX" if len(image.pages) > 1 else None))
        return drawn.for_pages(image.outlines)
