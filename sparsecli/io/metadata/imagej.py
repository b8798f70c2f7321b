"""ImageJ's description, and its pair of tags with labels, display tables and selections."""

import re
import struct
from collections.abc import Mapping

from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import LONG, Tag, Tags

_SIZES, _CONTENTS = 50838, 50839
_MAGIC_SIZE = 4
_DISPLAY_RANGE = r"(\nmin=|\nmax=)(.*)"
SELECTIONS = {b"roi ": "ImageJ ROI", b"over": "ImageJ overlays"}
RANGES = {b"rang": "ImageJ display ranges"}


def describes(text: str) -> bool:
    return text.startswith("ImageJ=")


def apply_move(text: str, move: Move) -> str:
    """Return the description with the new origin. The pixel size is in the TIFF's resolution."""
    origin = r"(?m)^([xy]origin=)(.*)"
    return re.sub(origin, lambda x: f"{x[1]}{float(x[2]) * move.factor(x[1][0])}", text)


def rescale(text: str, black: float, gain: float, lost: list[str]) -> str:
    """Return the description with the new display range, and without a calibration of values."""
    text = re.sub(
        _DISPLAY_RANGE, lambda found: f"{found[1]}{(float(found[2]) - black) * gain}", text
    )
    return _remove_calibration(text, lost)


def remove_units(text: str, lost: list[str]) -> str:
    """Return the description without a display range or a calibration of values."""
    text, count = re.subn(_DISPLAY_RANGE, "", text)
    if count:
        lost.extend(RANGES.values())
    return _remove_calibration(text, lost)


def _remove_calibration(text: str, lost: list[str]) -> str:
    text, count = re.subn(r"\n(?:cf|c\d|vunit)=.*", "", text)
    if count:
        lost.append("ImageJ calibration of values")
    return text


def remove_items(tags: Tags, unwanted: Mapping[bytes, str], lost: list[str]) -> Tags:
    """Return the tags without ImageJ's items of the unwanted kinds.

    The contents are a header that lists kinds and counts, and then the items of each kind.
    """
    by_code = {tag.code: tag for tag in tags}
    if not by_code.keys() >= {_SIZES, _CONTENTS}:
        return tags
    contents, (start, *sizes) = by_code[_CONTENTS], by_code[_SIZES].numbers.tolist()
    entry = struct.Struct(contents.order + "II")
    header, items, done = contents.value[:_MAGIC_SIZE], [], 0
    for kind, count in entry.iter_unpack(contents.value[_MAGIC_SIZE:start]):
        of_kind = []
        for size in sizes[done : done + count]:
            of_kind.append(contents.value[start : start + size])
            start += max(size, 0)
        done += count
        if meaning := unwanted.get(kind.to_bytes(4)):
            lost.append(meaning)
        else:
            header += entry.pack(kind, count)
            items += of_kind
    others = tuple(tag for tag in tags if tag.code not in (_SIZES, _CONTENTS))
    if not items:
        return others
    parts = [header, *items]
    new_sizes = Tag.of(_SIZES, LONG, list(map(len, parts)))
    return (*others, new_sizes, contents._replace(value=b"".join(parts)))
