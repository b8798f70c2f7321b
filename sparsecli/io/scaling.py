"""Values that a file holds as other numbers, with a slope and an intercept."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import to_type
from sparsecli.io.image import Page
from sparsecli.io.nodata import mark_nodata, nodata_mask
from sparsecli.io.storage import Scaling

# With an intercept of more steps than this, float32 would not tell one step from the next.
_MOST_STEPS = 2**20


def scaled_type(scaling: Scaling) -> np.dtype:
    """Return the smallest floats from which the stored numbers come back."""
    is_far = abs(scaling.intercept) > _MOST_STEPS * abs(scaling.slope)
    return np.promote_types(scaling.dtype, np.float64 if is_far else np.float32)


def scale(stored: NDArray, scaling: Scaling) -> NDArray:
    """Return the values that stored numbers stand for."""
    values = (stored * np.float64(scaling.slope) + scaling.intercept).astype(scaled_type(scaling))
    if scaling.blank is not None:
        values[stored == scaling.blank] = np.nan
    return values


def without_scaling(page: Page) -> Page:
    """Return the page as plain floats, which no format is to round again."""
    if page.storage.scaling is None:
        return page
    return replace(page, storage=replace(page.storage, scaling=None))


def to_stored(page: Page) -> Page:
    """Return the page in the numbers that its file held, with a header that calibrates them."""
    if (scaling := page.storage.scaling) is None:
        return page
    gaps, nodata = np.isnan(page.pixels), scaling.blank
    if (marked := nodata_mask(page)) is not None and page.metadata.nodata is not None:
        gaps |= marked
        if nodata is None and np.isfinite(page.metadata.nodata):
            nodata = round((page.metadata.nodata - scaling.intercept) / scaling.slope)
    numbers = (page.pixels - np.float64(scaling.intercept)) / scaling.slope
    metadata = page.metadata.with_header(calibration=(scaling.slope, scaling.intercept))
    stored = replace(
        page,
        pixels=to_type(numbers.clip(None, scaling.white or np.inf), scaling.dtype),
        metadata=replace(metadata, nodata=nodata),
        storage=replace(page.storage, scaling=None, white=scaling.white),
    )
    return mark_nodata(stored, gaps)
