"""PNG. Pillow cuts 16-bit colour to 8 bits, so pixels go through libpng and chunks through here."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np

from sparsecli.errors import SparsecliError
from sparsecli.io import exif
from sparsecli.io.image import (
    EXIF,
    GAMMA,
    ICC,
    RESOLUTION,
    TEXT,
    XMP,
    Format,
    Image,
    Page,
    check_header,
    gray_if_neutral,
    split_alpha,
)

_SIGNATURE_SIZE, _HEADER_END = 8, 33
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_USUAL_GAMMA = range(45_000, 46_000)
_XMP_KEY = "XML:com.adobe.xmp"
_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_DEFLATE_RATIO = 1032
_MOST_METADATA = 2**26


def _chunk(kind: bytes, body: bytes | memoryview) -> bytes:
    check = zlib.crc32(body, zlib.crc32(kind))
    return b"".join([struct.pack(">I4s", len(body), kind), body, struct.pack(">I", check)])


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's kind, and the whole of it."""
    start, kind = _SIGNATURE_SIZE, b""
    while kind != b"IEND":
        length, kind = struct.unpack(">I4s", data[start : start + 8].ljust(8))
        if (end := start + length + 12) > len(data):
            raise SparsecliError("the PNG file is truncated; copy or save it again")
        yield kind, memoryview(data)[start:end]
        start = end


def _inflate(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _MOST_METADATA)


def _text(kind: bytes, body: bytes) -> tuple[str, str]:
    key, _, value = body.partition(b"\0")
    if kind == b"iTXt":
        text = value[2:].split(b"\0", 2)[-1]
        return key.decode("latin-1"), (_inflate(text) if value[0] else text).decode(
            errors="replace"
        )
    return key.decode("latin-1"), (_inflate(value[1:]) if kind == b"zTXt" else value).decode(
        "latin-1"
    )


def _describe(chunks: list[tuple[bytes, bytes]]) -> tuple[dict[str, Any], dict[str, Any]]:
    named = dict(chunks)
    metadata: dict[str, Any] = {}
    text = dict(_text(*chunk) for chunk in chunks if chunk[0] in (b"tEXt", b"zTXt", b"iTXt"))
    if _XMP_KEY in text:
        metadata[XMP] = text.pop(_XMP_KEY).encode()
    if text:
        metadata[TEXT] = text
    if b"iCCP" in named:
        metadata[ICC] = _inflate(named[b"iCCP"].partition(b"\0")[2][1:])
    if b"eXIf" in named:
        metadata[EXIF] = exif.HEADER + named[b"eXIf"].removeprefix(exif.HEADER)
    if b"pHYs" in named:
        x, y, metric = struct.unpack(">IIB", named[b"pHYs"])
        metadata[RESOLUTION] = (x / 100, y / 100, "cm") if metric else (x, y, "none")
    colour = b"".join(_chunk(*chunk) for chunk in chunks if chunk[0] in _COLOUR_CHUNKS)
    gamma = int.from_bytes(named.get(b"gAMA", b"")) or _USUAL_GAMMA[0]
    if gamma in _USUAL_GAMMA and b"cICP" not in named:
        return metadata, {GAMMA: colour}  # What every other format assumes anyway.
    return metadata | {GAMMA: colour}, {}


def _read(data: bytes) -> Image:
    chunks = list(_chunks(data))
    width, height, bits, kind = struct.unpack_from(">IIBB", chunks[0][1], 8)
    stored = len(data) * _DEFLATE_RATIO * 8 / (bits * _SAMPLES[kind])
    check_header((height, width, _SAMPLES[kind]), f"u{-(-bits // 8)}", stored=stored)
    metadata, hints = _describe(
        [(name, bytes(each[8:-4])) for name, each in chunks if name != b"IDAT"]
    )
    if any(name == b"acTL" for name, _ in chunks):
        from sparsecli.io.formats.pillow import read_animated_png

        return Image(
            [replace(page, metadata=metadata) for page in read_animated_png(data, bits)], "png"
        )
    # Without the other chunks, libpng has nothing to warn of.
    bare = [each for name, each in chunks if name in _PIXEL_CHUNKS]
    samples = np.atleast_3d(imagecodecs.png_decode(b"".join([data[:_SIGNATURE_SIZE], *bare])))
    pixels, alpha = split_alpha(samples, samples.shape[2] in (2, 4))
    pixels = gray_if_neutral(pixels) if kind == _PALETTE else pixels
    return Image([exif.upright(Page(pixels, alpha, metadata, hints))], "png")


def _metadata_chunks(page: Page) -> Iterator[bytes]:
    metadata = page.metadata
    yield metadata.get(GAMMA, page.hints.get(GAMMA, b""))
    if ICC in metadata:
        yield _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata[ICC]))
    if EXIF in metadata:
        yield _chunk(b"eXIf", metadata[EXIF].removeprefix(exif.HEADER))
    if RESOLUTION in metadata:
        x, y, unit = metadata[RESOLUTION]
        scale = {"inch": 100 / 2.54, "cm": 100, "none": 1}[unit]
        density = (min(max(round(each * scale), 1), 2**31 - 1) for each in (x, y))
        yield _chunk(b"pHYs", struct.pack(">IIB", *density, unit != "none"))
    for key, value in metadata.get(TEXT, {}).items():
        kind, gap = (b"tEXt", 1) if value.isascii() else (b"iTXt", 5)
        yield _chunk(kind, key.encode("latin-1") + bytes(gap) + value.encode())
    if XMP in metadata:
        yield _chunk(b"iTXt", _XMP_KEY.encode() + bytes(5) + metadata[XMP])


def _write(pages: list[Page]) -> bytes:
    if len(pages) > 1:
        from sparsecli.io.formats.pillow import write_animation

        data = write_animation(pages, ".png")
    else:
        # On photographs this is as small as the default, and several times as fast.
        settings = {
            "strategy": imagecodecs.PNG.STRATEGY.RLE,
            "filter": imagecodecs.PNG.FILTER.PAETH,
        }
        data = imagecodecs.png_encode(np.ascontiguousarray(pages[0].samples()), **settings)
    return b"".join(
        [data[:_HEADER_END], *_metadata_chunks(pages[0]), memoryview(data)[_HEADER_END:]]
    )


PNG = Format(
    _read, _write, types=("uint8", "uint16"), alpha=True, animation=True,
    metadata=(ICC, EXIF, XMP, RESOLUTION, TEXT, GAMMA),
)  # fmt: skip
