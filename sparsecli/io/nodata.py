"""The value that marks a sample as missing. Each channel is judged alone, as GDAL does."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsecli.io.image import NODATA, Page

# The largest float32 is often written with only six digits.
_SIX_DIGITS = 1e-5


def _mark_of(page: Page) -> Any:
    """In the pixels' type, or None if that has no such value."""
    value, dtype = page.metadata.get(NODATA), page.pixels.dtype
    if value is None or dtype.kind == "b":
        return None
    if dtype.kind != "f":
        bounds = np.iinfo(dtype.name)
        return dtype.type(value) if bounds.min <= value <= bounds.max and value % 1 == 0 else None
    largest = float(np.finfo(dtype).max)
    if abs(abs(value) / largest - 1) < _SIX_DIGITS:
        return dtype.type(np.copysign(largest, value))
    return None if largest < abs(value) < np.inf else dtype.type(value)


def marks_in(page: Page) -> NDArray[np.bool_] | None:
    if (mark := _mark_of(page)) is None:
        return None
    return np.isnan(page.pixels) if np.isnan(mark) else page.pixels == mark


def has_marks(page: Page) -> bool:
    return (marks := marks_in(page)) is not None and bool(marks.any())


def with_nan(page: Page) -> NDArray:
    """The pixels as floats."""
    pixels = page.pixels.astype(np.promote_types(page.pixels.dtype, np.float32))
    if (marks := marks_in(page)) is not None:
        pixels[marks] = np.nan
    return pixels


def marked(page: Page, gaps: Any) -> Page:
    """With the mark at `gaps` and nowhere else: other pixels of its value move by one step."""
    if (mark := _mark_of(page)) is None:
        return page
    if page.pixels.dtype.kind == "f":
        beside = np.nextafter(mark, mark.dtype.type(0 if mark else 1))
    else:
        beside = mark - 1 if mark > 0 else mark + 1
    pixels = np.where(page.pixels == mark, beside, page.pixels)
    np.copyto(pixels, mark, where=gaps)
    return replace(page, pixels=pixels)
