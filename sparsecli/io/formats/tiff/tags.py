"""A TIFF page's tags as metadata, and back. Every tag is kept unless it is listed here."""

import json
from contextlib import suppress
from dataclasses import replace

from PIL.ExifTags import Base

from sparsecli.io.image import Page
from sparsecli.io.metadata import exif, imagej, ome
from sparsecli.io.metadata.record import LAYERS, Kind, Metadata, Resolution, comment_text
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
from sparsecli.io.storage import TiffStorage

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
    37724: LAYERS,
    52545: "content credentials",
} | {
    code: name_of(code)
    # Global parameters; Olympus, MetaMorph, FluoView, Zeiss LSM and TVIPS headers; Hamamatsu maps.
    for code in (400, 33560, *range(33628, 33632), 34361, 34412, 37706, 40965, 65426, 65432)
}
_ICC_PROFILE, _XMP, _IPTC, _PHOTOSHOP = _BLOCKS = 34675, 700, 33723, 34377
_EXIF_STRINGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)
_RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
# Kept from TIFF to TIFF. They tell of the file and not the picture, so no other format misses them.
_INCIDENTAL = (Base.NewSubfileType, Base.SubfileType, Base.Orientation, Base.Software)


def _read_exif(file: Structure, directory: Directory, lost: list[str]) -> bytes:
    """Return the page's EXIF as a block that other formats can hold, which may be empty."""
    block = Structure.empty(file.order)
    tags = [tag for tag in directory.tags if tag.code in _EXIF_STRINGS]
    tags += exif.copy_directories(file, directory, block, lost)
    if not tags:
        return b""
    block.first = block.add(tags)
    return exif.to_block(block)


def _read_resolution(directory: Directory, description: str) -> Resolution | None:
    across, down = directory.get(Base.XResolution), directory.get(Base.YResolution)
    if not (across and down and across.value and down.value):
        return None
    unit = _UNITS.get(directory.number(Base.ResolutionUnit) or 2, "none")
    x, y = float(across.numbers[0]), float(down.numbers[0])
    # Writers put one pixel per no unit where they know nothing, but ImageJ names its own unit.
    if (x, y, unit) == (1, 1, "none") and "\nunit=" not in description:
        return None
    return Resolution(x, y, unit) if 0 < x < 2**32 and 0 < y < 2**32 else None


def _read_descriptions(directory: Directory) -> tuple[str, str, str]:
    """Return the description of the axes, tifffile's bare note of the shape, and the comment."""
    description, shape_note, comments = "", "", []
    for text in (tag.text for tag in directory.tags if tag.code == Base.ImageDescription):
        is_by_tifffile = text.startswith('{"shape":')
        if (
            ome.describes(text)
            or imagej.describes(text)
            or (is_by_tifffile and text.count(":") > 1)
        ):
            description = description or text
        elif is_by_tifffile:
            shape_note = text
        elif text:
            comments.append(text)
    return description, shape_note, "\n".join(comments)


def _read_nodata(directory: Directory) -> float | None:
    if tag := directory.get(_GDAL_NODATA):
        with suppress(ValueError):  # One that is no number stays a tag like any other.
            return float(tag.text)
    return None


def read_tags(file: Structure, offset: int) -> tuple[Metadata, TiffStorage, list[str]]:
    """Return a page's metadata, what its tags say of its storage, and the names of what is lost."""
    directory = file.read(offset)
    lost = [f"damaged {name_of(code)}" for code in directory.damaged]
    exif_block = _read_exif(file, directory, lost)
    description, shape_note, comment = _read_descriptions(directory)
    nodata = _read_nodata(directory)
    taken: set[int] = {Base.ImageDescription, *_EXIF_STRINGS, *exif.SUBDIRECTORIES}
    if nodata is not None:
        taken.add(_GDAL_NODATA)
    blocks, incidental, others = dict.fromkeys(_BLOCKS, b""), [], []
    for tag in directory.tags:
        if tag.code in _LAYOUT or tag.code in taken:
            continue
        if tag.code in _TIED_TO_THE_FILE or tag.kind in POINTERS:
            lost.append(_TIED_TO_THE_FILE.get(tag.code, name_of(tag.code)))
        elif tag.code in blocks:
            blocks[tag.code] = tag.value
        elif tag.code == Base.Orientation:
            incidental.append(Tag.of(tag.code, SHORT, 1))
        elif tag.code in _INCIDENTAL + _RESOLUTION:
            incidental.append(tag)
        else:
            others.append(tag)
    metadata = Metadata(
        icc_profile=blocks[_ICC_PROFILE],
        exif=exif_block,
        xmp=blocks[_XMP],
        iptc=blocks[_IPTC],
        photoshop=blocks[_PHOTOSHOP],
        resolution=_read_resolution(directory, description),
        text=comment_text(comment),
        description=description,
        nodata=nodata,
        tiff_tags=tuple(others),
    )
    storage = TiffStorage(
        byte_order=file.order, incidental_tags=tuple(incidental), shape_note=shape_note
    )
    return metadata, storage, lost


