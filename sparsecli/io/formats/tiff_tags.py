"""A TIFF page's tags as metadata, and back."""

import json
import re
import struct
from io import BytesIO
from typing import Any

from PIL.ExifTags import IFD, Base
from PIL.Image import Exif
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import DATATYPE, TiffFile, TiffPage

from sparsecli.io import exif
from sparsecli.io.image import AXES, EXIF, ICC, RESOLUTION, TAGS, TEXT, XMP, Page, joined_text

_UNITS = {1: "none", 2: "inch", 3: "cm"}
_EXIF_STRINGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
_EXIF_DIRECTORIES = (IFD.Exif, IFD.GPSInfo)
# Tags that hold no offsets, and stay true when pixels change: names, IPTC, GeoTIFF, GDAL, ImageJ.
_PORTABLE = (
    269,
    285,
    316,
    33723,
    33550,
    33922,
    34264,
    34735,
    34736,
    34737,
    42112,
    42113,
    50838,
    50839,
)
_OME_TYPES = {"float32": "float", "float64": "double"}


def _raw(page: TiffPage, code: int) -> tuple[int, int, int, Any]:
    code, kind, count, value, _ = page.tags[code].astuple()
    if kind == DATATYPE.DOUBLE:
        value = struct.unpack(f"{page.parent.byteorder}{count}d", value)
    return code, int(kind), count, value


def _read_exif(page: TiffPage, data: bytes) -> bytes:
    kept = Exif()
    for code in _EXIF_STRINGS:
        if code in page.tags:
            kept[code] = page.tags[code].value
    if directories := [code for code in _EXIF_DIRECTORIES if code in page.tags]:
        stored = Exif()
        stored.endian, stored.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
        stored.load_from_fp(BytesIO(data), page.offset)
        for directory in directories:
            kept[directory] = {
                key: value for key, value in stored.get_ifd(directory).items() if key != IFD.Interop
            }
    return kept.tobytes() if kept else b""


def read_tags(page: TiffPage, data: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The page's metadata, and its hints."""
    tags, description, hints = page.tags, page.description, {"software": page.software}
    metadata: dict[str, Any] = {ICC: page.iccprofile, EXIF: _read_exif(page, data)}
    metadata[XMP] = _raw(page, Base.XMLPacket)[3] if Base.XMLPacket in tags else None
    metadata[TAGS] = [_raw(page, code) for code in _PORTABLE if code in tags]
    unit = _UNITS.get(tags.valueof(Base.ResolutionUnit, 2), "none")
    if (
        Base.XResolution in tags
        and min(page.resolution) > 0
        and (*page.resolution, unit) != (1, 1, "none")
    ):
        metadata[RESOLUTION] = (*page.resolution, unit)
    if page.is_ome or page.is_imagej:
        metadata[AXES] = description
    elif description.startswith('{"shape":'):
        hints["shaped"] = description
    elif description:
        metadata[TEXT] = {"Comment": description}
    if page.is_ome or page.is_imagej or "shaped" in hints:
        hints["described"] = [
            page.imagelength,
            page.imagewidth,
            page.samplesperpixel,
            page.dtype.name,
        ]
    return {key: value for key, value in metadata.items() if value}, hints


def _description(page: Page) -> str:
    """Axes stay true as the pages keep their order. Sizes and types are brought up to date."""
    text = page.metadata.get(AXES) or page.hints.get("shaped")
    if text is None:
        return joined_text(page)
    height, width, samples, dtype = page.hints["described"]
    new_height, new_width, channels = page.pixels.shape
    if samples != channels + (page.alpha is not None):
        return text if text.startswith("ImageJ") else ""
    if "shaped" in page.hints:
        facts = json.loads(text)
        shape = facts["shape"]
        for axis in reversed(range(len(shape) - 1)):
            if shape[axis : axis + 2] == [height, width]:
                shape[axis : axis + 2] = new_height, new_width
                break
        facts.pop("truncated", None)
        return json.dumps(facts)
    text = text.replace(f' SizeX="{width}"', f' SizeX="{new_width}"')
    text = text.replace(f' SizeY="{height}"', f' SizeY="{new_height}"')
    if (name := page.pixels.dtype.name) != dtype:
        text = re.sub(
            r'(<(?:\w+:)?Pixels[^>]* Type=")\w+', rf"\g<1>{_OME_TYPES.get(name, name)}", text
        )
        text = re.sub(r' SignificantBits="\d+"|\n(min|max)=.*', "", text)
    return text


def write_settings(page: Page) -> dict[str, Any]:
    """Arguments for tifffile that store the page's metadata."""
    metadata = page.metadata
    tags = [(*tag, True) for tag in metadata.get(TAGS, ())]
    if XMP in metadata:
        tags.append((Base.XMLPacket, DATATYPE.BYTE, len(metadata[XMP]), metadata[XMP], True))
    stored = exif.parse(metadata[EXIF]) if EXIF in metadata else Exif()
    for code in _EXIF_STRINGS:
        if code in stored:
            tags.append((code, DATATYPE.ASCII, 0, str(stored[code]).encode(), True))
    # tifffile will not write a pointer to a directory, so `attach_exif` turns these into them.
    tags += [(code - 1, DATATYPE.LONG, 1, 0, True) for code in _EXIF_DIRECTORIES if code in stored]
    x, y, unit = metadata.get(RESOLUTION, (1, 1, "none"))
    return {
        "description": (_description(page) or str(stored.get(Base.ImageDescription, ""))).encode()
        or None,
        "software": str(page.hints.get("software") or stored.get(Base.Software, "")).encode()
        or False,
        "resolution": (x, y),
        "resolutionunit": next(code for code, name in _UNITS.items() if name == unit),
        "iccprofile": metadata.get(ICC),
        "extratags": tags,
    }


def attach_exif(buffer: BytesIO, pages: list[Page]) -> None:
    """Append the EXIF and GPS directories to a finished file, and point to them."""
    buffer.seek(0)
    header = buffer.read(8)
    buffer.seek(0)
    with TiffFile(buffer) as file:
        order = file.byteorder
        places = [
            (page, code, tag.offset, tag.valueoffset)
            for page, written in zip(pages, file.pages, strict=True)
            for code in _EXIF_DIRECTORIES
            if (tag := written.tags.get(code - 1)) is not None
        ]
    for page, code, entry, pointer in places:
        directory = ImageFileDirectory_v2(
            header.ljust(16, b"\0") if header[2] == 43 else header, group=code
        )
        directory.update(exif.parse(page.metadata[EXIF]).get_ifd(code))
        directory.pop(IFD.Interop, None)
        buffer.write(bytes(buffer.seek(0, 2) % 2))
        end = buffer.tell()
        buffer.write(directory.tobytes(end))
        for place, value in (
            (entry, struct.pack(f"{order}H", code)),
            (pointer, struct.pack(f"{order}I", end)),
        ):
            buffer.seek(place)
            buffer.write(value)
