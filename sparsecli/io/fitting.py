"""Fitting pages to what a format can hold, so that nothing is lost unannounced."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sparsecli.errors import SparsecliError, verbatim
from sparsecli.io.conversions import straight_alpha, thumbnail, to_depth, to_positive, to_rgb
from sparsecli.io.formats.base import get_format
from sparsecli.io.image import Image, Page
from sparsecli.io.metadata.changes import remove_copies, remove_stale_metadata
from sparsecli.io.metadata.record import MPO_FRAMES, Kind
from sparsecli.io.names import output_format
from sparsecli.io.scaling import to_stored
from sparsecli.io.stacks import undo_regrouping
from sparsecli.runtime.feedback import listener

_PROFILE_SPACES = {"cmyk": b"CMYK", "lab": b"Lab "}


def without_extras(pages: Sequence[Page], format: str) -> Sequence[Page]:
    """Return the pages without any poster, further views or overviews that the format cannot hold.

    Further views also go after a repair, since they show from the side what was painted out.
    """
    first, last = pages[0], pages[-1]
    if (
        first.storage.timing
        and first.storage.timing.is_poster
        and format != "png"
        and get_format(format).animation
    ):
        return [pages[1].with_lost("poster of the animation"), *pages[2:]]
    if last.storage.jpeg.is_further_view and (format != "jpeg" or first.repaired is not None):
        return [first.with_lost(MPO_FRAMES)]
    if last.storage.is_extra and format != "tiff":
        return [first.with_lost("further images, which TIFF would hold")]
    full = [page for page in pages if not page.storage.tiff.reduced]
    if len(full) == 1 < len(pages) and format != "tiff":
        return [full[0].with_lost("reduced copies")]
    return pages


def _obstacle(pages: Sequence[Page], format: str) -> str | None:
    """Return what of the pixels the format cannot hold, with the way out, or None."""
    header = pages[0].metadata.header_for(format)
    if pages[0].storage.regrouping and header and header.is_zoomed:
        return "a true header after resizing along other `axes` than its own; write TIFF"
    target, pages = get_format(format), undo_regrouping(pages)
    pages = without_extras(pages, format)
    is_animation = target.animation and all(page.storage.timing for page in pages)
    are_views = format == "jpeg" and all(page.storage.jpeg.is_further_view for page in pages[1:])
    if len(pages) > 1 and not (target.pages or is_animation or are_views):
        return f"{len(pages)} pages; write TIFF"
    for page in pages:
        channels = page.pixels.shape[2]
        if page.storage.inks == "cmyk":  # Four inks can become three colours.
            channels -= 1
        if target.channels and channels not in target.channels:
            return f"{channels} channels; write TIFF"
        if page.alpha is not None and not target.alpha:
            return "alpha; write PNG or TIFF"
        if target.types and page.pixels.dtype.name not in target.types:
            depths = " or ".join(x.removeprefix("uint") for x in target.types if x[0] == "u")
            return f"{page.pixels.dtype} pixels; write TIFF, or give `depth` {depths}"
        if obstacle := target.obstacle(page):
            return obstacle
    return None


def check_fits(pages: Sequence[Page], format: str) -> None:
    """Refuse a format that would lose pages, channels, alpha or depth."""
    if obstacle := _obstacle(pages, format):
        raise SparsecliError(f"{format.upper()} cannot hold {obstacle}")


def lossless_format(image: Image) -> str:
    """Return the image's own format if that loses nothing, else PNG if that does, else TIFF."""
    pages = image.outlines
    if any(page.storage.inks or page.storage.tiff.reduced for page in pages):
        return "tiff"
    choices = ["png"] if image.lossy else [output_format(image.format), "png"]
    return next((format for format in choices if not _obstacle(pages, format)), "tiff")


def _fit_pixels(page: Page, format: str) -> Page:
    """Return the page within its range, and with alpha and colours as the format has them."""
    if page.storage.white is not None:
        page = replace(page, pixels=np.minimum(page.pixels, page.storage.white))
    if format not in ("tiff", "jxl"):
        page = straight_alpha(page)
    if get_format(format).types:  # A format for pictures, whose viewers know only black and white.
        page = to_positive(page)
    is_stretched = format == "png" or (format == "tiff" and page.storage.is_light)
    if is_stretched and page.storage.white is not None:
        page = to_depth(page, "16")
    # Few programs would read an instrument's numbers as packed bits.
    if format == "tiff" and page.metadata.header and not page.storage.tiff.inverted:
        page = replace(page, storage=replace(page.storage, white=None))
    if page.storage.inks not in get_format(format).inks:
        page = to_rgb(page)
    return page


def _fit_profile(page: Page, format: str) -> Page:
    """Return the page without its ICC profile, if that is for other colours than are written."""
    metadata, storage = page.metadata, page.storage
    if storage.inks:
        space = _PROFILE_SPACES[storage.inks]
    elif format != "webp" and (page.pixels.shape[2] < 3 or storage.tiff.not_rgb):
        space = b"GRAY"
    else:
        space = b"RGB "
    if metadata.profile_space in (None, space) or metadata.photometric is not None:
        return page
    page = replace(page, metadata=metadata.without(Kind.ICC_PROFILE))
    return page.with_lost(f"{Kind.ICC_PROFILE}, which is for other colours")


class Fitter:
    """Makes pages ready for a format, and names in one warning all that they lose on the way."""

    def __init__(self, format: str, same_name: bool) -> None:
        self._format, self._same_name = format, same_name
        self._unsupported: set[str] = set()
        self.lost: list[str] = []

    def fit(self, page: Page, dtypes: set[str]) -> Page:
        """Return the page as it is to be written. `dtypes` are those of all the file's pages."""
        if page.metadata.header_for(self._format):
            page = to_stored(page)
        page = _fit_pixels(get_format(self._format).prepare(page), self._format)
        page = _fit_profile(self._fit_metadata(page), self._format)
        draw_thumbnail = None if self._format == "tiff" else partial(thumbnail, page)
        page = remove_copies(remove_stale_metadata(page, dtypes, self._same_name), draw_thumbnail)
        self.lost += page.lost
        return page

    def _fit_metadata(self, page: Page) -> Page:
        supported, metadata = get_format(self._format).metadata, page.metadata
        if metadata.header_for(self._format):
            supported += (Kind.HEADER,)
        if metadata.kinds().issubset(supported):
            return page
        others = metadata.without(*supported)
        if page.storage.nodata_given:
            others = others.without(Kind.NODATA)
        if others.header and page.storage.is_uneven:
            self.lost.append("uneven spacing of the slices")
        self._unsupported.update(others.names())
        return replace(page, metadata=metadata.only(*supported))

    def warn(self) -> None:
        parts = []
        if self._unsupported:
            names = ", ".join(sorted(self._unsupported))
            parts.append(f"{self._format.upper()} has no place for the {names}")
        if self.lost:
            parts.append(f"left out the {', '.join(sorted(set(self.lost)))}")
        if parts:
            listener().warn(verbatim("; ".join(parts)))