def as_later_plane(page: Page) -> Page:
    """Return the page without what only the first plane of a shared directory may say."""
    palette = tuple(tag for tag in page.metadata.tiff_tags if tag.code == Base.ColorMap)
    return replace(
        page,
        metadata=replace(page.metadata, description="", text=(), tiff_tags=palette),
        storage=replace(page.storage, tiff=replace(page.storage.tiff, shape_note="")),
    )


def _resize_note(text: str, old: list[int], new: tuple[int, ...]) -> str:
    """Return tifffile's description with the new height and width in place of the old."""
    facts = json.loads(text)
    shape = facts["shape"]
    for axis in reversed(range(len(shape) - 1)):
        if shape[axis : axis + 2] == old:
            shape[axis : axis + 2] = new
            break
    facts.pop("truncated", None)
    return json.dumps(facts)


def _make_descriptions(page: Page, lost: list[str]) -> list[str]:
    """Return the texts of the ImageDescription tags, some of which may be empty.

    Pages keep their order, so the axes stay true unless the number of samples has changed.
    """
    metadata, tiff = page.metadata, page.storage.tiff
    description = metadata.description or tiff.shape_note
    if not description or imagej.describes(description):
        return [description, metadata.comment]
    *size, samples = tiff.described_shape
    if samples == page.n_samples:
        if ome.describes(description):
            return [description, metadata.comment]
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return [metadata.comment, _resize_note(description, size, page.pixels.shape[:2])]
    if metadata.description:
        lost.append(Kind.DESCRIPTION)
    return [metadata.comment]


def _exif_tags(block: bytes, file: Structure, own: set[int], lost: list[str]) -> list[Tag]:
    """Return the block's tags, but for those whose codes the page has as its `own`."""
    source = exif.open_block(block)
    main = source.read(source.first)
    lost += [f"damaged EXIF {name_of(code)}" for code in main.damaged]
    tags = exif.copy_directories(source, main, file, lost)
    for tag in main.tags:
        if tag.code in _LAYOUT or tag.code in (*_RESOLUTION, *exif.SUBDIRECTORIES):
            continue
        if tag.code in own or tag.code in _TIED_TO_THE_FILE or tag.kind in POINTERS:
            lost.append(f"EXIF {name_of(tag.code)}")
        else:
            tags.append(tag)
    return tags


def make_tags(page: Page, file: Structure, lost: list[str]) -> list[Tag]:
    """Return the page's metadata as tags, whose directories are added to `file`."""
    metadata = page.metadata
    tags = [*page.storage.tiff.incidental_tags, *metadata.tiff_tags]
    blocks = [
        Tag(_ICC_PROFILE, UNDEFINED, metadata.icc_profile),
        Tag(_XMP, BYTE, metadata.xmp),
        Tag(_IPTC, UNDEFINED, metadata.iptc),
        Tag(_PHOTOSHOP, BYTE, metadata.photoshop),
    ]
    tags += [tag for tag in blocks if tag.value]
    if metadata.nodata is not None:
        tags.append(Tag.of_text(_GDAL_NODATA, repr(float(metadata.nodata)).removesuffix(".0")))
    if metadata.resolution:
        x, y, unit = metadata.resolution
        unit_code = next(code for code, name in _UNITS.items() if name == unit)
        tags.append(Tag.of(Base.XResolution, RATIONAL, x))
        tags.append(Tag.of(Base.YResolution, RATIONAL, y))
        tags.append(Tag.of(Base.ResolutionUnit, SHORT, unit_code))
    # The last tag of each code counts. Only descriptions may repeat.
    tags = list({tag.code: tag for tag in tags}.values())
    descriptions = filter(None, _make_descriptions(page, lost))
    tags += [Tag.of_text(Base.ImageDescription, text) for text in descriptions]
    if metadata.exif:
        tags += _exif_tags(metadata.exif, file, {tag.code for tag in tags}, lost)
    return tags
