"""PNG. Pillow cuts 16-bit colour to 8 bits, so pixels go through libpng and chunks through here."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO

import imagecodecs
import numpy as np

from sparsecli.errors import SparsecliError
from sparsecli.io.formats.base import Format, check_header, gray_if_neutral
from sparsecli.io.image import Image, Page, split_alpha
from sparsecli.io.metadata import exif
from sparsecli.io.metadata.changes import apply_orientation
from sparsecli.io.metadata.record import Kind, Metadata, Resolution
from sparsecli.io.stacks import make_image
from sparsecli.io.storage import PngStorage

_SIGNATURE_SIZE, _HEADER_END = 8, 33
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_PIXEL_FORMAT = slice(24, 26)  # the header's depth and colour type
_ANIMATION_CHUNKS, _APPLE_INDEX = (b"acTL", b"fcTL", b"fdAT"), b"iDOT"
# A small last letter says that a chunk stays true when pixels change. These others do too.
_SAFE_TO_COPY = re.compile(rb"[a-z][A-Za-z][A-Z][a-z]")
_TIED_TO_PIXEL_FORMAT = (b"bKGD", b"sBIT")
_STILL_TRUE = (*_TIED_TO_PIXEL_FORMAT, b"tIME", b"sPLT", b"sCAL", b"pCAL", b"mDCV", b"cLLI")
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_USUAL_GAMMA = range(45_000, 46_000)
_XMP_KEY = "XML:com.adobe.xmp"
# ImageMagick keeps blocks as text: a name, a length, and then hexadecimal digits.
_HEX_KEY = "Raw profile type "
_HEX_EXIF_KEYS, _HEX_XMP_KEY = (_HEX_KEY + "exif", _HEX_KEY + "APP1"), _HEX_KEY + "xmp"
_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_DEFLATE_RATIO = 1032
_MOST_METADATA = 2**26


def make_chunk(kind: bytes, body: bytes | memoryview) -> bytes:
    check = zlib.crc32(body, zlib.crc32(kind))
    return b"".join([struct.pack(">I4s", len(body), kind), body, struct.pack(">I", check)])


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's kind, and the whole of it."""
    start, kind = _SIGNATURE_SIZE, b""
    while kind != b"IEND":
        length, kind = struct.unpack(">I4s", data[start : start + 8].ljust(8))
        if (end := start + length + 12) > len(data):
            raise SparsecliError("the PNG file is truncated; copy or save it again")
        yield kind, memoryview(data)[start:end]
        start = end


def _decode_hex(value: bytes) -> bytes:
    return bytes.fromhex(value.split(None, 2)[2].decode())


class _ChunkReader:
    """Sorts the chunks beside the pixels into `metadata`, `storage` and what is `lost`."""

    def __init__(self, chunks: list[tuple[bytes, bytes]], pixel_format: bytes) -> None:
        self.metadata = Metadata()
        self.lost: list[str] = []
        self._allowance = _MOST_METADATA
        self._text: dict[str, str] = {}
        self._text_chunks: list[bytes] = []
        self._other_chunks: list[tuple[str, bytes]] = []
        for kind, body in chunks:
            try:
                self._take(kind, body)
            except (ValueError, IndexError, struct.error, zlib.error):
                self.lost.append(f"damaged {_name_of(kind)}")
        bodies = dict(chunks)
        colour = b"".join(make_chunk(kind, body) for kind, body in chunks if kind in _COLOUR_CHUNKS)
        gamma = int.from_bytes(bodies.get(b"gAMA", b"")[:4]) or _USUAL_GAMMA[0]
        # Every other format assumes the usual colours, so only others are worth a warning.
        is_usual = gamma in _USUAL_GAMMA and b"cICP" not in bodies
        self.metadata = replace(
            self.metadata,
            text=tuple(self._text.items()),
            gamma=b"" if is_usual else colour,
            png_chunks=tuple(self._other_chunks),
        )
        self.storage = PngStorage(
            pixel_format,
            colour_chunks=colour if is_usual else b"",
            text_chunks=b"".join(self._text_chunks),
        )

    def _inflate(self, data: bytes) -> bytes:
        inflater = zlib.decompressobj()
        content = inflater.decompress(data, max(self._allowance, 1))
        self._allowance -= len(content)
        if not inflater.eof:
            raise ValueError("it is cut off, or too long")
        return content

    def _take(self, kind: bytes, body: bytes) -> None:
        if kind in (b"tEXt", b"zTXt", b"iTXt"):
            self._take_text(kind, body)
        elif kind == b"iCCP":
            profile = self._inflate(body.partition(b"\0")[2][1:])
            self.metadata = replace(self.metadata, icc_profile=profile)
        elif kind == b"eXIf":
            block = exif.HEADER + body.removeprefix(exif.HEADER)
            self.metadata = replace(self.metadata, exif=block)
        elif kind == b"pHYs":
            x, y, metric = struct.unpack(">IIB", body)
            resolution = Resolution(x / 100, y / 100, "cm") if metric else Resolution(x, y, "none")
            self.metadata = replace(self.metadata, resolution=resolution)
        elif kind in _COLOUR_CHUNKS:
            pass
        elif kind in _STILL_TRUE or _SAFE_TO_COPY.fullmatch(kind):
            self._other_chunks.append((kind.decode(), body))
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
            self.metadata = replace(self.metadata, xmp=value)
        elif key == _HEX_XMP_KEY:
            packet = _decode_hex(value)
            self.metadata = replace(self.metadata, xmp=self.metadata.xmp or packet)
        elif key in _HEX_EXIF_KEYS:
            block = _decode_hex(value)
            self.metadata = replace(self.metadata, exif=self.metadata.exif or block)
        elif key.startswith(_HEX_KEY) and b"ffd8ff" in value.replace(b"\n", b""):
            self.lost.append(f"preview in the {key}")
        else:
            text = value.decode("utf-8" if kind == b"iTXt" else "latin-1", "surrogateescape")
            self._text[key] = f"{self._text[key]}\n{text}" if key in self._text else text
            self._text_chunks.append(make_chunk(kind, body))


