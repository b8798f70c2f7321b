"""Photoshop's image resources, among which a JPEG keeps its IPTC captions."""

import struct
from collections.abc import Container, Iterator

from sparsecli.io.metadata.copies import is_harmless, starts_a_picture
from sparsecli.io.metadata.move import Move

_SIGNATURE, _IPTC = b"8BIM", 1028
_THUMBNAILS = (1033, 1036)
# The resolution, guides and slices are tied to pixels, and paths to the image's sides.
_IN_PIXELS, _PATHS = (1005, 1032, 1050), (1025, *range(2000, 3000))
# These hold no picture either: channels' names, printing, layers' order, a profile and a version.
_KNOWN = {*_IN_PIXELS, *_PATHS, 1006, 1013, 1016, 1026, 1039, 1045, 1057, 1069, 1072, 1082, 1083}
_DATASET, _LONGEST = b"\x1c", 2**15 - 1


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


def remove_pictures(block: bytes, lost: list[str]) -> bytes:
    block = _remove(block, _THUMBNAILS, "Photoshop thumbnail", lost)
    doubtful = {
        number
        for number, contents, _ in _resources(block)
        if (starts_a_picture(contents) if number in _KNOWN else not is_harmless(contents))
    }
    return _remove(block, doubtful, "further Photoshop resources", lost)


def remove_iptc_pictures(iptc: bytes, lost: list[str]) -> bytes:
    """Return the IPTC without its preview and its objects. Captions are text, and stay."""
    if is_harmless(iptc):
        return iptc
    kept, start = [], 0
    while iptc.startswith(_DATASET, start):
        [size], body = struct.unpack_from(">H", iptc, start + 3), start + 5
        if size > _LONGEST:  # The rest of it is then the length of the size.
            body += size - _LONGEST - 1
            size = int.from_bytes(iptc[start + 5 : body])
        if is_harmless(iptc[body : body + size]):
            kept.append(iptc[start : body + size])
        else:
            lost.append("IPTC preview")
        start = body + size
    if not is_harmless(rest := iptc[start:]):
        raise ValueError("more follows the datasets")
    return b"".join([*kept, rest])
