"""XMP, changed as text. A property may be an attribute or an element."""

import re
from fractions import Fraction

from sparsecli.io.metadata.copies import remove_encoded
from sparsecli.io.metadata.markup import remove_nodes, swap_xy
from sparsecli.io.metadata.move import Move

# Pictures of the old pixels, and pointers to what followed the image in its file.
_STALE = {
    "XMP thumbnail": r"x[am]p:Thumbnails",
    "images in the XMP": r"G(?:Image|Depth):(?:Data|Confidence)",
    "XMP's list of attachments": r"xmpNote:HasExtendedXMP|Container:Directory|hdrgm:Version"
    r"|G?Camera:(?:MotionPhoto|MicroVideo)\w{0,40}",
}
_IN_PIXELS = r"Iptc4xmpExt:ImageRegion|exif:Subject(?:Area|Location)"
_IN_SHARES = r"mwg-rs:Regions|MP:RegionInfo"
_WIDTHS, _HEIGHTS = "tiff:ImageWidth|exif:PixelXDimension", "tiff:ImageLength|exif:PixelYDimension"
_DENSITIES = r"(?:tiff:|exif:FocalPlane)[XY]Resolution"
_PANORAMA = r"GPano:(?:FullPano|CroppedArea)\w{0,20}Pixels"


def _property_pattern(names: str) -> str:
    return rf"""(?P<name>{names})(?P<gap>=["']|>)(?P<value>\d[\d./]*)"""


def apply_move(packet: bytes, move: Move, lost: list[str]) -> bytes:
    """Return the packet with the new sizes and resolutions, and without misplaced regions."""

    def density(found: re.Match[str]) -> str:
        factor = move.factor("Y" if "YResolution" in found["name"] else "X")
        value = (Fraction(found["value"]) * Fraction(factor)).limit_denominator()
        return f"{found['name']}{found['gap']}{value.numerator}/{value.denominator}"

    def extent(found: re.Match[str]) -> str:
        axis = "Y" if re.search("Height|Top", found["name"]) else "X"
        return f"{found['name']}{found['gap']}{move.length(int(float(found['value'])), axis)}"

    regions = f"{_IN_PIXELS}|{_IN_SHARES}" if move.turns else _IN_PIXELS
    text = remove_nodes(packet.decode("latin-1"), regions, "XMP regions", lost)
    fixed = {_HEIGHTS: move.after[0], _WIDTHS: move.after[1]}
    if move.turns:
        fixed["tiff:Orientation"] = 1
    for names, value in fixed.items():
        text = re.sub(_property_pattern(names), rf"\g<name>\g<gap>{value}", text)
    text = re.sub(
        _property_pattern(_PANORAMA), extent, re.sub(_property_pattern(_DENSITIES), density, text)
    )
    if move.transpose:
        text = swap_xy(text, _DENSITIES)
    return text.encode("latin-1")


def remove_stale(packet: bytes, lost: list[str]) -> bytes:
    """Return the packet without pictures, and without pointers into the old file."""
    text = packet.decode("latin-1")
    for meaning, names in _STALE.items():
        text = remove_nodes(text, names, meaning, lost)
    return remove_encoded(text, "XMP", lost).encode("latin-1")
