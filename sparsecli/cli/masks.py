"""A mask file, and its fit to the pages of an image."""

from dataclasses import dataclass

import numpy as np

from sparsecli.errors import SparsecliError, verbatim
from sparsecli.imaging.pixels import size_of
from sparsecli.io.conversions import to_rgb
from sparsecli.io.image import Page
from sparsecli.io.images import read_image
from sparsecli.restoration.masks import Mask, drawn


@dataclass(frozen=True)
class MaskFile:
    name: str
    pages: list[Mask]
    # tifffile stores True as black, so such a file may mean the opposite of what it shows.
    may_be_inverted: bool

    @classmethod
    def read(cls, name: str, data: bytes) -> "MaskFile":
        pages = read_image(data, name).pages
        masks = [drawn(np.atleast_3d(to_rgb(page).samples())) for page in pages]
        return cls(name, masks, bool(pages[0].hints.get("black_bits") and masks[0].mean() > 0.5))

    def for_pages(self, pages: list[Page]) -> list[Mask]:
        """One page serves them all. Otherwise they pair up."""
        if len(self.pages) not in (1, len(pages)):
            raise SparsecliError(
                f"the mask {verbatim(self.name)} has {len(self.pages)} pages, "
                f"but the image has {len(pages)}"
            )
        masks = self.pages * (len(pages) // len(self.pages))
        fits_one = any(
            mask.shape == page.pixels.shape[:2] for mask, page in zip(masks, pages, strict=True)
        )
        return [self._fitted(mask, page, fits_one) for mask, page in zip(masks, pages, strict=True)]

    def _fitted(self, mask: Mask, page: Page, fits_another: bool) -> Mask:
        height, width = size = page.pixels.shape[:2]
        if mask.shape == size:
            return mask
        if fits_another and not mask.any():
            return np.zeros(size, bool)
        same_aspect = abs(height * mask.shape[1] - width * mask.shape[0]) <= 2 * max(mask.shape)
        if not (fits_another and (same_aspect or page.hints.get("reduced"))):
            raise SparsecliError(
                f"the mask {verbatim(self.name)} is {size_of(mask)}, "
                f"but the image is {size_of(page.pixels)}"
            )
        # A pixel is damaged if any that it stands for is.
        for axis, length in enumerate(size):
            starts = np.arange(length) * mask.shape[axis] // length
            mask = np.logical_or.reduceat(mask, starts, axis=axis)
        return mask
