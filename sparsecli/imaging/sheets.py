"""Images side by side for people to compare, on one scale that makes them visible."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsecli.imaging.pixels import to_type

Picture = NDArray[np.uint8]
_SAMPLE = 2**18
_OUTLIERS = 0.1  # Per cent, at each end.
# Data that spans less than this share of its type's range is stretched.
_DIM = 0.25
_GAP, _CAPTION, _MIN_WIDTH = 8, 24, 170


def _sample_values(images: list[NDArray]) -> NDArray:
    step = int(np.sqrt(images[0].size / _SAMPLE)) + 1
    values = np.concatenate([each[::step, ::step].ravel() for each in images], dtype=float)
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)


def _draw(image: NDArray, black: float, white: float) -> Picture:
    """Return the image in 8 bits. Channels that are not colours are shown as their mean."""
    image = image if image.shape[2] in (1, 3) else image.mean(axis=2, keepdims=True)
    scaled = (image - np.result_type(image, "f").type(black)) * (255 / ((white - black) or 1))
    return to_type(np.nan_to_num(scaled), np.uint8)


def draw_images(images: list[NDArray], white: float | None) -> list[Picture]:
    """Return (height, width, channels) images in 8 bits, stretched if they are deep and dim."""
    low, high = np.percentile(_sample_values(images), [_OUTLIERS, 100 - _OUTLIERS]).tolist()
    if white and (white == 255 or low == high or high - low > _DIM * white):
        low, high = (-white / 2, white / 2) if low < -_DIM * white / 2 else (0, white)
    return [_draw(each, low, high) for each in images]


def draw_differences(differences: list[NDArray]) -> list[Picture]:
    """Return signed images in 8 bits, on one scale around mid-grey."""
    reach = float(np.percentile(np.abs(_sample_values(differences)), 100 - _OUTLIERS)) or 1
    return [_draw(each, -reach, reach) for each in differences]


def contact_sheet(rows: Sequence[Sequence[tuple[str, Picture | None]]]) -> Picture:
    """Return a table of pictures of one size, each over its caption. Small ones are magnified."""
    from PIL import Image, ImageDraw, ImageFont

    height, width = next(x.shape[:2] for row in rows for _, x in row if x is not None)
    zoom = max(1, 2 * _MIN_WIDTH // max(height, width))
    across = max(zoom * width, _MIN_WIDTH) + _GAP
    down = zoom * height + _CAPTION
    sheet = Image.new("RGB", (across * len(rows[0]) - _GAP, down * len(rows)), "white")
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(14)
    for number, row in enumerate(rows):
        for place, (caption, picture) in enumerate(row):
            left, top = place * across, number * down
            if picture is not None:
                large = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
                sheet.paste(Image.fromarray(np.repeat(large, 3 // large.shape[2], 2)), (left, top))
            pen.text((left + 2, top + down - _CAPTION / 2), caption, "black", font, "lm")
    return np.asarray(sheet)
