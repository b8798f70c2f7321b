"""A mask file, and its fit to the pages of an image."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sparsecli.cli.contents import load_image
from sparsecli.cli.tasks import InputFile
from sparsecli.errors import SparsecliError, verbatim
from sparsecli.imaging.pixels import size_of
from sparsecli.io.conversions import to_rgb
from sparsecli.io.image import Image, Page
from sparsecli.io.lazy import Lazy, lazy_map
from sparsecli.restoration.masks import Mask, selection


def _load_mask_image(file: InputFile, axes: str | None) -> Image:
    """Return the mask. An array has the image's axes if they fit, but may be one plane for all."""
    if axes and file.format == "npy":
        with suppress(SparsecliError):
            return load_image(file, axes)
    return load_image(file, None)


@dataclass(frozen=True)
class MaskFile:
    name: str
    pages: Sequence[Mask]
    sizes: list[tuple[int, ...]]
    # tifffile stores True as black, so such a file may mean the opposite of what it shows.
    may_be_inverted: bool

    @classmethod
    def read(cls, file: InputFile, axes: str | None) -> "MaskFile":
        image = _load_mask_image(file, axes)
        masks = lazy_map(lambda page: selection(np.atleast_3d(to_rgb(page).samples())), image.pages)
        sizes = [page.pixels.shape[:2] for page in image.outlines]
        inverted = bool(image.outlines[0].storage.tiff.black_bits and masks[0].mean() > 0.5)
        return cls(file.source.name, masks, sizes, inverted)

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
        # A pixel is damaged if any that it stands for is.
        for axis, length in enumerate(size):
            starts = np.arange(length) * mask.shape[axis] // length
            mask = np.logical_or.reduceat(mask, starts, axis=axis)
        return mask
