"""EXIF. A block is changed where it lies, since a MakerNote holds offsets into it."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO

import numpy as np
from PIL.ExifTags import IFD, Base

from sparsecli.io.metadata.copies import JPEG_START, is_harmless_tag, starts_a_picture
from sparsecli.io.metadata.move import Move
from sparsecli.io.metadata.tags import LONG, SHORT, Directory, Structure, Tag, name_of

HEADER = b"Exif\0\0"
SUBDIRECTORIES = (IFD.Exif, IFD.GPSInfo)
_JPEG = re.compile(JPEG_START.pattern + rb".*?(?:(?P<end>\xff\xd9)|\Z)", re.DOTALL)
_MOST_IN_A_JPEG = 65_533 - len(HEADER)
_HEADER_SIZE = 8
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


def open_block(block: bytes) -> Structure:
    return Structure(BytesIO(block.removeprefix(HEADER)))


def to_block(file: Structure) -> bytes:
    return HEADER + file.get(0, file.size)


def _try_read(file: Structure, offset: int) -> Directory | None:
    """Return the directory at an offset, or None. Damaged pointers are common."""
    with suppress(ValueError):
        return file.read(offset)
    return None


def orientation(block: bytes) -> int:
    """Return the orientation, or 0. Damaged EXIF is named later, when the image is written."""
    with suppress(KeyError, ValueError):
        file = open_block(block)
        return file.read(file.first).number(Base.Orientation)
    return 0


def _move_tags(directory: Directory, move: Move) -> Iterable[Tag]:
    # For each density: the tag that has its old value, and the factor for that.
    sources: dict[int, tuple[int, float]] = {}
    for x, y in _DENSITIES:
        old_x, old_y = move.pair(x, y)
        sources[x], sources[y] = (old_x, move.factors[0]), (old_y, move.factors[1])
    for tag in directory.tags:
        if tag.code == Base.Orientation and move.turns:
            yield Tag.of(tag.code, SHORT, 1)
        elif tag.code in _HEIGHTS:
            yield Tag.of(tag.code, LONG, move.after[0])
        elif tag.code in _WIDTHS:
            yield Tag.of(tag.code, LONG, move.after[1])
        elif tag.code in sources:
            code, factor = sources[tag.code]
            source = directory.get(code) or tag
            yield Tag.of(tag.code, source.kind, source.numbers * float(factor))
        elif tag.code in _SUBJECTS and 2 <= len(numbers := tag.numbers.tolist()) <= 4:
            # A centre, and then a diameter, or a width and a height.
            extent = np.multiply(numbers[2:], move.factors[: len(numbers) - 2])
            if move.transpose:
                extent = extent[::-1]
            yield Tag.of(tag.code, SHORT, np.clip([*move.point(*numbers[:2]), *extent], 0, 65535))
        else:
            yield tag


def apply_move(block: bytes, move: Move, lost: list[str]) -> bytes:
    """Return the block with the new orientation, sizes, resolutions and subject's area."""
    file = open_block(block)
    main = file.read(file.first)
    for directory in filter(None, [main, _try_read(file, main.number(IFD.Exif))]):
        if (tags := list(_move_tags(directory, move))) != directory.tags:
            file.amend(directory, tags, directory.following)
            lost += [f"damaged EXIF {name_of(code)}" for code in directory.damaged]
    return to_block(file)


def _erase(file: Structure, start: int, size: int) -> None:
    if 0 < start < file.size and size > 0:
        file.put(start, bytes(min(size, file.size - start)))


def _replace_thumbnail(file: Structure, small: Directory, thumbnail: Thumbnail) -> bool:
    """Put a new thumbnail in the old one's place, or else at the end. Return whether it fitted."""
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


def _directories(file: Structure) -> list[Directory]:
    """Return the main directory, those below it, and the thumbnail's."""
    main = file.read(file.first)
    found = [main, *(_try_read(file, main.number(code)) for code in SUBDIRECTORIES)]
    found += [found[1] and _try_read(file, found[1].number(IFD.Interop))]
    return list(filter(None, [*found, _try_read(file, main.following)]))


def _remove_unknown(file: Structure, trusts_maker: bool, lost: list[str]) -> None:
    """Take out the tags that may hold a picture, and erase whatever no other tag points to."""

    def stays(tag: Tag) -> bool:
        is_trusted = trusts_maker and tag.code == Base.MakerNote and not starts_a_picture(tag.value)
        return is_trusted or is_harmless_tag(tag)

    used, has_maker_note = np.arange(file.size) < _HEADER_SIZE, False
    for directory in _directories(file):
        if len(tags := list(filter(stays, directory.tags))) < len(directory.tags):
            for tag in set(directory.tags) - set(tags):
                lost.append(f"EXIF {name_of(tag.code)}")
                _erase(file, directory.places[tag.code], len(tag.value))
            file.amend(directory, tags, directory.following)
        used[directory.offset :][: file.extent(directory)] = True
        for tag in tags:
            used[directory.places[tag.code] :][: len(tag.value)] = True
            has_maker_note |= tag.code == Base.MakerNote
    # A MakerNote may point to values that lie outside it.
    spare = np.frombuffer(file.get(0, len(used)), np.uint8) * ~used
    if not (trusts_maker and has_maker_note) or starts_a_picture(spare.tobytes()):
        file.put(0, (np.frombuffer(file.get(0, len(used)), np.uint8) * used).tobytes())


def renew_previews(
    block: bytes, thumbnail: Thumbnail | None, trusts_maker: bool, lost: list[str]
) -> bytes:
    """Return the block with no trace of the old pixels, and a new thumbnail if it had one.

    If it `trusts_maker`, a MakerNote stays unless a picture is found in it.
    """
    file = open_block(block)
    main = file.read(file.first)
    if small := _try_read(file, main.following):
        _erase(file, small.number(Base.JpegIFOffset), small.number(Base.JpegIFByteCount))
        strips, sizes = small.get(Base.StripOffsets), small.get(Base.StripByteCounts)
        if strips and sizes:
            _erase(file, int(strips.numbers.min()), int(sizes.numbers.sum()))
    for found in _JPEG.finditer(file.get(0, file.size)):
        if found["end"]:
            _erase(file, found.start(), len(found[0]))
            lost.append("preview in the EXIF")
    _remove_unknown(file, trusts_maker, lost)
    main = file.read(file.first)
    small = _try_read(file, main.following)
    if small and not (thumbnail and _replace_thumbnail(file, small, thumbnail)):
        file.amend(main, main.tags, following=0)
        lost.append("EXIF thumbnail")
    return to_block(file)


def copy_directories(
    source: Structure,
    parent: Directory,
    target: Structure,
    lost: list[str],
    codes: Iterable[int] = SUBDIRECTORIES,
) -> list[Tag]:
    """Copy the directories that `parent` points to, and return the pointers to the copies."""
    pointers = []
    for code in filter(parent.get, codes):
        if (directory := _try_read(source, parent.number(code))) is None:
            lost.append(f"damaged {name_of(code)}")
            continue
        lost += [f"damaged EXIF {name_of(each)}" for each in directory.damaged]
        tags = copy_directories(
            source, directory, target, lost, [IFD.Interop] if code == IFD.Exif else []
        )
        for tag in directory.tags:
            if tag.code == Base.MakerNote and not tag.value.startswith(_SELF_CONTAINED):
                lost.append("MakerNote")
            elif tag.code != IFD.Interop:
                tags.append(tag)
        pointers.append(Tag.of(code, target.pointer_kind, target.add(tags)))
    return pointers
