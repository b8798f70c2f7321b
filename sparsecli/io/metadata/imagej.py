"""ImageJ's description, and its pair of tags with labels, display tables and selections."""

import re
import struct
from collections.abc import Callable, Mapping

from numpy.polynomial import Polynomial

from sparsecli.errors import SparsecliError, explaining
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import LONG, Tag, Tags

_SIZES, _CONTENTS = TAGS = 50838, 50839
_MAGIC_SIZE = 4
_DISPLAY_RANGE = r"(\nmin=|\nmax=)(.*)"
SELECTIONS = {b"roi ": "ImageJ ROI", b"over": "ImageJ overlays"}
RANGES = {b"rang": "ImageJ display ranges"}
BY_PLANE = {b"labl": "ImageJ labels", b"luts": "ImageJ display tables"} | RANGES
_CURVE = r"\nc[f\d]=.*"
# The first of ImageJ's curve fitter's functions are polynomials.
_DEGREES = {"0": 1, "1": 2, "2": 3, "3": 4}
# Items that hold no picture: text, display tables and ranges. A selection may be one.
_HARMLESS = (b"info", b"labl", b"prop", b"rang", b"luts")
_SUBTYPE, _IMAGE_SUBTYPE = slice(48, 50), b"\0\4"


def describes(text: str) -> bool:
    return text.startswith("ImageJ=")


def apply_move(text: str, move: Move) -> str:
    """Return the description with the new origin. The pixel size is in the TIFF's resolution."""
    origin = r"(?m)^([xy]origin=)(.*)"
    return re.sub(origin, lambda x: f"{x[1]}{float(x[2]) * move.factor(x[1][0])}", text)


def fields_of(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^(\w+)=(.*)", text))


def _with_fields(text: str, **fields: object) -> str:
    kept = (line for line in text.splitlines() if line.partition("=")[0] not in fields)
    return "\n".join([*kept, *(f"{key}={value}" for key, value in fields.items())]) + "\n"


def as_composite(text: str) -> str:
    """Return the description of RGB pages, if there is one, for a page of each colour."""
    counts = {key: 3 * int(fields_of(text).get(key, 1)) for key in ("images", "channels")}
    return text and _with_fields(text, **counts, hyperstack="true", mode="composite")


def calibration(text: str) -> Polynomial | None:
    """Return what ImageJ shows for each stored integer, if the description calibrates them."""
    fields = fields_of(text) if describes(text) else {}
    if "cf" not in fields:
        return None
    if (degree := _DEGREES.get(fields["cf"].strip())) is None:
        raise SparsecliError(
            "ImageJ's calibration of these values is no polynomial, and holds only at their own "
            "depth; leave out `depth`, or convert them to 32 bits in ImageJ"
        )
    with explaining("ImageJ's calibration of the values is damaged"):
        return Polynomial([float(fields[f"c{power}"]) for power in range(degree + 1)])


def as_calibrated(text: str, curve: Polynomial) -> str:
    """Return the description for floats to which the calibration has been applied."""
    text = re.sub(_DISPLAY_RANGE, lambda found: f"{found[1]}{curve(float(found[2]))}", text)
    return re.sub(_CURVE, "", text)


def rescale(text: str, black: float, gain: float) -> str:
    """Return the description with the display range and the calibration of the new values."""
    text = re.sub(
        _DISPLAY_RANGE, lambda found: f"{found[1]}{(float(found[2]) - black) * gain}", text
    )
    if (curve := calibration(text)) is None:
        return text
    terms = curve(Polynomial([black, 1 / gain])).coef
    return _with_fields(text, **{f"c{power}": term for power, term in enumerate(terms)})


def remove_units(text: str, lost: list[str]) -> str:
    """Return the description without a display range or a calibration of values."""
    text, count = re.subn(_DISPLAY_RANGE, "", text)
    if count:
        lost.extend(RANGES.values())
    text, count = re.subn(rf"{_CURVE}|\nvunit=.*", "", text)
    if count:
        lost.append("ImageJ calibration of values")
    return text


def remove_items(tags: Tags, unwanted: Mapping[bytes, str], lost: list[str]) -> Tags:
    """Return the tags without ImageJ's items of the unwanted kinds."""
    return _sift(tags, lambda kind, _: unwanted.get(kind), lost)


def remove_pictures(tags: Tags, lost: list[str]) -> Tags:
    """Return the tags without the items that may hold a picture."""

    def objection(kind: bytes, items: list[bytes]) -> str | None:
        is_outline = kind in SELECTIONS and all(x[_SUBTYPE] != _IMAGE_SUBTYPE for x in items)
        if kind in _HARMLESS or is_outline:
            return None
        return SELECTIONS.get(kind, "further ImageJ data")

    return _sift(tags, objection, lost)


def _sift(
    tags: Tags, objection: Callable[[bytes, list[bytes]], str | None], lost: list[str]
) -> Tags:
    """Return the tags without each kind of item for which `objection` gives a name.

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
        if meaning := objection(kind.to_bytes(4), of_kind):
            lost.append(meaning)
        else:
            header += entry.pack(kind, count)
            items += of_kind
    if len(items) == len(sizes):
        return tags
    others = tuple(tag for tag in tags if tag.code not in TAGS)
    if not items:
        return others
    parts = [header, *items]
    new_sizes = Tag.of(_SIZES, LONG, list(map(len, parts)))
    return (*others, new_sizes, contents._replace(value=b"".join(parts)))
