"""EXIF. A block is changed where it lies, since a MakerNote holds offsets into it."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO

import numpy as np
from PIL.ExifTags import IFD, Base

from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import LONG, SHORT, Directory, Structure, Tag, name_of

HEADER = b"Exif\0\0"
JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0\xc4\xdb\xe0-\xef]")
SUBDIRECTORIES = (IFD.Exif, IFD.GPSInfo)
_JPEG = re.compile(JPEG_START.pattern + rb".*?(?:(?P<end>\xff\xd9)|\Z)", re.DOTALL)
_MOST_IN_A_JPEG = 65_533 - len(HEADER)
_THUMBNAIL_QUALITIES = (75, 50, 25)
_WIDTHS = (Base.ImageWidth, Base.ExifImageWidth)
_HEIGHTS = (Base.ImageLength, Base.ExifImageHeight)
_DENSITIES = (
    (Base.XResolution, Base.YResolution),
    (Base.FocalPlaneXResolution, Base.FocalPlaneYResolution),
)
# The SubjectArea, which Pillow calls by the name of the SubjectLocation, and that.
_SUBJECTS = (37396, 41492)
# MakerNotes that count their offsets from their own start, and so can be moved.
_SELF_CONTAINED = (b"Nikon\0\2", b"FUJIFILM", b"Apple iOS\0")

# Gives a JPEG of the picture, at a quality.
Thumbnail = Callable[[int], bytes]


def opened(block: bytes) -> Structure:
    return Structure(BytesIO(block.removeprefix(HEADER)))


def block_of(file: Structure) -> bytes:
    return HEADER + file.get(0, file.size)


def _inner(file: Structure, offset: int) -> Directory | None:
    """Damaged pointers are common, and no reason to lose the rest."""
    with suppress(ValueError):
        return file.read(offset)
    return None


def orientation(block: bytes) -> int:
    """Damaged EXIF says nothing. It is named when the image is written."""
    with suppress(KeyError, ValueError):
        file = opened(block)
        return file.read(file.first).number(Base.Orientation)
    return 0


def _moved_tags(directory: Directory, move: Move) -> Iterable[Tag]:
    sources: dict[int, tuple[int, float]] = {}
    for pair in _DENSITIES:
        sources |= dict(zip(pair, zip(move.pair(*pair), move.factors, strict=True), strict=True))
    for tag in directory.tags:
        if tag.code == Base.Orientation and move.turns:
            yield Tag.of(tag.code, SHORT, 1)
        elif tag.code in _WIDTHS + _HEIGHTS:
            yield Tag.of(tag.code, LONG, move.after[tag.code in _WIDTHS])
        elif tag.code in sources:
            code, factor = sources[tag.code]
            source = directory.get(code) or tag
            yield Tag.of(tag.code, source.kind, source.numbers * float(factor))
        elif tag.code in _SUBJECTS and 2 <= len(numbers := tag.numbers.tolist()) <= 4:
            # A centre, and then a diameter, or a width and a height.
            extent = np.multiply(numbers[2:], move.factors[: len(numbers) - 2])
            extent = extent[:: -1 if move.transpose else 1]
            yield Tag.of(tag.code, SHORT, np.clip([*move.point(*numbers[:2]), *extent], 0, 65535))
        else:
            yield tag


def moved(block: bytes, move: Move, lost: list[str]) -> bytes:
    file = opened(block)
    main = file.read(file.first)
    for directory in filter(None, [main, _inner(file, main.number(IFD.Exif))]):
        if (tags := list(_moved_tags(directory, move))) != directory.tags:
            file.amend(directory, tags, directory.following)
            lost += [f"damaged EXIF {name_of(code)}" for code in directory.damaged]
    return block_of(file)


def _blank(file: Structure, start: int, size: int) -> None:
    if 0 < start < file.size and size > 0:
        file.put(start, bytes(min(size, file.size - start)))


def _renew(file: Structure, small: Directory, thumbnail: Thumbnail) -> bool:
    """In the old one's place if it fits there, and else at the end."""
    place, room = small.number(Base.JpegIFOffset), small.number(Base.JpegIFByteCount)
    if min(place, room) <= 0 or place + room > file.size:
        return False
    at_end = place + room == file.size
    for quality in _THUMBNAIL_QUALITIES:
        new = thumbnail(quality)
        if len(new) <= room or (at_end and place + len(new) <= _MOST_IN_A_JPEG):
            file.put(place, new)
        elif file.size + len(new) < _MOST_IN_A_JPEG:
            place = file.append(new)
        else:
            continue
        changed = {Base.JpegIFOffset: place, Base.JpegIFByteCount: len(new)}
        stale = (*changed, Base.Orientation, *_WIDTHS, *_HEIGHTS)
        kept = [tag for tag in small.tags if tag.code not in stale]
        file.amend(small, kept + [Tag.of(code, LONG, x) for code, x in changed.items()], 0)
        return True
    return False


def refreshed(block: bytes, thumbnail: Thumbnail | None, lost: list[str]) -> bytes:
    """With no trace of the old pixels."""
    file = opened(block)
    main = file.read(file.first)
    if small := _inner(file, main.following):
        _blank(file, small.number(Base.JpegIFOffset), small.number(Base.JpegIFByteCount))
        strips, sizes = small.get(Base.StripOffsets), small.get(Base.StripByteCounts)
        if strips and sizes:
            _blank(file, int(strips.numbers.min()), int(sizes.numbers.sum()))
    for found in _JPEG.finditer(file.get(0, file.size)):
        if found["end"]:
            _blank(file, found.start(), len(found[0]))
            lost.append("preview in the EXIF")
    if small and not (thumbnail and _renew(file, small, thumbnail)):
        file.amend(main, main.tags, following=0)
        lost.append("EXIF thumbnail")
    return block_of(file)


def copied(
    source: Structure, parent: Directory, target: Structure, lost: list[str],
    codes: Iterable[int] = SUBDIRECTORIES,
) -> list[Tag]:  # fmt: skip
    """Copy the directories that `parent` points to, and give the pointers to the copies."""
    pointers = []
    for code in filter(parent.get, codes):
        if (directory := _inner(source, parent.number(code))) is None:
            lost.append(f"damaged {name_of(code)}")
            continue
        lost += [f"damaged EXIF {name_of(each)}" for each in directory.damaged]
        tags = copied(source, directory, target, lost, [IFD.Interop] if code == IFD.Exif else [])
        for tag in directory.tags:
            if tag.code == Base.MakerNote and not tag.value.startswith(_SELF_CONTAINED):
                lost.append("MakerNote")
            elif tag.code != IFD.Interop:
                tags.append(tag)
        pointers.append(Tag.of(code, target.pointer_kind, target.add(tags)))
    return pointers
