"""PNG. Pillow cuts 16-bit colour to 8 bits, so pixels go through libpng and chunks through here."""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap
from typing import Any

import imagecodecs
import numpy as np

from sparsecli.errors import SparsecliError
from sparsecli.io.image import (
    CHUNKS,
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
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import upright

_SIGNATURE_SIZE, _HEADER_END = 8, 33
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_FORM = slice(24, 26)  # the header's depth and colour type
_ANIMATION_CHUNKS, _APPLE_INDEX = (b"acTL", b"fcTL", b"fdAT"), b"iDOT"
# A small last letter says that a chunk stays true when pixels change. These others do too.
_SAFE_TO_COPY = re.compile(rb"[a-z][A-Za-z][A-Z][a-z]")
_TIED_TO_THE_FORM = (b"bKGD", b"sBIT")
_STILL_TRUE = (*_TIED_TO_THE_FORM, b"tIME", b"sPLT", b"sCAL", b"pCAL", b"mDCV", b"cLLI")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_USUAL_GAMMA = range(45_000, 46_000)
_XMP_KEY = "XML:com.adobe.xmp"
# ImageMagick keeps blocks as text: a name, a length, and then hexadecimal digits.
_HEX_KEY = "Raw profile type "
_HEX_BLOCKS = {_HEX_KEY + "exif": EXIF, _HEX_KEY + "APP1": EXIF, _HEX_KEY + "xmp": XMP}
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


class _Description:
    """What the chunks beside the pixels say."""

    def __init__(self, chunks: list[tuple[bytes, bytes]]) -> None:
        self.metadata: dict[str, Any] = {}
        self.hints: dict[str, Any] = {}
        self.lost: list[str] = []
        self._allowance, self._text_chunks = _MOST_METADATA, list[bytes]()
        for kind, body in chunks:
            try:
                self._take(kind, body)
            except (ValueError, IndexError, struct.error, zlib.error):
                self.lost.append(f"damaged {_name_of(kind)}")
        named = dict(chunks)
        colour = b"".join(_chunk(*chunk) for chunk in chunks if chunk[0] in _COLOUR_CHUNKS)
        gamma = int.from_bytes(named.get(b"gAMA", b"")[:4]) or _USUAL_GAMMA[0]
        usual = gamma in _USUAL_GAMMA and b"cICP" not in named  # As every other format assumes.
        (self.hints if usual else self.metadata)[GAMMA] = colour
        self.hints["text_chunks"] = b"".join(self._text_chunks)

    def _inflate(self, data: bytes) -> bytes:
        inflater = zlib.decompressobj()
        self._allowance -= len(content := inflater.decompress(data, max(self._allowance, 1)))
        if not inflater.eof:
            raise ValueError("it is cut off, or too long")
        return content

    def _take(self, kind: bytes, body: bytes) -> None:
        if kind in (b"tEXt", b"zTXt", b"iTXt"):
            self._take_text(kind, body)
        elif kind == b"iCCP":
            self.metadata[ICC] = self._inflate(body.partition(b"\0")[2][1:])
        elif kind == b"eXIf":
            self.metadata[EXIF] = exif.HEADER + body.removeprefix(exif.HEADER)
        elif kind == b"pHYs":
            x, y, metric = struct.unpack(">IIB", body)
            self.metadata[RESOLUTION] = (x / 100, y / 100, "cm") if metric else (x, y, "none")
        elif kind in _COLOUR_CHUNKS:
            pass
        elif kind in _STILL_TRUE or _SAFE_TO_COPY.fullmatch(kind):
            self.metadata.setdefault(CHUNKS, []).append((kind.decode(), body))
        else:
            self.lost.append(_name_of(kind))

    def _take_text(self, kind: bytes, body: bytes) -> None:
        name, _, value = body.partition(b"\0")
        if kind == b"iTXt":
            packed = value[2:].split(b"\0", 2)[-1]
            value = self._inflate(packed) if value[0] else packed
        elif kind == b"zTXt":
            value = self._inflate(value[1:])
        key = name.decode("latin-1")
        if key == _XMP_KEY:
            self.metadata[XMP] = value
        elif key in _HEX_BLOCKS:
            self.metadata.setdefault(
                _HEX_BLOCKS[key], bytes.fromhex(value.split(None, 2)[2].decode())
            )
        elif key.startswith(_HEX_KEY) and b"ffd8ff" in value.replace(b"\n", b""):
            self.lost.append(f"preview in the {key}")
        else:
            text = value.decode("utf-8" if kind == b"iTXt" else "latin-1", "surrogateescape")
            texts = self.metadata.setdefault(TEXT, {})
            texts[key] = f"{texts[key]}\n{text}" if key in texts else text
            self._text_chunks.append(_chunk(kind, body))


def _name_of(kind: bytes) -> str:
    return f"PNG chunk {kind.decode('latin-1')}"


def _read(data: bytes) -> Image:
    chunks = list(_chunks(data))
    width, height, bits, kind = struct.unpack_from(">IIBB", chunks[0][1], 8)
    stored = len(data) * _DEFLATE_RATIO * 8 / (bits * _SAMPLES[kind])
    check_header((height, width, _SAMPLES[kind]), f"u{-(-bits // 8)}", stored=stored)
    storage = {*_PIXEL_CHUNKS, *_ANIMATION_CHUNKS, _APPLE_INDEX}
    if kind != _PALETTE:  # There a palette is only a suggestion.
        storage.remove(b"PLTE")
    told = _Description([(name, bytes(x[8:-4])) for name, x in chunks if name not in storage])
    # Without the other chunks, a decoder has nothing to warn of or to stumble on.
    animated = any(name == b"acTL" for name, _ in chunks)
    wanted = _PIXEL_CHUNKS + _ANIMATION_CHUNKS * animated
    bare = b"".join([data[:_SIGNATURE_SIZE], *(each for name, each in chunks if name in wanted)])
    if animated:
        from sparsecli.io.formats.pillow import read_animated_png

        pages = read_animated_png(bare, bits, told.metadata)
    else:
        samples = np.atleast_3d(imagecodecs.png_decode(bare))
        pixels, alpha = split_alpha(samples, samples.shape[2] in (2, 4))
        pixels = gray_if_neutral(pixels, told.metadata) if kind == _PALETTE else pixels
        pages = [Page(pixels, alpha, told.metadata)]
    hints, lost = told.hints | {"png_form": data[_FORM]}, tuple(told.lost)
    return Image([upright(replace(x, hints={**x.hints, **hints}, lost=lost)) for x in pages], "png")


def _text_chunk(key: str, text: str) -> bytes:
    """Bytes that are not UTF-8 are most likely Latin-1, which is what tEXt holds."""
    content = text.encode(errors="surrogateescape")
    plain = text.isascii() or content.decode(errors="replace") != text
    kind, gap = (b"tEXt", 1) if plain else (b"iTXt", 5)
    return _chunk(kind, key.encode("latin-1") + bytes(gap) + content)


def _metadata_chunks(page: Page, form: bytes, lost: list[str]) -> Iterator[bytes]:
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
    if TEXT in metadata:
        yield page.hints.get("text_chunks") or b"".join(
            starmap(_text_chunk, metadata[TEXT].items())
        )
    for name, body in metadata.get(CHUNKS, ()):
        if name.encode() in _TIED_TO_THE_FORM and page.hints.get("png_form") != form:
            lost.append(_name_of(name.encode()))
        else:
            yield _chunk(name.encode(), body)
    if XMP in metadata:
        yield _chunk(b"iTXt", _XMP_KEY.encode() + bytes(5) + metadata[XMP])


def _write(pages: list[Page], lost: list[str]) -> bytes:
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
    chunks = _metadata_chunks(pages[0], data[_FORM], lost)
    return b"".join([data[:_HEADER_END], *chunks, memoryview(data)[_HEADER_END:]])


PNG = Format(
    _read, _write, types=("uint8", "uint16"), alpha=True, animation=True,
    metadata=(ICC, EXIF, XMP, RESOLUTION, TEXT, GAMMA, CHUNKS),
)  # fmt: skip
