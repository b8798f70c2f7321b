"""GeoTIFF's position on the map, and GDAL's notes on the values."""

import re

import numpy as np

from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import DOUBLE, Tag, Tags

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _CAMERA_MODEL = 33550, 33922, 34264, 50844
_KEYS, _NOTES = 34735, 42112
_PIXEL_IS_POINT = [1025, 0, 1, 2]
# Among the camera model's numbers: the row and column of the centre, and their scales.
_CENTRE, _SCALES = [2, 3], [7, 8]


def apply_move(tags: Tags, move: Move, lost: list[str]) -> Tags:
    """Return tags by which the corners of the image stay where they were on the map."""
    codes = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _CAMERA_MODEL)
    values = {tag.code: tag.numbers.astype(float) for tag in tags if tag.code in codes}
    others = tuple(tag for tag in tags if tag.code not in codes)
    if move.turns:
        if values:
            lost.append("position on the map")
        return others
    factors = np.array(move.factors)
    keys = [key for tag in tags if tag.code == _KEYS for key in tag.numbers.reshape(-1, 4).tolist()]
    # Where coordinates count from the first pixel's centre, that moves by so many old pixels.
    centre_shift = (1 / factors - 1) / 2
    shift = centre_shift if _PIXEL_IS_POINT in keys else np.zeros(2)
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
    return others + tuple(Tag.of(code, DOUBLE, np.ravel(each)) for code, each in values.items())


def _item_pattern(attribute: str) -> str:
    return rf"(<Item\s(?=[^<>]*{attribute})[^<>]*>)([^<>]*)(</Item>)"


def _with_notes(tags: Tags, text: str) -> Tags:
    return tuple(Tag.of_text(_NOTES, text) if tag.code == _NOTES else tag for tag in tags)


def _notes(tags: Tags) -> str:
    return next((tag.text for tag in tags if tag.code == _NOTES), "")


def rescale(tags: Tags, black: float, gain: float, lost: list[str]) -> Tags:
    """Return tags by which value · scale + offset means what it did, or else that have neither."""
    text, scales, offsets = (
        _notes(tags),
        _item_pattern('role="scale"'),
        _item_pattern('role="offset"'),
    )
    if not black and len(re.findall(scales, text)) >= len(re.findall(offsets, text)):
        text = re.sub(scales, lambda item: f"{item[1]}{float(item[2]) / gain}{item[3]}", text)
        return _with_notes(tags, text)
    return remove_calibration(tags, lost)


def remove_calibration(tags: Tags, lost: list[str]) -> Tags:
    text, count = re.subn(_item_pattern('role="(?:scale|offset)"'), "", _notes(tags))
    if count:
        lost.append("GDAL scale and offset")
    return _with_notes(tags, text)


def remove_statistics(tags: Tags, lost: list[str]) -> Tags:
    text, count = re.subn(_item_pattern('name="STATISTICS_'), "", _notes(tags))
    if not count:
        return tags
    lost.append("GDAL statistics")
    return _with_notes(tags, text)
