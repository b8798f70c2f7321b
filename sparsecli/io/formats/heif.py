"""The container that HEIC and AVIF share: its code for colours, and adding metadata to it."""

import struct
from collections.abc import Iterator

from sparsecli.io.formats.png import make_chunk
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.record import Metadata

# The primaries and the tone curves of ITU-T H.273 that every viewer takes for sRGB. 2 is unstated.
_USUAL_PRIMARIES, _USUAL_CURVES, UNSTATED = (0, 1, 2), (0, 1, 2, 6, 13), 2
_CICP = b"cICP"
# An item's number, its file, its count of pieces, and the start and the size of its one piece.
_LOCATION = struct.Struct(">3H2I")


def colour_chunk(primaries: int, curve: int) -> bytes:
    """Return the code as `Metadata.gamma` has it, which is as a PNG's chunk, unless it is sRGB."""
    if primaries in _USUAL_PRIMARIES and curve in _USUAL_CURVES:
        return b""
    return make_chunk(_CICP, bytes([primaries, curve, 0, 1]))


def colour_code(metadata: Metadata) -> tuple[int, int] | None:
    """Return the primaries and the tone curve, if the metadata names them."""
    code = metadata.gamma.partition(_CICP)[2]
    return (code[0], code[1]) if len(code) > 1 else None


def _box(kind: bytes, *parts: bytes) -> bytes:
    return (8 + sum(map(len, parts))).to_bytes(4) + kind + b"".join(parts)


def boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the kind and the body of each box in a run of them."""
    start = 0
    while (size := int.from_bytes(data[start : start + 4])) >= 8:
        yield data[start + 4 : start + 8], data[start + 8 : start + size]
        start += size


def _with_profile(properties: bytes, profile: bytes) -> bytes:
    """Return the body of `iprp` with an ICC profile for the first item."""
    found = dict(boxes(properties))
    listed, links = found[b"ipco"], bytearray(found[b"ipma"])
    links.insert(11 + links[10], len(list(boxes(listed))) + 1)
    links[10] += 1
    return _box(b"ipco", listed, _box(b"colr", b"prof", profile)) + _box(b"ipma", bytes(links))


def with_metadata(file: bytes, metadata: Metadata) -> bytes:
    """Return a still image as libavif writes it, with a profile, EXIF and XMP.

    imagecodecs writes none of these, and Pillow only 8 bits.
    """
    top, version = dict(boxes(file)), bytes(4)
    meta = dict(boxes(top[b"meta"][4:]))
    places = _LOCATION.iter_unpack(meta[b"iloc"][8:])
    items = [file[start : start + size] for *_, start, size in places]
    infos, links = meta[b"iinf"][6:], meta.get(b"iref", version)
    block = metadata.exif and bytes(4) + metadata.exif.removeprefix(exif.HEADER)
    for kind, body in ((b"ExifExif\0", block), (b"mimeXMP\0application/rdf+xml\0", metadata.xmp)):
        if body:
            items.append(body)
            infos += _box(b"infe", struct.pack(">B3xH2x", 2, len(items)), kind)
            links += _box(b"cdsc", struct.pack(">3H", len(items), 1, 1))
    meta[b"iinf"] = version + len(items).to_bytes(2) + infos
    if links != version:
        meta[b"iref"] = links
    if metadata.icc_profile:
        meta[b"iprp"] = _with_profile(meta[b"iprp"], metadata.icc_profile)

    def head(start: int) -> bytes:
        meta[b"iloc"] = meta[b"iloc"][:6] + len(items).to_bytes(2)
        for number, item in enumerate(items, 1):
            meta[b"iloc"] += _LOCATION.pack(number, 0, 1, start, len(item))
            start += len(item)
        described = _box(b"meta", version, *(_box(*each) for each in meta.items()))
        return _box(b"ftyp", top[b"ftyp"]) + described

    return head(len(head(0)) + 8) + _box(b"mdat", *items)
