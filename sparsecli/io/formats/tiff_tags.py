"""A TIFF page's tags as metadata, and back. Every tag is kept unless it is listed here."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL.ExifTags import Base

from sparsecli.io.image import (
    AXES,
    EXIF,
    ICC,
    IPTC,
    NODATA,
    PHOTOSHOP,
    RESOLUTION,
    TAGS,
    TEXT,
    XMP,
    Page,
    joined_text,
)
from sparsecli.io.metadata import exif, imagej, ome
from sparsecli.io.metadata.tags import (
    BYTE,
    POINTERS,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Directory,
    Structure,
    Tag,
    name_of,
)

_UNITS = {1: "none", 2: "inch", 3: "cm"}
_GDAL_NODATA = 42113
# How the pixels were laid out and compressed, which the new file says for itself.
_LAYOUT = frozenset({
    256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317, 322, 323, 324,
    325, 338, 339, 347, *range(512, 522), *range(529, 533), 32997, 32998, 50674,
})  # fmt: skip
# These point into the old file, or hold or sign its pixels.
_TIED_TO_THE_FILE = {
    330: "reduced copies in the TIFF's pyramid",
    37724: "Photoshop layers",
    52545: "content credentials",
} | {
    code: name_of(code)
    # Global parameters; Olympus, MetaMorph, FluoView, Zeiss LSM and TVIPS headers; Hamamatsu maps.
    for code in (400, 33560, *range(33628, 33632), 34361, 34412, 37706, 40965, 65426, 65432)
}
_BLOCKS = {
    34675: (ICC, UNDEFINED),
    700: (XMP, BYTE),
    33723: (IPTC, UNDEFINED),
    34377: (PHOTOSHOP, BYTE),
}
_EXIF_STRINGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
_RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
# Kept from TIFF to TIFF. They tell of the file and not the picture, so no other format misses them.
_INCIDENTAL = (Base.NewSubfileType, Base.SubfileType, Base.Orientation, Base.Software)


def _exif_block(file: Structure, directory: Directory, lost: list[str]) -> bytes:
    block = Structure.empty(file.order)
    tags = [tag for tag in directory.tags if tag.code in _EXIF_STRINGS]
    if not (tags := tags + exif.copied(file, directory, block, lost)):
        return b""
    block.first = block.add(tags)
    return exif.block_of(block)


def _resolution(directory: Directory, calibrated: bool) -> tuple | None:
    """Writers put one pixel per no unit where they know nothing, but ImageJ names its own unit."""
    across, down = (directory.get(code) for code in _RESOLUTION[:2])
    if not (across and down and across.value and down.value):
        return None
    unit = _UNITS.get(directory.number(Base.ResolutionUnit) or 2, "none")
    found = (float(across.numbers[0]), float(down.numbers[0]), unit)
    sound = all(0 < each < 2**32 for each in found[:2])
    return found if sound and (calibrated or found != (1, 1, "none")) else None


def _read_description(text: str, metadata: dict[str, Any], hints: dict[str, Any]) -> None:
    if ome.describes(text) or imagej.describes(text):
        metadata.setdefault(AXES, text)
    elif text.startswith('{"shape":') and text.count(":") == 1:
        hints["shaped"] = text  # tifffile's note of the array's shape, and nothing else
    elif text.startswith('{"shape":'):
        metadata.setdefault(AXES, text)
    elif text:
        metadata[TEXT] = {"Comment": "\n".join([*metadata.get(TEXT, {}).values(), text])}


def read_tags(file: Structure, offset: int) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """A page's metadata, its hints, and the names of what cannot be kept."""
    directory = file.read(offset)
    lost = [f"damaged {name_of(code)}" for code in directory.damaged]
    metadata: dict[str, Any] = {EXIF: _exif_block(file, directory, lost), TAGS: []}
    hints: dict[str, Any] = {"order": file.order, "incidental": []}
    for tag in directory.tags:
        if tag.code == Base.ImageDescription:
            _read_description(tag.text, metadata, hints)
    metadata[RESOLUTION] = _resolution(directory, "\nunit=" in metadata.get(AXES, ""))
    taken = {Base.ImageDescription, *_EXIF_STRINGS, *exif.SUBDIRECTORIES}
    for tag in directory.tags:
        if tag.code in _LAYOUT or tag.code in taken:
            continue
        if tag.code in _TIED_TO_THE_FILE or tag.kind in POINTERS:
            lost.append(_TIED_TO_THE_FILE.get(tag.code, name_of(tag.code)))
        elif tag.code in _BLOCKS:
            metadata[_BLOCKS[tag.code][0]] = tag.value
        elif tag.code == Base.Orientation:
            hints["incidental"].append(Tag.of(tag.code, SHORT, 1))
        elif tag.code in _INCIDENTAL + _RESOLUTION:
            hints["incidental"].append(tag)
        else:
            metadata[TAGS].append(tag)
    for tag in filter(None, [directory.get(_GDAL_NODATA)]):
        with suppress(ValueError):  # One that is no number stays a tag like any other.
            metadata[NODATA] = float(tag.text)
            metadata[TAGS] = [each for each in metadata[TAGS] if each.code != tag.code]
    return {key: x for key, x in metadata.items() if x or key == NODATA}, hints, lost


