"""MPO files (CIPA DC-007): JPEG pictures end to end, of which the first has an index of all."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import accumulate
from typing import NamedTuple

from sparsecli.io.metadata.tags import LONG, UNDEFINED, Directory, Structure, Tag

HEADER, _MARKER, _START = b"MPF\0", b"\xff\xe2", b"\xff\xd8\xff"
_COUNT, _ENTRIES, _IDENTIFIERS = 0xB001, 0xB002, 0xB003
# Attributes, size, offset from the index, and two frames that depend on it.
_ENTRY = "IIIHH"
_CLASS, _PREVIEWS = 0x00FF_0000, 0x0001_0000


class Frame(NamedTuple):
    data: bytes
    segment: bytes = b""  # its own index, which for a later frame is its angle of view
    is_preview: bool = False


def _segments(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield where each application segment at the start of a picture begins and ends."""
    start = 2
    while b"\xff\xe0" <= data[start : start + 2] <= b"\xff\xfe":
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        yield start, end
        start = end


def _find_index(data: bytes) -> slice:
    bodies = (slice(x + 8, end) for x, end in _segments(data) if data.startswith(HEADER, x + 4))
    return next(bodies, slice(0, 0))


def _read_index(index: bytes) -> tuple[Structure, Directory, list[tuple[int, ...]]]:
    file = Structure(BytesIO(index))
    directory = file.read(file.first)
    entries = {tag.code: tag.value for tag in directory.tags}[_ENTRIES]
    return file, directory, list(struct.iter_unpack(file.order + _ENTRY, entries))


def split(data: bytes) -> list[Frame]:
    """Return the frames that the index finds. The first also gets what follows the last."""
    place = _find_index(data)
    with suppress(KeyError, ValueError, struct.error):
        later = _read_index(data[place])[2][1:]
        spans = [(place.start + offset, size, kind) for kind, size, offset, *_ in later]
        spans = [x for x in spans if x[0] > place.stop and data.startswith(_START, x[0])]
        if spans and sum(size for _, size, _ in spans) < len(data):
            begin, end = min(spans)[0], max(start + size for start, size, _ in spans)
            frames = [Frame(data[:begin] + data[end:], data[place])]
            for start, size, kind in spans:
                frame = data[start : start + size]
                frames.append(Frame(frame, frame[_find_index(frame)], kind & _CLASS == _PREVIEWS))
            return frames
    return [Frame(data)]


def _with_index(picture: bytes, index: bytes) -> bytes:
    """Return the picture with a segment for the index, after its others."""
    at = max((end for _, end in _segments(picture)), default=2)
    segment = _MARKER + (len(HEADER + index) + 2).to_bytes(2) + HEADER + index
    return picture[:at] + segment + picture[at:] if index else picture


def join(pictures: list[bytes], indices: list[bytes]) -> bytes:
    """Return one file of the pictures, given the `index` that each had."""
    frames = list(map(_with_index, pictures, indices))
    file, directory, old = _read_index(indices[0])
    kinds = [kind for kind, *_ in old if kind & _CLASS != _PREVIEWS]
    ends = accumulate(map(len, frames), initial=-_find_index(frames[0]).start)
    entries = b"".join(
        # The two highest bits link a frame to its previews.
        struct.pack(file.order + _ENTRY, kind & 0x3FFF_FFFF, len(frame), max(start, 0), 0, 0)
        for kind, frame, start in zip(kinds, frames, ends, strict=False)
    )
    tags = [tag for tag in directory.tags if tag.code not in (_COUNT, _ENTRIES, _IDENTIFIERS)]
    tags.append(Tag(_ENTRIES, UNDEFINED, entries, file.order))
    tags += [Tag.of(_COUNT, LONG, len(frames))] if directory.get(_COUNT) else []
    file.amend(directory, tags, directory.following)
    return b"".join([_with_index(pictures[0], file.get(0, file.size)), *frames[1:]])