def _name_of(kind: bytes) -> str:
    return f"PNG chunk {kind.decode('latin-1')}"


def _read_animation(data: bytes, bits: int, metadata: Metadata) -> list[Page]:
    from PIL.PngImagePlugin import PngImageFile

    from sparsecli.io.formats.pillow import read_frames

    if bits > 8:
        raise SparsecliError("16-bit animated PNG cannot be read; convert it to TIFF")
    file = PngImageFile(BytesIO(data))
    file.info["icc_profile"] = metadata.icc_profile  # It decides whether a grey palette stays RGB.
    return read_frames(file)


def _read_still(data: bytes, colour_type: int, metadata: Metadata) -> Page:
    samples = np.atleast_3d(imagecodecs.png_decode(data))
    pixels, alpha = split_alpha(samples, samples.shape[2] in (2, 4))
    return Page(gray_if_neutral(pixels, metadata) if colour_type == _PALETTE else pixels, alpha)


def _read(data: bytes, axes: str | None) -> Image:
    chunks = list(_chunks(data))
    width, height, bits, colour_type = struct.unpack_from(">IIBB", chunks[0][1], 8)
    capacity = len(data) * _DEFLATE_RATIO * 8 / (bits * _SAMPLES[colour_type])
    check_header((height, width, _SAMPLES[colour_type]), f"u{-(-bits // 8)}", capacity=capacity)
    no_metadata = {*_PIXEL_CHUNKS, *_ANIMATION_CHUNKS, _APPLE_INDEX}
    if colour_type != _PALETTE:  # There a palette is only a suggestion.
        no_metadata.remove(b"PLTE")
    others = [(kind, bytes(chunk[8:-4])) for kind, chunk in chunks if kind not in no_metadata]
    reader = _ChunkReader(others, data[_PIXEL_FORMAT])
    # Without the other chunks, a decoder has nothing to warn of or to stumble on.
    is_animated = any(kind == b"acTL" for kind, _ in chunks)
    wanted = _PIXEL_CHUNKS + _ANIMATION_CHUNKS if is_animated else _PIXEL_CHUNKS
    bare = b"".join([data[:_SIGNATURE_SIZE], *(chunk for kind, chunk in chunks if kind in wanted)])
    if is_animated:
        frames = _read_animation(bare, bits, reader.metadata)
    else:
        frames = [_read_still(bare, colour_type, reader.metadata)]
    pages = []
    for frame in frames:
        storage = replace(frame.storage, png=reader.storage)
        page = Page(frame.pixels, frame.alpha, reader.metadata, storage, tuple(reader.lost))
        pages.append(apply_orientation(page))
    return make_image(pages, "png", axes)


def _text_chunk(key: str, text: str) -> bytes:
    """Return a chunk for the text. Bytes that are not UTF-8 are taken for tEXt's Latin-1."""
    content = text.encode(errors="surrogateescape")
    is_plain = text.isascii() or content.decode(errors="replace") != text
    kind, gap = (b"tEXt", 1) if is_plain else (b"iTXt", 5)
    return make_chunk(kind, key.encode("latin-1") + bytes(gap) + content)


def _metadata_chunks(page: Page, pixel_format: bytes, lost: list[str]) -> Iterator[bytes]:
    metadata, source = page.metadata, page.storage.png
    yield metadata.gamma or source.colour_chunks
    if metadata.icc_profile:
        yield make_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc_profile))
    if metadata.exif:
        yield make_chunk(b"eXIf", metadata.exif.removeprefix(exif.HEADER))
    if metadata.resolution:
        x, y, unit = metadata.resolution
        scale = {"inch": 100 / 2.54, "cm": 100, "none": 1}[unit]
        density = (min(max(round(each * scale), 1), 2**31 - 1) for each in (x, y))
        yield make_chunk(b"pHYs", struct.pack(">IIB", *density, unit != "none"))
    if metadata.text:
        yield source.text_chunks or b"".join(_text_chunk(key, text) for key, text in metadata.text)
    for name, body in metadata.png_chunks:
        if name.encode() in _TIED_TO_PIXEL_FORMAT and source.pixel_format != pixel_format:
            lost.append(_name_of(name.encode()))
        else:
            yield make_chunk(name.encode(), body)
    if metadata.xmp:
        yield make_chunk(b"iTXt", _XMP_KEY.encode() + bytes(5) + metadata.xmp)


def _write(pages: Sequence[Page], lost: list[str]) -> bytes:
    if len(pages) > 1:
        from sparsecli.io.formats.pillow import write_animation

        data = write_animation(pages, ".png")
    else:
        # On photographs this is as small as the default, and several times as fast.
        data = imagecodecs.png_encode(
            np.ascontiguousarray(pages[0].samples()),
            strategy=imagecodecs.PNG.STRATEGY.RLE,
            filter=imagecodecs.PNG.FILTER.PAETH,
        )
    chunks = _metadata_chunks(pages[0], data[_PIXEL_FORMAT], lost)
    return b"".join([data[:_HEADER_END], *chunks, memoryview(data)[_HEADER_END:]])


PNG = Format(
    read=_read,
    write=_write,
    types=("uint8", "uint16"),
    metadata=(
        Kind.ICC_PROFILE,
        Kind.EXIF,
        Kind.XMP,
        Kind.RESOLUTION,
        Kind.TEXT,
        Kind.GAMMA,
        Kind.PNG_CHUNKS,
    ),
    alpha=True,
    animation=True,
)
