"""Photoshop's image resources, among which a JPEG keeps its IPTC captions."""

import struct
from collections.abc import Container, Iterator

from sparsecli.io.metadata.exif import JPEG_START
from sparsecli.io.metadata.move import Move

_SIGNATURE, _IPTC = b"8BIM", 1028
_THUMBNAILS = (1033, 1036)
# The resolution, guides and slices are tied to pixels, and paths to the image's sides.
_IN_PIXELS, _PATHS = (1005, 1032, 1050), (1025, *range(2000, 3000))


def _resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each resource's number, its contents, and the whole of it with its padding."""
    start, filled = 0, len(block.rstrip(b"\0"))
    while start < filled:
        number, name_size = struct.unpack_from(">HB", block, start + len(_SIGNATURE))
        body = start + 12 + name_size // 2 * 2
        [size] = struct.unpack_from(">I", block, body - 4)
        if body + size > len(block):
            raise ValueError("a resource is cut off")
        end = body + size + size % 2
        yield number, block[body : body + size], block[start:end].ljust(end - start, b"\0")
        start = end


def split_iptc(block: bytes) -> tuple[bytes, bytes]:
    """Return the IPTC, and the other resources."""
    resources = list(_resources(block))
    iptc = b"".join(contents for number, contents, _ in resources if number == _IPTC)
    return iptc, b"".join(whole for number, _, whole in resources if number != _IPTC)


def join_iptc(block: bytes, iptc: bytes) -> bytes:
    """Return the resources with the IPTC, if there is any, as the first of them."""
    header = _SIGNATURE + struct.pack(">HHI", _IPTC, 0, len(iptc))
    return header + iptc + bytes(len(iptc) % 2) + block if iptc else block


def _remove(block: bytes, numbers: Container[int], meaning: str, lost: list[str]) -> bytes:
    resources = list(_resources(block))
    kept = [whole for number, _, whole in resources if number not in numbers]
    if len(kept) < len(resources):
        lost.append(meaning)
    return b"".join(kept)


def apply_move(block: bytes, move: Move, lost: list[str]) -> bytes:
    """Return the resources without those that would lie in the wrong place."""
    block = _remove(block, _IN_PIXELS, "Photoshop resolution and guides", lost)
    return _remove(block, _PATHS, "Photoshop paths", lost) if move.turns else block


def remove_thumbnails(block: bytes, lost: list[str]) -> bytes:
    pictures = {number for number, contents, _ in _resources(block) if JPEG_START.search(contents)}
    return _remove(block, {*pictures, *_THUMBNAILS}, "Photoshop thumbnail", lost)
