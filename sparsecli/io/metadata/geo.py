"""GeoTIFF's position on the map, and GDAL's notes on the values."""

import re

import numpy as np

from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import DOUBLE, Tag

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _CAMERA_MODEL = 33550, 33922, 34264, 50844
_KEYS, _NOTES = 34735, 42112
_PIXEL_IS_POINT = [1025, 0, 1, 2]
# Among the camera model's numbers: the row and column of the centre, and their scales.
_CENTRE, _SCALES = [2, 3], [7, 8]


def moved(tags: list[Tag], move: Move, lost: list[str]) -> list[Tag]:
    """The corners of the image stay where they are on the map."""
    codes = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _CAMERA_MODEL)
    values = {tag.code: tag.numbers.astype(float) for tag in tags if tag.code in codes}
    others, factors = [tag for tag in tags if tag.code not in codes], np.array(move.factors)
    if move.turns:
        lost += ["position on the map"] * bool(values)
        return others
    keys = [key for tag in tags if tag.code == _KEYS for key in tag.numbers.reshape(-1, 4).tolist()]
    # Where coordinates count from the first pixel's centre, that moves by so many old pixels.
    centre_shift = (1 / factors - 1) / 2
    shift = centre_shift * (_PIXEL_IS_POINT in keys)
    if _TIE_POINTS in values:
        points = values[_TIE_POINTS].reshape(-1, 6)
        if _PIXEL_SCALE in values:
            points[:, 3:5] += shift * values[_PIXEL_SCALE][:2] * [1, -1]
        else:
            points[:, :2] -= shift
        points[:, :2] *= factors
    if _PIXEL_SCALE in values:
        values[_PIXEL_SCALE][:2] /= factors
    if _TRANSFORM in values:
        matrix = values[_TRANSFORM].reshape(4, 4)
        matrix[:, 3] += matrix[:, :2] @ shift
        matrix[:, :2] /= factors
    if _CAMERA_MODEL in values:
        values[_CAMERA_MODEL][_CENTRE] -= centre_shift[::-1]
        values[_CAMERA_MODEL][_CENTRE + _SCALES] *= np.tile(factors[::-1], 2)
    return others + [Tag.of(code, DOUBLE, np.ravel(each)) for code, each in values.items()]


def _items(attribute: str) -> str:
    return rf"(<Item\s(?=[^<>]*{attribute})[^<>]*>)([^<>]*)(</Item>)"


def _with_notes(tags: list[Tag], text: str) -> list[Tag]:
    return [Tag.of_text(_NOTES, text) if tag.code == _NOTES else tag for tag in tags]


def _notes(tags: list[Tag]) -> str:
    return next((tag.text for tag in tags if tag.code == _NOTES), "")


def revalued(tags: list[Tag], black: float, gain: float, lost: list[str]) -> list[Tag]:
    """A band's values mean value · scale + offset."""
    text, scales, offsets = _notes(tags), _items('role="scale"'), _items('role="offset"')
    if not black and len(re.findall(scales, text)) >= len(re.findall(offsets, text)):
        return _with_notes(
            tags, re.sub(scales, lambda x: f"{x[1]}{float(x[2]) / gain}{x[3]}", text)
        )
    return uncalibrated(tags, lost)


def uncalibrated(tags: list[Tag], lost: list[str]) -> list[Tag]:
    text, count = re.subn(_items('role="(?:scale|offset)"'), "", _notes(tags))
    lost += ["GDAL scale and offset"] * bool(count)
    return _with_notes(tags, text)


def refreshed(tags: list[Tag], lost: list[str]) -> list[Tag]:
    text, count = re.subn(_items('name="STATISTICS_'), "", _notes(tags))
    lost += ["GDAL statistics"] * bool(count)
    return _with_notes(tags, text) if count else tags
