"""ImageJ's description, and its pair of tags with labels, display tables and selections."""

import re
import struct
from collections.abc import Mapping

from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import LONG, Tag

_SIZES, _CONTENTS = 50838, 50839
_MAGIC_SIZE = 4
_SHOWN = r"(\nmin=|\nmax=)(.*)"
SELECTIONS = {b"roi ": "ImageJ ROI", b"over": "ImageJ overlays"}
RANGES = {b"rang": "ImageJ display ranges"}


def describes(text: str) -> bool:
    return text.startswith("ImageJ=")


def moved(text: str, move: Move) -> str:
    """The pixel size is the TIFF's resolution. Only the origin is given here, in pixels."""
    origin = r"(?m)^([xy]origin=)(.*)"
    return re.sub(origin, lambda x: f"{x[1]}{float(x[2]) * move.factor(x[1][0])}", text)


def revalued(text: str, black: float, gain: float, lost: list[str]) -> str:
    text = re.sub(_SHOWN, lambda found: f"{found[1]}{(float(found[2]) - black) * gain}", text)
    return _uncalibrated(text, lost)


def without_units(text: str, lost: list[str]) -> str:
    text, count = re.subn(_SHOWN, "", text)
    lost += [*RANGES.values()] * bool(count)
    return _uncalibrated(text, lost)


def _uncalibrated(text: str, lost: list[str]) -> str:
    text, count = re.subn(r"\n(?:cf|c\d|vunit)=.*", "", text)
    lost += ["ImageJ calibration of values"] * bool(count)
    return text


def without(tags: list[Tag], unwanted: Mapping[bytes, str], lost: list[str]) -> list[Tag]:
    """The contents are a header that lists kinds and counts, and then the items of each kind."""
    by_code = {tag.code: tag for tag in tags}
    if not by_code.keys() >= {_SIZES, _CONTENTS}:
        return tags
    contents, (start, *sizes) = by_code[_CONTENTS], by_code[_SIZES].numbers.tolist()
    entry = struct.Struct(contents.order + "II")
    header, items, done = contents.value[:_MAGIC_SIZE], [], 0
    for kind, count in entry.iter_unpack(contents.value[_MAGIC_SIZE:start]):
        meaning = unwanted.get(kind.to_bytes(4))
        for size in sizes[done : done + count]:
            items += [] if meaning else [contents.value[start : start + size]]
            start += max(size, 0)
        done += count
        header += b"" if meaning else entry.pack(kind, count)
        lost += [meaning] if meaning else []
    parts = [header, *items]
    pair = [Tag.of(_SIZES, LONG, list(map(len, parts))), contents._replace(value=b"".join(parts))]
    return [tag for tag in tags if tag.code not in (_SIZES, _CONTENTS)] + (pair if items else [])
