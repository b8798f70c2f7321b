"""The value that marks a sample as missing. Each channel is judged alone, as GDAL does."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sparsecli.io.image import Image, Page, map_pages

# The largest float32 is often written with only six digits.
_SIX_DIGITS = 1e-5


def _nodata_value(page: Page) -> np.number | None:
    """Return the no-data value in the pixels' type, or None if that type has no such value."""
    value, dtype = page.metadata.nodata, page.pixels.dtype
    if value is None or dtype.kind == "b":
        return None
    if dtype.kind != "f":
        bounds = np.iinfo(dtype.name)
        return dtype.type(value) if bounds.min <= value <= bounds.max and value % 1 == 0 else None
    largest = float(np.finfo(dtype).max)
    if abs(abs(value) / largest - 1) < _SIX_DIGITS:
        return dtype.type(np.copysign(largest, value))
    return None if largest < abs(value) < np.inf else dtype.type(value)


def with_nodata(image: Image, value: float | None) -> Image:
    """Return the image with this no-data value in place of its own, unless that is None."""

    def set_nodata(page: Page) -> Page:
        return replace(
            page,
            metadata=replace(page.metadata, nodata=value),
            storage=replace(page.storage, nodata_given=page.metadata.nodata is None),
        )

    return image if value is None else replace(image, pages=map_pages(set_nodata, image.pages))


def nodata_mask(page: Page) -> NDArray[np.bool_] | None:
    """Return which samples are masked or have the no-data value, or None if none can be."""
    if (value := _nodata_value(page)) is None:
        return page.masked
    marked = np.isnan(page.pixels) if np.isnan(value) else page.pixels == value
    return marked if page.masked is None else marked | page.masked


def has_nodata(page: Page) -> bool:
    """Return whether any sample has the no-data value."""
    mask = nodata_mask(page)
    return mask is not None and bool(mask.any())


def nodata_to_nan(page: Page) -> NDArray:
    """Return the pixels as floats, with NaN in place of the no-data value."""
    pixels = page.pixels.astype(np.promote_types(page.pixels.dtype, np.float32))
    if (mask := nodata_mask(page)) is not None:
        pixels[mask] = np.nan
    return pixels


def mark_nodata(page: Page, gaps: NDArray[np.bool_]) -> Page:
    """Return the page with its no-data value at `gaps`. Elsewhere that value moves by one step."""
    if page.masked is not None:
        page = replace(page, masked=gaps)
    if (value := _nodata_value(page)) is None:
        return page
    if page.pixels.dtype.kind == "f":
        neighbour = np.nextafter(value, value.dtype.type(0 if value else 1))
    else:
        neighbour = value - 1 if value > 0 else value + 1
    pixels = np.where(page.pixels == value, neighbour, page.pixels)
    np.copyto(pixels, value, where=gaps)
    return replace(page, pixels=pixels)