def later_plane(page: Page) -> Page:
    """Where one directory stands for many planes, only the first of them describes the file."""
    metadata = {key: x for key, x in page.metadata.items() if key not in (AXES, TEXT, TAGS)}
    if table := [tag for tag in page.metadata.get(TAGS, ()) if tag.code == Base.ColorMap]:
        metadata[TAGS] = table
    return replace(page, metadata=metadata).without("shaped")


def _reshaped(text: str, old: list[int], new: tuple[int, ...]) -> str:
    facts = json.loads(text)
    shape = facts["shape"]
    for axis in reversed(range(len(shape) - 1)):
        if shape[axis : axis + 2] == old:
            shape[axis : axis + 2] = new
            break
    facts.pop("truncated", None)
    return json.dumps(facts)


def _descriptions(page: Page, lost: list[str]) -> list[str]:
    """Axes stay true as the pages keep their order, unless a pixel's samples have changed."""
    axes, comment = page.metadata.get(AXES) or page.hints.get("shaped", ""), joined_text(page)
    if not axes or imagej.describes(axes):
        return [axes, comment]
    *size, samples = page.hints["described"][:3]
    if samples == page.pixels.shape[2] + (page.alpha is not None):
        if ome.describes(axes):
            return [axes, comment]
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return [comment, _reshaped(axes, size, page.pixels.shape[:2])]
    lost += [AXES] * (AXES in page.metadata)
    return [comment]


def _from_exif(block: bytes, file: Structure, own: set[int], lost: list[str]) -> list[Tag]:
    source = exif.opened(block)
    main = source.read(source.first)
    lost += [f"damaged EXIF {name_of(code)}" for code in main.damaged]
    tags = exif.copied(source, main, file, lost)
    for tag in main.tags:
        if tag.code in _LAYOUT or tag.code in (*_RESOLUTION, *exif.SUBDIRECTORIES):
            continue
        if tag.code in own or tag.code in _TIED_TO_THE_FILE or tag.kind in POINTERS:
            lost.append(f"EXIF {name_of(tag.code)}")
        else:
            tags.append(tag)
    return tags


def tags_of(page: Page, file: Structure, lost: list[str]) -> list[Tag]:
    """The page's metadata as tags. The directories that they point to are added to `file`."""
    metadata = page.metadata
    tags = {tag.code: tag for tag in (*page.hints.get("incidental", ()), *metadata.get(TAGS, ()))}
    for code, (name, kind) in _BLOCKS.items():
        if name in metadata:
            tags[code] = Tag(code, kind, metadata[name])
    if NODATA in metadata:
        text = repr(float(metadata[NODATA])).removesuffix(".0")
        tags[_GDAL_NODATA] = Tag.of_text(_GDAL_NODATA, text)
    if RESOLUTION in metadata:
        x, y, unit = metadata[RESOLUTION]
        number = next(code for code, name in _UNITS.items() if name == unit)
        stated = zip(_RESOLUTION, (RATIONAL, RATIONAL, SHORT), (x, y, number), strict=True)
        tags |= {each[0]: Tag.of(*each) for each in stated}
    texts = filter(None, _descriptions(page, lost))
    found = [*tags.values(), *(Tag.of_text(Base.ImageDescription, text) for text in texts)]
    if EXIF in metadata:
        found += _from_exif(metadata[EXIF], file, {tag.code for tag in found}, lost)
    return found
